"""Writes many records to one partition."""

import asyncio
import time
from collections.abc import Iterable, Mapping

from aiokafka import AIOKafkaProducer, TopicPartition

Message = tuple[bytes | None, bytes | None]
"""A key and a value."""


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


async def deliver(
    producer: AIOKafkaProducer, messages: Mapping[TopicPartition, Iterable[Message]], stamp: int | None = None
) -> None:
    """Returns once Kafka has acknowledged every message. aiokafka would commit a transaction without checking."""
    stamp = stamp or wall_ms()
    await _all([asyncio.ensure_future(_deliver(producer, *target, stamp)) for target in messages.items()])


async def _deliver(producer: AIOKafkaProducer, target: TopicPartition, messages: Iterable[Message], stamp: int) -> None:
    # Whole batches, because `producer.send` makes a future and a coroutine for each record.
    receipts = []
    batch = producer.create_batch()
    try:
        for key, value in messages:
            while batch.append(timestamp=stamp, key=key, value=value) is None:
                receipts.append(await producer.send_batch(batch, target.topic, partition=target.partition))
                batch = producer.create_batch()
        if batch.record_count():
            receipts.append(await producer.send_batch(batch, target.topic, partition=target.partition))
    except BaseException:
        for receipt in receipts:
            receipt.cancel()
        raise
    await _all(receipts)


async def _all(futures: list[asyncio.Future[None]]) -> None:
    try:
        await asyncio.gather(*futures)
    finally:
        for future in futures:
            future.cancel()
