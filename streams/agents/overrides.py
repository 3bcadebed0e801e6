# mypy: disable-error-code="misc,override,assignment,attr-defined,arg-type"
"""Every change to Faust's internals, for the pinned version. `tests/agents/test_overrides.py` shows each fault.

Faust keeps the group, the consumer thread, the agent and the tables. Three parts are replaced:

- Fetching. Stock Faust empties its queues in a rebalance without going back for what they held, and spends four
  tasks on each record. Here a message is a whole batch, fetched from the offset that its shard asks for.
- Table recovery. Stock Faust reads aborted writes as if they counted, before anything has fenced the last owner,
  and pauses every partition meanwhile. Here each shard restores its own rows.
- The Kafka client. Stock Faust cannot be told to skip aborted records without its own transactions, which are not
  atomic with its tables.
"""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError
from faust.sensors import Monitor
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from streams.agents.batch import Batch
from streams.kafka.connection import Connection
from streams.kafka.patches import stop_consumer

T = TypeVar("T")

POLL_EVERY = 0.05  # Gathers the heartbeats of many idle clusters into one fetch.


class Shards(Protocol):
    def assigned(self, partitions: set[int], generation: int) -> None: ...

    def wanted(self) -> dict[TopicPartition, int]: ...

    def polled(self, ends: dict[TopicPartition, int]) -> None: ...


class _Thread(driver.AIOKafkaConsumerThread):
    _handed: dict[TopicPartition, int]
    _assignment: object = None

    def _create_worker_consumer(self, transport: object) -> AIOKafkaConsumer:
        return self.app.connection.consumer(**self.app.consumer_options)

    async def on_thread_stop(self) -> None:
        if self._consumer is not None:
            await stop_consumer(self._consumer)

    async def poll(self, wanted: dict[TopicPartition, int]) -> tuple[list[Batch], dict[TopicPartition, int]]:
        consumer = self._ensure_consumer()
        subscription = consumer._subscription.subscription
        assignment = subscription and subscription.assignment
        if not assignment or consumer._subscription.reassignment_in_progress:
            consumer._coordinator.check_errors()
            return [], {}
        if assignment is not self._assignment:
            self._assignment, self._handed = assignment, {}
        for partition in assignment.tps:
            if partition not in wanted:
                consumer.pause(partition)
                continue
            consumer.resume(partition)
            if self._handed.get(partition) != wanted[partition]:
                consumer.seek(partition, wanted[partition])
                self._handed[partition] = wanted[partition]
        fetched = await consumer.getmany(timeout_ms=100)
        batches, ends = [], {}
        for partition in assignment.tps if assignment.active else ():
            state = assignment.state_value(partition)
            if state.highwater is not None:
                ends[partition] = state.highwater
            if partition in wanted and state.has_valid_position and state.position != wanted[partition]:
                batches.append(Batch(partition, wanted[partition], state.position, fetched.get(partition, [])))
                self._handed[partition] = state.position
        return batches, ends


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def _in_thread(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))

    async def _drain_messages(self, fetcher: Any) -> None:
        while not (self.should_stop or fetcher.should_stop):
            began = time.monotonic()
            try:
                batches, ends = await self._in_thread(self._thread.poll(self.app.shards.wanted()))
            except KafkaError as error:
                # Not a crash, which would close the thread's loop under those who still use it.
                self.app.refusal = error
                return
            self.app.shards.polled(ends)
            await self._hand_over(batches)
            await asyncio.sleep(began + POLL_EVERY - time.monotonic())

    async def _hand_over(self, batches: list[Batch]) -> None:
        for batch in batches:
            tp, generation = TP(*batch.partition), self.app.consumer_generation_id
            message = ConsumerMessage(*tp, batch.start, 0, 0, (), None, batch, None, 0, 0, tp, generation_id=generation)
            with suppress(KeyError):  # The partition has just moved to another worker.
                await self.callback(message)
        # The next fetch starts from what the agent has taken, so it waits for that.
        deadline = time.monotonic() + 1
        while self.app.source.queue.qsize() and time.monotonic() < deadline:
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.001)

    async def confirm(self, offsets: dict[TopicPartition, int]) -> bool:
        """Commits offsets to the group, which Kafka allows only to its current members."""
        consumer = self._thread._ensure_consumer()
        if not offsets:
            return bool(
                consumer._coordinator.coordinator_id is not None
                and self.app.consumer_generation_id
                and not self.app.rebalancing
            )
        try:
            async with asyncio.timeout(5):
                await self._in_thread(consumer.commit(offsets))
        except (KafkaError, IllegalStateError, TimeoutError):
            return False
        return True

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's check for stalls goes by acknowledgements, which batches do not use. `/healthz` replaces it."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Tables(TableManager):
    async def on_start(self) -> None:
        self._tables_finalized.set()
        self._tables_registered.set()

    async def on_rebalance(self, assigned: set[TP], _revoked: set[TP], _new: set[TP], generation: int) -> None:
        app = self.app
        app.shards.assigned({tp.partition for tp in assigned}, generation)
        app.flow_control.resume()
        app.consumer.resume_flow()
        await app._fetcher.maybe_start()
        app.on_rebalance_end()


class _BatchCodec(faust.serializers.codecs.Codec):
    def loads(self, s: Any) -> Any:
        return s


class _Boot(faust.app.BootStrategy):
    enable_kafka_producer = False  # Each shard has a transactional producer of its own.


class App(faust.App):
    BootStrategy = _Boot
    refusal: KafkaError | None = None  # What the consumer has given up on. It retries all that may pass.

    def __init__(self, connection: Connection, shards: Shards, topics: list[str], **consumer_options: Any) -> None:
        super().__init__(
            connection.prefix,
            broker=[f"kafka://{address}" for address in connection.addresses],
            loop=asyncio.get_running_loop(),
            monitor=Monitor(),
            store="memory://",
            TableManager=_Tables,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
        )
        self.connection, self.shards = connection, shards
        self.consumer_options = {"group_id": connection.prefix, **consumer_options}
        self.source = self.topic(*topics, key_serializer="raw", value_serializer=_BatchCodec(), acks=False)

    async def on_started(self) -> None:
        """Only fetching shows that Kafka refuses the worker its group, so it cannot wait for an assignment."""
        await super().on_started()
        await self._fetcher.maybe_start()

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """A worker keeps nothing on disk."""
