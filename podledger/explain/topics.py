"""Reads the workers' decisions and tables from Kafka. It joins no group and writes nothing."""

import logging
from collections.abc import Iterable, Iterator

import msgspec

from podledger import terminal
from podledger.explain.names import near
from podledger.explain.past import Past
from podledger.explain.pods import namesakes, stand_in
from producers.files.notes import Notes
from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.kafka.reader import read_decisions, read_view
from streams.log.decisions import Decision
from streams.log.decisions.base import VERSION
from streams.views import ClusterView

log = logging.getLogger(__name__)

# Kafka stamps a decision when it is written, by a clock that may be behind the watcher's.
CLOCK_MARGIN = 3600.0

_decode = msgspec.json.Decoder(Decision).decode


def decoded(values: Iterable[bytes]) -> Iterator[Decision]:
    for value in values:
        try:
            decision = _decode(value or b"")
        except msgspec.DecodeError as error:
            log.warning("Skipping a row of the decisions topic: %a", str(error))
            continue
        if decision.v > VERSION:
            raise UserError("The decisions were written by a newer podledger. Upgrade this one.")
        yield decision


async def from_tables(connection: Connection, cluster: str, past: Past, notes: Notes) -> ClusterView | None:
    """Reads only the decisions made in the object's lifetime. None if the tables do not hold the name."""
    if (view := await read_view(connection, cluster)) is None:
        return None
    if past.kind == "pod" and not namesakes(view, past.name, past):
        past.follow(stand_in(view, past.name, notes) or past.name)
    name = past.name
    if past.kind == "pod" and (timelines := namesakes(view, name, past)):
        born = timelines[-1].created
    elif past.kind == "node" and (machine := view.names.get(name)):
        born = machine.began
        past.names.update(part.metadata.name for part in machine.parts)
    else:
        # The search that follows can be long, and most misses are typing errors.
        if suggestions := near(name, view.names_of(past.kind)):
            words = f"Searching the log for a deleted {past.kind}. Or did you mean {', '.join(suggestions)}?"
            terminal.console(stderr=True).print(terminal.text(words, "dim"), soft_wrap=True)
        return None
    # Looking for bytes is far quicker than decoding. Launches are kept because nominations refer to them.
    needles = [msgspec.json.encode(name.rpartition("/")[2]) for name in past.names] + [b'"kind":"launch"']
    async for values in read_decisions(connection, cluster, since=born - CLOCK_MARGIN):
        past.add((), decoded(value for value in values if value and any(needle in value for needle in needles)))
    return view
