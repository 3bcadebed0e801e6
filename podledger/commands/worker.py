import click

from podledger import options
from podledger.options.kafka import kafka_options
from podledger.options.policy import policy_options
from podledger.options.serving import Serving, serving_options
from podledger.running import run, together
from streams.kafka.connection import Connection
from streams.log.policy import Policy, Settings, as_settings

_SECONDS = click.FloatRange(0, min_open=True)


@click.command("worker")
@options.cluster(None, "Use the planning options for this cluster only. A worker always serves every cluster.")
@serving_options
@policy_options
@options.option("--reset-settings", is_flag=True, help="Take recorded settings that are not given back to defaults.")
@options.option(
    "--session-timeout", type=_SECONDS, default=10.0, help="Seconds until a silent worker's partitions move."
)
@options.option("--stall-timeout", type=_SECONDS, default=120.0, help="Seconds without progress until /healthz fails.")
@kafka_options()
def command(
    cluster: str | None,
    serving: Serving,
    settings: Settings,
    reset_settings: bool,
    session_timeout: float,
    stall_timeout: float,
    connection: Connection,
) -> None:
    """Turn the log into metrics and decisions.

    Start more workers to scale out: they share the clusters among them. Planning options are recorded in the log
    and stay in force until others are given.
    """
    from podledger.server import serve
    from streams.agents.folding import Flags
    from streams.agents.worker import Worker

    flags = Flags(as_settings(Policy()) | settings if reset_settings else settings, cluster)

    async def work() -> None:
        worker = Worker(connection, flags, serving.url, session_timeout, stall_timeout)
        await connection.check()
        click.echo(f"The page is at {serving.url}/ and the metrics are at {serving.url}/metrics", err=True)
        await together(worker.run(), serve(worker, serving))

    run(work())
