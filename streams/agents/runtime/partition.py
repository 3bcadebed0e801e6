"""Feeds a partition's source records to one fold for each cluster. No I/O happens here."""

import logging
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from streams.agents.runtime.step import Fetch, FetchedRecord, Step
from streams.agents.runtime.tables import AgentTables
from streams.agents.spec import AgentSpec
from streams.kafka import changelog
from streams.kafka.changelog import CURSOR, PARTITION, POSITION, Cursor, Position
from streams.kafka.topics import SOURCES
from streams.log.policy import Settings, as_settings
from streams.log.records import CLUSTER_NAME, BadRecord, Record, decode
from streams.log.sequencer import NODES, PODS, SETTINGS_VERSION, Sequencer, SettingsChange
from streams.state.cluster import CLOCK
from streams.state.fold import Fold
from streams.state.tables import ONLY, Tables

log = logging.getLogger(__name__)

MOST_AHEAD = 1000  # Decoded records of one source topic that wait for the other, give or take a fetch.

F = TypeVar("F", bound=Fold, covariant=True)


@dataclass(frozen=True)
class GivenSettings:
    """The settings that a worker was started with, for one cluster or for all."""

    settings: Settings = field(default_factory=dict)
    cluster: str | None = None

    def of(self, cluster: str) -> Settings:
        return self.settings if self.cluster in (None, cluster) else {}


class ClusterLog(Generic[F]):
    """Applies one cluster's records to a fold in order, and records each setting where it took effect."""

    def __init__(self, fold: F, recorded: list[SettingsChange], given: Settings) -> None:
        self.fold = fold
        self.name = fold.tables.cluster
        self.position = fold.tables[POSITION].get(ONLY, Position())
        self.sequencer = Sequencer(self.position.last, (c for c in recorded if c.amends or self._is_own(c)))
        self._rebuilding = self.position.last < self.position.published
        self._given = given
        self._settings_due = True
        self.backlogged = False  # The step had no time for what the sequencer holds.

    def add(self, source: int, record: Record, offset: int, step: Step) -> None:
        plain = record.object is not None and not (self._settings_due or self._rebuilding)
        if plain and self.sequencer.passes(source, record):
            self.fold.apply(record)
            step.limit_output(self.fold.pending_outputs())
        else:
            self.sequencer.push(source, record, offset)
            self.release(step)

    def release(self, step: Step) -> None:
        def enough() -> bool:
            step.limit_output(fold.pending_outputs())
            self.backlogged = step.spent()
            return self.backlogged

        fold, self.backlogged = self.fold, False
        for record in self.sequencer.release(enough):
            if self._rebuilding:
                if (record.epoch, record.seq) <= self.position.published:
                    fold.apply(record)
                    fold.discard_outputs()
                    continue
                self._rebuilding = False
            if record.type == "SETTINGS":
                self._settings_due = True
                if record.v:  # A writer sent it to a source topic, where it would not outlive retention.
                    self._record(self._change(record.settings or {}), step)
            fold.apply(record)
            if self._settings_due and record.type != "GAP" and not self.sequencer.changes:
                self._settings_due = False
                if self._record(change := self._own_change(), step):
                    log.info("Recording for %s: %s", self.name, ", ".join(change.settings) or "the planner's version")
                    fold.apply(change.marker(record))

    def save(self, step: Step) -> None:
        last, position = self.sequencer.last, self.position
        self.fold.tables[POSITION].put(ONLY, Position(last, max(position.published, last), position.rebuilt_at))

    def _is_own(self, change: SettingsChange) -> bool:
        return not self.fold.settings.isdisjoint(change.settings)

    def _own_change(self) -> SettingsChange:
        """What this worker wants changed."""
        return self._change(self._given)

    def _change(self, settings: Settings) -> SettingsChange:
        own = {name: value for name, value in settings.items() if name in self.fold.settings}
        current = as_settings(self.fold.cluster.policy) if own else {}
        news = {name: value for name, value in own.items() if value != current[name]}
        return SettingsChange(SETTINGS_VERSION, self.name, self.sequencer.last, news)

    def _record(self, change: SettingsChange, step: Step) -> bool:
        if own := self._is_own(change):
            step.send("settings", self.name, [change])
        return own


C = TypeVar("C", bound=ClusterLog[Fold], covariant=True)


class LogPartition(ABC, Generic[C]):
    """One agent's clusters in one partition, and how far it has read."""

    agent: ClassVar[AgentSpec]
    quiet_tables: ClassVar[Set[str]] = {CLOCK.name}  # A change of these alone can wait for the next regular commit.

    def __init__(
        self,
        number: int,
        tables: AgentTables,
        rows: changelog.Rows,
        recorded: dict[str, list[SettingsChange]],
        given: GivenSettings,
    ) -> None:
        self.cursor = cursor = tables.restore(number, rows)
        self._number, self._tables, self._recorded, self._given = number, tables, recorded, given
        self._next, self._read = Counter(cursor.resume), Counter(cursor.read)
        self._lost, self._dead_letters = Counter(cursor.lost), Counter(cursor.dead_letters)
        self._unsaved: dict[str, C] = {}
        self._undecoded: dict[int, deque[Fetch]] = {NODES: deque(), PODS: deque()}
        self._behind: Set[str] = set()  # The topics that have records still to fetch.
        self.clusters: dict[str, C] = {}
        for name in list(tables.clusters(number)):
            self.cluster(name)

    def cluster(self, name: str) -> C:
        if name not in self.clusters:
            if not CLUSTER_NAME.fullmatch(name):
                raise BadRecord("malformed", "the record has no valid cluster name")
            tables = self._tables.open(self._number, name)
            self.clusters[name] = self._open(tables, self._recorded.get(name, []), self._given.of(name))
        return self.clusters[name]

    @property
    def backlogged(self) -> bool:
        return self._next_source() is not None or any(log.backlogged for log in self.clusters.values())

    def paused(self, behind: Set[str]) -> Set[str]:
        self._behind = behind
        if any(log.backlogged for log in self.clusters.values()):
            return set(SOURCES)
        return {SOURCES[source] for source, waiting in self._undecoded.items() if waiting}

    def apply_log(self, step: Step) -> list[C]:
        """Returns the clusters that got a record. Records wait for their turn as bytes, which are far smaller."""
        touched = {name: log for name, log in self.clusters.items() if log.backlogged}
        for cluster in touched.values():
            cluster.release(step)
        for index, topic in enumerate(SOURCES):
            self._undecoded[index] += step.take(topic)
        spent = any(cluster.backlogged for cluster in touched.values())
        while not spent and (source := self._next_source()) is not None:
            fetch = self._undecoded[source].popleft()
            self._check_continuity(SOURCES[source], fetch)
            rest = fetch.after(self._apply_fetch(source, fetch, touched, step))
            self._reach(SOURCES[source], rest.start)
            if rest.records:
                self._undecoded[source].appendleft(rest)
            fetch.records.clear()
            spent = step.spent()
        for cluster in touched.values():
            if not cluster.backlogged:
                cluster.release(step)
        self._unsaved |= touched
        return list(touched.values())

    def read(self, step: Step, topic: str) -> Iterator[Fetch]:
        for fetch in step.take(topic):
            self._check_continuity(topic, fetch)
            yield fetch
            fetch.records.clear()
            self._reach(topic, fetch.end)

    def touch(self, name: str) -> C:
        return self._unsaved.setdefault(name, self.cluster(name))

    def save(self, step: Step) -> None:
        """Adds the changed rows and the cursor to the step. If only time has passed, that can wait."""
        for cluster in self._unsaved.values():
            cluster.fold.flush()
        resume = dict(self._next) | self._first_held()
        reached = dict(self._next) | _first_in(log for log in self.clusters.values() if log.backlogged)
        backlog = {topic: offset for topic, offset in reached.items() if offset < self._read[topic]}
        cursor = Cursor(resume, dict(self._read), dict(self._lost), dict(self._dead_letters), backlog)
        tables = (item for cluster in self._unsaved.values() for item in cluster.fold.tables.by_name.items())
        urgent = step.messages or any(table.changed and name not in self.quiet_tables for name, table in tables)
        if urgent or (step.save and (self._unsaved or cursor != self.cursor)):
            rows = step.messages.setdefault(self.agent.changelog, [])
            for cluster in self._unsaved.values():
                cluster.save(step)
                rows += self._tables.changes(cluster.fold.tables)
            rows.append(changelog.message(PARTITION, CURSOR, ONLY, cursor))
            self.cursor, self._unsaved = cursor, {}

    @abstractmethod
    def _open(self, tables: Tables, recorded: list[SettingsChange], given: Settings) -> C: ...

    def _reject(self, fetch: Fetch, entry: FetchedRecord, error: BadRecord, step: Step) -> None:
        """Called once for each source record that cannot be used."""

    def _first_held(self) -> dict[str, int]:
        """By topic, the first offset that is only in memory, and that a successor must read again."""
        return _first_in(self.clusters.values())

    def _next_source(self) -> int | None:
        """Nodes first: they are few, and then pods need not wait for them. A topic far ahead waits for the other."""
        held = [sum(len(log.sequencer.held[source]) for log in self.clusters.values()) for source in (PODS, NODES)]
        for source, other in ((NODES, PODS), (PODS, NODES)):
            more_to_come = self._undecoded[other] or SOURCES[other] in self._behind
            if self._undecoded[source] and not (more_to_come and held[source] > max(MOST_AHEAD, held[other])):
                return source
        return None

    def _reach(self, topic: str, offset: int) -> None:
        self._next[topic] = offset
        self._read[topic] = max(self._read[topic], offset)

    def _check_continuity(self, topic: str, fetch: Fetch) -> None:
        # In a topic with transactions, markers and aborted records leave holes, so only a source topic shows a loss.
        name, number = fetch.partition
        if topic in SOURCES and (lost := fetch.first - max(fetch.start, self._read[topic])) > 0:
            self._lost[topic] += lost
            log.error("Retention removed %d unread records of %s[%d]. Raise retention.ms.", lost, name, number)
        elif fetch.first < fetch.start:
            self._read[topic] = fetch.first
            log.error("%s[%d] ends before offset %d, so it was cut or made anew.", name, number, fetch.start)

    def _apply_fetch(self, source: int, fetch: Fetch, touched: dict[str, C], step: Step) -> int:
        """Returns how many records it had time for, which is at least one."""
        for done, entry in enumerate(fetch.records, 1):
            try:
                record = decode(entry.value)
                cluster = touched.get(record.cluster) or touched.setdefault(
                    record.cluster, self.cluster(record.cluster)
                )
            except BadRecord as error:
                if entry.offset >= self._read[SOURCES[source]]:
                    self._reject(fetch, entry, error, step)
            else:
                cluster.add(source, record, entry.offset, step)
            if step.spent():
                return done
        return len(fetch.records)


def _first_in(clusters: Iterable[ClusterLog[Fold]]) -> dict[str, int]:
    """By topic, the first offset that their sequencers hold."""
    held = [(SOURCES[source], queue) for log in clusters for source, queue in enumerate(log.sequencer.held)]
    return dict(sorted(((topic, queue[0][1]) for topic, queue in held if queue), reverse=True))
