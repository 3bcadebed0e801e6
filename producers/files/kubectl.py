"""Times for the output of `kubectl get --watch`, which has none but those inside the objects."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

import msgspec

from producers.files.eventfile import EventFile
from producers.files.manifests import is_allowed
from streams.errors import UserError
from streams.log.times import Timestamp

NO_EVENT = "not a watch event: it needs `type` and `object`"

# Fields that tell when something happened. Others, such as an expiry, may lie in the future.
_STAMPS = frozenset(
    {"creationTimestamp", "lastTransitionTime", "lastHeartbeatTime", "startTime", "startedAt", "finishedAt"}
)

_Event = dict[str, Any]
_Stamped = tuple[int, _Event, datetime | None]  # With its line and its latest stamp.


def timed(file: EventFile, values: Iterable[_Event]) -> Iterator[_Event]:
    """Each event is as late as the latest stamp so far. All are `late`, so timelines take the objects' stamps."""
    file.notes.add(
        f"{file.name} has no observedAt, so times come from the objects: whole seconds, and for a change "
        "without a stamp, the time of the change before it."
    )
    file.untimed = True
    events = ((file.line, event, max(_stamps(event["object"]), default=None)) for event in _watch_events(file, values))
    opening: list[_Stamped] = []
    for stamped in events:
        opening.append(stamped)
        if stamped[1]["type"] != "ADDED" and any(latest for *_, latest in opening):
            break
    reached = _list_time(opening)
    if reached is None:
        if opening:
            file.skip("neither the events nor their objects have a time", opening[0][0])
        return
    for file.line, event, latest in chain(opening, events):
        reached = max(reached, latest or reached)
        yield event | {"observedAt": reached, "late": True}


def _list_time(opening: list[_Stamped]) -> datetime | None:
    """A watch opens with every object that exists, whose stamps are history and in no order. Nothing marks where
    that list ends, but an object that comes after it is brand new, and newer than all that precedes it."""
    listed = reached = None
    for _, event, latest in opening:
        if latest is not None:
            born = reached is not None and latest >= reached and _is_new(event["object"], latest)
            reached = max(reached or latest, latest)
            if listed is None or (event["type"] == "ADDED" and not born):
                listed = reached
    return listed


def _is_new(found: _Event, latest: datetime) -> bool:
    status = found.get("status")
    tried = found["kind"] == "Pod" and isinstance(status, dict) and status.get("conditions")
    return not tried and latest - min(_stamps(found)) <= timedelta(seconds=1)


def _watch_events(file: EventFile, values: Iterable[_Event]) -> Iterator[_Event]:
    listed: set[str] = set()
    listing = True  # Until an object comes a second time.
    for value in values:
        if "observedAt" in value:
            raise UserError(
                f"{file.name} line {file.line} has observedAt, and the first event has none. "
                "Add it there, or keep recordings and kubectl's output in separate files."
            )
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
                    if listing := listing and uid not in listed:
                        listed.add(uid)
                    yield {"type": "ADDED" if listing else "MODIFIED", "object": found}
                else:
                    file.other_kinds += 1
        else:
            file.skip(NO_EVENT)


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
