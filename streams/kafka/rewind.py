"""Gives a log that is ahead of the time a way back, by finding out when each part of it was really written.

Kafka's own stamps tell. They come from the same clock and can be ahead too, but nothing was written after what
follows it, or after now.
"""

import time
from contextlib import suppress
from dataclasses import dataclass

from streams.errors import UserError
from streams.kafka.amendments import amend, take_lease
from streams.kafka.connection import Connection
from streams.kafka.reader import read_settings
from streams.kafka.registry import TAKEOVER_AFTER, open_registry
from streams.kafka.scanning import reading, scan
from streams.kafka.topics import ensure_topics, require_topics
from streams.log.records import BadRecord, decode
from streams.log.sequencer import Rewind
from streams.log.times import MOST_LEAD
from streams.state.coverage import SILENCE

# A heartbeat's interval, and the time that a record takes to be written.
_SLACK = 2.0


@dataclass
class Stretch:
    """A part of a log without a jump. Each time is the log's, with Kafka's stamp."""

    epoch: int
    start: float
    start_stamp: float
    end: float
    end_stamp: float


async def leads(connection: Connection, only: str | None) -> dict[str, float]:
    """The clusters whose logs are ahead of this machine's clock, and by how many seconds."""
    await require_topics(connection)
    async with open_registry(connection) as registry:
        found = {name: lease.until - time.time() for name, lease in registry.leases.items() if only in (None, name)}
    return {name: lead for name, lead in found.items() if lead > MOST_LEAD}


async def rewind(connection: Connection, cluster: str) -> None:
    """The tables must then be rebuilt. A watcher may be running."""
    await ensure_topics(connection)
    async with open_registry(connection) as registry:
        lease = await registry.running_watcher(cluster)
        if lease and abs(error := time.time() - lease.renewed) > TAKEOVER_AFTER:
            raise UserError(
                f"This machine's clock is {abs(error):,.0f} s {'ahead of' if error > 0 else 'behind'} that of the "
                f"watcher of {cluster}, so its log is left as it is. Correct the one that is wrong first."
            )
        stretches = await _stretches(connection, cluster, registry.partition(cluster))
        epoch = await amend(connection, registry, cluster, rewind=true_times(stretches, time.time()))
        await take_lease(connection, registry, cluster, epoch, until=time.time() + _SLACK)


def true_times(stretches: list[Stretch], now: float) -> Rewind:
    """From the last point at which the log was right."""
    points: list[tuple[float, float]] = []
    latest = now
    for stretch in reversed(stretches):
        end = min(stretch.end, stretch.end_stamp, latest)
        start = min(stretch.start, stretch.start_stamp, end - (stretch.end - stretch.start))
        was_right = max(stretch.start - start, stretch.end - end) <= _SLACK
        if was_right:
            start, end = stretch.start, stretch.end
        if points:  # Pods' records can follow the last heartbeat.
            spare = max(min(_SLACK, latest - end, points[-1][0] - stretch.end), 0.0)
            points.append((stretch.end + spare, end + spare))
        if was_right:
            break
        points += [(stretch.end, end), (stretch.start, start)]
        latest = start
    return tuple(reversed(points))


async def _stretches(connection: Connection, cluster: str, number: int) -> list[Stretch]:
    changes = (await read_settings(connection, number)).get(cluster, ())
    amended = max((change.after[0] for change in changes if change.amends), default=0)
    found: list[Stretch] = []
    key = cluster.encode()  # That of markers, which come every second.
    async with reading(connection, [connection.partition("nodes", number)]) as consumer:
        async for _, entries in scan(consumer):
            for entry in (entry for entry in entries if entry.key == key):
                with suppress(BadRecord):
                    marker, last = decode(entry.value), found[-1] if found else None
                    at, stamp = marker.observed_at.timestamp(), entry.timestamp / 1000
                    if last and marker.epoch == last.epoch and at <= last.end + SILENCE:
                        last.end, last.end_stamp = at, stamp
                    elif marker.epoch >= (last.epoch if last else amended):
                        found.append(Stretch(marker.epoch, at, stamp, at, stamp))
    return found
