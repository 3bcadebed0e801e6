"""`podledger diff`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from podledger import options
from podledger.options import option

if TYPE_CHECKING:
    from podledger.replay.comparison import Comparison, Unit

NODES_SHOWN = 20

_RESULT = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(short_help="Compare two results of replay, such as under two policies.")
@click.argument("a", type=_RESULT)
@click.argument("b", type=_RESULT)
@options.cluster(None, "Only this cluster.  [default: all that both have]")
@option("-o", "--output", type=click.Choice(["table", "jsonl"]), default="table", help="jsonl has a row per cluster.")
def command(a: Path, b: Path, cluster: str | None, output: str) -> None:
    """Compare latencies, launches, disruptions, savings and blocked nodes of the folders A and B.

    Both come from `podledger replay --out`, usually of one log with another --catalog, --nodepools or batch window.
    """
    import msgspec

    from podledger import terminal
    from podledger.replay.comparison import compare
    from podledger.replay.summary import NO_REACTION

    for comparison in compare(a, b, cluster):
        if output == "jsonl":
            click.echo(msgspec.json.encode(comparison))
        else:
            _print(comparison, a, b)
    terminal.console(stderr=output == "jsonl").print(NO_REACTION, soft_wrap=True)


def _print(comparison: "Comparison", a: Path, b: Path) -> None:
    from podledger import terminal
    from podledger.terminal import text

    console = terminal.console()
    console.print(text(f"{comparison.cluster}: A is {a}, B is {b}", "bold"), soft_wrap=True)
    if not comparison.same_period:
        console.print(text("They cover different periods, so their totals differ for that reason too.", "yellow"))
    table = terminal.table("", "A", "B", "change", right=("A", "B", "change"))
    table.add_row(text("policy" if comparison.policy else "policy: the same", "bold"))
    for name, values in comparison.policy.items():
        table.add_row(text(f"  {name}"), *map(text, values))
    section = ""
    for row in comparison.rows:
        if row.section != section:
            section = row.section
            table.add_row(text(section, "bold"))
        change = ""
        if row.a is not None and row.b is not None and row.a != row.b:
            change = ("+" if row.b > row.a else "-") + _spelled(abs(row.b - row.a), row.unit)
        cells = (f"  {row.figure}", _spelled(row.a, row.unit), _spelled(row.b, row.unit), change)
        table.add_row(*map(text, cells), style="dim" if row.a == row.b else "")
    terminal.print_table(table)
    if comparison.price_estimated:
        console.print("Some prices are estimated from size. Give both replays a --catalog for real ones.")
    if comparison.nodes:
        nodes = terminal.table("node", "last verdict in A", "in B")
        for name, verdicts in list(comparison.nodes.items())[:NODES_SHOWN]:
            nodes.add_row(text(name), *map(text, verdicts))
        console.print()
        terminal.print_table(nodes)
        if len(comparison.nodes) > NODES_SHOWN:
            console.print(f"and {len(comparison.nodes) - NODES_SHOWN:,} more nodes, which -o jsonl lists")
    console.print()


def _spelled(value: float | None, unit: "Unit") -> str:
    from podledger import terminal

    if value is None:
        return "-"
    if unit == "seconds":
        return terminal.duration(value)
    return f"{value:,.0f}" if unit == "count" else terminal.hourly(value) if unit == "per hour" else f"${value:,.3f}"
