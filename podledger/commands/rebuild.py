import click

from podledger import options, terminal
from podledger.options.kafka import kafka_options
from podledger.running import run
from streams.kafka.connection import Connection


@click.command("rebuild")
@options.cluster(None, "Only this cluster.  [default: all]")
@click.option("--rewind", is_flag=True, help="First bring a log that is ahead back to this machine's clock, for good.")
@kafka_options()
@click.confirmation_option(prompt="Totals will then cover only what the source topics still hold. Go on?")
def command(cluster: str | None, rewind: bool, connection: Connection) -> None:
    """Derive the tables again from the log.

    Stop the workers, run this, and start them again. They fold the source topics from the beginning, and write
    no trigger or decision a second time. Standing proposals are withdrawn, and settings are kept.
    """
    from streams.agents.rebuild import empty_tables, require_no_worker
    from streams.kafka import rewind as rewinding

    async def rebuild() -> None:
        leads = await rewinding.leads(connection, cluster)
        await require_no_worker(connection)
        for name, lead in leads.items():
            if rewind:
                await rewinding.rewind(connection, name)
                click.echo(f"Rewound the log of {name} by {terminal.duration(lead)}.")
            else:
                click.echo(terminal.ahead(name, lead))
        done = await empty_tables(connection, cluster)
        click.echo(f"Removed {done.rows:,} rows. Start the workers to rebuild them.")
        if done.withdrawn:
            click.echo(f"Withdrew {done.withdrawn:,} standing decisions. What still holds is proposed again.")
        if done.unreadable:
            click.echo(f"{done.unreadable:,} rows were unreadable, so some decisions may stay open or be repeated.")

    if not run(rebuild()):
        raise click.Abort
