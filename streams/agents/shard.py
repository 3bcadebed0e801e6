"""One partition in one worker's hands.

1. Open the partition's transactional producer. Kafka aborts what the last owner left open, and refuses its writes
   from then on, so a frozen worker that wakes can change nothing.
2. Read the committed tables, which say where in the source topics to go on.
3. Fold what has arrived.
4. Write the outputs, the changed rows and the new position in one transaction.
5. Show the rows to metrics and pages.

A crash before the end of step 4 leaves no trace, and the next owner folds the same records to the same result. A
crash after it loses only step 5, which the next owner's step 2 repeats. Any error starts over from step 1.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, KafkaTimeoutError

from streams.agents.batch import Batch
from streams.agents.committed import Committed
from streams.agents.folding import Flags, PartitionFold, Step
from streams.errors import UserError
from streams.kafka import changelog, sending
from streams.kafka.changelog import Cursor
from streams.kafka.connection import Connection
from streams.kafka.failures import cause_of, explained, is_denial
from streams.kafka.patches import stop_producer
from streams.kafka.reader import read_settings
from streams.kafka.topics import SOURCES
from streams.log.decisions import Decision
from streams.log.sequencer import NODES, PODS

log = logging.getLogger(__name__)

# Records of one topic in memory, beyond which it is not fetched. A larger step writes each busy row less often.
BACKLOG = 20_000
TRANSACTION_LIMIT = 60
SAVE_EVERY = 10.0
STEP_EVERY = 0.1  # A transaction costs about as much as a hundred records.
RETRY_AFTER = 1.0
RETRY_AFTER_FAULT = 30.0


def transactional_producer(connection: Connection, partition: int) -> AIOKafkaProducer:
    name = connection.topic(f"partition-{partition}")
    return connection.producer(transactional_id=name, transaction_timeout_ms=TRANSACTION_LIMIT * 1000)


async def fence(producer: AIOKafkaProducer) -> None:
    """Starts the producer. aiokafka alone would look for a transaction coordinator for ever."""
    try:
        async with asyncio.timeout(TRANSACTION_LIMIT):
            await producer.start()
    except TimeoutError:
        advice = "with fewer than 3 brokers, lower their transaction.state.log.replication.factor and min.isr"
        raise KafkaTimeoutError(f"no transaction coordinator answers; {advice}") from None


async def commit(
    connection: Connection, producer: AIOKafkaProducer, partition: int, messages: dict[str, list[sending.Message]]
) -> None:
    async with asyncio.timeout(TRANSACTION_LIMIT):
        await producer.begin_transaction()
        targets = {TopicPartition(connection.topic(name), partition): sent for name, sent in messages.items()}
        await sending.deliver(producer, targets)
        await producer.commit_transaction()


@dataclass
class Surroundings:
    connection: Connection
    flags: Flags
    committed: Committed
    threads: Executor  # Folding runs here, so that a long pass stops neither scrapes nor other partitions.
    is_member: Callable[[], bool]
    on_decisions: list[Callable[[list[Decision]], None]]


class Shard:
    def __init__(self, number: int, surroundings: Surroundings) -> None:
        self.number = number
        self.inputs = [TopicPartition(surroundings.connection.topic(source), number) for source in SOURCES]
        self.ready = False
        self.cursor = Cursor()  # As committed.
        self.ends = [0, 0]
        self.progressed = time.monotonic()
        self._around = surroundings
        self._next = [0, 0]
        self._held = [0, 0]
        self._inbox: list[tuple[int, Batch]] = []
        self._arrived = asyncio.Event()
        self._clusters: set[str] = set()
        self.task = asyncio.ensure_future(self._run())

    def wanted(self) -> dict[TopicPartition, int]:
        """Where to fetch from. A topic that is far ahead of the other waits for it."""
        offsets = {}
        for source, other in ((PODS, NODES), (NODES, PODS)):
            queued = sum(len(batch.records) for origin, batch in self._inbox if origin == source)
            ahead = self._held[source] > max(BACKLOG, self._held[other]) and self._next[other] < self.ends[other]
            if self.ready and queued < BACKLOG and not ahead:
                offsets[self.inputs[source]] = self._next[source]
        return offsets

    def receive(self, batch: Batch) -> None:
        """Takes only the batch that comes next, so whatever Faust drops or repeats is simply fetched again."""
        source = self.inputs.index(batch.partition)
        if self.ready and batch.start == self._next[source]:
            self._next[source] = batch.end
            self._inbox.append((source, batch))
            self._arrived.set()

    def lag(self, source: int) -> int:
        return max(self.ends[source] - self.cursor.read[source], 0)

    async def _run(self) -> None:
        while True:
            producer = transactional_producer(self._around.connection, self.number)
            try:
                await self._work(producer, await self._restore(producer))
            except (KafkaError, TimeoutError) as error:
                if is_denial(error):
                    log.error("Partition %d is stuck: %s", self.number, explained(error))
                    pause = RETRY_AFTER_FAULT
                else:
                    log.warning("Partition %d starts over after %r", self.number, cause_of(error))
                    pause = RETRY_AFTER
            except Exception as error:
                # Not an exit: the next worker would fail on the same record, and take its clusters down too.
                log.error("Partition %d is stuck: %s", self.number, error, exc_info=not isinstance(error, UserError))
                pause = RETRY_AFTER_FAULT
            finally:
                self.ready = False
                self._inbox = []
                self._around.committed.remove(self._clusters)
                self._clusters = set()
                await stop_producer(producer)
            await asyncio.sleep(pause)
            while not self._around.is_member():  # Or else this would fence the partition's rightful owner.
                await asyncio.sleep(RETRY_AFTER)

    async def _restore(self, producer: AIOKafkaProducer) -> PartitionFold:
        around, began = self._around, time.monotonic()
        await fence(producer)
        rows = await changelog.read_rows(around.connection, self.number, progress=self._note_progress)
        count, recorded = len(rows), await read_settings(around.connection, self.number)
        loop = asyncio.get_running_loop()
        fold = await loop.run_in_executor(around.threads, PartitionFold, rows, recorded, around.flags)
        for cluster in fold.clusters.values():
            around.committed.load(cluster.ledger.tables)
        self._clusters = set(fold.clusters)
        self.cursor, self._next, self._held, self.ready = fold.cursor, list(fold.cursor.resume), [0, 0], True
        if fold.clusters:
            log.info("Partition %d restored %d rows in %.1f s", self.number, count, time.monotonic() - began)
        return fold

    async def _work(self, producer: AIOKafkaProducer, fold: PartitionFold) -> None:
        loop, saved = asyncio.get_running_loop(), time.monotonic()
        while True:
            timer = loop.call_later(SAVE_EVERY, self._arrived.set)
            await self._arrived.wait()
            timer.cancel()
            self._arrived.clear()
            batches, self._inbox, began = self._inbox, [], time.monotonic()
            step = await loop.run_in_executor(self._around.threads, fold.fold, batches, began > saved + SAVE_EVERY)
            if batches or not (self.lag(PODS) or self.lag(NODES)):
                self._note_progress()
            del batches
            self._held = [fold.held(PODS), fold.held(NODES)]
            if step.messages:
                await commit(self._around.connection, producer, self.number, step.messages)
                saved = began
            self._show(step, fold.cursor)
            del step
            await asyncio.sleep(began + STEP_EVERY - time.monotonic())

    def _show(self, step: Step, cursor: Cursor) -> None:
        self.cursor = cursor
        self._clusters.update(step.rows)
        for cluster, changes in step.rows.items():
            self._around.committed.apply(cluster, changes)
        if step.decisions:
            for listener in self._around.on_decisions:
                listener(step.decisions)

    def _note_progress(self) -> None:
        self.progressed = time.monotonic()
