"""What a worker spends on a hundred clusters in which nothing happens."""

import asyncio
import time
from contextlib import AsyncExitStack

from benchmarks.deployment import MeasuredWorker, broker
from benchmarks.figures import Figure
from producers.kafka_log import kafka_log
from producers.simulator.scenarios import large
from producers.simulator.simulation import Simulation
from tests.support.kafka import Deployment
from tests.support.processes import eventually
from tests.support.story import total

CLUSTERS, SETTLING, MEASURED = 100, 45, 30


async def beat(writer, number):
    await asyncio.sleep(number / CLUSTERS)  # Real watchers are not in step.
    simulation = Simulation(large(5, 150), number, start=time.time())
    await writer.begin()
    while True:
        await writer.write(simulation.until(simulation.elapsed + 1))
        await asyncio.sleep(simulation.world.now + 1 - time.time())


async def measure(kafka, worker):
    async with AsyncExitStack() as stack:
        writers = [await stack.enter_async_context(kafka_log(kafka.connection, f"c{n}")) for n in range(CLUSTERS)]
        beating = asyncio.gather(*(beat(writer, number) for number, writer in enumerate(writers)))
        await asyncio.sleep(SETTLING)
        cpu, began = worker.cpu, time.monotonic()
        await asyncio.sleep(MEASURED)
        share = (worker.cpu - cpu) / (time.monotonic() - began)
        found = worker.scrape()
        assert total(found, "podledger_cluster_synced") == CLUSTERS
        assert total(found, "podledger_log_age_seconds") < 5 * CLUSTERS
        beating.cancel()
        await asyncio.gather(beating, return_exceptions=True)
        return share


def run(step):
    step(f"{CLUSTERS} clusters")
    with broker() as address, MeasuredWorker(kafka := Deployment(address, 8)) as worker:
        eventually(lambda: worker.ready)
        yield Figure(f"CPU of {CLUSTERS} idle clusters", asyncio.run(measure(kafka, worker)), "cores", at_most=0.25)
