from contextlib import AsyncExitStack
from pathlib import Path

import click

from podledger import options
from podledger.options.events import publish_events
from podledger.options.kafka import kafka_options
from podledger.options.kubernetes import kubernetes_options, relist_every
from podledger.ports import listen
from podledger.running import run
from producers.writer import LogWriter
from streams.kafka.connection import Connection
from streams.tasks import together


def _print_rbac(context: click.Context, _parameter: click.Parameter, wanted: bool) -> None:
    if wanted:
        import yaml

        from producers.watcher.kinds import RBAC_RULES

        head = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
        role = head | {"metadata": {"name": "podledger-watcher"}, "rules": RBAC_RULES}
        click.echo(yaml.safe_dump(role, sort_keys=False), nl=False)
        context.exit()


@click.command("watch")
@options.cluster()
@kubernetes_options
@options.option(
    "--out",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write a recording in place of Kafka: gzipped if the name ends in .gz, and - for standard output.",
)
@relist_every
@publish_events
@options.option("--port", type=click.IntRange(1, 65535), help="Serve /healthz and /readyz.  [default: none]")
@options.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option(
    "--print-rbac",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_rbac,
    help="Print the ClusterRole that the watcher needs, and exit.",
)
@kafka_options()
def command(
    cluster: str,
    kubeconfig: Path | None,
    context: str | None,
    out: Path | None,
    relist_every: float,
    publish_events: bool,
    port: int | None,
    host: str,
    connection: Connection,
) -> None:
    """Follow a cluster and write its log.

    It only lists and watches, and keeps no environment, command or argument of any container. Run one for each
    cluster, each with its own --cluster name.
    """
    if publish_events and out:
        raise click.UsageError("--publish-events follows the decisions in Kafka, so it cannot go with --out.")
    from podledger.events.publisher import event_publisher
    from podledger.probes import probed_app, serve_app
    from producers.files.recorder import recording
    from producers.kafka_log import kafka_log
    from producers.watcher.api import connect
    from producers.watcher.watcher import Watcher, check_access

    async def work() -> None:
        async with AsyncExitStack() as stack:
            listener = stack.enter_context(listen(host, port)) if port else None
            api = await stack.enter_async_context(connect(kubeconfig, context))
            await check_access(api)
            writer: LogWriter = (
                stack.enter_context(recording(out, cluster))
                if out
                else await stack.enter_async_context(kafka_log(connection, cluster))
            )
            watcher = Watcher(api, writer, relist_every)
            extras = []
            if publish_events:
                extras.append((await stack.enter_async_context(event_publisher(api, connection, cluster))).run())
            if listener:
                # Always healthy: a restart mends neither Kafka nor the cluster.
                extras.append(serve_app(probed_app(lambda: watcher.unready), listener))
            await together(watcher.run(), *extras)

    run(work())
