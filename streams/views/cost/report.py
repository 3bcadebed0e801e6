"""The answer of `podledger cost`, for a snapshot or for a period."""

from dataclasses import dataclass, field
from typing import Any

from streams.advise.dryrun.budgets import refresh_budgets
from streams.advise.dryrun.sandbox import Sandbox
from streams.advise.scheduler.pods.selectors import listed
from streams.log.policy import Settings
from streams.log.times import timestamp
from streams.money import HOURS_A_MONTH
from streams.views.cost.allocation import NONE, CostAllocation, NodeRates, PricedNode, allocate, grouping
from streams.views.cost.blockers import BlockerCosts, blocker_costs
from streams.views.cost.period import CostFold
from streams.views.costs import Price, total
from streams.views.plan.subject import PlanSubject
from streams.views.plan.unchecked import mark_unchecked


@dataclass
class CostReport:
    """Per hour if `start` is None, and otherwise in all from `start` to `end`."""

    cluster: str
    currency: str
    by: str
    allocation: CostAllocation
    start: float | None
    end: float
    leaving: Price = Price()  # noqa: RUF009
    blockers: BlockerCosts | None = None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.by != "pool" and self.allocation.rows.keys() == {NONE}:
            self.notes.append(f"No pod has the label {self.by}. --by takes pool, namespace, workload or a label's key.")

    def monthly(self, amount: float) -> float:
        hours = 1 if self.start is None else (self.end - self.start) / 3600
        return round(amount / hours * HOURS_A_MONTH, 2)

    def as_json(self) -> dict[str, Any]:
        found, blockers = self.allocation, self.blockers
        document: dict[str, Any] = {
            "cluster": self.cluster,
            "from": self.start and timestamp(self.start),
            "to": timestamp(self.end),
            "currency": self.currency,
            "estimated": found.total.estimated,
            "by": self.by,
            "total": found.total.amount,
            "idle": found.idle,
            "rows": [{"name": name, "cost": cost} for name, cost in found.rows.items()],
            "idleByPool": found.idle_by_pool,
            "notes": self.notes,
        }
        if blockers is None:
            return document
        return document | {"leaving": self.leaving.amount} | blockers.as_json()


def snapshot_cost(subject: PlanSubject, cluster: str, by: str, at: float, settings: Settings) -> CostReport:
    """Its total and its end state are those of `plan`."""
    sandbox = Sandbox.of(subject.objects, cluster, at, settings)
    refresh_budgets(sandbox, subject.new_budgets)
    nodes, notes = list(sandbox.state.nodes.values()), list(subject.notes)
    staying = (
        PricedNode(
            one.pool, Price(one.price, one.price_estimated), NodeRates(one.capacity, one.allocatable), one.pods.values()
        )
        for one in nodes
        if not one.leaving
    )
    allocation = allocate(staying, grouping(by))
    if unpriced := [node.name for node in nodes if node.node and not node.price]:
        notes.append(f"These nodes have no price, and count as free: {listed(unpriced)}.")
    for kind in mark_unchecked([], subject, sandbox.cluster, sandbox.cluster.pods)[1]:
        notes.append(f"The input lacks the kind {kind.kind}, so {kind.detail}. Add it, or give --complete.")
    leaving = total(Price(node.price, node.price_estimated) for node in nodes if node.leaving)
    currency = sandbox.cluster.policy.currency
    return CostReport(cluster, currency, by, allocation, None, at, leaving, blocker_costs(sandbox), notes)


def period_cost(fold: CostFold, by: str) -> CostReport:
    cluster, notes = fold.cluster, []
    if fold.unwatched:
        notes.append(f"No watcher ran for {fold.unwatched:,.0f} s. A node that came and went in that time is missing.")
    return CostReport(
        cluster.name, cluster.policy.currency, by, fold.allocation(), fold.start, cluster.now, notes=notes
    )
