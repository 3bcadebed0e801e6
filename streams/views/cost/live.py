"""What a watched cluster costs now, for the metrics and the page."""

import logging
from collections.abc import Iterator

from streams.advise.scheduler.nodes.state_node import is_leaving
from streams.log.objects.common import Quantities
from streams.log.quantities import BadQuantity, amounts
from streams.state.measurements import Gauge, Metric
from streams.views.cluster import ClusterView
from streams.views.cost.allocation import NONE, CostAllocation, NodeRates, PricedNode, allocate, grouping
from streams.views.cost.blockers import BlockerCosts, blocker_costs
from streams.views.costs import Price, total

log = logging.getLogger(__name__)

NODES = Metric(
    "podledger_cost_per_hour",
    "gauge",
    "The price of a pool's nodes. Those that are leaving are still paid for.",
    ("nodepool", "leaving"),
)
IDLE = Metric("podledger_cost_idle_per_hour", "gauge", "The part of staying nodes that no pod requests.", ("nodepool",))
REQUESTED = Metric(
    "podledger_cost_requested_per_hour", "gauge", "The part of staying nodes that pods request.", ("namespace",)
)
CURRENCY = Metric(
    "podledger_cost_currency_info", "gauge", "Always 1. It names the currency of every price.", ("currency",)
)


def live_cost(view: ClusterView, by: str) -> CostAllocation:
    """Of the nodes that are not leaving, as in `plan`. Without a provisioner, which keeps the pods, all seems idle."""
    return allocate((node for node, leaving in _nodes(view) if not leaving), grouping(by))


def live_end_state(view: ClusterView) -> BlockerCosts | None:
    """As `cost` gives it for a snapshot of that moment. None while there is no advice."""
    try:
        return blocker_costs(view.sandbox()) if view.is_advised else None
    except Exception:  # Measurement never fails with advice.
        log.exception("The end state of %s is unknown, since the planner failed:", view.name)
        return None


def cost_gauges(view: ClusterView) -> Iterator[Gauge]:
    yield CURRENCY, (view.policy.currency,), 1
    nodes, prices = list(_nodes(view)), dict[tuple[str, str], list[Price]]()
    for node, leaving in nodes:
        prices.setdefault((node.pool, "true" if leaving else "false"), []).append(node.price)
    yield from ((NODES, labels, total(found).amount) for labels, found in prices.items())
    if view.advice.now is not None:
        found = allocate((node for node, leaving in nodes if not leaving), grouping("namespace"))
        yield from ((IDLE, ("" if pool == NONE else pool,), cost) for pool, cost in found.idle_by_pool.items())
        yield from ((REQUESTED, (namespace,), cost) for namespace, cost in found.rows.items())


def _nodes(view: ClusterView) -> Iterator[tuple[PricedNode, bool]]:
    known: dict[tuple[object, ...], NodeRates] = {}
    for machine in view.machines:
        status = machine.parts[0].status
        size = (*status.capacity.items(), None, *status.allocatable.items())
        rates = known.get(size) or known.setdefault(size, _rates(status.capacity, status.allocatable))
        node = PricedNode(machine.pool, view.price(machine), rates, view.residents(machine))
        yield node, is_leaving(machine.node, machine.claim)


def _rates(capacity: Quantities, allocatable: Quantities) -> NodeRates:
    try:
        return NodeRates(amounts(capacity), amounts(allocatable))
    except BadQuantity:
        return NodeRates({}, {})
