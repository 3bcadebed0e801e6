"""The watcher, from an API server's bytes to real Kafka, beside `kubernetes.watch.Watch` with models.

Both read the same pod events, one frame or chunk each, from a server in another process. Both cut them down to the
allow-list and write them with the same producer. Only this process's CPU is counted.
"""

import asyncio
import itertools
import multiprocessing
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import kubernetes
import msgspec
import uvloop

from benchmarks.figures import Figure
from producers.kafka_log import kafka_log
from producers.simulator.offline import closed_loop
from producers.simulator.raw import watch_line
from producers.simulator.scenarios import large
from producers.simulator.simulation import Simulation
from producers.watcher.api import connect
from producers.watcher.watcher import Watcher
from streams.ledger import Ledger
from streams.log.objects.pods import Pod
from streams.log.records import Record
from streams.tasks import together
from tests.support.kafka import Broker, Deployment
from tests.support.watching import HANG, Chunks, ScriptedApi

EVENTS = 10_000
BASELINE_BATCH = 500
ROUNDS = 3
PACE = 1000  # Events a second.


def run(step):
    step("simulating a cluster")
    lines = _pod_events()
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "kafka") as broker:

        def cost(read, script, count):
            """CPU seconds an event."""
            kafka = Deployment(broker.address)
            with _serving(Path(name), script) as kubeconfig:
                spent = uvloop.run(read(kubeconfig, kafka.connection, count))
            assert sum(b'"kind":"Pod"' in value for value in kafka.values("pods")) == count
            return spent / count

        ours, theirs = [], []
        for number in range(1, ROUNDS + 1):
            step(f"round {number} of {ROUNDS}")
            ours.append(cost(_watcher, [Chunks.of_frames(lines)] * 5, 5 * EVENTS))
            theirs.append(cost(_baseline, [Chunks.of(lines)], EVENTS))
        step(f"at {PACE} events a second")
        paced = cost(_watcher, _paced(lines), EVENTS)
    size = sum(map(len, lines)) / len(lines) / 1000
    detail = f"{1 / min(ours):,.0f} against {1 / min(theirs):,.0f} events of {size:.1f} KB per CPU second"
    yield Figure("Events against kubernetes.watch.Watch", min(theirs) / min(ours), at_least=10, detail=detail)
    yield Figure(f"CPU at {PACE:,} events a second", paced * PACE, unit="cores", detail="each event arrives alone")


def _pod_events():
    steps = closed_loop(Simulation(large(20, 200, job_pods_per_second=40)), Ledger("bench"), 3600)
    pods = (record for records, _ in steps for record in records if isinstance(record.object, Pod))
    return [watch_line(record) for record in itertools.islice(pods, EVENTS)]


def _paced(lines):
    start = time.monotonic()
    for number, line in enumerate(lines):
        time.sleep(max(0, start + number / PACE - time.monotonic()))
        yield Chunks.of_frames([line])


@contextmanager
def _serving(folder, script):
    api = ScriptedApi(folder)
    api.script(watches=[itertools.chain(script, [HANG])])
    api.version = 10**12  # Ahead of every event, as a server is that has a backlog.
    server = multiprocessing.get_context("fork").Process(target=api.serve_forever)
    server.start()
    try:
        yield api.kubeconfig
    finally:
        server.kill()
        server.join()
        api.server_close()


class _Counting:
    """A `LogWriter` that notes the CPU time from its `begin` until Kafka has taken `count` objects."""

    def __init__(self, writer, count):
        self._writer, self._left = writer, count
        self.done = asyncio.Event()

    async def begin(self, origin=None):
        reached = await self._writer.begin(origin)
        self._start = time.process_time()
        return reached

    async def write(self, records):
        await self._writer.write(records)
        self._left -= sum(record.object is not None for record in records)
        if not self._left and not self.done.is_set():
            self.spent = time.process_time() - self._start
            self.done.set()


async def _watcher(kubeconfig, connection, count):
    async with connect(kubeconfig) as api, kafka_log(connection, "bench") as writer:
        counting = _Counting(writer, count)
        await together(Watcher(api, counting).run(), counting.done.wait())
    return counting.spent


async def _baseline(kubeconfig, connection, count):
    pods = kubernetes.client.CoreV1Api(kubernetes.config.new_client_from_config(str(kubeconfig)))
    async with kafka_log(connection, "bench") as writer:
        counting = _Counting(writer, count)
        await counting.begin()
        batch = [Record(observed_at=datetime.now(UTC), type="START")]
        events = kubernetes.watch.Watch().stream(
            pods.list_pod_for_all_namespaces, resource_version="1", timeout_seconds=600
        )
        for event in itertools.islice(events, count):
            assert isinstance(event["object"], kubernetes.client.V1Pod)
            found = msgspec.convert(event["raw_object"], Pod)
            batch.append(Record(observed_at=datetime.now(UTC), type=event["type"], object=found))
            if len(batch) >= BASELINE_BATCH:
                await counting.write(batch)
                batch = []
        await counting.write(batch)
    return counting.spent
