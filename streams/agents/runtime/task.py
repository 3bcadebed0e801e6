"""One agent's work on one partition, from restoring its tables until it fails or moves to another worker."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Set
from concurrent.futures import Executor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from streams.agents.runtime.step import Fetch, Step
from streams.agents.runtime.transactions import Committer, fenced
from streams.agents.spec import AgentSpec
from streams.errors import UserError
from streams.kafka.changelog import Cursor
from streams.kafka.connection import Connection
from streams.kafka.failures import cause_of, explained, is_denial
from streams.kafka.patches import only_own_cancellation

log = logging.getLogger(__name__)

# Records of one topic in memory, beyond which it is not fetched. A larger step writes each busy row less often.
BACKLOG = 20_000
BACKLOG_BYTES = 32 << 20
STEP_LIMIT = 1.0  # Seconds of folding.
STEP_EVERY = 0.1  # A transaction costs about as much as a hundred records.
SAVE_EVERY = 1.0  # The sink learns the log's time from commits, also while nothing else changes.
RETRY_AFTER = 1.0
RETRY_AFTER_FAULT = 30.0


class PartitionState(Protocol):
    """What an agent holds in memory for one partition."""

    cursor: Cursor  # As of the last step that had messages.

    @property
    def backlogged(self) -> bool:
        """Whether the last step left records that it had no time for."""

    def paused(self, behind: Set[str]) -> Set[str]:
        """The topics that must not be fetched now, given those that have unread records."""


S = TypeVar("S", bound=PartitionState)
T = TypeVar("T")


@dataclass(frozen=True)
class TaskContext(Generic[S]):
    """What the tasks of one agent share."""

    agent: AgentSpec
    connection: Connection
    restore: Callable[["StreamTask[S]"], Awaitable[S]]


class StreamTask(Generic[S]):
    """It lives once: after a failure, `retry_at` says when a new task may take its place."""

    state: S  # Once it is ready.

    def __init__(self, number: int, context: TaskContext[S], thread: Executor, progressed: float) -> None:
        """All of a partition's tasks use the same `thread`, so that a fold which outlives its task harms no other."""
        self.number, self.agent, self.connection = number, context.agent, context.connection
        self.topics = {self.connection.partition(topic, number): topic for topic in self.agent.inputs}
        self.ready = False
        self.retry_at: float | None = None
        self.progressed = progressed
        self.cursor = Cursor()  # As committed.
        self.ends = dict.fromkeys(self.agent.inputs, 0)
        self.committer: Committer | None = None
        self._context, self._thread = context, thread
        self._next: dict[str, int] = {}
        self._inbox: dict[str, list[Fetch]] = {}
        self._paused: Set[str] = set()
        self._began = self._saved = self._offered = 0.0
        self._busy = False
        self._deadline: asyncio.Timeout | None = None
        self._failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self.life = asyncio.ensure_future(self._live())

    def __str__(self) -> str:
        return f"Partition {self.number} of {self.agent.name}"

    def wanted(self) -> dict[TopicPartition, int]:
        """Where to fetch from."""
        if not self.ready:
            return {}
        if not self._busy:
            self._pause()
        return {
            partition: self._next[topic]
            for partition, topic in self.topics.items()
            if topic not in self._paused and _has_room(self._inbox.get(topic, []))
        }

    def receive(self, fetch: Fetch) -> None:
        """Takes only the fetch that comes next, so whatever a rebalance drops or repeats is simply fetched again."""
        topic = self.topics[fetch.partition]
        if self.ready and fetch.start == self._next[topic]:
            self._next[topic] = fetch.end
            self._inbox.setdefault(topic, []).append(fetch)

    def lag(self, topic: str) -> int:
        return max(self.ends[topic] - self.cursor.applied(topic), 0)

    def offer(self) -> bool:
        """Whether to send the task to its agent now. If Faust drops it on the way, it is offered again."""
        now = time.monotonic()
        if not self.ready or self._busy or now < self._offered + RETRY_AFTER:
            return False
        if now < (self._began + STEP_EVERY if self._inbox or self.state.backlogged else self._saved + SAVE_EVERY):
            return False
        self._offered = now
        return True

    def claim(self) -> bool:
        free, self._busy = self.ready and not self._busy, True
        return free

    @asynccontextmanager
    async def step(self) -> AsyncIterator[Step]:
        """Yields what has arrived, and commits the step's messages at the end. An error ends the task."""
        self._began, self._offered = time.monotonic(), 0.0
        step = Step(self._inbox, self._began >= self._saved + SAVE_EVERY, self._began + STEP_LIMIT)
        self._inbox = {}
        moving = bool(step.fetched) or self.state.backlogged or not any(map(self.lag, self.agent.followed))
        try:
            with only_own_cancellation():
                async with asyncio.timeout(None if self.ready else 0) as self._deadline:
                    yield step
                    if step.messages and self.committer:
                        await self.committer.commit(step.messages)
        except Exception as error:
            self.ready = False
            if not self._failure.done():
                self._failure.set_result(error)
        else:
            self.cursor, self._busy = self.state.cursor, False
            self._pause()
            if step.messages or step.save:
                self._saved = self._began
            if moving:
                self.note_progress()
        finally:
            self._deadline = None
            step.messages.clear()

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """In the partition's thread, so that a long pass stops no scrape, no heartbeat and no other task."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def note_progress(self) -> None:
        self.progressed = time.monotonic()

    def close(self) -> None:
        self._end()
        self.life.cancel()

    def _pause(self) -> None:
        self._paused = self.state.paused({topic for topic, end in self.ends.items() if self._next[topic] < end})

    def _end(self) -> None:
        self.ready, self._inbox = False, {}
        if self._deadline is not None and not self._deadline.expired():
            self._deadline.reschedule(0)  # Frees the actor, which may be waiting for a fenced commit.

    async def _live(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                stack.enter_context(only_own_cancellation())
                if self.agent.changelog:
                    self.committer = await stack.enter_async_context(fenced(self.connection, self.agent, self.number))
                self.state = await self._context.restore(self)
                self.cursor = self.state.cursor
                self._next = {topic: self.cursor.resume.get(topic, 0) for topic in self.agent.inputs}
                self.ready = True
                raise await self._failure
        except Exception as error:
            self._end()
            self.retry_at = time.monotonic() + self._report(error)

    def _report(self, error: Exception) -> float:
        """Returns how long to wait. Not an exit: the next worker would fail alike, and take its other tasks down."""
        if isinstance(error, MemoryError):
            log.error("%s has run out of memory. Give the worker more, or add workers.", self)
        elif isinstance(error, UserError):
            log.error("%s is stuck: %s", self, error)
        elif not isinstance(error, KafkaError | TimeoutError):
            log.error("%s is stuck: %r", self, error, exc_info=error)
        elif is_denial(error):
            log.error("%s is stuck: %s", self, explained(error))
        else:
            log.warning("%s starts over after %r", self, cause_of(error))
            return RETRY_AFTER
        return RETRY_AFTER_FAULT


def _has_room(inbox: list[Fetch]) -> bool:
    return sum(len(fetch.records) for fetch in inbox) < BACKLOG and sum(fetch.size for fetch in inbox) < BACKLOG_BYTES


async def claimed(stream: AsyncIterable[StreamTask[S]]) -> AsyncIterator[StreamTask[S]]:
    """The tasks of an agent's stream that no other actor is working on."""
    async for task in stream:
        if task.claim():
            yield task
