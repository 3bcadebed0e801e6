"""Writes one cluster's log to Kafka.

No transactions: an open one from a crashed watcher would hold up every cluster in its partition. Readers find a
lost record by the hole in `seq`, and ignore a replaced writer by its epoch.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from msgspec.structs import replace

from producers.identity import logged_identity
from producers.salvage import cut_down
from producers.writer import Interrupted, Origin
from streams.errors import UserError
from streams.kafka import registry, sending
from streams.kafka.connection import Connection, Unreachable
from streams.kafka.failures import explained, is_denial, named
from streams.kafka.patches import only_own_cancellation, stop_producer
from streams.kafka.registry import TAKEOVER_AFTER, Claim, Lease, open_registry
from streams.kafka.topics import SOURCES, ensure_topics, message_limit
from streams.log import records
from streams.log.objects.pods import Pod
from streams.log.records import Record
from streams.log.times import timestamp

log = logging.getLogger(__name__)

LEASE_AHEAD = 1.0
DELIVERY_LIMIT = 60.0
# These tell a reader that one topic has reached a point, so that it need not wait for it.
_TO_BOTH_TOPICS = frozenset({"START", "HEARTBEAT", "END"})


@asynccontextmanager
async def kafka_log(connection: Connection, cluster: str, live: bool = True) -> AsyncIterator["KafkaLog"]:
    """`live` is for a watcher, whose records have the present time. Otherwise they come from a recording."""
    writer = KafkaLog(connection, cluster, live, await ensure_topics(connection))
    try:
        yield writer
    finally:
        await writer.close()


class KafkaLog:
    """The writer of one cluster's log, for as long as it holds the lease."""

    def __init__(self, connection: Connection, cluster: str, live: bool, partitions: int) -> None:
        self._connection = connection
        self._cluster = cluster
        self._live = live
        self._partitions = partitions
        self._id = uuid.uuid4().hex
        self._clients = AsyncExitStack()
        self._lease: Lease | None = None
        self._has_written = False
        self._seq = 0
        self._reached = 0.0
        self._stamp = 0
        self._now: Callable[[], float] = time.time

    async def begin(self, origin: Origin | None = None) -> float:
        self._lease, self._stamp = None, 0
        self._now = origin.now if origin else time.time
        while self._lease is None:
            try:
                with only_own_cancellation():
                    await self._connect()
                    if self._has_written:
                        await self._stand_by()
                    identity = origin.identity if origin else ""
                    if origin:
                        await self._refuse_another_cluster(identity)
                    async with asyncio.timeout(DELIVERY_LIMIT):
                        self._lease = await self._take_over(identity)
            except (KafkaError, TimeoutError, Unreachable) as error:
                if is_denial(error):
                    raise explained(error) from None
                log.warning("Waiting for Kafka at %s (%s)", self._connection.broker, type(error).__name__)
                await asyncio.sleep(2)
        self._has_written, self._seq, self._reached = True, 0, self._lease.until
        return self._reached

    async def write(self, batch: Sequence[Record]) -> None:
        if not batch:
            return
        assert self._lease is not None, "begin() comes first"
        reached = self._reached = max(self._reached, batch[-1].observed_at.timestamp())
        try:
            with only_own_cancellation():
                async with asyncio.timeout(DELIVERY_LIMIT):
                    # A watcher promises its times before it uses them, so that a successor's only rise. A recording
                    # notes them once they are delivered, so that publishing it again goes on from there.
                    if self._live and reached > self._lease.until:
                        await self._renew(reached + LEASE_AHEAD)
                    await self._send(batch)
                    if not self._live:
                        await self._renew(reached)
        except BaseException as error:
            # A watcher that is stopped in mid-write still ends its log, or readers would wait for the rest of it.
            if not (self._live and isinstance(error, asyncio.CancelledError)):
                self._lease = None
            if is_denial(error):
                raise explained(error) from None
            if isinstance(error, KafkaError | TimeoutError):
                raise Interrupted(f"Kafka did not take the records ({named(error)})") from error
            raise

    async def close(self) -> None:
        with suppress(KafkaError, TimeoutError):
            if self._lease is not None:
                async with asyncio.timeout(3):
                    if self._seq:
                        await self._send([Record(observed_at=timestamp(self._reached), type="END")])
                    await self._announce(replace(self._lease, until=self._reached, renewed=self._now(), live=False))
        await self._clients.aclose()

    def _now_ms(self) -> int:
        return int(self._now() * 1000)

    async def _connect(self) -> None:
        await self._clients.aclose()
        await self._connection.check()
        self._producer = self._connection.producer()
        self._clients.push_async_callback(stop_producer, self._producer)
        async with asyncio.timeout(DELIVERY_LIMIT):
            await self._producer.start()
            self._registry = await self._clients.enter_async_context(open_registry(self._connection))
            # Half, which leaves room for what the agents add to an object.
            self._most_object_bytes = await message_limit(self._connection) // 2

    async def _stand_by(self) -> None:
        """Judged by this process's own clock, since the other watcher's may be wrong."""
        seen, since = None, 0.0
        while (lease := self._registry.leases.get(self._cluster)) and lease.live and lease.writer != self._id:
            if seen is None:
                log.warning("Another watcher writes the log of %s. Standing by until it stops.", self._cluster)
            if lease != seen:
                seen, since = lease, time.monotonic()
            elif time.monotonic() > since + TAKEOVER_AFTER:
                return
            await asyncio.sleep(0.5)
            await self._registry.refresh()

    async def _refuse_another_cluster(self, identity: str) -> None:
        name, last = self._cluster, self._registry.leases.get(self._cluster)
        if last is None or not (identity or last.identity):
            return
        logged = await logged_identity(self._connection, self._registry, name)
        if not identity:
            log.warning("These files do not say which cluster they are of, so they are taken to be of %s.", name)
        elif not logged and last.until:
            remedy = f"If it is another's, stop and run `podledger forget {name}`."
            log.warning(
                "The log of %s does not say which cluster it is of, and goes on as this one's. %s", name, remedy
            )
        elif logged not in ("", identity):
            raise UserError(
                f"The log of {name} is another cluster's: its kube-system namespace has the UID {logged}, and this "
                f"one's has {identity}. Give this one a name of its own with --cluster. Or, if the other is retired, "
                f"run `podledger forget {name}`."
            )

    async def _take_over(self, identity: str) -> Lease | None:
        name = self._cluster
        if name not in self._registry.partitions:
            await self._announce(Claim(registry.VERSION, name, self._id, self._partitions))
        number = self._registry.partitions[name]
        self._targets = [TopicPartition(self._connection.topic(source), number) for source in SOURCES]
        last = self._registry.leases.get(name)
        if last and last.live and not self._live and self._now() < last.renewed + TAKEOVER_AFTER:
            raise UserError(f"A watcher writes the log of {name}. Publish under another --cluster name.")
        # From the clock, so that epochs still rise if the writers topic is ever made anew.
        epoch = max(self._now_ms(), last.epoch + 1 if last else 0)
        lease = Lease(registry.VERSION, name, self._id, epoch, 0.0, self._now(), self._live, identity)
        if last:
            lease = replace(lease, until=last.until, identity=identity or last.identity, first_epoch=last.first_epoch)
        await self._announce(lease)
        return lease if self._registry.leases[name] == lease else None

    async def _renew(self, until: float) -> None:
        assert self._lease is not None
        self._lease = replace(self._lease, until=until, renewed=self._now())
        await self._announce(self._lease)
        if self._registry.leases[self._cluster] != self._lease:
            raise Interrupted(f"another writer has taken over the log of {self._cluster}")

    async def _announce(self, entry: Claim | Lease) -> None:
        await self._registry.announce(self._producer, entry, self._now())

    async def _send(self, batch: Sequence[Record]) -> None:
        assert self._lease is not None
        name, epoch, key = self._cluster, self._lease.epoch, self._cluster.encode()
        pods: list[sending.Message] = []
        nodes: list[sending.Message] = []
        for record in batch:
            record.v, record.cluster, record.epoch, record.seq = records.VERSION, name, epoch, self._seq
            self._seq += 1
            value, found = records.encode(record), record.object
            if found is not None and len(value) > self._most_object_bytes:
                value = records.encode(replace(record, object=cut_down(found, self._most_object_bytes)))
            if len(value) > records.MAX_RECORD_BYTES:
                # The hole in `seq` tells readers that something is missing.
                log.error("Leaving out a record of %d bytes: the limit is %d", len(value), records.MAX_RECORD_BYTES)
            elif found is not None:
                (pods if type(found) is Pod else nodes).append((f"{name}/{found.metadata.uid}".encode(), value))
            else:
                nodes.append((key, value))
                if record.type in _TO_BOTH_TOPICS:
                    pods.append((key, value))
        # Kafka's retention goes by this stamp, so it is the time of writing even for an old recording.
        self._stamp = max(self._stamp, self._now_ms())
        await sending.deliver(self._producer, dict(zip(self._targets, (pods, nodes), strict=True)), self._stamp)
