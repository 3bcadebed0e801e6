from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from podledger import options
from podledger.options.events import publish_events
from podledger.options.kafka import kafka_options
from podledger.options.kubernetes import kubernetes_options
from podledger.options.policy import policy_options
from podledger.options.serving import Serving, serving_options
from podledger.options.webhook import webhook_options
from podledger.running import run
from streams.agents.spec import AGENTS
from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.log.policy import MEASUREMENT_SETTINGS, Policy, Settings, as_settings
from streams.tasks import together

if TYPE_CHECKING:
    from streams.agents.webhook import Receiver

_SECONDS = click.FloatRange(0, min_open=True)
_STALL = click.FloatRange(12)  # An idle partition shows progress every 10 s.


def _agents(context: click.Context, parameter: click.Parameter, given: str) -> list[str]:
    names = [name.strip().lower() for name in given.split(",") if name.strip()]
    if not names or set(names) - AGENTS.keys():
        raise click.BadParameter(f"{given!r} is not a list of {', '.join(AGENTS)}.")
    return names


@click.command("worker")
@options.cluster(None, "The cluster for --publish-events and the planning options. A worker serves every one.")
@options.option(
    "--agents",
    metavar="LIST",
    default=",".join(AGENTS),
    callback=_agents,
    help="Which to run, separated by commas. `timelines,sink` measures and gives no advice.",
)
@serving_options
@policy_options
@options.option("--reset-settings", is_flag=True, help="Take recorded settings that are not given back to defaults.")
@options.option(
    "--session-timeout", type=_SECONDS, default=10.0, help="Seconds until a silent worker's partitions move."
)
@options.option("--stall-timeout", type=_STALL, default=120.0, help="Seconds without progress until /healthz fails.")
@webhook_options
@publish_events
@kubernetes_options
@kafka_options()
def command(
    cluster: str | None,
    agents: list[str],
    serving: Serving,
    settings: Settings,
    reset_settings: bool,
    session_timeout: float,
    stall_timeout: float,
    receiver: "Receiver | None",
    publish_events: bool,
    kubeconfig: Path | None,
    context: str | None,
    connection: Connection,
) -> None:
    """Turn the log into metrics and decisions.

    Start more workers to scale out: they share the agents of every cluster among them. Planning options are
    recorded in the log and stay in force until others are given.
    """
    from podledger.server import serve
    from streams.agents.runtime.partition import GivenSettings
    from streams.agents.worker import Worker

    given = GivenSettings(as_settings(Policy()) | settings if reset_settings else settings, cluster)

    if receiver and "sink" not in agents:
        raise UserError(
            "The sink posts to --webhook. Add it to --agents, or give the option to the workers that run it."
        )
    for name in settings:
        if (agent := "timelines" if name in MEASUREMENT_SETTINGS else "provisioner") not in agents:
            click.echo(f"The setting {name} is not used here. Give it to the workers that run {agent}.", err=True)

    async def work() -> None:
        worker = Worker(connection, given, serving.url, agents, session_timeout, stall_timeout, receiver)
        await connection.check()
        async with AsyncExitStack() as stack:
            extras = []
            if publish_events:
                from podledger.events.publisher import event_publisher
                from producers.watcher.api import connect

                api = await stack.enter_async_context(connect(kubeconfig, context))
                events = await stack.enter_async_context(event_publisher(api, connection, cluster or "default"))
                extras.append(events.run())
            served = "The page is at {0}/ and the metrics are" if "sink" in agents else "Its own metrics are"
            click.echo(f"{served} at {{0}}/metrics".format(serving.url), err=True)
            await together(worker.run(), serve(worker, serving), *extras)

    run(work())
