"""Each fault of stock Faust and aiokafka that podledger works around, and its absence in podledger.

If the stock half of a test fails after an upgrade, the library has fixed the fault and the override may go.
"""

import asyncio
import signal
import ssl
import weakref
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import faust
import pytest
import trustme
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.conn import create_conn
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import IllegalOperation, KafkaError, ProducerFenced
from aiokafka.protocol.commit import OffsetCommitRequest
from aiokafka.protocol.group import JoinGroupRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from streams.agents.runtime import overrides
from streams.agents.runtime.task import StreamTask
from streams.agents.runtime.transactions import fenced
from streams.agents.spec import TIMELINES_AGENT
from streams.agents.worker import Worker
from streams.errors import UserError
from streams.kafka import changelog, patches, sending
from streams.kafka.connection import Connection
from streams.kafka.patches import stop_producer
from streams.kafka.scanning import reading
from streams.kafka.topics import ensure_topics
from streams.state.cluster import CLOCK, LogTime
from streams.state.tables import ONLY
from tests.support.kafka import Broker, Deployment
from tests.support.story import Story, pod


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.02)


async def create(connection, name, **settings):
    async with connection.admin() as admin:
        await admin.create_topics([NewTopic(connection.topic(name), 1, 1, topic_configs=settings)])
    return TopicPartition(connection.topic(name), 0)


async def write(connection, partition, messages, aborted=False):
    async with connection.producer(transactional_id=connection.topic("test") if aborted else None) as producer:
        if aborted:
            await producer.begin_transaction()
        await sending.deliver(producer, {partition: messages})
        if aborted:
            await producer.abort_transaction()
    # The marker is written later. Stock Faust never finishes restoring a changelog that ends in one.
    async with reading(connection, []) as consumer, asyncio.timeout(120):
        while aborted and (await consumer.end_offsets([partition]))[partition] < len(messages) + 1:
            await asyncio.sleep(0.02)


def stock_app(connection, directory):
    return faust.App(
        connection.prefix,
        broker=f"kafka://{connection.broker}",
        datadir=str(directory),
        loop=asyncio.get_running_loop(),
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        stream_wait_empty=False,
    )


@asynccontextmanager
async def started(app):
    try:
        await app.start()
        yield app
    finally:
        await app.stop()


@asynccontextmanager
async def running(worker):
    task = asyncio.ensure_future(worker.run())
    try:
        yield worker
    finally:
        task.cancel()
        await asyncio.wait([task])


def test_stock_faust_loses_what_is_queued_when_a_rebalance_ends(kafka, tmp_path):
    async def scenario():
        source, seen, go_on = await create(kafka.connection, "source"), [], asyncio.Event()
        await write(kafka.connection, source, [(None, str(number).encode()) for number in range(10)])
        app = stock_app(kafka.connection, tmp_path)

        @app.agent(app.topic(source.topic))
        async def agent(numbers):
            async for number in numbers:
                seen.append(number)
                await go_on.wait()

        async with started(app):
            await until(lambda: seen and next(iter(agent._actors)).stream.channel.queue.qsize() == 9)
            app.flow_control.resume()  # What recovery calls last, while fetching has already begun.
            go_on.set()
            await write(kafka.connection, source, [(None, b"10")])
            await until(lambda: 10 in seen)
        return seen

    assert asyncio.run(scenario()) == [0, 10]


def pods_of(worker, cluster):
    return [name for view in worker.views(cluster) for name in view.pods.keys() & view.timelines.keys()]


def test_a_worker_offers_again_what_faust_drops(kafka, monkeypatch):
    kafka.publish("c", Story(*(pod(f"p{number}") for number in range(10)), twin=False).records)
    dropped, claim = [], StreamTask.claim

    def losing(task):
        if task not in dropped:
            dropped.append(task)
            return False
        return claim(task)

    async def scenario():
        async with running(Worker(kafka.connection)) as worker:
            await until(lambda: len(pods_of(worker, "c")) == 10)

    monkeypatch.setattr(StreamTask, "claim", losing)
    asyncio.run(scenario())
    assert {task.agent.name for task in dropped} == {"timelines", "provisioner", "sink"}


def test_a_worker_keeps_its_tables_through_a_rebalance_unless_it_missed_one(kafka):
    kafka.publish("c", Story(pod("p"), twin=False).records)

    async def scenario():
        async with running(Worker(kafka.connection)) as worker:
            await until(lambda: worker.ready and pods_of(worker, "c"))
            for app in worker.apps.values():
                task, generation = app.tasks[0], app._generation
                app.assigned({0, 1}, generation + 1)
                assert app.tasks[0] is task
                app.assigned({0, 1}, generation + 3)
                assert not worker.ready
                await until(lambda: worker.ready and pods_of(worker, "c"))

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("owner", "hook"),
    [(faust.transport.consumer.Consumer, "_drain_messages"), (faust.App, "_new_transport"), patches.HOOKS[0]],
)
def test_a_worker_refuses_to_start_if_a_hook_that_it_overrides_is_gone(monkeypatch, owner, hook):
    overrides.check_hooks()
    monkeypatch.delattr(owner, hook)

    with pytest.raises(UserError, match=f"has no .*{hook}"):
        Worker(Connection("127.0.0.1:1"))


def test_stock_faust_restores_and_consumes_aborted_writes(kafka, tmp_path):
    async def scenario():
        source, rows, seen = await create(kafka.connection, "source"), await create(kafka.connection, "rows"), []

        async def fill(partition):
            await write(kafka.connection, partition, [(b"aborted", b"1")], aborted=True)
            await write(kafka.connection, partition, [(b"committed", b"2")])

        await fill(rows)
        app = stock_app(kafka.connection, tmp_path)
        table = app.Table("rows", changelog_topic=app.topic(rows.topic))

        @app.agent(app.topic(source.topic))
        async def agent(numbers):
            async for number in numbers:
                seen.append(number)

        async with started(app):
            await until(app.tables.recovery.completed.is_set)
            await fill(source)  # Not earlier: stock Faust drops what it fetches just before recovery ends.
            await until(lambda: 2 in seen)
            return seen, dict(table)

    assert asyncio.run(scenario()) == ([1, 2], {b"aborted": 1, b"committed": 2})


def test_a_worker_neither_restores_nor_consumes_aborted_writes(kafka):
    async def scenario():
        connection = kafka.connection
        await ensure_topics(connection)
        row = changelog.message("aborted", CLOCK, ONLY, LogTime(1, 1))
        await write(connection, TopicPartition(connection.topic("changelog"), 0), [row], aborted=True)
        await write(connection, TopicPartition(connection.topic("pods"), 0), [(None, b"junk")], aborted=True)
        await asyncio.to_thread(kafka.publish, "committed", Story(pod("p"), twin=False).records)
        async with running(Worker(connection)) as worker:
            await until(lambda: pods_of(worker, "committed"))
            return worker.cluster_names(), worker.apps["timelines"].tasks[0].cursor.dead_letters

    assert asyncio.run(scenario()) == (["committed"], {})


def test_aiokafka_commits_a_transaction_that_lost_a_write_and_a_task_does_not(kafka):
    async def scenario():
        connection = kafka.connection
        await ensure_topics(connection)
        # A compacted topic refuses a record without a key.
        async with fenced(connection, TIMELINES_AGENT, 0) as stock, stock.producer.transaction():
            await stock.producer.send(connection.topic("decisions"), b'"stock"', partition=0)
            refused = await stock.producer.send(connection.topic("changelog"), b"row", partition=0)
        assert refused.exception()
        async with fenced(connection, TIMELINES_AGENT, 0) as committer:
            with pytest.raises(KafkaError):
                await committer.commit({"decisions": [(None, b'"ours"')], "changelog": [(None, b"row")]})
        async with fenced(connection, TIMELINES_AGENT, 0):
            pass

    asyncio.run(scenario())
    assert kafka.rows("decisions") == ["stock"]


def test_aiokafka_blames_the_caller_once_it_is_fenced_and_a_commit_names_the_cause(kafka):
    async def scenario():
        connection = kafka.connection
        await ensure_topics(connection)
        batches = [(None, bytes(400_000))] * 2
        async with fenced(connection, TIMELINES_AGENT, 0) as zombie, fenced(connection, TIMELINES_AGENT, 0):
            producer, send = zombie.producer, zombie.producer.send_batch

            async def send_and_hear_of_it(*batch, **target):
                await asyncio.wait([receipt := await send(*batch, **target)])
                return receipt

            producer.send_batch = send_and_hear_of_it
            with pytest.raises(ProducerFenced):  # Between two batches.
                await zombie.commit({"decisions": batches})
            with pytest.raises(ProducerFenced):  # Before a transaction.
                await zombie.commit({"decisions": batches})
            with pytest.raises(IllegalOperation):
                await sending.deliver(producer, {connection.partition("decisions", 0): batches})
            with pytest.raises(AssertionError):
                await producer.commit_transaction()

    asyncio.run(scenario())
    assert kafka.rows("decisions") == []


def test_aiokafka_cannot_read_past_a_compacted_transaction_marker(kafka, monkeypatch):
    connection = kafka.connection
    eager = {"cleanup.policy": "compact", "segment.ms": "1", "delete.retention.ms": "0"}

    async def scenario():
        partition = await create(connection, "changelog", **eager, **{"min.cleanable.dirty.ratio": "0"})
        async with fenced(connection, TIMELINES_AGENT, 0) as crashed:
            await crashed.producer.begin_transaction()
            await sending.deliver(crashed.producer, {partition: [(b"key", b"first")]})
            async with fenced(connection, TIMELINES_AGENT, 0):  # Its successor, whose start leaves an abort marker.
                pass
        with monkeypatch.context() as stock, pytest.raises(KafkaError, match="Control batch"):
            stock.setattr(PartitionRecords, "_contains_abort_marker", patches.stock_contains_abort_marker)
            async with asyncio.timeout(120):
                while True:
                    await write(connection, partition, [(b"key", b"last")])
                    await changelog.read_rows(connection, partition)
        return (await changelog.read_rows(connection, partition))[0]

    assert asyncio.run(scenario()) == {b"key": b"last"}


def test_aiokafka_keeps_a_half_read_fetch_in_memory_and_podledger_does_not(monkeypatch):
    def outlives_its_reader():
        batch = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1000)
        for offset in range(2):
            batch.append(offset, 0, b"key", b"value", [])
        fetch = PartitionRecords(
            TopicPartition("t", 0), MemoryRecords(bytes(batch.build())), [], 0, None, None, True, 0
        )
        assert next(fetch).value == b"value"
        left = weakref.ref(fetch)
        del fetch
        return left() is not None

    assert not outlives_its_reader()
    monkeypatch.setattr(PartitionRecords, "_unpack_records", patches.stock_unpack_records)
    assert outlives_its_reader()


def test_aiokafka_swallows_a_cancellation_while_it_closes_and_podledger_does_not(kafka):
    async def is_cancelled(close):
        producer = kafka.connection.producer()
        await producer.start()
        closing = asyncio.ensure_future(close(producer))
        await asyncio.sleep(0)
        closing.cancel()
        await asyncio.wait([closing])
        await stop_producer(producer)
        return closing.cancelled()

    assert not asyncio.run(is_cancelled(lambda producer: producer.client.close()))
    assert asyncio.run(is_cancelled(stop_producer))


@pytest.mark.servers
def test_a_producer_closes_although_its_broker_is_gone(tmp_path):
    async def scenario(broker):
        connection = Deployment(broker.address).connection
        partition = await create(connection, "source")
        producer = connection.producer()
        await producer.start()
        await producer.send_and_wait(partition.topic, b"delivered")
        await broker.process.stop(signal.SIGKILL)
        undelivered = await producer.send(partition.topic, b"undelivered")
        await stop_producer(producer)
        assert not undelivered.done()  # aiokafka's own `stop` would still be waiting for it.
        assert producer._sender.sender_task.done()

    with Broker(tmp_path) as broker:
        asyncio.run(scenario(broker))


def test_aiokafka_waits_for_a_tls_farewell_that_never_comes():
    authority, server_side, client_side = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.create_default_context(),
    )
    authority.issue_cert("127.0.0.1").configure_cert(server_side)
    authority.configure_trust(client_side)

    class Busy(asyncio.Protocol):
        """Answers the first request, for API versions, with none, and then reads no more."""

        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, request):
            self.transport.write((10).to_bytes(4) + request[8:12] + bytes(6))
            self.transport._ssl_protocol._transport.pause_reading()

    async def scenario():
        server = await asyncio.get_running_loop().create_server(Busy, "127.0.0.1", 0, ssl=server_side)
        address = server.sockets[0].getsockname()
        stock, ours = [await create_conn(*address, security_protocol="SSL", ssl_context=client_side) for _ in range(2)]
        stock_closed = patches.stock_close(stock)
        await ours.close()
        server.close()
        return stock_closed.done()

    assert not asyncio.run(scenario())


class SlowToRejoin(ConsumerRebalanceListener):
    def __init__(self):
        self.may = asyncio.Event()
        self.may.set()

    async def on_partitions_revoked(self, revoked):
        await self.may.wait()

    def on_partitions_assigned(self, assigned):
        pass


@pytest.mark.parametrize("stock", [True, False])
def test_a_commit_during_a_rebalance_starts_no_further_one(kafka, stock):
    async def joins():
        connection, slow = kafka.connection, SlowToRejoin()
        partition = await create(connection, "events")
        async with AsyncExitStack() as stack:

            async def member(listener=None):
                consumer = connection.consumer(
                    group_id=connection.prefix, heartbeat_interval_ms=100, session_timeout_ms=6000
                )
                stack.push_async_callback(patches.stop_consumer, consumer)
                consumer.subscribe([partition.topic], listener=listener)
                await consumer.start()
                return consumer

            both = [await member(), await member(slow)]
            await until(lambda: not any(one._subscription.reassignment_in_progress for one in both))
            (ours,) = (one for one in both if one.assignment())
            other = next(one for one in both if one is not ours)
            ours._subscription._listener, other._subscription._listener = None, slow
            group, send, sent = ours._coordinator, ours._coordinator._send_req, []
            assert await patches.commit_as_member(ours, {partition: 0})
            group._send_req = lambda request: sent.append(type(request)) or send(request)
            slow.may.clear()
            third = asyncio.ensure_future(member())
            await until(lambda: JoinGroupRequest in sent)
            commit = asyncio.ensure_future(
                (AIOKafkaConsumer.commit if stock else patches.commit_as_member)(ours, {partition: 0})
            )
            await until(lambda: commit.done() or OffsetCommitRequest in sent)
            slow.may.set()
            with suppress(KafkaError):
                assert not await commit
            await third
            await until(lambda: not (ours._subscription.reassignment_in_progress or group._rejoin_needed_fut.done()))
            return sent.count(JoinGroupRequest)

    assert (asyncio.run(joins()) > 1) == stock
