"""The advice fold: records in; triggers, decisions and attempts out.

Before a record is applied, every timer that falls due earlier fires at its own time.
"""

import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from streams.advise import reset
from streams.advise.pipeline import Pipeline
from streams.advise.reset import FAILURES, SUSPENSION, Suspension
from streams.advise.stage import Context, Stage
from streams.advise.triggers import Window
from streams.log.attempts import Attempt, PassAttempts
from streams.log.decisions import Decision
from streams.log.objects import KINDS
from streams.log.objects.common import Resource
from streams.log.objects.pods import Pod
from streams.log.policy import ADVICE_SETTINGS, Settings
from streams.log.records import Record
from streams.log.times import NEVER
from streams.log.triggers import Trigger
from streams.state.fold import Fold, is_older
from streams.state.pods import PodState, pod_state
from streams.state.tables import ONLY, Tables, TableSpec

PLANNER_VERSION = 2
"""Raise it in any release that decides differently. Workers record it in the log, and a change resets advice."""

PLANNER = TableSpec("planner", int)


@dataclass
class AdviceOutput:
    """What the fold has written since it was last asked."""

    triggers: list[Trigger]
    decisions: list[Decision]
    failures: list[str]  # The traceback of each exception that suspended advice.


class AdviceFold(Fold):
    """Keeps the cluster, and tells the planner's stages of each change.

    With `contain`, an exception in a stage suspends advice for a while, and the cluster is still kept. A fold is
    deterministic, so a replay fails and resumes at the same points.
    """

    kinds = frozenset(KINDS.values())
    settings = ADVICE_SETTINGS

    def __init__(self, tables: Tables, overrides: Settings | None = None, contain: bool = False) -> None:
        super().__init__(tables, overrides)
        self.attempts: list[PassAttempts] = []  # Whoever passes them on empties this.
        self._context = Context(self.cluster, self.measurements)
        self._contained = (Exception,) if contain else ()
        self._failures: list[str] = []
        self._last_attempts: dict[str, Attempt] = {}
        self._use(None)
        if self._resumes_at == NEVER:
            self._guarded(self._start)

    def advance(self, until: float, inclusive: bool = True) -> None:
        cluster = self.cluster
        while True:
            earliest, wake = until, None
            try:
                for due_at, timer in self._timers:
                    due = due_at()
                    if due < earliest or (inclusive and wake is None and due == earliest):
                        earliest, wake = due, timer
                if earliest > cluster.now:
                    cluster.now = earliest
                if wake is None:
                    return
                wake()
            except self._contained as error:
                self._suspend(error)

    def take(self) -> AdviceOutput:
        """Brings the tables up to date, and hands over what was written since the last call."""
        self.flush()
        context = self._context
        output = AdviceOutput(context.triggers[:], context.decisions[:], self._failures[:])
        del context.triggers[:], context.decisions[:], self._failures[:]
        return output

    def pending_outputs(self) -> int:
        return len(self._context.triggers) + len(self._context.decisions)

    def discard_outputs(self) -> None:
        del self._context.triggers[:], self._context.decisions[:]

    def _pod_seen(self, pod: Pod, record: Record) -> None:
        pods, new = self.cluster.pods, pod_state(pod, self.cluster.now)
        old = pods.get(new.uid)
        if old is None or not is_older(new.version, old.version, record):
            changed = old is None or replace(new, version=old.version) != old
            if changed or (old and old.version != new.version):
                pods.put(new.uid, new)
            if changed:
                self._pod_changed(old, new)

    def _pod_deleted(self, uid: str, inferred: bool) -> None:
        self._pod_changed(self.cluster.pods.drop(uid), None)

    def _pod_changed(self, old: PodState | None, new: PodState | None) -> None:
        try:
            for hook in self._pod_hooks:
                hook(old, new)
        except self._contained as error:
            self._suspend(error)

    def _live_pods(self) -> Iterable[str]:
        return self.cluster.pods

    def _object_changed(self, old: Resource | None, new: Resource | None) -> None:
        self._tell(lambda stage: stage.object_changed(old, new))

    def _coverage_changed(self) -> None:
        self._tell(lambda stage: stage.coverage_changed())

    def _marked(self, marker: Record, policy_changed: bool) -> None:
        if marker.planner:
            self.tables[PLANNER].put(ONLY, marker.planner)
        if marker.reset:
            self._stop(marker.reset)
            self._guarded(self._resume)
        elif policy_changed:
            self._tell(lambda stage: stage.policy_changed())

    def _run_pass(self, window: Window) -> None:
        assert self.pipeline is not None
        attempts, last = self.pipeline.provisioner.run_pass(), self._last_attempts
        if news := {uid: attempts[uid] for uid in sorted(attempts) if attempts[uid] != last.get(uid)}:
            self.attempts.append(PassAttempts(self.cluster.now, window.number, window.size, news))
        self._last_attempts = attempts
        for stage in self._stages:
            stage.passed(attempts)

    def _tell(self, call: Callable[[Stage], None]) -> None:
        def tell_each() -> None:
            for stage in self._stages:
                call(stage)

        self._guarded(tell_each)

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except self._contained as error:
            self._suspend(error)

    def _use(self, pipeline: Pipeline | None) -> None:
        self.pipeline = pipeline  # None while advice is suspended.
        self._stages = stages = pipeline.stages if pipeline else []
        suspension = self.tables[SUSPENSION].get(ONLY)
        self._resumes_at = suspension.until if suspension and suspension.active else NEVER
        # These two run for every record, so they skip the stages that have no use for them.
        self._pod_hooks = [s.pod_changed for s in stages if type(s).pod_changed is not Stage.pod_changed]
        self._timers = [(s.due, s.wake) for s in stages if type(s).due is not Stage.due]
        if pipeline is None:
            self._timers = [(lambda: self._resumes_at, self._resume)]

    def _start(self) -> None:
        self._use(Pipeline(self._context, self._run_pass))

    def _stop(self, why: str) -> None:
        self._context.decisions += reset.withdraw_all(self.tables, self.measurements, self.cluster.now, why)
        self._use(None)

    def _resume(self) -> None:
        suspension = self.tables[SUSPENSION].get(ONLY)
        if suspension and suspension.active:
            self.tables[SUSPENSION].put(ONLY, replace(suspension, active=False))
            reset.assume_activity(self.cluster)
        self._start()
        for stage in self._stages:
            stage.resumed()

    def _suspend(self, error: Exception) -> None:
        if isinstance(error, MemoryError):
            raise error  # A replay would not meet it, so it must leave no trace.
        self._failures.append("".join(traceback.format_exception(error)))
        self.measurements.count(FAILURES)
        rows, cause = self.tables[SUSPENSION], f"{type(error).__name__}: {error}"[:200]
        rows.put(ONLY, Suspension.after(rows.get(ONLY), cause, self.cluster.now))
        self._stop("the planner failed")
