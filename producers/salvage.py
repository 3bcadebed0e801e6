"""What can be kept of an object that the API server holds, but that does not fit the allow-list's types or a record.

The fields at fault are left out, and `metadata.unreadable` says why. So the object enters the log like any other, and
the planner holds back only the advice that depends on it.
"""

import logging
import re
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import fields

from streams.log.objects.common import Resource
from streams.log.records import MAX_RECORD_BYTES, encode

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Resource)

# The rest of a record is its envelope.
MAX_OBJECT_BYTES = MAX_RECORD_BYTES - 1000
# Each fault costs a reading of the object. After so many, a list with a bad entry is left out whole.
_ONE_BY_ONE = 8
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
# The folds do without these times wherever they are missing, so no advice need wait for one.
_HARMLESS = frozenset({"creationTimestamp", "lastTransitionTime", "lastPodEventTime", "startTime", "startedAt"})

_Path = list[str | int]


def salvage(body: dict[str, Any], kind: type[R], most_bytes: int = MAX_OBJECT_BYTES) -> R:
    """Changes `body`, whose `metadata` must be a mapping that names the object."""
    faults: list[str] = []
    matters = ""
    while True:
        try:
            found = msgspec.convert(body, kind)
        except msgspec.ValidationError as error:
            fault = str(error)  # msgspec names the field and the types, and quotes no value.
            path = _path(fault, whole_lists=len(faults) >= _ONE_BY_ONE)
            if not path:
                raise
        else:
            if (size := len(encode(found))) <= most_bytes:
                break
            path = _largest(found)
            fault = f"It takes {size} bytes, and the limit is {most_bytes} - at `$.{'.'.join(map(str, path))}`"
        _remove(body, path)
        faults.append(fault.replace(" - at `$.", " at `"))
        if not matters and not _is_harmless(path):
            matters = faults[-1]
    meta = found.metadata
    meta.unreadable = matters
    if faults:
        _report(kind.__name__, f"{meta.namespace}/{meta.name}".lstrip("/"), matters or faults[0], bool(matters))
    return found


def cut_down(found: R, most_bytes: int) -> R:
    """For a Kafka that takes less than a record may hold."""
    smaller = salvage(msgspec.json.decode(encode(found)), type(found), most_bytes)
    smaller.metadata.unreadable = smaller.metadata.unreadable or found.metadata.unreadable
    return smaller


@lru_cache(maxsize=1024)  # Once, and not at each change of the object.
def _report(kind: str, name: str, fault: str, matters: bool) -> None:
    effect = "Advice that depends on it waits until it is corrected." if matters else "No advice depends on that field."
    log.warning("Cannot read all of %s %r: %s. %s", kind, name, fault, effect)


def _path(fault: str, whole_lists: bool) -> _Path:
    """msgspec does not say which key of a mapping is at fault, so the path ends at the mapping."""
    where = fault.partition(" - at ")[2].partition("[...]")[0]
    return [name or int(index) for name, index in _STEP.findall(where.partition("[")[0] if whole_lists else where)]


def _is_harmless(path: _Path) -> bool:
    """Of a template's metadata, only the labels and annotations are used."""
    unused = path[1:3] == ["template", "metadata"] and path[3:4] not in ([], ["labels"], ["annotations"])
    return unused or path[-1] in _HARMLESS


def _largest(part: Struct) -> _Path:
    """The largest field of the largest field, and so on down to a list, a mapping or a string."""
    values = {field.encode_name: getattr(part, field.name) for field in fields(part)}
    name = max(values, key=lambda name: len(encode(values[name])))
    return [name, *_largest(values[name])] if isinstance(values[name], Struct) else [name]


def _remove(body: Any, path: _Path) -> None:
    for step in path[:-1]:
        body = body[step]
    del body[path[-1]]
