"""Requests against allocatable resources, as in kube-scheduler's NodeResourcesFit plugin.

The search packs by size, so it calls the filters of this module by name, ahead of the other constraints.
"""

from collections.abc import Iterable, Iterator

from streams.advise.scheduler.framework.claims import PlannedNodeClaim
from streams.advise.scheduler.framework.constraint import Constraint
from streams.advise.scheduler.framework.context import SchedulingContext
from streams.advise.scheduler.framework.existing import ExistingNodes
from streams.advise.scheduler.framework.pod_info import PodInfo
from streams.advise.scheduler.framework.reasons import FitError, UnschedulableReason
from streams.advise.scheduler.nodes.index import CLOSED, Flags
from streams.advise.scheduler.pods.requests import Requests
from streams.advise.scheduler.pods.rules import SchedulingRules
from streams.log.quantities import spell


class ResourcesFit(Constraint[None]):
    """The node must have room for the pod's requests. One instance serves pods of every size."""

    reason = UnschedulableReason.RESOURCES

    @classmethod
    def demands(cls, pod: PodInfo, rules: SchedulingRules, context: SchedulingContext) -> Iterable[None]:
        return (None,)

    def reserve_node(self, pod: PodInfo, nodes: ExistingNodes, position: int, sign: int) -> None:
        take_room(nodes, position, pod.requests, sign)

    def reserve_claim(self, pod: PodInfo, claim: PlannedNodeClaim) -> None:
        requests = pod.requests
        claim.pod_count += 1
        claim.cpu += requests.cpu
        claim.memory += requests.memory
        for resource, value in requests.other:
            claim.other[resource] = claim.other.get(resource, 0) + value

    def explain_node(self, pod: PodInfo, nodes: ExistingNodes, position: int) -> FitError | None:
        if not (resource := lacking_resource(nodes, position, pod.requests)):
            return None
        target, free = nodes.nodes[position].target, int(nodes.free(resource)[position])
        if free < 0:
            return FitError(self.reason, f"{target} takes no more pods")
        needed = spell(resource, pod.requests.amounts()[resource])
        return FitError(self.reason, f"it needs {needed} {resource}, and {target} has {spell(resource, free)} left")

    def explain_nodes(self, pod: PodInfo, nodes: ExistingNodes, candidates: Flags) -> Iterable[str]:
        candidates = candidates & (nodes.cpu > -CLOSED // 2)
        if not candidates.any():
            return ["none that suits it takes more pods"]
        short = [
            f"{spell(name, value)} {name}"
            for name, value in pod.requests.amounts().items()
            if (nodes.free(name)[candidates] < value).all()
        ]
        return [f"none that suits it has {' and '.join(short) or _size(pod.requests)} free"]

    def explain_offerings(self, pod: PodInfo, claim: PlannedNodeClaim, offerings: int) -> int | FitError:
        template, wanted = claim.template, pod.requests.amounts()
        if large_enough := offerings & template.holding(wanted):
            return large_enough
        short = [
            f"it needs {spell(name, value)} {name}, and the largest has {spell(name, max(0, most))} for pods"
            for name, value in wanted.items()
            if (most := template.having(name).largest(offerings)) < value
        ]
        numbers = short[0] if short else f"none has {_size(pod.requests)} at once"
        if template.pool.learned:
            return FitError(UnschedulableReason.NO_KNOWN_TYPE, f"no known instance type fits: {numbers}")
        return FitError(self.reason, f"no instance type fits: {numbers}")


def take_room(nodes: ExistingNodes, position: int, requests: Requests, sign: int) -> None:
    cpu, memory, other, _, _ = requests
    before = nodes.pods_at[position]
    nodes.pods_at[position] = before - sign
    if before == 0 or before == sign:  # Its last free pod slot is taken, or given back.
        cpu += CLOSED
    nodes.cpu_at[position] -= sign * cpu
    nodes.memory_at[position] -= sign * memory
    for resource, value in other:
        nodes.free(resource)[position] -= sign * value


def nodes_with_room(nodes: ExistingNodes, requests: Requests) -> Flags:
    fits = nodes.cpu >= requests.cpu
    fits &= nodes.memory >= requests.memory
    for resource, value in requests.other:
        fits &= nodes.free(resource) >= value
    return fits


def positions_with_room(nodes: ExistingNodes, positions: list[int], requests: Requests) -> Iterator[int]:
    cpu, memory, free_cpu, free_memory = requests.cpu, requests.memory, nodes.cpu_at, nodes.memory_at
    for position in positions:
        roomy = free_cpu[position] >= cpu and free_memory[position] >= memory
        if roomy and not (requests.other and lacking_resource(nodes, position, requests)):
            yield position


def lacking_resource(nodes: ExistingNodes, position: int, requests: Requests) -> str:
    """A resource of which the node has too little, if any."""
    if nodes.cpu_at[position] < requests.cpu:
        return "cpu" if nodes.pods_at[position] > 0 else "pods"
    if nodes.memory_at[position] < requests.memory:
        return "memory"
    for name, value in requests.other:
        if nodes.free(name)[position] < value:
            return name
    return ""


def offerings_with_room(claim: PlannedNodeClaim, requests: Requests) -> int:
    """The offerings that hold the claim's pods and one more with these requests."""
    template = claim.template
    offerings = (
        template.cpu.at_least(claim.cpu + requests.cpu)
        & template.memory.at_least(claim.memory + requests.memory)
        & template.pods.at_least(claim.pod_count + 1)
    )
    for resource, value in requests.other:
        offerings &= template.having(resource).at_least(claim.other.get(resource, 0) + value)
    return offerings


def _size(requests: Requests) -> str:
    sizes = [f"{spell(name, value)} {name}" for name, value in requests.amounts().items() if value and name != "pods"]
    return " with ".join(sizes) or "a place for a pod"
