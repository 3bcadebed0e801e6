"""A real Apache Kafka for tests."""

import asyncio
import signal
import threading
import uuid

import orjson
import pytest

from podledger.broker.download import kafka_jars
from podledger.broker.local import single_node, until_answering
from podledger.broker.process import KafkaProcess
from producers.kafka_log import kafka_log
from streams.kafka.connection import Connection
from streams.kafka.scanning import reading, scan
from streams.kafka.topics import require_topics
from tests.support.processes import free_port

# Compaction within seconds, and sessions short enough to wait out.
QUICK = {"log.cleaner.backoff.ms": 200, "group.min.session.timeout.ms": 1000}
# Everything is allowed until a test denies it.
ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}


class Broker:
    """A broker that a test may stop and start. Start it from the main thread: it dies with the thread that did."""

    def __init__(self, directory, port=None, plugins=(), **properties):
        assert threading.current_thread() is threading.main_thread()
        port = port or free_port()
        self.address = f"127.0.0.1:{port}"
        jars = [*asyncio.run(kafka_jars()), *plugins]
        self.process = KafkaProcess(jars, directory, single_node(port) | QUICK | properties)

    def start(self, *format_options, wait=True):
        asyncio.run(self.process.start(*format_options))
        return self.wait() if wait else self

    def wait(self):
        asyncio.run(until_answering(self.process, Connection(self.address)))
        return self

    def stop(self, how=signal.SIGTERM):
        asyncio.run(self.process.stop(how))

    def __enter__(self):
        return self if self.process.running else self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)


def three_brokers(directory):
    ports = {number: (free_port(), free_port()) for number in (1, 2, 3)}
    shared = {
        "controller.quorum.voters": ",".join(f"{number}@127.0.0.1:{pair[1]}" for number, pair in ports.items()),
        "offsets.topic.replication.factor": 3,
        "transaction.state.log.replication.factor": 3,
        "transaction.state.log.min.isr": 2,
    }
    return [
        Broker(
            directory / f"kafka-{number}",
            port,
            **shared,
            **{"node.id": number, "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}"},
        )
        for number, (port, controller) in ports.items()
    ]


class Deployment:
    """Topics of one test's own."""

    def __init__(self, address, partitions=2, prefix=None):
        self.connection = Connection(address, prefix or f"t{uuid.uuid4().hex[:8]}", partitions)
        self.flags = ["--broker", address, "--topic-prefix", self.connection.prefix, "--partitions", str(partitions)]

    def values(self, topic, cluster=None):
        async def read():
            numbers = range(await require_topics(self.connection))
            async with reading(self.connection, [self.connection.partition(topic, n) for n in numbers]) as consumer:
                rows = [row async for _, batch in scan(consumer) for row in batch]
            return [row.value for row in rows if not cluster or row.key == cluster.encode()]

        return asyncio.run(read())

    def rows(self, topic, cluster=None):
        """The committed JSON of a topic, such as `decisions`. Give `cluster` only for output topics."""
        return [orjson.loads(value) for value in self.values(topic, cluster)]

    def publish(self, cluster, records, chunk=500):
        async def write():
            async with kafka_log(self.connection, cluster, live=False) as writer:
                await writer.begin()
                for first in range(0, len(records), chunk):
                    await writer.write(records[first : first + chunk])

        asyncio.run(write())


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka"), **ACLS) as running:
        yield running.address


@pytest.fixture
def kafka(broker):
    return Deployment(broker)
