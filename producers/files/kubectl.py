"""Times for the output of `kubectl get --watch`, which has none but those inside the objects."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import msgspec

from producers.files.eventfile import EventFile
from producers.files.manifests import is_allowed
from streams.log.times import Timestamp

# Fields that tell when something happened. Others, such as an expiry, may lie in the future.
_STAMPS = frozenset(
    {"creationTimestamp", "lastTransitionTime", "lastHeartbeatTime", "startTime", "startedAt", "finishedAt"}
)

_Event = dict[str, Any]


def timed(file: EventFile, values: Iterable[_Event]) -> Iterator[_Event]:
    """Each event is as late as the latest stamp so far. All are `late`, so timelines take the objects' stamps."""
    file.notes.add(
        f"{file.name} has no observedAt, so times come from the objects: whole seconds, and for a change "
        "without a stamp, the time of the change before it."
    )
    listed: list[tuple[int, _Event]] | None = []
    reached: datetime | None = None
    for event in _watch_events(file, values):
        # A watch opens with every object that exists. Their stamps are history, and in no order.
        if listed is not None and event["type"] != "ADDED" and reached:
            yield from _all_at(file, listed, reached)
            listed = None
        if latest := max(_stamps(event["object"]), default=None):
            reached = max(reached or latest, latest)
        if listed is None:
            yield event | {"observedAt": reached, "late": True}
        else:
            listed.append((file.line, event))
    if listed and reached:
        yield from _all_at(file, listed, reached)
    elif listed:
        file.skip("neither the events nor their objects have a time", listed[0][0])


def _all_at(file: EventFile, events: list[tuple[int, _Event]], moment: datetime) -> Iterator[_Event]:
    current = file.line
    for file.line, event in events:
        yield event | {"observedAt": moment, "late": True}
    file.line = current


def _watch_events(file: EventFile, values: Iterable[_Event]) -> Iterator[_Event]:
    seen: set[str] = set()
    for value in values:
        if value.get("type") == "ERROR":
            file.skip("the watch reported an error", effect="Changes after it may be missing")
        elif isinstance(value.get("object"), dict) and "type" in value:
            if is_allowed(value["object"]) and value["type"] != "BOOKMARK":
                yield {"type": value["type"], "object": value["object"]}
            else:
                file.other_kinds += 1
        elif isinstance(kind := value.get("kind"), str):
            file.notes.add(f"{file.name} shows no deletions: record with `--watch --output-watch-events` for those.")
            items = value.get("items")
            for item in items if isinstance(items, list) else (value,):
                found = {"kind": kind.removesuffix("List"), **item} if isinstance(item, dict) else {}
                if is_allowed(found) and isinstance(metadata := found.get("metadata", {}), dict):
                    uid = str(metadata.get("uid"))
                    yield {"type": "MODIFIED" if uid in seen else "ADDED", "object": found}
                    seen.add(uid)
                else:
                    file.other_kinds += 1
        else:
            file.skip("not a watch event: it needs `type` and `object`")


def _stamps(found: _Event) -> Iterator[datetime]:
    metadata = found.get("metadata")
    if isinstance(metadata, dict):
        # deletionTimestamp is the end of the grace period. The deletion was asked for at its start.
        with suppress(msgspec.ValidationError, TypeError, OverflowError):
            grace = timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
            yield msgspec.convert(metadata.get("deletionTimestamp"), Timestamp) - grace
        yield from _inside(metadata.get("managedFields"), frozenset({"time"}))
        yield from _inside({"creationTimestamp": metadata.get("creationTimestamp")}, _STAMPS)
    yield from _inside(found.get("status"), _STAMPS)


def _inside(value: Any, names: frozenset[str]) -> Iterator[datetime]:
    if isinstance(value, list):
        for item in value:
            yield from _inside(item, names)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in names:
                with suppress(msgspec.ValidationError):
                    yield msgspec.convert(item, Timestamp)
            elif not isinstance(item, str):
                yield from _inside(item, names)
