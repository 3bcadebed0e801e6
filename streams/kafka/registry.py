"""The `writers` topic: which partition each cluster has, and who writes its log.

Clusters get partitions in turn, in the order of their first claims. Hashing their names would put several of
eight clusters on one worker and leave others idle.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.kafka.scanning import reading, scan

log = logging.getLogger(__name__)

VERSION = 1
TAKEOVER_AFTER = 10.0  # Seconds without a renewal, after which a watcher counts as gone.


class Entry(msgspec.Struct, tag_field="type", tag=str.lower, frozen=True):
    """A row of the writers topic."""

    v: int
    cluster: str
    writer: str


class Claim(Entry, frozen=True):
    """A writer asks for a partition for its cluster."""

    partitions: int  # At the time, so that adding partitions moves no cluster.

    @property
    def key(self) -> bytes:
        return f"claim|{self.cluster}|{self.writer}".encode()  # Unique, so that compaction keeps the first.


class Lease(Entry, frozen=True):
    """A writer says that it writes a cluster's log, and how far."""

    epoch: int
    until: float  # No record of this writer has a later time.
    renewed: float  # By the writer's clock.
    live: bool  # A watcher that has not stopped cleanly.
    identity: str = ""  # Of the real cluster that the name stands for: the UID of its kube-system namespace.
    first_epoch: int = 0  # Those before it are forgotten.

    @property
    def forgotten(self) -> bool:
        return self.epoch < self.first_epoch

    @property
    def key(self) -> bytes:
        return f"lease|{self.cluster}".encode()


_decode = msgspec.json.Decoder(Claim | Lease).decode


class Registry:
    """The writers topic, as far as it has been read."""

    def __init__(self, consumer: AIOKafkaConsumer, partition: TopicPartition) -> None:
        self._consumer = consumer
        self.location = partition
        self.partitions: dict[str, int] = {}  # A name keeps its partition, also once it is forgotten.
        self.leases: dict[str, Lease] = {}

    @property
    def clusters(self) -> dict[str, int]:
        """Those that are not forgotten, each with its partition."""
        forgotten = {name for name, lease in self.leases.items() if lease.forgotten}
        return {name: number for name, number in self.partitions.items() if name not in forgotten}

    async def announce(self, producer: AIOKafkaProducer, entry: Claim | Lease, now: float) -> None:
        """Returns once all up to the entry has been read, so that the caller can see whether it came first."""
        topic, value = self.location.topic, msgspec.json.encode(entry)
        written = await producer.send_and_wait(topic, value, entry.key, partition=0, timestamp_ms=int(now * 1000))
        await self.refresh(until=written.offset + 1)

    async def refresh(self, until: int | None = None) -> None:
        end = until or (await self._consumer.end_offsets([self.location]))[self.location]
        async for _, records in scan(self._consumer, {self.location: end}):
            for record in records:
                try:
                    self._add(_decode(record.value or b""))
                except msgspec.DecodeError as error:
                    log.warning("Ignoring offset %d of %s: %s", record.offset, record.topic, error)
        # A fetch can bring more than was asked for, and a claim that is missed would shift every later partition.
        if await self._consumer.position(self.location) > end:
            self._consumer.seek(self.location, end)

    async def running_watcher(self, cluster: str) -> Lease | None:
        """Its newest lease. Judged by whether that is renewed, since its clock and this machine's may differ."""
        await self.refresh()
        lease = self.leases.get(cluster)
        for _ in range(int(TAKEOVER_AFTER) if lease and lease.live else 0):
            await asyncio.sleep(1)
            await self.refresh()
            if self.leases[cluster] != lease and self.leases[cluster].live:
                return self.leases[cluster]
        return None

    def partition(self, cluster: str) -> int:
        if cluster not in self.clusters:
            known = ", ".join(sorted(self.clusters)) or "none yet"
            raise UserError(f"The log has no cluster {cluster}. It has {known}.")
        return self.partitions[cluster]

    def _add(self, entry: Claim | Lease) -> None:
        if entry.v > VERSION:
            raise UserError(f"{self.location.topic} was written by a newer podledger. Upgrade this one.")
        if isinstance(entry, Claim):
            self.partitions.setdefault(entry.cluster, len(self.partitions) % entry.partitions)
            return
        # Of two writers that chose the same epoch, the first to say so has it.
        held = self.leases.get(entry.cluster)
        if held is None or entry.epoch > held.epoch or (entry.epoch, entry.writer) == (held.epoch, held.writer):
            self.leases[entry.cluster] = entry


@asynccontextmanager
async def open_registry(connection: Connection) -> AsyncIterator[Registry]:
    partition = TopicPartition(connection.topic("writers"), 0)
    async with reading(connection, [partition], fetch_max_wait_ms=100) as consumer:
        registry = Registry(consumer, partition)
        await registry.refresh()
        yield registry
