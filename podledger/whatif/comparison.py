"""Two policies side by side: the verdict, what differs, and how far to trust it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from podledger.replay.policies import differing_pools, pool_specs
from podledger.terminal import duration
from podledger.whatif.recording import RecordedPeriod
from podledger.whatif.runs import FIGURES, Runs, figure
from producers.simulator.changes import Changes
from producers.simulator.demand import Demand
from producers.simulator.instance_types import idle_requirements
from streams.log.objects.nodes import Budget, NodePool
from streams.log.policy import as_settings
from streams.log.times import rfc3339
from streams.money import HOURS_A_MONTH, money

VERSION = 1
TITLES = {
    "cost": "Cost",
    "launches": "Launches",
    "evictions": "Evictions",
    "startup.mean": "Startup, mean",
    "startup.p50": "Startup, p50",
    "startup.p90": "Startup, p90",
    "startup.p99": "Startup, p99",
    "unstarted": "Pods that never started",
    "unplaced": "Pods that fit no node",
}
_NOTICEABLE = 0.05  # A change of startup, or a real cost outside the range of runs, by less than this is let pass.
_FEW_PODS = 5


def spelled(name: str, value: float, currency: str = "USD") -> str:
    if name == "cost":
        return money(value, currency, 0 if value >= 100 else 2 if value >= 1 else 3)
    return (
        duration(round(value, 1))
        if name.startswith("startup.")
        else f"{value:,.{0 if value >= 10 else 1}f}".removesuffix(".0")
    )


def percent(before: float, after: float) -> str:
    if not before:
        return "" if not after else "new"
    return f"{after / before - 1:+.0%}" if round(100 * (after / before - 1)) else "0%"


@dataclass
class PolicyComparison:
    """What happened, the same policy simulated, and the candidate simulated."""

    recorded: RecordedPeriod
    changes: Changes
    baseline: Runs
    candidate: Runs

    @cached_property
    def changed(self) -> Demand:
        return self.changes.applied_to(self.recorded.demand)

    @property
    def monthly_saving(self) -> float:
        return (self.baseline.mean("cost") - self.candidate.mean("cost")) / self.recorded.seconds * 3600 * HOURS_A_MONTH

    @property
    def saving(self) -> float:
        """As a share of the baseline's cost."""
        before = self.baseline.mean("cost")
        return 1 - self.candidate.mean("cost") / before if before else 0.0

    @property
    def surely_saves(self) -> bool:
        """Under real Karpenter, a saving within the simulation's own error can turn out to be a loss."""
        return self.saving > self._cost_error and not self.is_chance("cost")

    def spell(self, name: str, value: float) -> str:
        return spelled(name, value, self.recorded.currency)

    def doubt(self, name: str) -> str:
        """Why chance alone could make the difference. Empty if it could not."""
        if self.baseline.overlaps(self.candidate, name):
            return "within the range"
        return "" if self.baseline.differs_on_average(self.candidate, name) else "too few runs to tell"

    def is_chance(self, name: str) -> bool:
        return bool(self.doubt(name))

    @property
    def verdict(self) -> str:
        if not self.differences:
            return "No change: the candidate is the recorded policy"
        before, after = self.baseline.mean("unplaced"), self.candidate.mean("unplaced")
        lost = ""
        if after > self.baseline.range("unplaced")[1]:
            number = spelled("unplaced", after - before)
            lost = (
                "1 more pod fits no node. Without it: "
                if number == "1"
                else f"{number} more pods fit no node. Without them: "
            )
        words = f"{self._cost()}, {self._evictions()}; {self._startup()}"
        return lost + words if lost else words[0].upper() + words[1:]

    def _cost(self) -> str:
        before, after = self.baseline.mean("cost"), self.candidate.mean("cost")
        share = abs(after / before - 1) if before else 1.0 * bool(after)
        if share < 0.005:
            return "the same cost"
        change = f"{share:.0%} {'cheaper' if after < before else 'dearer'}"
        doubt = self.doubt("cost").replace("range", "range of runs")
        if not self.baseline.differs_on_average(self.candidate, "cost"):
            return f"no clear change in cost ({change}, {doubt})"
        change += f" on average but {doubt}" if doubt else ""
        return f"{change}, {self.spell('cost', abs(self.monthly_saving))} a month"

    def _evictions(self) -> str:
        before, after = self.baseline.mean("evictions"), self.candidate.mean("evictions")
        if not after:
            return "with no evictions" + (f" in place of {spelled('evictions', before)}" if before else "")
        if self.is_chance("evictions"):
            return "with no clear change in evictions"
        if before < 1:
            return f"for {spelled('evictions', after)} evictions in place of none"
        if after >= 2 * before:
            return f"for {after / before:.{0 if after >= 3 * before else 1}f}x the evictions"
        share = abs(after / before - 1)
        return f"for {share:.0%} more evictions" if after > before else f"with {share:.0%} fewer evictions"

    def _startup(self) -> str:
        before, after = self.baseline.mean("startup.p90"), self.candidate.mean("startup.p90")
        if not before or not after:
            return "no pod starts to compare"
        if self.is_chance("startup.p90") or abs(after - before) <= _NOTICEABLE * before:
            return "p90 startup unchanged"
        times = " to ".join(spelled("startup.p90", value) for value in (before, after))
        return f"p90 startup {'up' if after > before else 'down'} from {times}"

    @property
    def fidelity(self) -> str:
        """How far the recorded policy, simulated, is from what happened."""
        real, (low, high) = self.recorded.outcome.evictions, self.baseline.range("evictions")
        if low / 2 - _FEW_PODS <= real <= high * 2 + _FEW_PODS:
            return self._cost_fidelity()
        counts = f"{spelled('evictions', self.baseline.mean('evictions'))} evictions where there were {real:,.0f}"
        return f"{self._cost_fidelity()} The baseline has {counts}, so do not trust the change in those."

    @property
    def _cost_error(self) -> float:
        """By what share the baseline's cost misses the real one."""
        real = self.recorded.outcome.cost
        return abs(self.baseline.mean("cost") / real - 1) if real else 0.0

    def _cost_fidelity(self) -> str:
        real, simulated, off = self.recorded.outcome.cost, self.baseline.mean("cost"), self._cost_error
        low, high = self.baseline.range("cost")
        way = "more" if simulated > real else "less"
        gap = f"{off:.0%} {way} than" if round(off, 2) else "what"
        text = f"Simulated, the recorded policy costs {gap} it really did"
        if low <= real <= high:
            return f"{text}, and the real cost is within the range of runs."
        if low * (1 - _NOTICEABLE) <= real <= high * (1 + _NOTICEABLE):
            return f"{text}."
        return f"{text}. Something that is not simulated matters in this cluster: do not trust a smaller difference."

    @cached_property
    def differences(self) -> dict[str, tuple[Any, Any]]:
        """Each field that differs, with both values."""
        before, after, changes = self.recorded.demand, self.changed, self.changes
        found = differing_pools(*(pool_specs(map(_with_defaults, one.nodepools)) for one in (before, after)))
        old, new = as_settings(before.policy), as_settings(after.policy)
        found |= {name: (old[name], new[name]) for name in old if old[name] != new[name]}
        if "catalog" in found:
            found["catalog"] = (f"{len(old['catalog'])} types", f"another, of {len(new['catalog'])} types")
        for name in found.keys() & {"batchIdle", "batchMax"}:
            found[name] = (duration(old[name]), duration(new[name]))
        found |= {f"demand of {pattern}": ("1x", f"{factor:g}x") for pattern, factor in changes.factors.items()}
        if changes.replace_node_groups:
            found["node groups"] = ("kept", "replaced by NodePools")
        if changes.advised:
            found["autoscaler"] = ("the cluster's own", "podledger's advice")
        return found

    def notes(self) -> Iterator[str]:
        yield from self.recorded.caveats
        before, after = self.recorded.demand, self.changed
        if before.group_sizes:
            yield (
                "Node groups follow Cluster Autoscaler's documented rules and default flags. This model has met no "
                "real Cluster Autoscaler. A group's minimum is the fewest nodes that it had, unless --min-size says."
            )
        if drifted := sum(node.drifted for node in after.nodes) - sum(node.drifted for node in before.nodes):
            yield f"The candidate replaces {drifted} of the first nodes. The figures include that one-off move."
        recorded = {pool.metadata.name: pool for pool in before.nodepools}
        for pool in self.changes.nodepools:
            notes = idle_requirements(after, pool, recorded.get(pool.metadata.name))
            yield from (note for note in notes if note not in self.recorded.caveats)
        if _spot_pools(after) - _spot_pools(before):
            yield "The candidate allows spot capacity, and no interruption is simulated."
        if any(outcome.price_estimated for outcome in (self.recorded.outcome, *self.candidate.outcomes)):
            yield "Some prices are estimates. Give your own with --catalog."
        if self.recorded.seconds < 86_400:
            yield f"A month is reckoned from {duration(self.recorded.seconds)}. A whole day or week is a better guide."

    def as_json(self) -> dict[str, Any]:
        recorded = self.recorded

        def simulated(runs: Runs) -> dict[str, Any]:
            ranges = {name: runs.range(name) for name in FIGURES}
            return {**msgspec.to_builtins(runs.averaged()), "runs": len(runs.outcomes), "range": ranges}

        return {
            "v": VERSION,
            "verdict": self.verdict,
            "cluster": recorded.cluster,
            "start": rfc3339(recorded.start),
            "end": rfc3339(recorded.end),
            "currency": recorded.currency,
            "monthlySaving": round(self.monthly_saving, 2),
            "withinRange": {name: self.is_chance(name) for name in FIGURES},
            "differences": {path: {"baseline": a, "candidate": b} for path, (a, b) in self.differences.items()},
            "notes": list(self.notes()),
            "recorded": msgspec.to_builtins(recorded.outcome),
            "baseline": simulated(self.baseline),
            "candidate": simulated(self.candidate),
        }

    def _range(self, name: str, runs: Runs) -> str:
        low, high = (self.spell(name, value) for value in runs.range(name))
        return "" if low == high else f"{low} to {high}"

    def rows(self) -> Iterator[tuple[str, str, str, str, str, str, str]]:
        """A figure's title, its recorded value, each policy's mean and range, and the change."""
        for name in FIGURES:
            real, before, after = (
                figure(self.recorded.outcome, name),
                self.baseline.mean(name),
                self.candidate.mean(name),
            )
            if name in ("unstarted", "unplaced") and not (real or before or after):
                continue
            ranges = [self._range(name, runs) for runs in (self.baseline, self.candidate)]
            change = percent(before, after) if (before and after) or not name.startswith("startup.") else ""
            change += f", {self.doubt(name)}" if change not in ("", "0%") and self.is_chance(name) else ""
            recorded = (
                "" if name == "unplaced" or (name.startswith("startup.") and not real) else self.spell(name, real)
            )
            yield (
                TITLES[name],
                recorded,
                self.spell(name, before),
                ranges[0],
                self.spell(name, after),
                ranges[1],
                change,
            )


def _with_defaults(pool: NodePool) -> NodePool:
    """As the API server fills them in, so that a file does not seem to differ from the cluster by leaving them out."""
    spec, template, budgets = pool.spec, pool.spec.template, pool.spec.disruption.budgets
    template = replace(template, spec=replace(template.spec, expire_after=template.spec.expire_after or "720h"))
    disruption = replace(spec.disruption, budgets=(Budget(),) if budgets is None else budgets)
    return replace(pool, spec=replace(spec, template=template, disruption=disruption))


def _spot_pools(demand: Demand) -> set[str]:
    return {
        pool.metadata.name
        for pool in demand.nodepools
        if any(one.operator == "In" and "spot" in one.values for one in pool.spec.template.spec.requirements)
    }
