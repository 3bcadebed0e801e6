"""Turns an audit log's requests into the changes that a watch would have seen.

The API server does not log the writes that it makes for a binding, an eviction or the deletion of a collection,
so they are redone here on the object's last known state.
"""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from msgspec import ValidationError
from msgspec.structs import replace

from producers.files.audit import OPENING, Request
from producers.files.audit_patches import patched
from producers.files.eventfile import EventFile
from producers.files.manifests import explain
from streams.log.objects.pods import Pod, PodCondition
from streams.log.records import Record

REMEMBERED = 20_000  # Of deleted objects, and of objects that are written to before they are known.
OVERTAKING = timedelta(seconds=5)  # How long before an object's creation a write to it can be logged.
MOST_OVERTAKING = 4  # Writes to one object.
DEFAULT_GRACE = 30
LONGEST_GRACE = 10 * 365 * 86400

_Name = tuple[str, str, str]
_Event = tuple[Record, EventFile]


@dataclass(slots=True)
class _Known:
    found: Any
    finalizers: bool
    usual_grace: int


def as_changes(events: Iterable[_Event]) -> Iterator[_Event]:
    """The records of files in other formats pass through."""
    history, began = _History(), False
    with_binding: EventFile | None = None
    statuses = False
    for record, file in events:
        if record is OPENING:
            continue
        if isinstance(record, Request):
            if not began:
                # Not complete: the log shows no object that nobody touched, so any node might seem empty.
                file.notes.add(
                    "An audit log has no list of all objects, so it gives timelines and latencies, and no decisions."
                )
                yield Record(observed_at=record.observed_at, type="START"), file
            statuses = statuses or (record.of_status and record.kind == "Pod")
            if record.action == "bind":
                with_binding = file
            try:
                for change in history.apply(record):
                    yield change, file
            except ValidationError as error:
                file.notes.damage(f"{file.name}: a status of {record.name!a} is not valid: {explain(error)}. Skipped.")
        else:
            yield record, file
        began = True
    if with_binding and not statuses:
        with_binding.notes.add(
            "The audit log has no write of pods/status, so a pod is known to be Ready only from its deletion. "
            "On GKE, turn on the Data Access logs of type DATA_WRITE, and export them too."
        )


class _History:
    def __init__(self) -> None:
        self._known: dict[_Name, _Known] = {}
        self._deleted: OrderedDict[str, None] = OrderedDict()
        self._early: OrderedDict[_Name, deque[Request]] = OrderedDict()

    def apply(self, request: Request) -> Iterator[Record]:
        name, at = (request.kind, request.namespace, request.name), request.observed_at
        if request.uid in self._deleted:
            return
        known = self._known.get(name)
        if known and request.uid not in ("", known.found.metadata.uid):
            if request.object and not _is_older(request.object, known.found):
                yield self._delete(name, at, late=True)  # The log missed it, and the name has a new holder.
            elif request.action != "bind":
                return
            known = None

        if known is None and request.object is None:
            # The answer to the creation can be logged after these.
            if request.action == "bind" or request.status is not None:
                _remember(self._early, name, self._early.get(name) or deque(maxlen=MOST_OVERTAKING))
                self._early[name].append(request)
            return
        if known is None:
            grace = DEFAULT_GRACE if request.usual_grace is None else request.usual_grace
            self._known[name] = known = _Known(request.object, request.finalizers, grace)
            yield Record(observed_at=at, type="ADDED", object=known.found, late=request.action != "create")
            for early in self._early.pop(name, ()):
                # Only a creation is sure not to show that status, or a later one, already.
                missing = early.action == "bind" or request.action == "create"
                if missing and at - early.observed_at < OVERTAKING and early.uid in ("", request.uid):
                    yield from self.apply(replace(early, observed_at=at))
        elif request.action == "read":
            return  # It may come from a cache that is behind.
        elif request.action == "bind":
            yield from self._change(known, _bound(known.found, request.node, at), at)
        elif request.status is not None:
            yield from self._change(known, patched(known.found, request.status, request.whole), at)
            return
        elif shown := request.object or (request.metadata and replace(known.found, metadata=request.metadata)):
            if not _is_older(shown, known.found):
                known.finalizers = request.finalizers
                # Any other write that shows a new status only shows that the write of it is missing from the log.
                missed = not request.of_status and isinstance(shown, Pod) and _progress(shown) != _progress(known.found)
                yield from self._change(known, shown, at, late=missed)
            elif request.action != "delete":
                return

        if request.action in ("delete", "evict"):
            yield from self._begin_deletion(name, known, request)
        elif known.found.metadata.deletion_timestamp and request.grace == 0 and not known.finalizers:
            yield self._delete(name, at)  # The write removed its last finalizer.

    def _begin_deletion(self, name: _Name, known: _Known, request: Request) -> Iterator[Record]:
        found, at, grace = known.found, request.observed_at, request.grace
        if not isinstance(found, Pod) or not found.spec.node_name or found.status.phase in ("Succeeded", "Failed"):
            grace = 0
        elif grace is None:
            grace = known.usual_grace
        if request.action == "evict":
            found = _with_condition(found, "DisruptionTarget", "EvictionByEvictionAPI", at)
        if not found.metadata.deletion_timestamp:
            end = at.replace(microsecond=0) + timedelta(seconds=max(0, min(grace, LONGEST_GRACE)))
            found = replace(found, metadata=replace(found.metadata, deletion_timestamp=end))
        yield from self._change(known, found, at)
        if grace == 0 and not known.finalizers:
            yield self._delete(name, at)

    def _change(self, known: _Known, found: Any, at: datetime, late: bool = False) -> Iterator[Record]:
        if found is not known.found:
            known.found = found
            yield Record(observed_at=at, type="MODIFIED", object=found, late=late)

    def _delete(self, name: _Name, at: datetime, late: bool = False) -> Record:
        found = self._known.pop(name).found
        _remember(self._deleted, found.metadata.uid, None)
        return Record(observed_at=at, type="DELETED", object=found, late=late)


def _remember(recent: OrderedDict[Any, Any], key: Any, value: Any) -> None:
    recent[key] = value
    if len(recent) > REMEMBERED:
        recent.popitem(last=False)


def _is_older(found: Any, known: Any) -> bool:
    """A change that was redone here has no version, but a pod never loses its node and no deletion is called off."""
    version, other = found.metadata.resource_version, known.metadata.resource_version
    if found.metadata.uid == known.metadata.uid:
        unbound = isinstance(found, Pod) and known.spec.node_name and not found.spec.node_name
        if unbound or (known.metadata.deletion_timestamp and not found.metadata.deletion_timestamp):
            return True
    return (len(version), version) < (len(other), other)


def _progress(pod: Pod) -> tuple[bool, str, bool]:
    ready = any(condition.type == "Ready" and condition.status == "True" for condition in pod.status.conditions)
    return bool(pod.spec.node_name), pod.status.phase, ready


def _bound(pod: Pod, node: str, at: datetime) -> Pod:
    if pod.spec.node_name:
        return pod
    pod = _with_condition(pod, "PodScheduled", "", at)
    return replace(pod, spec=replace(pod.spec, node_name=node), status=replace(pod.status, nominated_node_name=""))


def _with_condition(pod: Pod, kind: str, reason: str, at: datetime) -> Pod:
    added = PodCondition(type=kind, status="True", reason=reason, last_transition_time=at.replace(microsecond=0))
    others = [condition for condition in pod.status.conditions if condition.type != kind]
    return replace(pod, status=replace(pod.status, conditions=(*others, added)))
