"""One step of one task: the records that go in, and the messages that come out."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from aiokafka import TopicPartition

from streams.kafka.sending import Message
from streams.log.records import encode

MOST_ROWS = 100_000  # Of one cluster in one step, give or take what one record leads to.


class FetchedRecord(Protocol):
    """A Kafka record."""

    offset: int
    key: bytes
    value: bytes | None


@dataclass
class Fetch:
    """Everything that one fetch brought from one partition of one topic."""

    partition: TopicPartition
    start: int  # The offset that was asked for. Retention may have removed it since.
    end: int
    records: list[FetchedRecord]

    @property
    def first(self) -> int:
        return self.records[0].offset if self.records else self.end

    def after(self, count: int) -> "Fetch":
        """What is left once so many records are used."""
        left = self.records[count:]
        return Fetch(self.partition, left[0].offset if left else self.end, self.end, left)

    @cached_property
    def size(self) -> int:
        """Uncompressed, in bytes."""
        return sum([len(record.value or b"") for record in self.records])


@dataclass
class Step:
    """It counts once `messages` are committed, all of them or none."""

    fetched: dict[str, list[Fetch]]  # By topic, without its prefix.
    save: bool  # Commit even if only time has passed.
    deadline: float = math.inf  # On the monotonic clock.
    messages: dict[str, list[Message]] = field(default_factory=dict)  # By topic.

    def spent(self) -> bool:
        """Whether to stop and commit. One heartbeat can fire a timer for every pod, so records are no measure."""
        return time.monotonic() > self.deadline

    def limit_output(self, rows: int) -> None:
        """Time alone would let a faster machine build a larger transaction."""
        if rows >= MOST_ROWS:
            self.deadline = -math.inf

    def take(self, topic: str) -> list[Fetch]:
        return self.fetched.pop(topic, [])

    def send(self, topic: str, key: str, rows: Iterable[object]) -> None:
        """As JSON, to the task's own partition of that topic."""
        encoded = key.encode()
        if messages := [(encoded, encode(row)) for row in rows]:
            self.messages.setdefault(topic, []).extend(messages)
