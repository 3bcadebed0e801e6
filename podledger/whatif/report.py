"""A comparison as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterator
from importlib.resources import files
from operator import attrgetter
from typing import Any

import jinja2

from podledger.terminal import duration
from podledger.whatif import charts
from podledger.whatif.comparison import PolicyComparison
from streams.log.times import timestamp
from streams.money import HOURS_A_MONTH

_MOST_WORKLOADS = 15
_OVER_TIME = {"cost_per_hour": "Cost for each hour", "evictions": "Evictions so far", "nodes": "Nodes"}


def render(comparison: PolicyComparison, template: str = "whatif.html", **more: Any) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, loader=jinja2.PackageLoader("podledger.whatif")
    )
    recorded = comparison.recorded
    outcomes = (recorded.outcome, comparison.baseline.averaged(), comparison.candidate.averaged())
    values = {
        "style": (files("podledger") / "web" / "static" / "style.css").read_text("utf-8"),
        "verdict": comparison.verdict,
        "comparison": comparison,
        "period": f"{duration(recorded.seconds)} from {timestamp(recorded.start):%Y-%m-%d %H:%M} UTC",
        "monthly": [
            comparison.spell("cost", one.cost / recorded.seconds * 3600 * HOURS_A_MONTH) for one in outcomes[1:]
        ],
        "rows": {row[0]: row for row in comparison.rows()},
        "over_time": list(_over_time(comparison)),
        "pools": _by_name(comparison, [one.cost_by_pool for one in outcomes], "cost"),
        "workloads": _by_name(comparison, [one.evictions_by_workload for one in outcomes], "evictions"),
        "most": _MOST_WORKLOADS,
        "box": charts,
    }
    return environment.get_template(template).render(values | more)


def _by_name(comparison: PolicyComparison, parts: list[dict[str, float]], figure: str) -> list[list[str]]:
    names = sorted({name for part in parts for name in part}, key=lambda n: (-max(p.get(n, 0) for p in parts), n))
    return [[name or "No pool", *(comparison.spell(figure, part.get(name, 0)) for part in parts)] for name in names]


def _over_time(comparison: PolicyComparison) -> Iterator[dict[str, Any]]:
    start, seconds = comparison.recorded.start, comparison.recorded.seconds
    form = "%H:%M" if seconds <= 86_400 else "%b %d %H:%M"
    moments = [start + seconds * part / 4 for part in range(5)]
    time = charts.Axis(
        start, start + seconds, charts.LEFT, charts.RIGHT, [(at, f"{timestamp(at):{form}}") for at in moments]
    )
    for field, title in _OVER_TIME.items():
        series = attrgetter(f"over_time.{field}")
        policies = {"baseline": comparison.baseline, "candidate": comparison.candidate}
        runs = {name: list(map(series, one.outcomes)) for name, one in policies.items()}
        real = series(comparison.recorded.outcome)
        highest = max(map(max, (real, *runs["baseline"], *runs["candidate"])))
        chart = charts.LineChart(
            time,
            charts.axis(0, highest, comparison.recorded.currency if field == "cost_per_hour" else "", upright=True),
        )
        yield {
            "title": title,
            "chart": chart,
            "bands": {name: chart.band(lines) for name, lines in runs.items()},
            "lines": {"recorded": chart.line(real)}
            | {name: chart.line(series(one.averaged())) for name, one in policies.items()},
        }
