"""Recordings, kubectl's watch output and audit logs, as the records of each cluster's log.

for recording in find_recordings(paths, cluster):
    for record in recording.records(notes):
        ...
"""

import heapq
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from producers.files.audit import Request
from producers.files.audit_history import as_changes
from producers.files.eventfile import EventFile
from producers.files.events import read_events
from producers.files.inputs import STDIN, Input, open_input
from producers.files.notes import Notes
from producers.files.order import in_order
from streams.errors import UserError
from streams.log.objects.pods import Namespace, Pod
from streams.log.records import CLUSTER_NAME, Record, cluster_identity

DEFAULT_CLUSTER = "default"


class _Reader:
    """One file. A pipe can be read only once, so it stays open after the look at its first record."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stack = ExitStack()
        self._opened: tuple[EventFile, Record | None, Iterator[Record]] | None = None
        file, first, _ = self.open()
        # For kubectl's output: its kind, and the earliest time at which the watch can have begun.
        self.opening = (type(first.object), first.observed_at) if first and file.untimed else None
        self.cluster = first.cluster if first else ""
        self.audited = isinstance(first, Request)
        if path != STDIN and path.is_file():
            self.close()

    def open(self) -> tuple[EventFile, Record | None, Iterator[Record]]:
        if self._opened is None:
            with ExitStack() as stack:
                file = EventFile(stack.enter_context(open_input(self.path)), Notes())
                records = read_events(file)
                self._opened = file, next(records, None), records
                self._stack = stack.pop_all()
        return self._opened

    def close(self) -> None:
        self._stack.close()
        self._opened = None

    def read(self, notes: Notes, sources: list[Input], owners: dict[Path, str]) -> Iterator[tuple[Record, EventFile]]:
        """`owners` has the identity of the cluster for each file that has told it."""
        file, first, rest = self.open()
        notes.take(file.notes)
        file.notes = notes
        sources.append(file.source)
        if first is not None:
            yield first, file
        for record in rest:
            if record.cluster != self.cluster and record.cluster:
                raise UserError(
                    f"{file.name} line {file.line} is of another cluster than the lines before it. "
                    "Keep each cluster in a file of its own."
                )
            if type(record.object) is Namespace and (identity := cluster_identity(record)):
                if owners.get(self.path, identity) != identity:
                    raise UserError(
                        f"{file.name} holds two clusters: in line {file.line} kube-system has another UID than before. "
                        "Keep each cluster in a file of its own."
                    )
                if other := next((path for path, known in owners.items() if known != identity), None):
                    raise UserError(
                        f"{other} and {self.path} are of two clusters: their kube-system namespaces have different "
                        "UIDs. Give them to separate commands, or record each under a --cluster name of its own."
                    )
                owners[self.path] = identity
            yield record, file


@dataclass
class Recording:
    """The files of one cluster."""

    cluster: str
    _readers: list[_Reader]
    _sources: list[Input] = field(default_factory=list)

    def progress(self) -> float | None:
        """The part that has been read. None for a pipe."""
        sizes = [source.size for source in self._sources]
        return sum(source.position for source in self._sources) / sum(sizes) if sizes and all(sizes) else None

    def records(self, notes: Notes) -> Generator[Record, None, None]:
        """Merged by time. The first is a START."""
        try:
            owners: dict[Path, str] = {}
            files = [reader.read(notes, self._sources, owners) for reader in self._readers]
            if start := _common_start(self._readers):
                files = [
                    _not_before(start, file) if reader.opening else file
                    for reader, file in zip(self._readers, files, strict=True)
                ]
            merged = files[0] if len(files) == 1 else heapq.merge(*files, key=_position)
            yield from in_order(as_changes(merged) if any(r.audited for r in self._readers) else merged, notes)
        finally:
            self._sources.clear()
            for reader in self._readers:
                reader.close()


def _common_start(readers: list[_Reader]) -> datetime | None:
    """Watches of several kinds ran together. If one began earlier, nodes would seem empty or pods to have no node."""
    starts: dict[type, datetime] = {}
    for kind, start in filter(None, (reader.opening for reader in readers)):
        starts[kind] = min(start, starts.get(kind, start))
    return max(starts.values()) if len(starts) > 1 else None


def _not_before(start: datetime, events: Iterator[tuple[Record, EventFile]]) -> Iterator[tuple[Record, EventFile]]:
    for event in events:
        event[0].observed_at = max(start, event[0].observed_at)
        yield event


def _position(event: tuple[Record, EventFile]) -> tuple[datetime, int, int, bool]:
    """Within one instant, a pod comes after the node that it names."""
    record = event[0]
    return record.observed_at, record.epoch, record.seq, type(record.object) is Pod


def find_recordings(paths: Sequence[Path], cluster: str | None = None) -> list[Recording]:
    """Groups files by the cluster that they name. `cluster` picks one of several, or else renames the only one."""
    readers = [_Reader(path) for path in dict.fromkeys(paths)]
    named = sorted({reader.cluster for reader in readers} - {""})
    if cluster is not None:
        if cluster in named:
            return [Recording(cluster, [reader for reader in readers if reader.cluster in (cluster, "")])]
        if len(named) > 1:
            raise UserError(f"No file is of the cluster {cluster}. Choose --cluster from: {ascii(named)[1:-1]}.")
        return [Recording(cluster, readers)]
    groups: dict[str, list[_Reader]] = {}
    for reader in readers:
        if not CLUSTER_NAME.fullmatch(reader.cluster or DEFAULT_CLUSTER):
            raise UserError(f"{reader.path} gives its cluster a name that is not valid. Rename it with --cluster.")
        groups.setdefault(reader.cluster or DEFAULT_CLUSTER, []).append(reader)
    return [Recording(name, groups[name]) for name in sorted(groups)]
