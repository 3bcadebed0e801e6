"""Triggers, and the batch window that gathers them into provisioning passes."""

import heapq
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from streams.advise.stage import Context, Stage
from streams.log.objects.common import Resource
from streams.log.objects.nodes import Node
from streams.log.times import NEVER, timestamp
from streams.log.triggers import NODE_SOURCE, POD_SOURCE, VERSION, Trigger
from streams.platforms.nodes import has_disruption_taint
from streams.state.measurements import Metric
from streams.state.pods import PodState
from streams.state.tables import ONLY, TableSpec

REPEAT = 10.0

TRIGGERS = Metric("podledger_triggers_total", "counter", "Provisioning triggers, repeats included.", ("source",))
PASSES = Metric("podledger_provisioning_passes_total", "counter", "Batch windows that ended in a pass.")


class Repeat(Struct, frozen=True, gc=False):
    """A pod or node that triggers again at `due`."""

    source: str
    namespace: str
    name: str
    due: float
    window: int  # The last window that it joined.


class Window(Struct, frozen=True):
    """The batch window. `opened` is None between two windows."""

    number: int = 0
    opened: float | None = None
    extended: float = 0.0
    size: int = 0


REPEATS = TableSpec("repeats", Repeat)
WINDOW = TableSpec("window", Window)


class Triggers(Stage):
    """Turns provisionable pods and tainted nodes into triggers, and runs a pass when their window closes."""

    def __init__(self, context: Context, run_pass: Callable[[Window], None]) -> None:
        self._context = context
        self._cluster = context.cluster
        self._run_pass = run_pass
        self._repeats = self._cluster.tables[REPEATS]
        self._windows = self._cluster.tables[WINDOW]
        self._queue = sorted((repeat.due, uid) for uid, repeat in self._repeats.items())
        self._set_window(self._windows.get(ONLY, Window()))

    def pod_changed(self, old: PodState | None, new: PodState | None) -> None:
        if new is not None and new.provisionable:
            self._fire(new.uid, POD_SOURCE, new.template.namespace, new.name)
        elif old is not None and old.unschedulable:
            self._repeats.drop(old.uid)

    def object_changed(self, old: Resource | None, new: Resource | None) -> None:
        if isinstance(new, Node) and has_disruption_taint(new):
            self._fire(new.metadata.uid, NODE_SOURCE, "", new.metadata.name)
        elif isinstance(old, Node):
            self._repeats.drop(old.metadata.uid)

    def resumed(self) -> None:
        pods, nodes = self._cluster.pods, self._cluster.all(Node)
        waiting = {uid for uid, pod in pods.items() if pod.provisionable}
        tainted = {uid for uid, node in nodes.items() if has_disruption_taint(node)}
        for uid in self._repeats.keys() - waiting - tainted:
            self._repeats.drop(uid)
        # The timer fires those that were missed. A rebuild would discard what the reset itself wrote.
        now = self._cluster.now
        for uid in sorted(waiting - self._repeats.keys()):
            self._repeat(uid, Repeat(POD_SOURCE, pods[uid].template.namespace, pods[uid].name, now, 0))
        for uid in sorted(tainted - self._repeats.keys()):
            self._repeat(uid, Repeat(NODE_SOURCE, "", nodes[uid].metadata.name, now, 0))

    def policy_changed(self) -> None:
        self._set_window(self._window)

    def coverage_changed(self) -> None:
        self._set_window(self._window)

    def due(self) -> float:
        queue = self._queue
        return queue[0][0] if queue and queue[0][0] < self._closes else self._closes

    def wake(self) -> None:
        now, queue = self._cluster.now, self._queue
        if self._closes <= now:
            window = self._window
            self._set_window(Window(window.number))
            self._context.measurements.count(PASSES)
            self._run_pass(window)
        while queue and queue[0][0] <= now:
            due, uid = heapq.heappop(queue)
            repeat = self._repeats.get(uid)
            if repeat is not None and repeat.due == due:
                self._fire(uid, repeat.source, repeat.namespace, repeat.name)

    def _fire(self, uid: str, source: str, namespace: str, name: str) -> None:
        now, window, last = self._cluster.now, self._window, self._repeats.get(uid)
        self._context.triggers.append(
            Trigger(VERSION, self._cluster.name, timestamp(now), source, uid, namespace, name)
        )
        self._context.measurements.count(TRIGGERS, source)
        if window.opened is None:
            self._set_window(Window(window.number + 1, now, now, 1))
        elif last is None or last.window != window.number:
            self._set_window(replace(window, extended=now, size=window.size + 1))
        self._repeat(uid, Repeat(source, namespace, name, now + REPEAT, self._window.number))

    def _repeat(self, uid: str, repeat: Repeat) -> None:
        self._repeats.put(uid, repeat)
        heapq.heappush(self._queue, (repeat.due, uid))

    def _set_window(self, window: Window) -> None:
        self._window = window
        self._windows.put(ONLY, window)
        policy = self._cluster.policy
        # A pass over part of the cluster would propose nodes that exist already, so the window waits.
        if window.opened is None or not self._cluster.coverage.current:
            self._closes = NEVER
        else:
            self._closes = min(window.opened + policy.batch_max, window.extended + policy.batch_idle)
