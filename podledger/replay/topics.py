"""A cluster's log from Kafka, from the last complete list before the period. It only reads."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import dropwhile

import uvloop
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from podledger.replay.period import Period
from producers.files.notes import Notes
from streams.errors import UserError
from streams.kafka import reader
from streams.kafka.connection import Connection
from streams.kafka.failures import explained
from streams.kafka.scanning import reading, scan
from streams.kafka.topics import SOURCES
from streams.log.policy import Settings
from streams.log.records import BadRecord, Record, decode
from streams.log.sequencer import Order


def topic_logs(connection: Connection, cluster: str | None, period: Period) -> list["TopicLog"]:
    with _event_loop() as runner:
        partitions = runner.run(reader.clusters(connection))
    if not partitions:
        raise UserError(f"The topics at {connection.broker} hold no cluster yet. Run `podledger watch` or `publish`.")
    if cluster is not None and cluster not in partitions:
        raise UserError(f"The log has no cluster {cluster}. Choose --cluster from: {', '.join(sorted(partitions))}.")
    return [
        TopicLog(connection, name, partitions[name], period) for name in sorted(partitions) if cluster in (None, name)
    ]


@contextmanager
def _event_loop() -> Iterator[asyncio.Runner]:
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            yield runner
    except (KafkaError, TimeoutError) as error:
        raise explained(error) from None


def _order(record: Record) -> Order:
    return record.epoch, record.seq


@dataclass(frozen=True, order=True)
class _Place:
    order: Order
    offset: int  # In the nodes topic.
    stamp: int  # Kafka's timestamp.


@dataclass
class _Lists:
    """Follows the markers, to know where a replay can begin and still learn every object."""

    kinds: tuple[str, ...] = ("Node", "Pod")
    settings: list[tuple[Order, Settings]] = field(default_factory=list)
    best: tuple[_Place, tuple[str, ...]] | None = None
    _open: dict[str, _Place] = field(default_factory=dict)
    _complete: dict[str, _Place] = field(default_factory=dict)
    _epoch: int = 0

    def see(self, marker: Record, place: _Place) -> None:
        if marker.epoch < self._epoch:
            return  # From a writer that was replaced.
        if marker.epoch > self._epoch or marker.type == "GAP":
            self._epoch, self._open, self._complete = marker.epoch, {}, {}
        self.kinds = marker.kinds or self.kinds
        if marker.type == "SETTINGS":
            self.settings.append((place.order, marker.settings or {}))
        elif marker.type == "LIST_START":
            self._open[marker.kind] = place
        elif marker.type == "LIST_END" and marker.kind in self._open:
            self._complete[marker.kind] = self._open.pop(marker.kind)
            if all(kind in self._complete for kind in self.kinds):
                self.best = min(self._complete[kind] for kind in self.kinds), self.kinds


class TopicLog:
    """One cluster's log, read from Kafka."""

    def __init__(self, connection: Connection, cluster: str, partition: int, period: Period) -> None:
        self.cluster = cluster
        self._connection = connection
        self._partition = partition
        self._since = period.since
        self._pods, self._nodes = (TopicPartition(connection.topic(source), partition) for source in SOURCES)
        self._read: float | None = None
        self._trimmed = False

    def progress(self) -> float | None:
        return self._read

    def records(self, notes: Notes) -> Generator[Record, None, None]:
        with _event_loop() as runner:
            batches = self._batches(notes)

            async def fetch() -> list[Record] | None:
                return await anext(batches, None)

            try:
                while (batch := runner.run(fetch())) is not None:
                    yield from batch
            finally:
                runner.run(batches.aclose())

    async def _batches(self, notes: Notes) -> AsyncGenerator[list[Record], None]:
        lists, offsets = await self._find_start()
        first = lists.best[0].order if lists.best else (1, 0)
        source = reader.read_log(self._connection, self.cluster, offsets, self._advance)
        begun = False
        async with aclosing(source):
            async for batch in source:
                if begun:
                    yield batch
                    continue
                # A pods offset that was found by its timestamp is a little early.
                if batch := list(dropwhile(lambda record: _order(record) < first or record.type == "GAP", batch)):
                    begun = True
                    yield await self._opening(batch, lists, notes)

    def _advance(self, done: int, total: int) -> None:
        self._read = done / total if total else None

    async def _opening(self, batch: list[Record], lists: _Lists, notes: Notes) -> list[Record]:
        """In mid-log, the records start with a START and all the settings that were in force."""
        first = batch[0]
        if not lists.best and self._trimmed and (first.type != "START" or first.observed_at.timestamp() > self._since):
            notes.add(
                f"Cluster {self.cluster}: Kafka's retention has deleted what came before {first.observed_at:%FT%T%z}."
                + (" Nothing is decided before the first complete list." if first.type != "START" else "")
            )
        if first.type == "START":
            return batch
        by_workers = (await reader.read_settings(self._connection, self._partition)).get(self.cluster, [])
        changes = [*lists.settings, *((change.after, change.settings) for change in by_workers)]
        settings: Settings = {}
        for order, change in sorted(changes, key=lambda change: change[0]):
            if order <= _order(first):
                settings |= change
        opening = [Record(observed_at=first.observed_at, type="START", kinds=lists.best[1] if lists.best else ())]
        if settings:
            opening.append(Record(observed_at=first.observed_at, type="SETTINGS", settings=settings))
        # The sequencer puts the workers' earlier settings right after the first record. Those are in `settings`.
        return [*opening, first, *dropwhile(lambda record: _order(record) == _order(first), batch)]

    async def _find_start(self) -> tuple[_Lists, tuple[int, int] | None]:
        lists, key = _Lists(), self.cluster.encode()
        async with reading(self._connection, [self._pods, self._nodes]) as consumer:
            self._trimmed = any((await consumer.beginning_offsets([self._pods, self._nodes])).values())
            if not self._since:
                return lists, None
            # Kafka's timestamps are the times of writing, so only the markers tell where the period begins.
            async for _, entries in scan(consumer, await consumer.end_offsets([self._nodes])):
                for entry in entries:
                    if entry.key == key:
                        with suppress(BadRecord):
                            marker = decode(entry.value)
                            if marker.observed_at.timestamp() >= self._since:
                                break
                            lists.see(marker, _Place(_order(marker), entry.offset, entry.timestamp))
                else:
                    continue
                break
            if lists.best is None:
                return lists, None
            place = lists.best[0]
            found = (await consumer.offsets_for_times({self._pods: place.stamp}))[self._pods]
            pods = found.offset if found else (await consumer.end_offsets([self._pods]))[self._pods]
            return lists, (pods, place.offset)
