"""What `tune` writes."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import yaml

from podledger import terminal
from podledger.tune.search import TriedPolicy, Tuned
from podledger.tune.space import in_words
from podledger.whatif import charts, report
from streams.money import HOURS_A_MONTH

FROM_THE_LOG = (
    "These NodePools are rebuilt from the log, which keeps no annotations. If yours have any, run `kubectl diff` "
    "first, or give your own file to `podledger tune --nodepools`."
)
_FAR_DEARER = 1.15


def write(tuned: Tuned, folder: Path, from_the_log: bool) -> None:
    pools = yaml.safe_dump_all(map(dict, tuned.manifests), sort_keys=False)
    header = f"# {tuned.verdict}\n" + (f"# {FROM_THE_LOG}\n" if from_the_log else "")
    (folder / "nodepools.yaml").write_text(header + pools, "utf-8")
    document = tuned.comparison.as_json() | {
        "verdict": tuned.verdict,
        "found": tuned.found,
        "conditions": tuned.conditions,
        "frontier": list(map(_as_json, tuned.frontier)),
        "trials": list(map(_as_json, tuned.tried)),
    }
    (folder / "tune.json").write_text(terminal.json(document) + "\n", "utf-8")
    page = report.render(
        tuned.comparison, "tune.html", verdict=tuned.verdict, tuned=tuned, yaml=pools, **_frontier(tuned)
    )
    (folder / "report.html").write_text(page, "utf-8")


def _as_json(tried: TriedPolicy) -> dict[str, Any]:
    mean = tried.runs.averaged()
    return {
        "settings": {f"{pool}.{knob}": value for pool, knob, value in tried.choices},
        "keepsConditions": tried.keeps_conditions,
        **{name: getattr(mean, name) for name in ("cost", "launches", "evictions", "startup", "unplaced")},
    }


def _frontier(tuned: Tuned) -> dict[str, Any]:
    comparison = tuned.comparison
    monthly, most = 3600 * HOURS_A_MONTH / comparison.recorded.seconds, comparison.baseline.range("unplaced")[1]
    dearest = _FAR_DEARER * max(
        runs.mean("cost") for runs in (comparison.baseline, *(one.runs for one in tuned.frontier))
    )
    # A policy that leaves pods without a node is cheap for no good reason, and a far dearer one flattens the rest.
    shown = [one for one in tuned.tried if one.runs.mean("unplaced") <= most and one.runs.mean("cost") <= dearest]
    every = [comparison.baseline, comparison.candidate, *(one.runs for one in shown)]
    costs = [runs.mean("cost") * monthly for runs in every]
    x = charts.axis(0, max(runs.mean("evictions") for runs in every), "", upright=False)
    y = charts.axis(min(costs), max(costs), comparison.recorded.currency, upright=True)
    points = [(x(runs.mean("evictions")), y(cost)) for runs, cost in zip(every, costs, strict=True)]

    def words(one: TriedPolicy) -> tuple[str, str, str]:
        pools = groupby(one.choices, itemgetter(0))
        parts = (f"{pool}: {', '.join(in_words(*choice[1:]) for choice in own)}" for pool, own in pools)
        settings = "; ".join(parts) or "the present policy"
        cost, evictions = one.runs.mean("cost") * monthly, one.runs.mean("evictions")
        return comparison.spell("cost", cost), comparison.spell("evictions", evictions), settings

    return {
        "x": x,
        "y": y,
        "marked": dict(zip(("baseline", "candidate"), points, strict=False)),
        "dots": [(*point, one.keeps_conditions, words(one)) for point, one in zip(points[2:], shown, strict=True)],
        "edge": " ".join(
            f"{x(one.runs.mean('evictions'))},{y(one.runs.mean('cost') * monthly)}" for one in tuned.frontier
        ),
        "frontier": list(map(words, tuned.frontier)),
    }
