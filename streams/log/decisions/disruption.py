"""Which nodes can go, and why the others stay."""

from typing import Literal

from streams.log.decisions.base import DecisionBase, Detail, Move
from streams.log.objects.common import Labels, Taint


class Replacement(Detail, kw_only=True):
    id: str
    node_pool: str
    instance_type: str
    zone: str
    capacity_type: str
    price: float
    labels: Labels
    taints: tuple[Taint, ...]
    allocatable: dict[str, str]


class Disruption(DecisionBase, kw_only=True):
    status: Literal["proposed", "started", "completed", "withdrawn"]
    action: Literal["delete", "replace"]
    reason: Literal["empty", "underutilized", "drifted", "expired"]
    nodes: tuple[str, ...]
    moves: tuple[Move, ...]
    replacements: tuple[Replacement, ...]
    savings: float
    price_estimated: bool


class Blocked(DecisionBase, kw_only=True):
    node: str
    reason: str
    detail: str
