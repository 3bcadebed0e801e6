"""Every change to aiokafka's internals, for the pinned version. `tests/agents/test_overrides.py` shows the faults."""

import asyncio
import weakref
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import (
    IllegalOperation,
    IllegalStateError,
    KafkaConnectionError,
    KafkaError,
    SaslAuthenticationFailed,
)

HOOKS = (
    (PartitionRecords, "_contains_abort_marker"),
    (AIOKafkaConnection, "close"),
    (PartitionRecords, "_consumer_record"),
    (OAuthAuthenticator, "step"),
    (PartitionRecords, "_unpack_records"),
)

stock_contains_abort_marker: Any = getattr(*HOOKS[0], None)
stock_close: Any = getattr(*HOOKS[1], None)
stock_consumer_record: Any = getattr(*HOOKS[2], None)
stock_oauth_step: Any = getattr(*HOOKS[3], None)
stock_unpack_records: Any = getattr(*HOOKS[4], None)


def install() -> None:
    """A hook that is gone stays gone, so that a worker's check of them names it."""
    patched = (_contains_abort_marker, _close, _consumer_record, _oauth_step, _unpack_records)
    for hook, patch in zip(HOOKS, patched, strict=True):
        if hasattr(*hook):
            setattr(*hook, patch)


def _contains_abort_marker(records: PartitionRecords, batch: Any) -> bool:
    """Compaction can leave a transaction marker's batch empty. Kafka's client skips it; aiokafka fails for good."""
    try:
        return bool(stock_contains_abort_marker(records, batch))
    except KafkaError:
        return False


def unwrapped(value: bytes) -> bytes:
    """As a consumer's `value_deserializer`, this asks for records with only their offset, timestamp, key and value."""
    return value


def _consumer_record(records: PartitionRecords, partition: Any, record: Any) -> Any:
    """Copying each record into a dataclass costs a tenth of the timelines agent's time."""
    return record if records._value_deserializer is unwrapped else stock_consumer_record(records, partition, record)


def _unpack_records(records: PartitionRecords) -> Any:
    """A fetch that is left half read, as by a seek, is a reference cycle that holds megabytes until a collection."""
    return stock_unpack_records(weakref.proxy(records))


def _close(link: AIOKafkaConnection, *arguments: Any, **options: Any) -> Any:
    """aiokafka waits 30 s for a TLS farewell, which a broker that is busy with a fetch does not send."""
    if link._writer is not None:
        link._writer.transport.abort()
    return stock_close(link, *arguments, **options)


async def _oauth_step(login: OAuthAuthenticator, answer: bytes | None) -> Any:
    """A broker answers only a token that it refuses (RFC 7628). aiokafka goes on as if it were logged in.

    The next request then gets an error that ends a consumer for good, where a failed connection is tried again.
    """
    if answer:
        raise SaslAuthenticationFailed("the token was refused")
    return await stock_oauth_step(login, answer)


async def commit_as_member(consumer: AIOKafkaConsumer, offsets: dict[TopicPartition, int]) -> bool:
    """Whether Kafka took them. None are sent during a rebalance.

    Kafka would answer after the join, and refuse their old generation. aiokafka then joins again, as a new member,
    so a commit each second can keep a group in rebalance for ever.
    """
    if consumer._subscription.reassignment_in_progress or consumer._coordinator._rejoin_needed_fut.done():
        return False
    try:
        await consumer.commit(offsets)
    except (KafkaError, IllegalStateError):
        return False
    return True


@contextmanager
def raising_the_cause(producer: AIOKafkaProducer) -> Iterator[None]:
    """Once Kafka has fenced or refused a transaction, aiokafka reports each further call as the caller's mistake."""
    try:
        yield
    except (IllegalOperation, AssertionError):
        ended = producer._txn_manager._transaction_waiter
        if ended is not None and ended.done() and (cause := ended.exception()):
            raise cause from cause.__cause__
        raise


@contextmanager
def only_own_cancellation() -> Iterator[None]:
    """aiokafka can hand a caller a future that it has cancelled. That must not end a task without a successor."""
    try:
        yield
    except asyncio.CancelledError as error:
        if (running := asyncio.current_task()) and running.cancelling():
            raise
        raise KafkaConnectionError("a request was cancelled") from error


async def finish(closing: Coroutine[Any, Any, None]) -> None:
    """aiokafka swallows a cancellation that comes while a client closes. Here it is raised once the client has."""
    task = asyncio.ensure_future(closing)
    try:
        await asyncio.wait([task])
    finally:
        await asyncio.wait([task])
    if not task.cancelled():  # One of the client's own cancellations is not the caller's.
        task.result()


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    await finish(_stop_consumer(consumer))


async def stop_producer(producer: AIOKafkaProducer) -> None:
    await finish(_stop_producer(producer))


async def _stop_consumer(consumer: AIOKafkaConsumer) -> None:
    """aiokafka lets the cancellation of its own retries escape from `stop`, and then leaves its sockets open."""
    await asyncio.wait([asyncio.ensure_future(consumer.stop())], timeout=3)
    await consumer._client.close()


async def _stop_producer(producer: AIOKafkaProducer) -> None:
    """`stop` alone waits for undelivered batches, which an idempotent producer retries for ever."""
    with suppress(KafkaError, TimeoutError):
        async with asyncio.timeout(2):
            await producer.stop()
    if sender := producer._sender.sender_task:
        # The first cancellation only makes the sender wait for its requests.
        while not sender.done():
            sender.cancel()
            await asyncio.sleep(0.01)
    await producer.client.close()
