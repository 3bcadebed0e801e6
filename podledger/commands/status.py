import click
import orjson

from podledger import options, terminal
from podledger.options.kafka import kafka_options
from podledger.running import run
from streams.kafka.connection import Connection


@click.command("status")
@options.cluster(None, "Only this cluster.  [default: all]")
@options.option("-o", "--output", type=click.Choice(["table", "json"]), default="table", help="The format.")
@kafka_options()
def command(cluster: str | None, output: str, connection: Connection) -> None:
    """Show clusters, watcher freshness, workers and lag."""
    from streams.agents.status import status

    async def show() -> None:
        clusters, workers = await status(connection, cluster)
        if output == "json":
            click.echo(orjson.dumps({"clusters": clusters, "workers": workers}, option=orjson.OPT_INDENT_2))
            return
        console = terminal.console()
        table = terminal.table("Cluster", "Watcher", "Last write", "Partition", "Lag", "Worker")
        for row in clusters:
            written = (
                "never" if row.seconds_since_write is None else f"{terminal.duration(row.seconds_since_write)} ago"
            )
            table.add_row(row.name, row.watcher, written, str(row.partition), f"{row.lag:,}", row.worker or "none")
        console.print(table if clusters else "No cluster has a log yet. Start `podledger watch`.")
        table = terminal.table("Worker", "Partitions", "Lag")
        for worker in workers:
            table.add_row(worker.url, ", ".join(map(str, worker.partitions)), f"{worker.lag:,}")
        console.print()
        console.print(table if workers else "No worker is running. Start `podledger worker`.")

    run(show())
