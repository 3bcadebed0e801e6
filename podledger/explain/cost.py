"""The hourly cost as JSON, for the page and the report."""

from podledger.explain.figures import Json
from streams.log.times import rfc3339
from streams.money import HOURS_A_MONTH
from streams.views import ClusterView
from streams.views.cost.blockers import BlockerCosts
from streams.views.cost.live import live_cost
from streams.views.costs import total

KEYS = ("namespace", "workload", "pool")
ROWS_SHOWN = 25


def hourly_cost(view: ClusterView, by: str) -> Json:
    """Without a provisioner nothing is known of requests, so there are no rows and `idle` is null."""
    found, known = live_cost(view, by), view.advice.now is not None
    rows: list[tuple[str | None, float]] = list(found.rows.items())
    if len(rows) > ROWS_SHOWN:
        rows[ROWS_SHOWN:] = [(None, round(sum(cost for _, cost in rows[ROWS_SHOWN:]), 6))]
    return {
        "by": by,
        "total": found.total.amount,
        "monthly": round(found.total.amount * HOURS_A_MONTH, 2),
        "idle": found.idle if known else None,
        "rows": [{"name": name, "cost": cost} for name, cost in rows],
        "leaving": total((view.cost(), -found.total)).amount,
        "priceEstimated": found.total.estimated,
    }


def end_state(found: BlockerCosts | None) -> Json | None:
    if found is None:
        return None
    figures = found.as_json()
    for row, blocker in zip(figures["blockers"], found.tried, strict=True):
        row["words"] = blocker.words
    return figures | {
        "at": rfc3339(found.at),
        "priceEstimated": found.end.cost.estimated,
        "untried": found.untried,
        "hoursAMonth": HOURS_A_MONTH,
    }
