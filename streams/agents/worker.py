"""A member of the deployment's consumer group: one Faust agent, and a shard for each of its partitions."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aiokafka import TopicPartition

from streams.agents.assignor import Assignor
from streams.agents.batch import Batch
from streams.agents.committed import Committed
from streams.agents.folding import Flags
from streams.agents.overrides import App
from streams.agents.shard import Shard, Surroundings
from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.kafka.failures import explained
from streams.kafka.topics import SOURCES, ensure_topics
from streams.log.decisions import Decision
from streams.state.tables import Tables

log = logging.getLogger(__name__)

SESSION_TIMEOUT = 10.0
STALL_TIMEOUT = 120.0
FOLDING_THREADS = 3


class Worker:
    """Make it inside the event loop that will run it. `url` is where other workers reach its page."""

    def __init__(
        self,
        connection: Connection,
        flags: Flags | None = None,
        url: str = "",
        session_timeout: float = SESSION_TIMEOUT,
        stall_timeout: float = STALL_TIMEOUT,
    ) -> None:
        self.connection = connection
        self.shards: dict[int, Shard] = {}
        self.on_decisions: list[Callable[[list[Decision]], None]] = []  # Called with each committed batch of them.
        self._session_timeout, self._stall_timeout = session_timeout, stall_timeout
        self._confirmed: float | None = None  # When Kafka last showed that this worker is in the group.
        self._generation = 0  # Of the group, at the last assignment.
        self._polled = time.monotonic()
        self._leaving: set[asyncio.Future[None]] = set()
        self._assignor = Assignor(url)
        self._app: Any = App(
            connection,
            self,
            [connection.topic(source) for source in SOURCES],
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=int(session_timeout * 1000),
            heartbeat_interval_ms=int(min(session_timeout / 4, 1) * 1000),
        )
        self._committed = Committed(self._app, connection.topic("changelog"))
        threads = ThreadPoolExecutor(FOLDING_THREADS, "fold")
        self._surroundings = Surroundings(
            connection, flags or Flags(), self._committed, threads, self.is_member, self.on_decisions
        )
        self._app.agent(self._app.source, name="ledger")(self._agent)

    async def _agent(self, batches: AsyncIterable[Batch]) -> None:
        async for batch in batches:
            if shard := self.shards.get(batch.partition.partition):
                shard.receive(batch)

    async def run(self) -> None:
        await ensure_topics(self.connection)
        reporting = asyncio.ensure_future(self._report_absences())
        try:
            await self._app.start()
            while not (failure := self._app.refusal or self._app.crash_reason):
                await self._confirm_membership()
                await asyncio.sleep(min(self._session_timeout / 5, 1))
            raise explained(failure)
        finally:
            reporting.cancel()
            self._give_up(set(self.shards))
            await asyncio.gather(reporting, *self._leaving, return_exceptions=True)
            await self._app.stop()

    def cluster_names(self) -> list[str]:
        """The clusters that this worker owns. None once it may have been replaced, so that only one exports each."""
        return self._committed.cluster_names() if self.is_member() else []

    def snapshot(self, cluster: str) -> Tables:
        """A copy of the cluster's committed tables, which any thread may read."""
        return self._committed.snapshot(cluster)

    @property
    def peers(self) -> list[str]:
        """The URLs of the other workers that own partitions."""
        return self._assignor.peers

    @property
    def ready(self) -> bool:
        return self.is_member() and all(shard.ready for shard in self.shards.values())

    @property
    def stall(self) -> str:
        """What has made no progress for too long. Empty while the worker is healthy."""
        since = time.monotonic() - self._stall_timeout
        if min(self._polled, self._confirmed or self._polled) < since:
            return "the consumer has lost its group"
        stalled = [str(number) for number, shard in sorted(self.shards.items()) if shard.progressed < since]
        return f"no progress on partition {', '.join(stalled)}" if stalled else ""

    def is_member(self) -> bool:
        return self._confirmed is not None and time.monotonic() < self._confirmed + self._session_timeout

    def assigned(self, partitions: set[int], generation: int) -> None:
        if generation != self._generation + 1:
            # In a generation that this worker missed, others had its partitions, so its tables may be behind theirs.
            self._give_up(set(self.shards))
        self._generation, self._confirmed = generation, time.monotonic()
        if partitions != self.shards.keys() and partitions:
            log.info("Working on partitions %s", ", ".join(map(str, sorted(partitions))))
        self._give_up(self.shards.keys() - partitions)
        for number in partitions - self.shards.keys():
            self.shards[number] = Shard(number, self._surroundings)

    def wanted(self) -> dict[TopicPartition, int]:
        return {key: offset for shard in self.shards.values() for key, offset in shard.wanted().items()}

    def polled(self, ends: dict[TopicPartition, int]) -> None:
        self._polled = time.monotonic()
        for partition, end in ends.items():
            if shard := self.shards.get(partition.partition):
                shard.ends[shard.inputs.index(partition)] = end

    def _give_up(self, partitions: set[int]) -> None:
        for number in partitions:
            task = self.shards.pop(number).task
            task.cancel()
            self._leaving.add(task)
            task.add_done_callback(self._leaving.discard)

    async def _report_absences(self) -> None:
        """aiokafka retries an outage or a refused login for ever, and names neither."""
        reported, present = "", time.monotonic()
        while True:
            await asyncio.sleep(1)
            if self.is_member():
                if reported:
                    log.info("The worker is in its group again.")
                reported, present = "", time.monotonic()
            elif time.monotonic() > present + self._session_timeout:  # Longer than a rebalance takes.
                cause = "Kafka answers, so check its advertised.listeners and offsets.topic.replication.factor."
                try:
                    await self.connection.check()
                except UserError as error:
                    cause = str(error)
                if cause != reported and not self.is_member():
                    log.warning("The worker is not in its group, and keeps trying. %s", cause)
                reported, present = cause, time.monotonic()

    async def _confirm_membership(self) -> None:
        """The group's offsets are for tools that watch lag. Workers resume from the tables, never from these."""
        began = time.monotonic()
        offsets = {
            partition: offset
            for shard in self.shards.values()
            if shard.ready
            for partition, offset in zip(shard.inputs, shard.cursor.read, strict=True)
        }
        if await self._app.consumer.confirm(offsets):
            self._confirmed = began
