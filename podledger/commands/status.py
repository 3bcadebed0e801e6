import click
import orjson

from podledger import options, terminal
from podledger.options.kafka import kafka_options
from podledger.running import run
from streams.agents.spec import AGENTS
from streams.kafka.connection import Connection


@click.command("status")
@options.cluster(None, "Only this cluster.  [default: all]")
@options.option("-o", "--output", type=click.Choice(["table", "json"]), default="table", help="The format.")
@kafka_options()
def command(cluster: str | None, output: str, connection: Connection) -> None:
    """Show clusters, watcher freshness, workers and each agent's lag."""
    from streams.agents.status import status
    from streams.kafka.rewind import leads

    async def show() -> None:
        clusters, workers = await status(connection, cluster)
        if output == "json":
            click.echo(orjson.dumps({"clusters": clusters, "workers": workers}, option=orjson.OPT_INDENT_2))
            return
        console = terminal.console()
        table = terminal.table("Cluster", "Watcher", "Last write", "Partition", "Agent", "Lag", "Worker")
        for row in clusters:
            age = row.seconds_since_write
            first = [
                row.name,
                row.watcher,
                "never" if age is None else f"{terminal.duration(age)} ago",
                str(row.partition),
            ]
            for name in AGENTS:
                task = row.agents.get(name)
                table.add_row(*first, name, f"{task.lag:,}" if task else "", (task and task.worker) or "none")
                first = [""] * len(first)
        console.print(table if clusters else "No cluster has a log yet. Start `podledger watch`.")
        for name, lead in (await leads(connection, cluster)).items():
            console.print(terminal.text(terminal.ahead(name, lead)), soft_wrap=True)
        table = terminal.table("Worker", "Agent", "Partitions")
        for worker in workers:
            for line, (name, numbers) in enumerate(worker.agents.items()):
                table.add_row("" if line else worker.url, name, ", ".join(map(str, numbers)) or "stands by")
        console.print()
        console.print(table if workers else "No worker is running. Start `podledger worker`.")

    run(show())
