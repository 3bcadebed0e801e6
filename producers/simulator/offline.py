"""Runs a simulation against the folds with no broker, as fast as they go."""

from collections.abc import Iterator

from producers.simulator.simulation import HEARTBEAT_EVERY, Simulation
from streams.ledger import Ledger, Output
from streams.log.records import Record


def closed_loop(simulation: Simulation, ledger: Ledger, until: float) -> Iterator[tuple[list[Record], Output]]:
    """Yields each second's records with what the ledger made of them. Call it again to go on."""
    while simulation.elapsed < until:
        records = simulation.until(min(until, simulation.elapsed + HEARTBEAT_EVERY))
        for record in records:
            ledger.apply(record)
        output = ledger.take()
        simulation.act(output.decisions)
        yield records, output
