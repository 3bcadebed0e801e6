"""The floor: aiokafka and orjson, only reading."""

import orjson
import uvloop
from aiokafka import AIOKafkaConsumer

from benchmarks.contenders.meter import Meter, arguments


async def main(broker, prefix, expected):
    meter, topics = Meter(expected), (f"{prefix}.pods", f"{prefix}.nodes")
    async with AIOKafkaConsumer(*topics, bootstrap_servers=broker, auto_offset_reset="earliest") as consumer:
        meter.count(0)
        while meter.seen < expected:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    orjson.loads(record.value)
                meter.count(len(records))


uvloop.run(main(*arguments()))
