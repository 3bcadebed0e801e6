"""Writes the archive topics, in the agents' own transactions. `streams.log.archive` has the format."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from streams.agents.tables import Watermark
from streams.log.archive import VERSION, ArchiveRow, fingerprint
from streams.log.decisions import Blocked
from streams.log.objects.common import Resource
from streams.log.objects.nodes import Node, NodeClaim
from streams.log.records import encode
from streams.measure.fold import Ended
from streams.measure.timeline import TIMELINES, Timeline
from streams.state.archive import ARCHIVE_MARK, UNARCHIVED, ArchiveMark
from streams.state.cluster import Cluster, objects
from streams.state.tables import ONLY
from streams.views.advice import AdviceView

# In seconds of the log. Reading costs by the Kafka batch, so waits are gathered and not written as they end.
GATHER_FOR = 60.0
CHECKPOINT_EVERY = 900.0
ROW_BYTES = 512 * 1024

_Entries = Iterable[tuple[str, bytes]]
"""Each with the field of `ArchiveRow` that holds it."""


class TimelinesArchiver:
    """Archives each sampled wait once, and each node and claim when it is deleted."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._opened = cluster.now
        self._timelines, self._rows = cluster.tables[TIMELINES], cluster.tables[UNARCHIVED]
        self._unarchived = set(chain.from_iterable(self._rows.values()))

    def archive(self, departures: Ended, watermark: Watermark) -> list[ArchiveRow]:
        """Takes what one step changed. The timelines must have just the attempts that `watermark` says."""
        cluster, now = self._cluster, self._cluster.now
        _, expired, ended, gone = departures
        self._gather(ended)
        mark = _mark(cluster, self._opened)
        leaving = {timeline.uid: timeline for timeline in expired if timeline.uid in self._unarchived}
        due = now >= mark.checkpointed + CHECKPOINT_EVERY
        if not (due or leaving or gone or (self._unarchived and now >= mark.at + GATHER_FOR)):
            return []

        found = filter(None, (leaving.get(uid) or self._timelines.get(uid) for uid in sorted(self._unarchived)))
        done: list[Timeline] = []
        unsettled: list[Timeline] = []
        for timeline in found:
            changing = timeline.uid not in leaving and _may_change(timeline, watermark, now)
            (unsettled if changing else done).append(timeline)
        self._rows.clear()
        self._unarchived.clear()
        self._gather([timeline.uid for timeline in unsettled])

        head = replace(_advance(cluster, mark, due), attempts_through=watermark.through, attempts_until=watermark.until)
        rows = list(_packed(head, _entries(done, ())))
        for at, deleted in gone:
            rows += _packed(replace(head, deleted=at), _entries((), [deleted]))
        if due:
            waiting = [t for t in self._timelines.values() if t.outcome == "pending"] + unsettled
            live: list[Resource] = [*cluster.all(Node).values(), *cluster.all(NodeClaim).values()]
            uids = [timeline.uid for timeline in waiting] + [found.metadata.uid for found in live]
            rows += _checkpoint(head, uids, _entries(waiting, live))
        return rows

    def _gather(self, uids: list[str]) -> None:
        if uids:
            self._rows.put(uids[0], tuple(uids))
            self._unarchived.update(uids)


def archive_advice(cluster: Cluster) -> list[ArchiveRow]:
    """Checkpoints alone, since the decisions topic has all that happens between them."""
    mark = _mark(cluster, cluster.now)
    if cluster.now < mark.checkpointed + CHECKPOINT_EVERY:
        return []
    standing = AdviceView(cluster.tables).standing(cluster.now)
    ids = [row.id for row in standing if not isinstance(row, Blocked)]
    return _checkpoint(_advance(cluster, mark, True), ids, (("decisions", encode(row)) for row in standing))


def _may_change(timeline: Timeline, watermark: Watermark, now: float) -> bool:
    """Its node is still coming up, or the provisioner is close behind and may yet have an attempt for it."""
    launching = timeline.launch is not None and not timeline.launch.finished and timeline.deleted is None
    return launching or (timeline.unbound_until or 0.0) >= watermark.until > now - GATHER_FOR


def _mark(cluster: Cluster, opened: float) -> ArchiveMark:
    return cluster.tables[ARCHIVE_MARK].get(ONLY) or ArchiveMark(0, opened or cluster.began, 0.0)


def _advance(cluster: Cluster, mark: ArchiveMark, checkpoint: bool) -> ArchiveRow:
    """Returns what all of this commit's rows have in common."""
    now, number = cluster.now, mark.number + 1
    cluster.tables[ARCHIVE_MARK].put(ONLY, ArchiveMark(number, now, now if checkpoint else mark.checkpointed))
    return ArchiveRow(VERSION, cluster.name, "ended", number, mark.at, now)


def _entries(timelines: Iterable[Timeline], machines: Iterable[Resource]) -> _Entries:
    for timeline in timelines:
        yield "timelines", TIMELINES.encode(timeline)
    for found in machines:
        yield "nodes" if isinstance(found, Node) else "claims", objects(type(found)).encode(found)


def _checkpoint(head: ArchiveRow, identities: Sequence[str], entries: _Entries) -> list[ArchiveRow]:
    parts = list(_packed(replace(head, kind="checkpoint"), entries))
    return [replace(head, kind="roster", parts=len(parts), roster=sorted(map(fingerprint, identities))), *parts]


def _packed(head: ArchiveRow, entries: _Entries) -> Iterator[ArchiveRow]:
    fields: dict[str, Any] = {}
    size = 0
    for field, value in entries:
        if fields and size + len(value) > ROW_BYTES:
            yield replace(head, **fields)
            fields, size = {}, 0
        fields.setdefault(field, []).append(Raw(value))
        size += len(value)
    if fields:
        yield replace(head, **fields)
