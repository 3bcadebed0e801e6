"""The figures of a period. One meter makes them for what was recorded and for what is simulated."""

from array import array
from collections import Counter
from dataclasses import dataclass
from math import fsum

import numpy as np
from msgspec import Struct

from streams.log.times import NEVER

POINTS = 240


@dataclass(slots=True, eq=False)
class NodeSpan:
    """The time for which a node is paid at one price: from its NodeClaim's creation, or else its own, until it goes."""

    start: float
    pool: str = ""
    price: float = 0.0  # Per hour.
    estimated: bool = False
    launched: bool = False  # It counts as a launch of the period.
    end: float = NEVER

    def cost(self, start: float, end: float) -> float:
        return self.price * max(0.0, min(self.end, end) - max(self.start, start)) / 3600


class StartupFigures(Struct):
    """Seconds from a pod's creation to Ready, over the pods that got there. All 0 if none did."""

    mean: float = 0.0
    p50: float = 0.0
    p90: float = 0.0
    p99: float = 0.0


class OverTime(Struct, rename="camel"):
    """Each list has a value for each of `POINTS` equal parts of the period."""

    cost_per_hour: list[float]
    nodes: list[float]
    evictions: list[float]  # So far.


class Outcome(Struct, rename="camel"):
    """What a period cost and what it did to pods, DaemonSets' apart. Counts are fractions in a mean of several runs."""

    cost: float
    launches: float
    evictions: float
    startup: StartupFigures
    unstarted: float  # Pods that were deleted, or still waited at the end, without having been Ready.
    unplaced: float  # Those of them for which a simulated autoscaler could launch no node.
    price_estimated: bool
    cost_by_pool: dict[str, float]
    evictions_by_workload: dict[str, float]
    over_time: OverTime


class PeriodMeter:
    """Is told of each node, eviction and pod start, and sums them up."""

    def __init__(self) -> None:
        self.spans: list[NodeSpan] = []
        self.unstarted = self.unplaced = 0
        self._evictions: Counter[str] = Counter()
        self._evicted_at = array("d")
        self._startups = array("f")

    def evicted(self, workload: str, at: float) -> None:
        self._evictions[workload] += 1
        self._evicted_at.append(at)

    def started(self, seconds: float) -> None:
        self._startups.append(max(0.0, seconds))

    def outcome(self, start: float, end: float) -> Outcome:
        pools: dict[str, list[float]] = {}
        for span in self.spans:
            pools.setdefault(span.pool, []).append(span.cost(start, end))
        return Outcome(
            cost=round(fsum(map(fsum, pools.values())), 6),
            launches=sum(span.launched for span in self.spans),
            evictions=len(self._evicted_at),
            startup=self._startup(),
            unstarted=self.unstarted,
            unplaced=self.unplaced,
            price_estimated=any(span.estimated and span.price for span in self.spans),
            cost_by_pool={pool: round(fsum(pools[pool]), 6) for pool in sorted(pools)},
            evictions_by_workload=dict(self._evictions.most_common()),
            over_time=self._over_time(start, end),
        )

    def _startup(self) -> StartupFigures:
        if not self._startups:
            return StartupFigures()
        waits = np.array(self._startups, np.float64)
        figures = (waits.mean(), *np.percentile(waits, (50, 90, 99), method="inverted_cdf"))
        return StartupFigures(*(round(float(figure), 2) for figure in figures))

    def _over_time(self, start: float, end: float) -> OverTime:
        edges = np.linspace(start, max(end, start + 1), POINTS + 1)
        nodes, prices = np.zeros(POINTS), np.zeros(POINTS)
        for span in self.spans:
            share = np.diff(edges.clip(span.start, span.end)) / (edges[1] - edges[0])
            nodes += share
            prices += share * span.price
        evictions = np.searchsorted(np.sort(self._evicted_at), edges[1:], side="right")
        return OverTime(prices.round(4).tolist(), nodes.round(2).tolist(), evictions.tolist())
