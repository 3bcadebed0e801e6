import click

from podledger import options
from podledger.options.kafka import kafka_options
from podledger.running import run
from streams.kafka.connection import Connection


@click.command("rebuild")
@options.cluster(None, "Only this cluster.  [default: all]")
@kafka_options()
@click.confirmation_option(prompt="Totals will then cover only what the source topics still hold. Go on?")
def command(cluster: str | None, connection: Connection) -> None:
    """Derive the tables again from the log.

    Stop the workers, run this, and start them again. They fold the source topics from the beginning, and write
    no trigger or decision a second time.
    """
    from streams.agents.rebuild import empty_tables

    async def rebuild() -> None:
        click.echo(f"Removed {await empty_tables(connection, cluster):,} rows. Start the workers to rebuild them.")

    if not run(rebuild()):
        raise click.Abort
