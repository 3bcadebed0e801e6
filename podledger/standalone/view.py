"""The terminal view of one cluster, as a screen and as plain lines."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from podledger.explain.figures import wait, why
from podledger.explain.listing import COLOURS
from podledger.explain.past import as_json
from podledger.explain.wording import plural, sentence
from podledger.standalone.overview import WINDOW, Overview
from podledger.terminal import duration, hourly, table, text
from streams.log.decisions import Decision
from streams.log.decisions.disruption import Blocked
from streams.log.decisions.provisioning import Nomination

_LATENCIES = {"decision": "to a decision", "bound": "to a node", "startup": "to Ready"}
_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
_PASSING_REASONS = ("stale", "uninitialized", "nominated", "consolidate-after")


def is_news(decision: Decision) -> bool:
    """Nominations, and reasons that end by themselves, would push all else off the screen."""
    if isinstance(decision, Blocked):
        return decision.reason not in _PASSING_REASONS
    return not isinstance(decision, Nomination)


def screen(
    head: Sequence[Text], cluster: str, found: Overview | None, decisions: Sequence[Decision], height: int
) -> RenderableType:
    """No line wraps, and the decisions take the rows that are left, so it fits the terminal."""
    if found is None:
        return Group(*head, "", text(f"Waiting for this worker to receive the log of {cluster}...", "dim"))
    waiting = _grid()
    for timeline in found.longest:
        name = f"{timeline.namespace}/{timeline.name}"
        waiting.add_row(text(duration(wait(timeline, found.now))), _line(text(name), "  ", text(why(timeline), "dim")))
    room = max(1, height - len(head) - len(_LATENCIES) - max(1, len(found.longest)) - 9)
    latest = _grid()
    for decision in decisions[-room:]:
        latest.add_row(text(_clock(decision), "dim"), _described(decision))
    return Group(
        *head,
        "",
        _line(text(cluster, "bold"), ": ", text(status(found))),
        "",
        _latencies(found),
        "",
        text("Waiting longest", "bold"),
        waiting if found.longest else text("No pod waits.", "dim"),
        "",
        text("Decisions", "bold"),
        latest if decisions else text("None yet.", "dim"),
    )


def status(found: Overview) -> str:
    counts = f"{plural(found.nodes, 'node')}, {plural(found.pods, 'pod')}, {found.waiting:,} waiting"
    if found.doubt:
        return f"{counts}; {found.doubt}"
    return f"{counts}; proposals save {hourly(found.savings, found.savings_estimated)}" if found.savings else counts


def latency_line(found: Overview) -> str:
    return ", ".join(
        f"{duration(seconds)} {label}"
        for name, label in _LATENCIES.items()
        if (seconds := found.latencies[name].percentile(90)) is not None
    )


def decision_line(decision: Decision) -> Text:
    return Text.assemble(_clock(decision), "  ", _described(decision))


def _latencies(found: Overview) -> Table:
    rows = table(f"Last {WINDOW // 60} minutes", "pods", *_PERCENTILES, right=("pods", *_PERCENTILES))
    rows.header_style = "bold"
    for column in rows.columns:
        column.min_width, column.no_wrap = 6, True
    for name, label in _LATENCIES.items():
        latency = found.latencies[name]
        seconds = [latency.percentile(percent) for percent in _PERCENTILES.values()]
        rows.add_row(label, f"{latency.count:,}", *("-" if one is None else duration(one) for one in seconds))
    return rows


def _grid() -> Table:
    grid = Table.grid(padding=(0, 2), expand=True)
    grid.add_column(justify="right", no_wrap=True, width=8)
    grid.add_column(no_wrap=True, overflow="ellipsis", ratio=1)
    return grid


def _line(*parts: Text | str) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def _clock(decision: Decision) -> str:
    return decision.at.astimezone().strftime("%H:%M:%S")


def _described(decision: Decision) -> Text:
    row = as_json(decision)
    return _line(text(f"{row['kind']:13}", COLOURS[row["kind"]]), "  ", text(sentence(row)))
