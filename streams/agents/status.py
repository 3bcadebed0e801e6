"""A deployment's clusters, writers, workers and lag, as Kafka knows them."""

import time
from dataclasses import dataclass

import msgspec
from aiokafka import TopicPartition
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata

from streams.agents.assignor import Member
from streams.kafka.connection import Connection
from streams.kafka.group import describe_group
from streams.kafka.registry import TAKEOVER_AFTER, Lease, open_registry
from streams.kafka.scanning import reading
from streams.kafka.topics import SOURCES, require_topics
from streams.log.times import rfc3339


@dataclass
class WorkerStatus:
    url: str
    partitions: list[int]
    lag: int


@dataclass
class ClusterStatus:
    name: str
    partition: int
    watcher: str  # live, silent or stopped.
    seconds_since_write: float | None
    log_reaches: str | None
    lag: int  # Records, of the whole partition.
    worker: str | None


async def status(connection: Connection, only: str | None) -> tuple[list[ClusterStatus], list[WorkerStatus]]:
    count = await require_topics(connection)
    sources = [TopicPartition(connection.topic(source), number) for source in SOURCES for number in range(count)]
    members, read = await describe_group(connection)
    async with reading(connection, sources) as consumer:
        firsts, ends = await consumer.beginning_offsets(sources), await consumer.end_offsets(sources)
    lags = [0] * count
    for source in sources:
        lags[source.partition] += max(ends[source] - max(read.get(source, 0), firsts[source]), 0)

    workers = []
    for member in members:
        if member["member_metadata"] and member["member_assignment"]:  # Both are empty during a rebalance.
            metadata = ConsumerProtocolMemberMetadata.decode(member["member_metadata"])
            assignment = ConsumerProtocolMemberAssignment.decode(member["member_assignment"])
            owned = sorted({partition.partition for partition in assignment.partitions()})
            url = msgspec.json.decode(metadata.user_data, type=Member).url
            workers.append(WorkerStatus(url, owned, sum(lags[number] for number in owned)))
    owners = {number: worker.url for worker in workers for number in worker.partitions}

    clusters = []
    async with open_registry(connection) as registry:
        for name in [only] if only else sorted(registry.partitions):
            number, lease = registry.partition(name), registry.leases.get(name)
            age = round(max(time.time() - lease.renewed, 0), 1) if lease else None
            reaches = rfc3339(lease.until) if lease and lease.until else None
            clusters.append(
                ClusterStatus(name, number, _watcher(lease), age, reaches, lags[number], owners.get(number))
            )
    return clusters, sorted(workers, key=lambda worker: worker.url)


def _watcher(lease: Lease | None) -> str:
    if lease is None or not lease.live:
        return "stopped"
    return "live" if time.time() < lease.renewed + TAKEOVER_AFTER else "silent"
