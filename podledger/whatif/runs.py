"""Seeded runs of a recorded period, on every core, and their mean."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import hypot
from operator import attrgetter
from statistics import fmean, stdev

from msgspec.structs import astuple

from podledger.pool import process_pool
from podledger.whatif.recording import RecordedPeriod
from producers.simulator.changes import Changes
from producers.simulator.prediction import predict
from streams.views.outcome import Outcome, OverTime, StartupFigures

FIGURES = (
    "cost",
    "launches",
    "evictions",
    "startup.mean",
    "startup.p50",
    "startup.p90",
    "startup.p99",
    "unstarted",
    "unplaced",
)


def figure(outcome: Outcome, name: str) -> float:
    return float(attrgetter(name)(outcome))


@dataclass
class Runs:
    """One policy's outcomes, one for each seed."""

    outcomes: list[Outcome]

    def values(self, name: str) -> list[float]:
        return [figure(outcome, name) for outcome in self.outcomes]

    def mean(self, name: str) -> float:
        return fmean(self.values(name))

    def range(self, name: str) -> tuple[float, float]:
        return min(self.values(name)), max(self.values(name))

    def error(self, name: str) -> float:
        """The standard error of the mean."""
        values = self.values(name)
        return stdev(values) / len(values) ** 0.5 if len(values) > 1 else 0.0

    def overlaps(self, other: "Runs", name: str) -> bool:
        """Either's mean is a value that the other's runs reach."""
        return any(
            one.range(name)[0] <= two.mean(name) <= one.range(name)[1] for one, two in ((self, other), (other, self))
        )

    def differs_on_average(self, other: "Runs", name: str) -> bool:
        """By Student's t at 95%. A few runs have a narrow range, which alone would often pass chance for a change."""
        freedom = len(self.outcomes) + len(other.outcomes) - 2
        t = 1.96 + 2.3 / freedom + 4.7 / freedom**2  # Within 2% of the table.
        return abs(self.mean(name) - other.mean(name)) > t * hypot(self.error(name), other.error(name))

    def averaged(self) -> Outcome:
        every = self.outcomes

        def by_key(parts: Iterable[dict[str, float]], digits: int) -> dict[str, float]:
            totals: Counter[str] = Counter()
            for part in parts:
                totals.update(part)
            return {key: round(total / len(every), digits) for key, total in totals.most_common()}

        series = zip(*(astuple(one.over_time) for one in every), strict=True)
        return Outcome(
            cost=round(self.mean("cost"), 6),
            launches=round(self.mean("launches"), 2),
            evictions=round(self.mean("evictions"), 2),
            startup=StartupFigures(*(round(self.mean(name), 2) for name in FIGURES if name.startswith("startup."))),
            unstarted=round(self.mean("unstarted"), 2),
            unplaced=round(self.mean("unplaced"), 2),
            price_estimated=any(one.price_estimated for one in every),
            cost_by_pool=by_key((one.cost_by_pool for one in every), 6),
            evictions_by_workload=by_key((one.evictions_by_workload for one in every), 2),
            over_time=OverTime(*([round(fmean(at), 4) for at in zip(*lines, strict=True)] for lines in series)),
        )


def usual_runs(recorded: RecordedPeriod) -> int:
    """Chance evens out within one run of a long or large period, which also takes longer."""
    node_hours = fmean(recorded.outcome.over_time.nodes) * recorded.seconds / 3600
    return max(3, min(16, int(1000 / max(node_hours, 1))))


Simulate = Callable[[Sequence[Changes], Sequence[int]], list[Runs]]
"""Runs each of the policies with each of the seeds."""

_recorded: list[RecordedPeriod] = []  # A process's own copy.


@contextmanager
def simulating(recorded: RecordedPeriod, processes: int, ran: Callable[[], None]) -> Iterator[Simulate]:
    """`ran` is called after each run."""
    with process_pool(processes, "simulation", partial(_load, recorded)) as pool:

        def simulate(policies: Sequence[Changes], seeds: Sequence[int]) -> list[Runs]:
            tasks, outcomes = [(changes, seed) for changes in policies for seed in seeds], []
            pending = [
                pool.submit(_run, *task).result if processes > 1 else partial(_predict, recorded, *task)
                for task in tasks
            ]
            for outcome in pending:
                outcomes.append(outcome())
                ran()
            return [Runs(outcomes[first : first + len(seeds)]) for first in range(0, len(tasks), len(seeds))]

        yield simulate


def _load(recorded: RecordedPeriod) -> None:
    _recorded.append(recorded)
    gc.freeze()


def _run(changes: Changes, seed: int) -> Outcome:
    return _predict(_recorded[0], changes, seed)


def _predict(recorded: RecordedPeriod, changes: Changes, seed: int) -> Outcome:
    return predict(changes.applied_to(recorded.demand), recorded.start, recorded.end, seed, changes.advised)
