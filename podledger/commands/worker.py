from contextlib import AsyncExitStack
from pathlib import Path

import click

from podledger import options
from podledger.options.events import publish_events
from podledger.options.kafka import kafka_options
from podledger.options.kubernetes import kubernetes_options
from podledger.options.policy import policy_options
from podledger.options.serving import Serving, serving_options
from podledger.running import run, together
from streams.kafka.connection import Connection
from streams.log.policy import Policy, Settings, as_settings

_SECONDS = click.FloatRange(0, min_open=True)
_STALL = click.FloatRange(12)  # An idle partition shows progress every 10 s.


@click.command("worker")
@options.cluster(None, "The cluster for --publish-events and the planning options. A worker serves every one.")
@serving_options
@policy_options
@options.option("--reset-settings", is_flag=True, help="Take recorded settings that are not given back to defaults.")
@options.option(
    "--session-timeout", type=_SECONDS, default=10.0, help="Seconds until a silent worker's partitions move."
)
@options.option("--stall-timeout", type=_STALL, default=120.0, help="Seconds without progress until /healthz fails.")
@publish_events
@kubernetes_options
@kafka_options()
def command(
    cluster: str | None,
    serving: Serving,
    settings: Settings,
    reset_settings: bool,
    session_timeout: float,
    stall_timeout: float,
    publish_events: bool,
    kubeconfig: Path | None,
    context: str | None,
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
        async with AsyncExitStack() as stack:
            extras = []
            if publish_events:
                from podledger.events.publisher import event_publisher
                from producers.watcher.api import connect

                api = await stack.enter_async_context(connect(kubeconfig, context))
                events = await stack.enter_async_context(event_publisher(api, connection, cluster or "default"))
                extras.append(events.run())
            click.echo(f"The page is at {serving.url}/ and the metrics are at {serving.url}/metrics", err=True)
            await together(worker.run(), serve(worker, serving), *extras)

    run(work())
