"""A finished plan."""

from dataclasses import dataclass, field
from typing import Any

from streams.advise.scheduler.pods.eviction import lost_on_eviction
from streams.log.decisions import Decision, Disruption, Launch, Nomination
from streams.log.decisions.base import PodRef
from streams.log.times import timestamp
from streams.money import HOURS_A_MONTH
from streams.state.pods import PodState
from streams.views.costs import Price, launch_cost, total
from streams.views.plan.drains import DrainSummary
from streams.views.plan.failures import FailureSummary
from streams.views.plan.releases import ReleaseSummary
from streams.views.plan.subject import SkippedObject
from streams.views.plan.unchecked import UncheckedKind


@dataclass
class PlanView:
    """A plan's rows and figures."""

    cluster: str
    now: float
    nodes: int
    leaving: int
    pending: int  # Before any change.
    cost: Price  # Of the nodes that are not leaving.
    pods: dict[str, PodState]  # By UID: the cluster's and the release's, but not the daemons of new nodes.
    currency: str
    price_sources: dict[str, int] = field(default_factory=dict)  # How many nodes and launches have each.
    decisions: list[Decision] = field(default_factory=list)
    savings: Price = Price()  # noqa: RUF009
    consolidated: Price | None = None  # None when several failures are tried.
    final: bool = True  # The search for the end state did not reach its bound.
    change: Price = Price()  # noqa: RUF009
    unplaced: int = 0
    already_unplaced: int = 0  # The pods that fit nowhere even without the change. They are not in `unplaced`.
    release: ReleaseSummary | None = None
    drain: DrainSummary | None = None
    failures: list[FailureSummary] = field(default_factory=list)  # The worst first. The rows are of that one.
    skipped: list[SkippedObject] = field(default_factory=list)
    unchecked: list[UncheckedKind] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def asks_change(self) -> bool:
        return bool(self.release or self.drain or self.failures)

    @property
    def launch_cost(self) -> Price:
        return launch_cost(row for row in self.decisions if isinstance(row, Launch))

    @property
    def planned_cost(self) -> Price:
        return total((self.cost, self.launch_cost, -self.savings))

    @property
    def monthly_change(self) -> float:
        return round(self.change.amount * HOURS_A_MONTH, 2)

    @property
    def lost(self) -> list[PodRef]:
        """The pods that would go and that do not come back: through the change, or else through the advice."""
        found = [*(self.drain.lost if self.drain else ()), *(pod for one in self.failures for pod in one.lost)]
        for row in self.decisions:
            if isinstance(row, Nomination):
                known = filter(None, (self.pods.get(pod.uid) for pod in row.preempts))
                # A DaemonSet's pod has only the node that it was put off.
                found += [pod.ref for pod in known if lost_on_eviction(pod.template) or pod.template.daemon]
            elif isinstance(row, Disruption) and not self.asks_change:
                found += row.lost
        return list({pod.uid: pod for pod in found}.values())

    @property
    def fits(self) -> bool:
        return not self.unplaced and not (self.drain and self.drain.blocked)

    def as_json(self) -> dict[str, Any]:
        return {
            "cluster": self.cluster,
            "at": timestamp(self.now),
            "fits": self.fits,
            "unplaced": self.unplaced,
            "alreadyUnplaced": self.already_unplaced,
            "lost": self.lost,
            "cost": {
                "now": self.cost.amount,
                "planned": self.planned_cost.amount,
                "consolidated": self.consolidated.amount if self.consolidated else None,
                "change": self.change.amount,
                "monthlyChange": self.monthly_change,
                "estimated": self.planned_cost.estimated,
                "final": self.final,
                "currency": self.currency,
                "sources": self.price_sources,
            },
            "skipped": self.skipped,
            "unchecked": self.unchecked,
            "notes": self.notes,
            "release": self.release,
            "drain": self.drain,
            "failures": self.failures,
            "decisions": self.decisions,
        }
