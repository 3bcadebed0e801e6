"""Reads a deployment's topics beside its workers: it joins no group and writes nothing."""

import logging
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable

import msgspec
from aiokafka import ConsumerRecord, TopicPartition

from streams.errors import UserError
from streams.kafka import changelog
from streams.kafka.connection import Connection
from streams.kafka.registry import open_registry
from streams.kafka.scanning import reading, scan
from streams.kafka.topics import PROVISIONER_CHANGELOG, SOURCES, TIMELINES_CHANGELOG, require_topics
from streams.log import records
from streams.log.records import BadRecord, Record
from streams.log.sequencer import BEGINNING, NODES, PODS, SETTINGS_VERSION, Sequencer, SettingsChange
from streams.views.cluster import ADVISED_TABLES, MEASURED_TABLES, ClusterView

log = logging.getLogger(__name__)


async def clusters(connection: Connection) -> dict[str, int]:
    """Each cluster in the log, and its partition."""
    await require_topics(connection)
    async with open_registry(connection) as registry:
        return registry.clusters


async def partition_of(connection: Connection, cluster: str) -> int:
    await require_topics(connection)
    async with open_registry(connection) as registry:
        return registry.partition(cluster)


async def read_decisions(
    connection: Connection,
    cluster: str | None = None,
    follow: bool = False,
    from_end: bool = False,
    since: float = 0.0,
    caught_up: Callable[[], None] = lambda: None,
) -> AsyncGenerator[list[bytes], None]:
    """Batches of committed decisions, in order for each cluster, without those of a cluster that is forgotten.

    With `from_end`, the first batch is empty, and says that everything written from then on will follow.
    `since` skips what was written before that time. `caught_up` is called between the backlog and what follows.
    """
    numbers = range(await require_topics(connection))
    partitions = [connection.partition("decisions", number) for number in numbers]
    key = cluster and cluster.encode()
    recorded = {} if from_end else await read_settings(connection, *numbers)
    firsts = {
        name.encode(): max((change.outputs_end["decisions"] for change in changes if change.forget), default=0)
        for name, changes in recorded.items()
    }

    def wanted(batch: list[ConsumerRecord]) -> list[bytes]:
        return [row.value for row in batch if (not key or row.key == key) and row.offset >= firsts.get(row.key, 0)]

    async with reading(connection, partitions, fetch_max_wait_ms=500 if follow else 100) as consumer:
        if from_end:
            for partition, end in (await consumer.end_offsets(partitions)).items():
                consumer.seek(partition, end)
            yield []
        elif since > 0:
            ends = await consumer.end_offsets(partitions)
            found = await consumer.offsets_for_times(dict.fromkeys(partitions, int(since * 1000)))
            for partition, first in found.items():
                consumer.seek(partition, first.offset if first else ends[partition])
        async for _, batch in scan(consumer):
            yield wanted(batch)
        caught_up()
        while follow:
            for batch in (await consumer.getmany(timeout_ms=1000)).values():
                yield wanted(batch)


async def read_settings(connection: Connection, *partitions: int) -> dict[str, list[SettingsChange]]:
    changes: dict[str, list[SettingsChange]] = defaultdict(list)
    async with reading(connection, [connection.partition("settings", number) for number in partitions]) as consumer:
        async for _, batch in scan(consumer):
            for record in batch:
                change = msgspec.json.decode(record.value, type=SettingsChange)
                if change.v > SETTINGS_VERSION:
                    raise UserError(f"{record.topic} was written by a newer podledger. Upgrade this one.")
                changes[change.cluster].append(change)
    for of_cluster in changes.values():
        forgotten = max((change.after for change in of_cluster if change.forget), default=BEGINNING)
        of_cluster[:] = [change for change in of_cluster if change.after >= forgotten]
    return changes


async def read_view(connection: Connection, cluster: str) -> ClusterView | None:
    """As the agents last committed it. None if they have not, in the present layout."""
    number, found = await partition_of(connection, cluster), []
    async with reading(connection, []) as consumer:
        if connection.topic(PROVISIONER_CHANGELOG) not in await consumer.topics():
            return None
    for topic, specs in ((TIMELINES_CHANGELOG, MEASURED_TABLES), (PROVISIONER_CHANGELOG, ADVISED_TABLES)):
        rows, _ = await changelog.read_rows(connection, connection.partition(topic, number), f"|{cluster}|".encode())
        # A command loads only these tables' modules, and would take the others for a newer release's.
        names = tuple(f"|{cluster}|{spec.name}|".encode() for spec in specs)
        rows = {key: value for key, value in rows.items() if key.startswith(names, key.find(b"|"))}
        found.append(changelog.decode_tables(rows, cluster, specs))
    view = ClusterView(*found)
    return view if view.began else None


async def read_log(
    connection: Connection,
    cluster: str,
    start: tuple[int, int] | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> AsyncGenerator[list[Record], None]:
    """The cluster's records in order, as a worker applies them, up to where the topics end now.

    `start` holds offsets in the pods and nodes topics. `progress` is told how many offsets of how many are read.
    """
    number = await partition_of(connection, cluster)
    inputs = [TopicPartition(connection.topic(source), number) for source in SOURCES]
    key = cluster.encode()
    async with reading(connection, inputs) as consumer:
        ends, firsts = await consumer.end_offsets(inputs), await consumer.beginning_offsets(inputs)
        sequencer = Sequencer(changes=(await read_settings(connection, number)).get(cluster, ()))
        for partition, offset in zip(inputs, start or (0, 0), strict=True):
            firsts[partition] = max(firsts[partition], offset)
            consumer.seek(partition, firsts[partition])
        total, done = sum(ends.values()) - sum(firsts.values()), 0
        scans = {source: scan(consumer, {inputs[source]: ends[inputs[source]]}) for source in (PODS, NODES)}
        while scans:
            # The topic that is behind, so that little waits in the sequencer.
            source = min(scans, key=lambda source: len(sequencer.held[source]))
            fetched = await anext(scans[source], None)
            if fetched is None:
                del scans[source]
                continue
            for entry in fetched[1]:
                if entry.key is None or entry.key.startswith(key):
                    try:
                        record = records.decode(entry.value)
                    except BadRecord as error:
                        log.warning("Skipping offset %d of %s: %s", entry.offset, entry.topic, error)
                        continue
                    if record.cluster == cluster:
                        sequencer.push(source, record)
            done += len(fetched[1])
            progress(done, total)
            yield list(sequencer.release())
