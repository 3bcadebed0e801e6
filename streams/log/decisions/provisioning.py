"""What a provisioning pass decides."""

from typing import Literal

from streams.log.decisions.base import DecisionBase, PodRef
from streams.log.objects.common import Labels, Taint


class Nomination(DecisionBase, kw_only=True):
    pod: PodRef
    node: str | None = None
    node_claim: str | None = None
    launch: str | None = None


class Unschedulable(DecisionBase, kw_only=True):
    pod: PodRef
    reason: str
    detail: str


class Launch(DecisionBase, kw_only=True):
    status: Literal["proposed", "fulfilled", "withdrawn"]
    node_pool: str
    instance_type: str
    zone: str
    capacity_type: str
    price: float
    price_estimated: bool
    labels: Labels
    taints: tuple[Taint, ...]
    allocatable: dict[str, str]
