from pathlib import Path

import click

from podledger import options
from podledger.options.kafka import kafka_options
from podledger.options.policy import policy_options
from podledger.options.simulation import simulation_options
from podledger.options.times import DURATION, MOMENT
from podledger.running import run
from producers.simulator.scenario import Scenario
from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.log.policy import Settings
from streams.log.times import NEVER


@click.command("simulate")
@options.cluster("demo")
@simulation_options
@options.option(
    "--out",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write a recording in place of Kafka: gzipped if the name ends in .gz, and - for standard output.",
)
@options.option("--duration", type=DURATION, help="How long the cluster runs, such as 10m.  [default: until stopped]")
@options.option("--start", type=MOMENT, help="When a recording begins.  [default: 2026-01-01T00:00:00Z]")
@policy_options
@kafka_options()
def command(
    cluster: str,
    scenario: Scenario,
    seed: int,
    out: Path | None,
    duration: float | None,
    start: float | None,
    settings: Settings,
    connection: Connection,
) -> None:
    """Run the demo's simulated cluster alone, in place of a watcher.

    It writes its log to Kafka in real time, and acts on what the workers decide. With --out it needs no Kafka: it
    makes the decisions itself and writes a recording as fast as it can.
    """
    if out:
        if duration is None:
            raise UserError("A recording needs an end. Add --duration, such as --duration 10m.")
        from producers.simulator.recording import record
        from producers.simulator.simulation import DEFAULT_START, Simulation

        simulation = Simulation(scenario, seed, DEFAULT_START if start is None else start, settings)
        run(record(simulation, cluster, duration, out))
    else:
        if start is not None:
            raise UserError("Against Kafka the cluster runs in real time. Add --out, or leave out --start.")
        from producers.simulator.live import simulate

        run(simulate(connection, cluster, scenario, seed, settings, duration or NEVER))
