"""A plan as sections, which the terminal and Markdown both show. No string here is safe to print yet."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from streams.log.decisions.base import PodRef
from streams.money import HOURS_A_MONTH, hourly, money
from streams.views import workload_key
from streams.views.plan.view import PlanView

ROWS_SHOWN = 20
_WORKLOADS_SHOWN = 4


@dataclass
class Section:
    """A title over a table, or over entries that each have lines of their own. It is left out if it has neither."""

    title: str
    headings: tuple[str, ...] = ()
    rows: Sequence[Sequence[str]] = ()
    entries: Sequence[tuple[str, Sequence[str]]] = ()  # For node names, which are too long to share a row.
    remarks: list[str] = field(default_factory=list)
    warns: bool = False


class PodNames:
    """Words a number of pods by their workloads."""

    def __init__(self, plan: PlanView, everything: bool) -> None:
        self._pods = plan.pods
        self._most = None if everything else _WORKLOADS_SHOWN

    def __call__(self, pods: Iterable[PodRef]) -> str:
        """Such as `3 x shop/web, shop/db-0`."""
        names: dict[str, list[PodRef]] = {}
        for pod in pods:
            known = self._pods.get(pod.uid)
            workload = workload_key(known).name if known else ""
            names.setdefault(f"{pod.namespace}/{workload or pod.name}", []).append(pod)
        ranked = Counter({name: len(names[name]) for name in sorted(names)}).most_common(self._most)
        words = [
            f"{count:,} x {name}" if count > 1 else f"{names[name][0].namespace}/{names[name][0].name}"
            for name, count in ranked
        ]
        rest = sum(map(len, names.values())) - sum(count for _, count in ranked)
        return ", ".join(words) + (f" and {rest:,} more" if rest else "")


def price(amount: float, estimated: bool, currency: str) -> str:
    return "~" * estimated + hourly(amount, currency=currency)


def cost_change(amount: float, currency: str) -> str:
    """Such as `+$0.384/h, +$280/month`."""
    sign, monthly = "+" * (amount > 0), money(amount * HOURS_A_MONTH, currency, decimals=0)
    return f"{sign}{hourly(amount, currency=currency)}, {sign}{monthly}/month" if amount else "no change"
