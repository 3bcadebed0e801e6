"""What the measurement fold and the advice fold have in common: how a log becomes a cluster.

A fold's only clock is the time of the records. It does no I/O, so agents, `replay` and `plan` all run the same code.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from msgspec.structs import replace

from streams.log.objects import KINDS
from streams.log.objects.common import Resource
from streams.log.objects.pods import Pod
from streams.log.policy import Settings
from streams.log.records import Record, encode
from streams.state.cluster import CLOCK, COVERAGE, POLICY, Cluster, LogTime
from streams.state.coverage import SILENCE, Coverage
from streams.state.lists import Lists
from streams.state.measurements import Measurements
from streams.state.sharing import shared_object
from streams.state.tables import ONLY, Tables


class Fold(ABC):
    """Follows one cluster's log: its time, its coverage, its settings, and which objects exist."""

    kinds: ClassVar[frozenset[type[Resource]]]  # The objects that it keeps.
    settings: ClassVar[frozenset[str]]  # The fields of the policy that it keeps.

    def __init__(self, tables: Tables, overrides: Settings | None = None) -> None:
        """Carries on from `tables`. `overrides` win over any settings that the log holds."""
        self.tables = tables
        self.cluster = Cluster(tables)
        self.measurements = Measurements(tables)
        self._lists = Lists(tables)
        self._overrides = overrides or {}
        self._set_policy({})

    def apply(self, record: Record) -> None:
        cluster, found, kind = self.cluster, record.object, record.type
        at = record.observed_at.timestamp()
        if not cluster.began:
            cluster.began = cluster.now = at
        if kind == "START" or kind == "GAP":
            self._interrupt(record, at)
            return
        if at > cluster.now + SILENCE and not cluster.coverage.assumed:
            self._cover(cluster.coverage.after_silence())
            cluster.now = at
        # Changes at the very instant of a timer come first. A heartbeat says that no more of them follow.
        self.advance(at, kind == "HEARTBEAT")
        if found is None:
            self._mark(record)
            return
        if type(found) not in self.kinds:
            return
        uid = found.metadata.uid
        if cluster.coverage.listing and type(found).__name__ in cluster.coverage.listing:
            self._lists.add(type(found).__name__, uid)
            if uid in cluster.tombstones and _is_listed(record):
                cluster.tombstones.remove(uid)  # etcd was restored, or a CRD was away for a moment.
        if uid in cluster.tombstones:
            return
        if type(found) is not Pod:
            self._change_object(shared_object(found), record)
            return
        self._pod_seen(found, record)
        if kind == "DELETED":
            cluster.tombstones.add(uid)
            self._pod_deleted(uid, False)

    def advance(self, until: float, inclusive: bool = True) -> None:
        """Moves the clock. A fold with timers fires those before `until`, and if `inclusive` those at it."""
        if until > self.cluster.now:
            self.cluster.now = until

    def covers_time_before(self, record: Record) -> bool:
        """Whether timers fire between now and this record, so that `advance` up to it changes no result."""
        cluster = self.cluster
        watched = cluster.coverage.assumed or record.observed_at.timestamp() <= cluster.now + SILENCE
        return watched and bool(cluster.began) and record.type not in ("START", "GAP")

    def flush(self) -> None:
        """Brings the tables up to date. It is called at arbitrary points, so it decides nothing."""
        self.measurements.flush()
        if self.cluster.began:
            self.tables[CLOCK].put(ONLY, LogTime(self.cluster.began, self.cluster.now))

    def pending_outputs(self) -> int:
        """How many rows wait to be published, where one record can give any number of them."""
        return 0

    def discard_outputs(self) -> None:  # noqa: B027
        """Drops what was published once already, when the tables are rebuilt."""

    @abstractmethod
    def _pod_seen(self, pod: Pod, record: Record) -> None:
        """The record may repeat an older version: see `is_older`."""

    @abstractmethod
    def _pod_deleted(self, uid: str, inferred: bool) -> None:
        """`inferred` if a list showed that it was gone."""

    @abstractmethod
    def _live_pods(self) -> Iterable[str]: ...

    @abstractmethod
    def _object_changed(self, old: Resource | None, new: Resource | None) -> None: ...

    @abstractmethod
    def _marked(self, marker: Record, policy_changed: bool) -> None:
        """Told of each record without an object, once the policy and the coverage reflect it."""

    def _coverage_changed(self) -> None:  # noqa: B027
        """Nothing need follow from it."""

    def _interrupt(self, marker: Record, at: float) -> None:
        """Nothing is known of the time before a START or a GAP, so no timer fires in it."""
        for kind in self.cluster.coverage.listing:
            self._lists.take(kind)
        self.cluster.now = max(self.cluster.now, at)
        self._cover(self.cluster.coverage.after(marker))
        self._marked(marker, False)

    def _mark(self, marker: Record) -> None:
        coverage = self.cluster.coverage
        policy_changed = marker.type == "SETTINGS" and self._set_policy(marker.settings or {})
        if marker.type == "LIST_START":
            self._lists.take(marker.kind)
        elif marker.kind in coverage.listing and (kind := KINDS.get(marker.kind)) and kind in self.kinds:
            if marker.type == "UNREADABLE":
                self._lists.add(marker.kind, marker.uid)
            elif marker.type == "LIST_END":
                self._retire(kind, self._lists.take(marker.kind))
        self._cover(coverage.after(marker))
        self._marked(marker, policy_changed)

    def _set_policy(self, settings: Settings) -> bool:
        own = {name: value for name, value in (settings | self._overrides).items() if name in self.settings}
        policy = self.cluster.policy.with_settings(own) if own else self.cluster.policy
        if policy == self.cluster.policy:
            return False
        self.cluster.policy = policy
        self.tables[POLICY].put(ONLY, policy)
        return True

    def _cover(self, coverage: Coverage) -> None:
        if coverage != self.cluster.coverage:
            self.cluster.coverage = coverage
            self.tables[COVERAGE].put(ONLY, coverage)
            self._coverage_changed()

    def _retire(self, kind: type[Resource], listed: set[str]) -> None:
        if kind is Pod:
            for uid in sorted(set(self._live_pods()) - listed):
                self.cluster.tombstones.add(uid)
                self._pod_deleted(uid, True)
        else:
            known = self.cluster.all(kind)
            for uid in sorted(known.keys() - listed):
                self._delete_object(known[uid])

    def _change_object(self, new: Resource, record: Record) -> None:
        cluster, meta = self.cluster, new.metadata
        old = cluster.all(type(new)).get(meta.uid)
        if old is None:
            if record.type == "DELETED":
                cluster.tombstones.add(meta.uid)
                return
            if namesake := cluster.named(type(new), meta.name, meta.namespace):
                self._delete_object(namesake)
        if old is None or not is_older(meta.resource_version, old.metadata.resource_version, record):
            cluster.put(new)
            if old is None or not _same_but_for_version(old, new):
                self._object_changed(old, new)
            old = new
        if record.type == "DELETED":
            self._delete_object(old)

    def _delete_object(self, old: Resource) -> None:
        self.cluster.drop(old)
        self.cluster.tombstones.add(old.metadata.uid)
        self._object_changed(old, None)


def is_older(version: str, known: str, record: Record) -> bool:
    """Versions of one object compare as numbers. A list always wins, since restoring etcd takes them back."""
    return (len(version), version) < (len(known), known) and bool(version) and not _is_listed(record)


def _is_listed(record: Record) -> bool:
    return record.late and record.type == "ADDED"


def _same_but_for_version(old: Resource, new: Resource) -> bool:
    """Most updates touch only fields that are not in the log, such as a node's heartbeat time."""
    return encode(
        replace(new, metadata=replace(new.metadata, resource_version=old.metadata.resource_version))
    ) == encode(old)
