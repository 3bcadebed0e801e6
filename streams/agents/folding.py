"""Folds the batches of one partition into what a transaction must write. No I/O happens here."""

import logging
from collections import Counter
from dataclasses import dataclass, field

import orjson
from aiokafka import ConsumerRecord

from streams.agents.batch import Batch
from streams.kafka import changelog
from streams.kafka.changelog import CURSOR, PARTITION, POSITION, Cursor, Position
from streams.kafka.reader import SETTINGS_VERSION
from streams.kafka.sending import Message
from streams.ledger import Ledger
from streams.log.decisions import Decision
from streams.log.policy import Settings, as_settings
from streams.log.records import CLUSTER_NAME, BadRecord, Record, decode, encode
from streams.log.sequencer import NODES, PODS, Sequencer, SettingsChange, marker
from streams.state.cluster import CLOCK, ONLY
from streams.state.tables import Change, Tables

log = logging.getLogger(__name__)

DEAD_LETTER_VERSION = 1
DEAD_LETTER_BYTES = 64 * 1024
AT_A_TIME = 32  # Records that are decoded and then applied, while they are still in the processor's cache.


@dataclass(frozen=True)
class Flags:
    """The settings that a worker was started with, for one cluster or for all."""

    settings: Settings = field(default_factory=dict)
    cluster: str | None = None


@dataclass
class Step:
    """The result of some batches. It counts once `messages` are committed, all of them or none."""

    messages: dict[str, list[Message]] = field(default_factory=dict)  # By topic.
    rows: dict[str, list[Change]] = field(default_factory=dict)  # By cluster.
    decisions: list[Decision] = field(default_factory=list)

    def send(self, topic: str, key: str, values: list[bytes]) -> None:
        if values:
            self.messages.setdefault(topic, []).extend((key.encode(), value) for value in values)


class ClusterFold:
    def __init__(self, tables: Tables, recorded: list[SettingsChange], flags: Flags) -> None:
        position = tables[POSITION].get(ONLY, Position())
        self.ledger = Ledger(tables)
        self.sequencer = Sequencer(position.last, recorded)
        self._published = position.published
        self._rebuilding = position.last < position.published
        self._flags = flags.settings if flags.cluster in (None, tables.cluster) else {}
        self._flags_due = bool(self._flags)

    def apply(self, step: Step) -> None:
        ledger = self.ledger
        for record in self.sequencer.release():
            if self._rebuilding and (record.epoch, record.seq) > self._published:
                ledger.take()
                self._rebuilding = False
            ledger.apply(record)
            if self._flags and not self._rebuilding:
                self._use_flags(record, step)

    def finish(self, step: Step) -> None:
        ledger, name = self.ledger, self.ledger.tables.cluster
        output = ledger.take()
        self._published = max(self._published, self.sequencer.last)
        ledger.tables[POSITION].put(ONLY, Position(self.sequencer.last, self._published))
        if not self._rebuilding:
            step.send("triggers", name, [encode(trigger) for trigger in output.triggers])
            step.send("decisions", name, [encode(decision) for decision in output.decisions])
            step.decisions += output.decisions

    def _use_flags(self, record: Record, step: Step) -> None:
        """Flags take effect at a recorded point of the log, so that a replay or a successor does the same."""
        self._flags_due |= record.type == "SETTINGS"
        if self._flags_due and record.type != "GAP" and not self.sequencer.changes:
            self._flags_due = False
            name, current = self.ledger.tables.cluster, as_settings(self.ledger.cluster.policy)
            if settings := {key: value for key, value in self._flags.items() if value != current[key]}:
                log.info("Recording new settings for %s: %s", name, ", ".join(settings))
                self.ledger.apply(marker("SETTINGS", record, settings))
                change = SettingsChange(SETTINGS_VERSION, name, self.sequencer.last, settings)
                step.send("settings", name, [encode(change)])


class PartitionFold:
    def __init__(self, rows: dict[bytes, bytes], recorded: dict[str, list[SettingsChange]], flags: Flags) -> None:
        stored = changelog.decode_rows(rows)
        self.cursor = stored.pop(PARTITION, Tables(PARTITION))[CURSOR].get(ONLY, Cursor())
        self._recorded, self._flags = recorded, flags
        self.clusters = {name: ClusterFold(stored[name], recorded.get(name, []), flags) for name in stored}
        for cluster in self.clusters.values():
            cluster.ledger.take()
            for table in cluster.ledger.tables.by_name.values():
                table.changed.clear()
        self._next, self._read = list(self.cursor.resume), list(self.cursor.read)
        self._lost, self._dead_letters = list(self.cursor.lost), Counter(self.cursor.dead_letters)
        self._unsaved: dict[bytes | None, bytes | None] = {}

    def held(self, source: int) -> int:
        """How many records of this topic wait for the other."""
        return sum(len(cluster.sequencer.held[source]) for cluster in self.clusters.values())

    def fold(self, batches: list[tuple[int, Batch]], save: bool) -> Step:
        """Unless `save` is set, a step in which only time has passed has no messages: it is safe to do again."""
        step = Step()
        touched: dict[str, ClusterFold] = {}
        # The nodes topic first: it has few records, and then those of pods need not wait for them.
        for source, batch in sorted(batches, key=lambda entry: entry[0] == PODS):
            self._take_in(source, batch, touched, step)
        rows: list[Message] = []
        for name, cluster in touched.items():
            cluster.finish(step)
            step.rows[name] = list(cluster.ledger.tables.take_changes())
            for spec, key, row in step.rows[name]:
                if spec is CLOCK or spec is POSITION:
                    self._unsaved.update([changelog.message(name, spec, key, row)])
                elif not spec.derived:
                    rows.append(changelog.message(name, spec, key, row))
        before, self.cursor = self.cursor, self._cursor()
        if self.cursor != before:
            self._unsaved.update([changelog.message(PARTITION, CURSOR, ONLY, self.cursor)])
        if rows or step.messages or self.cursor.lost != before.lost or (save and self._unsaved):
            step.messages["changelog"] = [*rows, *self._unsaved.items()]
            self._unsaved.clear()
        return step

    def _take_in(self, source: int, batch: Batch, touched: dict[str, ClusterFold], step: Step) -> None:
        first = batch.records[0].offset if batch.records else batch.end
        topic, number = batch.partition
        if (lost := first - max(batch.start, self._read[source])) > 0:
            self._lost[source] += lost
            log.error("Retention removed %d unread records of %s[%d]. Raise retention.ms.", lost, topic, number)
        elif first < batch.start:
            self._read[source] = first
            log.error("%s[%d] ends before offset %d, so it was cut or made anew.", topic, number, batch.start)
        for start in range(0, len(batch.records), AT_A_TIME):
            for name, cluster in self._sequence(source, batch.records[start : start + AT_A_TIME], step).items():
                cluster.apply(step)
                touched[name] = cluster
        self._next[source] = batch.end
        self._read[source] = max(self._read[source], batch.end)

    def _sequence(self, source: int, entries: list[ConsumerRecord], step: Step) -> dict[str, ClusterFold]:
        """Returns the clusters that got a record."""
        reached: dict[str, ClusterFold] = {}
        for entry in entries:
            try:
                record = decode(entry.value)
                cluster = reached.get(record.cluster) or reached.setdefault(record.cluster, self._open(record.cluster))
            except BadRecord as error:
                if entry.offset >= self._read[source]:
                    self._reject(entry, error, step)
            else:
                cluster.sequencer.push(source, record, entry.offset)
        return reached

    def _open(self, name: str) -> ClusterFold:
        if name not in self.clusters:
            if not CLUSTER_NAME.fullmatch(name):
                raise BadRecord("malformed", "the record has no valid cluster name")
            self.clusters[name] = ClusterFold(Tables(name), self._recorded.get(name, []), self._flags)
        return self.clusters[name]

    def _reject(self, entry: ConsumerRecord, error: BadRecord, step: Step) -> None:
        self._dead_letters[error.cause] += 1
        log.warning("Dead letter at offset %d of %s[%d]: %s", entry.offset, entry.topic, entry.partition, error.cause)
        value = entry.value or b""
        letter = {
            "v": DEAD_LETTER_VERSION,
            "cause": error.cause,
            "detail": str(error)[:1000],
            "topic": entry.topic,
            "partition": entry.partition,
            "offset": entry.offset,
            "bytes": len(value),
            "value": value[:DEAD_LETTER_BYTES].decode(errors="backslashreplace"),
        }
        step.send("dead-letters", error.cause, [orjson.dumps(letter)])

    def _cursor(self) -> Cursor:
        def resume(source: int) -> int:
            queues = (cluster.sequencer.held[source] for cluster in self.clusters.values())
            return min((queue[0][1] for queue in queues if queue), default=self._next[source])

        read, lost = self._read, self._lost
        return Cursor(
            (resume(PODS), resume(NODES)),
            (read[PODS], read[NODES]),
            (lost[PODS], lost[NODES]),
            dict(self._dead_letters),
        )
