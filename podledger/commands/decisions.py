"""`podledger decisions`."""

import time
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from podledger import options
from podledger.options import option, times
from podledger.options.kafka import kafka_options
from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.log.decisions import KINDS
from streams.log.times import rfc3339

if TYPE_CHECKING:
    from podledger.explain.listing import DecisionPrinter

STATUSES = ("proposed", "fulfilled", "started", "completed", "withdrawn")
BEFORE_FOLLOWING = 10
OLD = 60.0


@click.command("decisions", short_help="List, filter and follow decisions.")
@options.cluster(None, "Only this cluster.  [default: all]")
@option("--kind", multiple=True, type=click.Choice(KINDS), help="Only this kind. May be repeated, as may the next two.")
@option("--status", multiple=True, type=click.Choice(STATUSES), help="Only launches and disruptions with this status.")
@option("--reason", multiple=True, help="Only this reason, such as underutilized or pdb.")
@option("--pod", metavar="NAMESPACE/NAME", help="Only those that place, fail or move this pod.")
@option("--node", metavar="NAME", help="Only those that remove, keep or fill this node or NodeClaim.")
@option("--id", help="Only the rows of this launch or disruption, and the nominations to it.")
@option("--standing", is_flag=True, help="Only what holds now: no row that a later one has closed or replaced.")
@times.since
@times.until
@option("-n", "--limit", type=click.IntRange(0), help="Only the latest so many.  [default: all, or 10 with --follow]")
@option("-f", "--follow", is_flag=True, help="Go on to print new decisions, until Ctrl-C.")
@option("-o", "--output", type=click.Choice(["text", "jsonl"]), default="text", help="jsonl has every field.")
@options.recordings
@kafka_options()
def command(
    cluster: str | None,
    standing: bool,
    follow: bool,
    limit: int | None,
    files: tuple[Path, ...],
    connection: Connection,
    **given: Any,
) -> None:
    """Print the decisions that the workers have written to Kafka, oldest first.

    With --from, the decisions that a recording leads to.
    """
    from podledger.explain.listing import DecisionPrinter, Filter
    from podledger.replay.period import Period

    if follow and (files or given["until"]):
        raise UserError("--follow waits for new decisions in Kafka. Leave out --from and --until, or --follow.")
    if standing and (follow or given["since"] or given["until"]):
        raise UserError("--standing gives what holds now. Leave out --follow, --since and --until, or --standing.")
    period, pod = Period.given(given["since"], given["until"]), given["pod"]
    pod = pod if not pod or "/" in pod else f"default/{pod}"
    wanted = Filter(
        given["kind"], given["status"], given["reason"], pod, given["node"], given["id"], period.since, period.until
    )
    if follow and limit is None and not period.since:
        limit = BEFORE_FOLLOWING
    listing = DecisionPrinter(wanted, given["output"] == "jsonl", limit)
    if files:
        _from_files(listing, files, cluster, standing)
    elif standing:
        _from_tables(listing, connection, cluster)
    else:
        _from_kafka(listing, connection, cluster, period.since, follow)
    if not listing.printed and not follow:
        click.echo("No decision matches.", err=True)


def _from_files(listing: "DecisionPrinter", files: tuple[Path, ...], cluster: str | None, standing: bool) -> None:
    from podledger.replay.logs import open_logs
    from podledger.replay.lookup import folded
    from podledger.replay.progress import print_notes
    from producers.files.notes import Notes
    from streams.views.standing import standing_decisions

    notes = Notes()
    try:
        for log in open_logs(files, None, cluster):
            for batch in folded(log, notes):
                listing.add([] if standing else batch.output.decisions)
            if standing:
                listing.add(standing_decisions(batch.view))
        listing.caught_up()
    finally:
        print_notes(notes)


def _from_tables(listing: "DecisionPrinter", connection: Connection, cluster: str | None) -> None:
    """The topic would not do: a row may stand for longer than the topic keeps it."""
    from podledger.running import run
    from streams.kafka.reader import clusters, read_view
    from streams.views.standing import standing_decisions

    async def read() -> None:
        for name in [cluster] if cluster else sorted(await clusters(connection)):
            view = await read_view(connection, name)
            if view is None or view.advice.now is None:
                click.echo(f"No provisioner has read the log of {name}. Start `podledger worker`.", err=True)
                continue
            if view.advice.suspension:
                click.echo(f"Advice for {name} is suspended, so nothing stands.", err=True)
            elif time.time() - view.advice.now > OLD:
                click.echo(f"The advice for {name} is as of {rfc3339(view.advice.now)}.", err=True)
            listing.add(standing_decisions(view))
        listing.caught_up()

    run(read())


def _from_kafka(
    listing: "DecisionPrinter", connection: Connection, cluster: str | None, since: float, follow: bool
) -> None:
    from podledger.explain.topics import CLOCK_MARGIN, decoded
    from podledger.running import run
    from streams.kafka.reader import partition_of, read_decisions

    async def read() -> None:
        # A follower may well be started before its cluster's watcher.
        if cluster and not follow:
            await partition_of(connection, cluster)
        batches = read_decisions(connection, cluster, follow, since=since - CLOCK_MARGIN, caught_up=listing.caught_up)
        async with aclosing(batches):
            async for values in batches:
                listing.add(decoded(values))

    run(read())
