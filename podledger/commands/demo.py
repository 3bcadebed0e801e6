from dataclasses import replace

import click

from podledger import options
from podledger.options.policy import policy_options
from podledger.options.serving import Serving, serving_options
from podledger.options.simulation import simulation_options
from podledger.options.standalone import LocalKafka, standalone_options
from podledger.running import run
from producers.simulator.scenario import Scenario
from streams.kafka.connection import Connection
from streams.log.policy import Settings


@click.command("demo")
@options.cluster("demo")
@simulation_options
@serving_options
@policy_options
@standalone_options
def command(
    cluster: str,
    scenario: Scenario,
    seed: int,
    serving: Serving,
    settings: Settings,
    connection: Connection,
    local: LocalKafka,
) -> None:
    """Run everything on this machine, against a simulated cluster.

    The cluster goes through bursts and quiet spells, and launches and drains nodes as podledger advises. Without
    --broker this starts a local Apache Kafka, with its data in the folder `demo` of --data-dir, apart from any
    real cluster's. Stop it with Ctrl-C.
    """

    async def work() -> None:
        from podledger.standalone.kafka import ready_kafka

        async with ready_kafka(connection, replace(local, data_dir=local.data_dir / "demo")) as kafka:
            from podledger.standalone.stack import run_stack
            from producers.simulator.live import simulate

            # The simulator records the settings itself, so the worker gets none.
            await run_stack(kafka, cluster, {}, serving, simulate(kafka, cluster, scenario, seed, settings))

    with serving.listener:
        run(work())
