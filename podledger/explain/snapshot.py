"""One cluster's tables at one moment, with the indexes that stories need. Each is built when first used."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from podledger.explain.launches import NodeLaunch
from streams.disruption.tables import STANDING, STAYS, VALIDATING, Cause, Standing, Validating
from streams.log.decisions import Launch
from streams.log.decisions.base import PodRef
from streams.log.objects.nodes import Node, NodeClaim
from streams.scheduling.quantity import BadQuantity, amount
from streams.scheduling.requests import requests
from streams.state.cluster import CLOCK, COVERAGE, ONLY, PODS, Clock, objects
from streams.state.coverage import Coverage
from streams.state.pods import PodState
from streams.state.tables import Tables
from streams.timelines.timeline import WAITING


class Nominated(NamedTuple):
    pod: PodRef
    target: str  # As in `Attempt`.
    because: str


@dataclass
class Use:
    """CPU in millicores, memory in bytes."""

    requested: dict[str, int]
    allocatable: dict[str, int] = field(default_factory=dict)

    @property
    def share(self) -> float:
        return max(self.requested[name] / (total or 1) for name, total in self.allocatable.items())


class Snapshot:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        clock = tables[CLOCK].get(ONLY, Clock(0.0, 0.0))
        self.began, self.now = clock.began, clock.now
        self.coverage = tables[COVERAGE].get(ONLY, Coverage())

    @cached_property
    def machines(self) -> list[NodeLaunch]:
        """Each node with its claim, and each claim that has no node yet."""
        claims = self.tables[objects(NodeClaim)].values()
        unpaired = {claim.status.provider_id or claim.metadata.uid: claim for claim in claims}
        nodes = self.tables[objects(Node)].values()
        paired = [NodeLaunch(node, unpaired.pop(node.spec.provider_id, None)) for node in nodes]
        return paired + [NodeLaunch(None, claim) for claim in unpaired.values()]

    @cached_property
    def names(self) -> dict[str, NodeLaunch]:
        """A node also goes by the name of its claim."""
        claimed = {machine.claim.metadata.name: machine for machine in self.machines if machine.claim}
        return claimed | {machine.name: machine for machine in self.machines}

    @cached_property
    def _residents(self) -> dict[str, list[PodState]]:
        residents: dict[str, list[PodState]] = {}
        for pod in self.tables[PODS].values():
            if pod.node and not pod.terminal:
                residents.setdefault(pod.node, []).append(pod)
        return residents

    def residents(self, machine: NodeLaunch) -> list[PodState]:
        return self._residents.get(machine.name, []) if self.holds(machine) else []

    def holds(self, machine: NodeLaunch) -> bool:
        """False for a node from the log that has since been deleted."""
        return machine.uid in self.tables[objects(Node)] or machine.uid in self.tables[objects(NodeClaim)]

    def use(self, machine: NodeLaunch) -> Use:
        wanted = [requests(pod.template) for pod in self.residents(machine)]
        use = Use({"cpu": sum(one.cpu for one in wanted), "memory": sum(one.memory for one in wanted)})
        found = machine.node or machine.claim
        for resource in use.requested:
            try:
                use.allocatable[resource] = amount(resource, found.status.allocatable.get(resource, 0) if found else 0)
            except BadQuantity:
                use.allocatable[resource] = 0
        return use

    def price(self, machine: NodeLaunch) -> tuple[float, bool]:
        """Per hour, 0 if unknown, and whether it is an estimate."""
        stay = self.tables[STAYS].get(machine.uid)
        return (stay.price, stay.price_estimated) if stay else (0.0, False)

    def causes(self, machine: NodeLaunch) -> tuple[Cause, ...]:
        stay = self.tables[STAYS].get(machine.uid)
        return stay.causes if stay else ()

    @cached_property
    def standing(self) -> dict[str, Standing]:
        """By node UID."""
        return {uid: row for row in self.tables[STANDING].values() for uid in row.uids}

    @cached_property
    def validating(self) -> dict[str, Validating]:
        """By node UID."""
        return {uid: row for row in self.tables[VALIDATING].values() for uid in row.uids}

    @cached_property
    def launches(self) -> dict[str, Launch]:
        """Those that are proposed, by ID."""
        return {}

    @cached_property
    def nominations(self) -> list[Nominated]:
        found = [
            Nominated(PodRef(namespace=t.namespace, name=t.name, uid=t.uid), t.target, "it is pending")
            for t in self.tables[WAITING].values()
            if t.target and not t.node
        ]
        for row in self.tables[STANDING].values():
            because = f"{', '.join(row.decision.nodes)} {'can go' if row.started is None else 'is leaving'}"
            for move in row.decision.moves:
                if move.node or move.node_claim:
                    target = f"node/{move.node}" if move.node else f"nodeclaim/{move.node_claim}"
                    found.append(Nominated(move.pod, target, because))
        return found
