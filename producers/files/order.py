"""Makes a log of what files hold: it has a START, its time only rises, and no event is in it twice."""

from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from producers.files.eventfile import EventFile
from producers.files.notes import Notes
from streams.errors import UserError
from streams.log.records import Record
from streams.log.times import rfc3339

JITTER = timedelta(seconds=1)  # Watches of several kinds write to one file slightly out of order.
MAX_BACK = timedelta(seconds=60)
BREAK = timedelta(days=1)
REMEMBERED_DELETIONS = 20_000


def in_order(events: Iterable[tuple[Record, EventFile]], notes: Notes) -> Iterator[Record]:
    repeats = _Repeats()
    reached: datetime | None = None
    assumed, marker = False, ""
    for record, file in events:
        moment = record.observed_at
        if reached is None:
            began = reached = moment
            if record.type != "START":
                assumed = not record.v
                if not assumed:
                    notes.add(f"{file.name} begins in mid-log. Nothing is decided before its first complete list.")
                yield Record(observed_at=moment, type="START", complete=assumed)
        if moment <= reached and repeats.has(record, moment < reached):
            if moment < began:  # It is no repeat, then: the file is newest first, or its parts are swapped.
                _ran_back(file, reached - moment, notes)
            continue
        if moment < reached:
            _ran_back(file, reached - moment, notes)
            record.observed_at = reached
        else:
            if assumed and moment - reached > BREAK and record.type != "START":
                # Otherwise one wrong date would have every waiting pod triggered each 10 s for years.
                since = rfc3339(reached.timestamp())
                notes.add(f"No event follows {since} for over a day, which counts as a break in the recording.")
                yield Record(observed_at=moment, type="START", complete=True)
            reached = moment
        if (missing := repeats.add(record)) and marker != "GAP":
            notes.damage(f"{file.name} line {file.line}: {missing:,} of the log's records are missing before it.")
            assumed = False
            yield Record(observed_at=reached, type="GAP")
        marker = record.type
        if marker in ("START", "GAP", "LIST_START"):
            assumed = record.complete
        yield record


def _ran_back(file: EventFile, back: timedelta, notes: Notes) -> None:
    if back > MAX_BACK:
        raise UserError(
            f"{file.name} line {file.line}: time runs back by {back.total_seconds():,.0f} s. Sort the file by "
            "observedAt, or give its parts as separate files, which are merged by time."
        )
    if back > JITTER:
        notes.add(f"{file.name} is not in order of time. An event that is out of place takes the time before it.")


class _Repeats:
    """Knows a record again by its number in the log, or else by its object's version, or else by its time."""

    def __init__(self) -> None:
        self._seqs: dict[int, int] = {}
        self._versions: dict[str, str | datetime | None] = {}  # The time if it has none. None once it is deleted.
        self._deleted: deque[str] = deque()

    def has(self, record: Record, earlier: bool) -> bool:
        if record.epoch:
            # A worker's SETTINGS have the number of the record that they follow.
            return record.seq + (record.type == "SETTINGS") <= self._seqs.get(record.epoch, -1)
        if record.object is None:
            return earlier and record.type == "HEARTBEAT"
        meta = record.object.metadata
        if meta.uid not in self._versions:
            return False
        known, version = self._versions[meta.uid], meta.resource_version
        if known is None:
            return True
        if record.type == "DELETED":
            return False
        if isinstance(known, datetime):
            return earlier and record.observed_at <= known
        if not version:
            return False
        return (len(version), version) < (len(known), known) or (earlier and version == known)

    def add(self, record: Record) -> int:
        """Returns how many records are missing before this one."""
        if record.type == "GAP":
            return 0  # It may have the number of the record that follows it.
        if record.epoch:
            last, self._seqs[record.epoch] = self._seqs.get(record.epoch), record.seq
            return 0 if last is None else max(record.seq - last - 1, 0)
        if record.object is not None:
            meta = record.object.metadata
            if record.type != "DELETED":
                self._versions[meta.uid] = meta.resource_version or record.observed_at
            else:
                self._versions[meta.uid] = None
                self._deleted.append(meta.uid)
                if len(self._deleted) > REMEMBERED_DELETIONS:
                    self._versions.pop(self._deleted.popleft(), None)
        return 0
