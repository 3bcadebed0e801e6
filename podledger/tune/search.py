"""Finds the cheapest policy that keeps the conditions, in three rounds that share no seed.

Optuna's TPE sampler proposes policies, and a few runs judge each. The best are then run more often, and the winner
is stripped of changes that do nothing. Last, it meets the baseline on seeds that had no part in choosing it.
"""

import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import optuna

from podledger.tune.conditions import RequiredBound, parse_bound
from podledger.tune.space import ALLOWANCES, AS_IT_IS, Choice, PoolSpace, consistent
from podledger.whatif.comparison import PolicyComparison
from podledger.whatif.recording import RecordedPeriod
from podledger.whatif.runs import Runs, Simulate
from producers.files.manifests import Manifest
from producers.files.nodepools import checked_nodepool
from producers.simulator.changes import Changes

FINALISTS = 6
_PLACES_EVERY_POD = parse_bound("unplaced<=baseline")
_AT_ONCE = 8  # Policies proposed together, whatever the number of cores, so that the result is the same on any.
_NEGLIGIBLE = 0.005

Choices = tuple[tuple[str, str, str], ...]
"""Each knob that is changed, as its pool, its name and its value."""


@dataclass
class TriedPolicy:
    """One policy of the search."""

    choices: Choices
    runs: Runs
    keeps_conditions: bool


@dataclass
class Tuned:
    """The result of a search. Without a winner, the candidate is the present policy."""

    comparison: PolicyComparison
    found: bool
    verdict: str
    manifests: list[Manifest]
    tried: list[TriedPolicy]
    conditions: list[str]  # How the candidate does on each.

    @property
    def frontier(self) -> list[TriedPolicy]:
        """Those that no other beats in both cost and evictions, and that place every pod."""
        most, best = self.comparison.baseline.range("unplaced")[1], list[TriedPolicy]()
        for one in sorted(self.tried, key=lambda one: (one.runs.mean("evictions"), one.runs.mean("cost"))):
            if one.runs.mean("unplaced") <= most and (not best or one.runs.mean("cost") < best[-1].runs.mean("cost")):
                best.append(one)
        return best


def search_runs(runs: int) -> int:
    return max(1, runs // 5)


def _is_ordered(knob: str, values: list[str]) -> bool:
    return knob not in ("consolidationPolicy", "shapes") and len(values) > 2


def _unlike(policies: list[TriedPolicy]) -> list[TriedPolicy]:
    """In their order. Of those whose runs came out the same, the one with the fewest changes stands for all."""
    alike: dict[tuple[float, ...], list[TriedPolicy]] = {}
    for one in policies:
        alike.setdefault((*one.runs.values("cost"), *one.runs.values("evictions")), []).append(one)
    return [min(group, key=lambda one: len(one.choices)) for group in alike.values()]


class PolicySearch:
    """One search, over the knobs of every pool at once."""

    def __init__(
        self, recorded: RecordedPeriod, spaces: Sequence[PoolSpace], bounds: Sequence[RequiredBound], simulate: Simulate
    ) -> None:
        self._recorded = recorded
        self._spaces = spaces
        self._bounds = bounds
        self._simulate = simulate

    def run(self, trials: int, runs: int, seed: int) -> Tuned:
        choosing, checking = range(seed + runs, seed + 2 * runs), range(seed + 2 * runs, seed + 3 * runs)
        (baseline,) = self._simulate([Changes()], choosing)
        tried = self._explore(trials, range(seed, seed + search_runs(runs)), baseline)
        ranked = sorted(tried, key=lambda one: self._rank(one.runs, baseline))
        finalists = self._try([one.choices for one in _unlike(ranked)[:FINALISTS]], choosing, baseline)
        winner = self._simplest(min(finalists, key=lambda one: self._rank(one.runs, baseline, 1)), choosing, baseline)
        changes = self._changes(winner.choices)
        checked = PolicyComparison(self._recorded, changes, *self._simulate([Changes(), changes], checking))
        refusal = self._refusal(checked)
        if refusal:
            checked = PolicyComparison(self._recorded, Changes(), checked.baseline, checked.baseline)
        conditions = [one.describe(checked) for one in self._bounds]
        manifests = self._manifests(() if refusal else winner.choices)
        return Tuned(checked, not refusal, refusal or checked.verdict, manifests, tried, conditions)

    def _explore(self, trials: int, seeds: range, baseline: Runs) -> list[TriedPolicy]:
        optuna.logging.set_verbosity(logging.ERROR)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(
                seed=seeds[0], n_startup_trials=max(trials * 2 // 5, 1), constant_liar=True
            )
        study, tried = optuna.create_study(sampler=sampler), dict[Choices, TriedPolicy]()
        for choice in islice(self._obvious(), max(trials // 3, 1)):
            study.enqueue_trial(self._parameters(choice))
        for first in range(0, trials, _AT_ONCE):
            asked = [study.ask() for _ in range(min(_AT_ONCE, trials - first))]
            proposed = list(map(self._propose, asked))
            new = [choices for choices in dict.fromkeys(proposed) if choices not in tried]
            tried |= {one.choices: one for one in self._try(new, seeds, baseline)}
            for trial, choices in zip(asked, proposed, strict=True):
                excess, cost = self._rank(tried[choices].runs, baseline)
                study.tell(trial, cost / (baseline.mean("cost") or 1) + min(excess, 1) + 0.1 * bool(excess))
        return list(tried.values())

    def _obvious(self) -> Iterator[Choice]:
        """All that the user allows, and then with that one more change to every pool. Random draws seldom hit these."""
        allowed = dict.fromkeys(ALLOWANCES, "allowed")
        yield allowed
        knobs = {knob: values for space in self._spaces for knob, values in space.knobs.items() if knob not in allowed}
        for turn in zip_longest(*([(knob, value) for value in values[:0:-1]] for knob, values in knobs.items())):
            yield from (allowed | dict([change]) for change in turn if change)

    def _parameters(self, choice: Choice) -> dict[str, str | int]:
        parameters: dict[str, str | int] = {}
        for space in self._spaces:
            for knob, values in space.knobs.items():
                value = choice[knob] if choice.get(knob) in values else AS_IT_IS
                parameters[f"{space.name}/{knob}"] = values.index(value) if _is_ordered(knob, values) else value
        return parameters

    def _propose(self, trial: optuna.Trial) -> Choices:
        choices = []
        for space in self._spaces:
            choice = {}
            for knob, values in space.knobs.items():
                name = f"{space.name}/{knob}"
                if _is_ordered(knob, values):
                    value = values[trial.suggest_int(name, 0, len(values) - 1)]
                else:
                    value = str(trial.suggest_categorical(name, values))
                if value != AS_IT_IS:
                    choice[knob] = value
            choices += [(space.name, knob, value) for knob, value in consistent(choice).items()]
        return tuple(choices)

    def _try(self, policies: list[Choices], seeds: range, baseline: Runs) -> list[TriedPolicy]:
        results = self._simulate(list(map(self._changes, policies)), seeds)
        return [
            TriedPolicy(choices, runs, not self._rank(runs, baseline)[0])
            for choices, runs in zip(policies, results, strict=True)
        ]

    def _rank(self, runs: Runs, baseline: Runs, margin: float = 0) -> tuple[float, float]:
        """How far it is from keeping the conditions, and its cost. `margin` counts standard errors against it."""
        excesses = (
            one.excess(runs.mean(one.figure) + margin * runs.error(one.figure), self._recorded.outcome, baseline)
            for one in (*self._bounds, _PLACES_EVERY_POD)
        )
        return sum(max(excess, 0) for excess in excesses), runs.mean("cost")

    def _simplest(self, winner: TriedPolicy, seeds: range, baseline: Runs) -> TriedPolicy:
        excess, cost = self._rank(winner.runs, baseline, 1)
        for change in winner.choices:
            (without,) = self._try([tuple(one for one in winner.choices if one != change)], seeds, baseline)
            other_excess, other_cost = self._rank(without.runs, baseline, 1)
            if other_excess <= excess and other_cost <= cost * (1 + _NEGLIGIBLE):
                winner, cost = without, min(cost, other_cost)
        return winner

    def _refusal(self, checked: PolicyComparison) -> str:
        baseline, candidate = checked.baseline, checked.candidate
        present_keeps = not self._rank(baseline, baseline)[0]
        if self._rank(candidate, baseline)[0]:
            return "Nothing beats the present policy" + (
                " within the conditions" if present_keeps else ": no policy was found that keeps the conditions"
            )
        if not present_keeps:
            return ""
        if checked.saving <= _NEGLIGIBLE:
            return "Nothing beats the present policy"
        doubt = f"Nothing beats the present policy: the best saves {checked.saving:.0%}, within the simulation's error"
        return "" if checked.surely_saves else doubt

    def _manifests(self, choices: Choices) -> list[Manifest]:
        def of(space: PoolSpace) -> Choice:
            return {knob: value for pool, knob, value in choices if pool == space.name}

        return [space.chosen(of(space)) for space in self._spaces]

    def _changes(self, choices: Choices) -> Changes:
        return Changes(tuple(map(checked_nodepool, self._manifests(choices))))
