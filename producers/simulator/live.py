"""Runs a simulation in real time: its log goes to Kafka, and the workers' decisions come back."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing

import msgspec

from producers.kafka_log import kafka_log
from producers.simulator.objects import PROVIDER
from producers.simulator.scenario import Scenario
from producers.simulator.simulation import Simulation
from producers.watcher.clock import Clock
from producers.writer import Interrupted, LogWriter
from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.kafka.reader import clusters, read_decisions, read_log
from streams.log.decisions import Decision
from streams.log.objects.nodes import Node
from streams.log.policy import Settings
from streams.log.times import NEVER

log = logging.getLogger(__name__)

TICK = 0.1
_BATCH = 2000
_decode = msgspec.json.Decoder(Decision).decode


async def simulate(
    connection: Connection, cluster: str, scenario: Scenario, seed: int, settings: Settings, duration: float = NEVER
) -> None:
    """Each run is a new set of objects, and its first lists retire the last run's."""
    async with kafka_log(connection, cluster) as writer:
        await _refuse_a_real_cluster(connection, cluster)
        decisions = read_decisions(connection, cluster, follow=True, from_end=True)
        async with aclosing(decisions):
            await anext(decisions)
            clock = Clock(await writer.begin())
            simulation = await asyncio.to_thread(Simulation, scenario, seed, clock.now() / 1e6, settings)
            log.info("Simulating the cluster %s, with %d nodes", cluster, len(simulation.world.machines))
            acting = asyncio.ensure_future(_act(simulation, decisions))
            try:
                await _write(simulation, writer, clock, acting, duration)
            finally:
                acting.cancel()
                await asyncio.gather(acting, return_exceptions=True)


async def _write(
    simulation: Simulation, writer: LogWriter, clock: Clock, acting: "asyncio.Future[None]", duration: float
) -> None:
    while simulation.elapsed < duration:
        if acting.done():
            acting.result()  # It ends only by failing.
        records = simulation.until(clock.now() / 1e6 - simulation.world.start)
        try:
            for first in range(0, len(records), _BATCH):
                await writer.write(records[first : first + _BATCH])
        except Interrupted as error:
            log.warning("The simulator's log was interrupted: %s", error)
            clock = Clock(await writer.begin())
            simulation.restart_watcher(clock.now() / 1e6 - simulation.world.start)
        await asyncio.sleep(TICK)


async def _act(simulation: Simulation, batches: AsyncIterator[list[bytes]]) -> None:
    async for batch in batches:
        # A worker that works off a backlog still decides for an earlier run.
        simulation.act(row for row in map(_decode, batch) if row.at.timestamp() >= simulation.world.start)


async def _refuse_a_real_cluster(connection: Connection, cluster: str) -> None:
    """A stray PODLEDGER_CLUSTER must not put invented pods into a real cluster's history."""
    if cluster not in await clusters(connection):
        return
    batches = read_log(connection, cluster)
    async with aclosing(batches):
        async for batch in batches:
            for record in batch:
                if isinstance(record.object, Node):
                    if record.object.spec.provider_id.startswith(PROVIDER):
                        return
                    raise UserError(f"The log of {cluster} is a real cluster's. Simulate under another --cluster name.")
