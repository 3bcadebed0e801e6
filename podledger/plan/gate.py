"""`plan --fail-if`: limits on a plan's figures, for CI."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from podledger.replay.gate import COMPARISONS
from streams.errors import UserError
from streams.money import HOURS_A_MONTH
from streams.views.plan.view import PlanView

_COUNTS: dict[str, Callable[[PlanView], int]] = {
    "unplaced": lambda plan: plan.unplaced,
    "unplaced.max": lambda plan: max(
        plan.unplaced, most.unplaced if (most := plan.release and plan.release.maximum) else 0
    ),
    "skipped": lambda plan: len(plan.skipped),
    "lost": lambda plan: len(plan.lost),
    "blocked": lambda plan: len(plan.drain.blocked) if plan.drain else 0,
    "down": lambda plan: max((len(failure.down) for failure in plan.failures), default=0),
    "unchecked": lambda plan: len(plan.unchecked),
}
_COSTS: dict[str, Callable[[PlanView], float]] = {
    "cost": lambda plan: plan.change.amount,
    "cost.change": lambda plan: plan.change.amount,
    "cost.now": lambda plan: plan.cost.amount,
    "cost.planned": lambda plan: plan.planned_cost.amount,
    "cost.consolidated": lambda plan: (plan.consolidated or plan.planned_cost).amount,
}
_CONDITION = re.compile(r"([a-z.]+)([<>]=?)(.+)")
_MONEY = re.compile(r"([+-]?)[$€£₹]?(\d{1,15}(?:\.\d*)?|\.\d+)(|/h|/hour|/mo|/month|%)", re.ASCII)


@dataclass(frozen=True)
class PlanCondition:
    """One `--fail-if` condition."""

    text: str
    figure: str
    comparison: str
    limit: float
    unit: str = ""

    def verdict(self, plan: PlanView) -> tuple[bool, str]:
        """Whether the gate fails, and the figure that decided it."""
        value = float((_COUNTS.get(self.figure) or _COSTS[self.figure])(plan))
        if self.unit == "%":
            value = 100 * value / plan.cost.amount if plan.cost.amount else value and value * float("inf")
        elif self.unit.startswith("/m"):
            value *= HOURS_A_MONTH
        value = round(value, 6)
        return COMPARISONS[self.comparison](value, self.limit), f"{self.figure} is {value:,g}{self.unit}"


def parse_condition(text: str) -> PlanCondition:
    found = _CONDITION.fullmatch("".join(text.lower().split()))
    if found is None:
        raise UserError(f"--fail-if cannot read {text!r}. Write it in quotes, as in 'unplaced>0'.")
    figure, comparison, spelled = found.groups()
    if figure in _COUNTS:
        if not re.fullmatch(r"[0-9]{1,15}", spelled):
            raise UserError(f"--fail-if compares {figure} with a count, not {spelled!r}.")
        return PlanCondition(found[0], figure, comparison, int(spelled))
    if figure not in _COSTS:
        raise UserError(f"--fail-if knows no figure {figure!r}. Choose from: {', '.join([*_COUNTS, *_COSTS])}.")
    if (money := _MONEY.fullmatch(spelled)) is None:
        raise UserError(f"--fail-if compares {figure} with an amount such as 0.5/h, 300/month or 5%, not {spelled!r}.")
    return PlanCondition(found[0], figure, comparison, float(money[1] + money[2]), money[3] or "/h")
