"""Writes the stamps that the log gives a pod, and each latency once.

- A stamp is written once, and never before the stamps that precede it.
- A change seen live takes the log's time. One learned late takes the object's, if the object has one.
- A sample is taken in the step that writes the second of its two stamps, so a repeated event cannot repeat it.
- No stamp here depends on an attempt, so a late or absent provisioner changes none of them.
"""

import heapq
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

from msgspec.structs import replace

from streams.log.objects.nodes import Node
from streams.log.objects.pods import Pod, PodCondition
from streams.log.records import Record
from streams.measure import kubelet, metrics
from streams.measure.history import History
from streams.measure.launches import NODE_LAUNCHES, NodeLaunch
from streams.measure.pod_labels import PodLabels
from streams.measure.timeline import KEPT_AFTER_DELETION, SEEN_UNTIL, TIMELINES, Outcome, Timeline
from streams.measure.waits import Sample
from streams.platforms.nodes import pool_name
from streams.state.cluster import Cluster
from streams.state.fold import is_older
from streams.state.measurements import Measurements, Metric
from streams.state.pods import controller, pod_state, workload
from streams.state.sharing import shared
from streams.state.tables import ONLY

# Kubernetes truncates its stamps to whole seconds, and the watcher knows the API server's time only to within two.
# A stamp that is further back comes from a wrong clock.
MOST_BEHIND = 3.0

_ABSENT = PodCondition()


class PodTracker:
    """Keeps the timeline of every live pod, and of those that were deleted last."""

    def __init__(self, cluster: Cluster, measurements: Measurements, history: History, labels: PodLabels) -> None:
        self._cluster = cluster
        self._measurements = measurements
        self._history = history
        self._labels = labels
        self._timelines = cluster.tables[TIMELINES]
        self._seen_until = cluster.tables[SEEN_UNTIL]
        self._launches = cluster.tables[NODE_LAUNCHES]
        self._on_launching: dict[str, set[str]] = {}  # The live pods of each node that is still coming up.
        for timeline in self._timelines.values():
            if timeline.deleted is None:
                self._follow_launch(timeline)
        self._deletions = sorted((t.deleted, t.uid) for t in self._timelines.values() if t.deleted is not None)
        self.deleted: list[Timeline] = []
        self.expired: list[Timeline] = []
        self.ended: list[str] = []  # The UIDs of sampled waits.

    def live(self) -> Iterator[str]:
        return (uid for uid, timeline in self._timelines.items() if timeline.deleted is None)

    def see(self, pod: Pod, record: Record) -> None:
        meta, spec, status, late = pod.metadata, pod.spec, pod.status, record.late
        known = self._timelines.get(meta.uid)
        if known is not None:
            if known.outcome != "pending":
                if known.deleted is not None:
                    self._bring_back(known)
                return
            if is_older(meta.resource_version, known.version, record):
                return
        scheduled = ready = _ABSENT
        for condition in status.conditions:
            if condition.type == "PodScheduled":
                scheduled = condition
            elif condition.type == "Ready":
                ready = condition
        if known is None:
            # A pod is born Pending, and with no condition but the one for a gate.
            late = late or status.phase != "Pending"
            timeline = self._begin(pod, ready, late or (scheduled is not _ABSENT and not spec.scheduling_gates))
        else:
            timeline = replace(known)
        timeline.version = meta.resource_version

        if spec.scheduling_gates:
            timeline.gated = True
        elif timeline.gated and timeline.ungated is None:
            self._ungate(timeline, scheduled, late)
        if not timeline.node:
            if spec.node_name:
                self._bind(timeline, pod, scheduled, late)
            elif scheduled.reason == "Unschedulable" and timeline.first_seen is None:
                self._first_see(timeline, pod, scheduled, late)
        if timeline.running is None and (status.container_statuses or status.phase == "Running"):
            kubelet.stamp_start(timeline, status, self._cluster.now, late)
        if ready.status == "True":
            self._become_ready(timeline, ready, late)
        else:
            if (status.container_statuses or status.reason) and meta.deletion_timestamp is None:
                kubelet.note_fault(timeline, status, ready)
            if status.phase == "Succeeded" or status.phase == "Failed":
                self._end(timeline, _terminal_outcome(pod))
            else:
                timeline.waiting_for = kubelet.waiting_for(status) if spec.node_name else scheduled.message
        if not late or timeline != known:
            self._timelines.put(meta.uid, timeline)

    def delete(self, uid: str, inferred: bool) -> None:
        now, timeline = self._cluster.now, replace(self._timelines[uid])
        timeline.deleted, timeline.inferred = now, inferred
        if timeline.outcome == "pending":
            self._end(timeline, "deleted")
        self._timelines.put(uid, timeline)
        if timeline.launch and (pods := self._on_launching.get(timeline.launch.uid)):
            pods.discard(uid)
            if not pods:
                del self._on_launching[timeline.launch.uid]
        self.deleted.append(timeline)
        heapq.heappush(self._deletions, (now, uid))
        if len(self._deletions) > KEPT_AFTER_DELETION:
            oldest = heapq.heappop(self._deletions)[1]
            self.expired.append(self._timelines[oldest])
            self._timelines.drop(oldest)

    def note_watching(self) -> None:
        """In whole minutes, and one behind, which is more than a silent watch or a drifting clock can hide."""
        until = (self._cluster.now // 60 - 1) * 60
        if until > self._seen_until.get(ONLY, 0.0) and self._cluster.coverage.current:
            self._seen_until.put(ONLY, until)

    def launch_changed(self, launch: NodeLaunch) -> None:
        """A DaemonSet's pod can be Ready before its node is, so this also reaches pods that no longer wait."""
        for uid in self._on_launching.get(launch.uid, ()):
            self._timelines.put(uid, replace(self._timelines[uid], launch=launch))
        if launch.finished:
            self._on_launching.pop(launch.uid, None)

    def _follow_launch(self, timeline: Timeline) -> None:
        if timeline.launch and not timeline.launch.finished:
            self._on_launching.setdefault(timeline.launch.uid, set()).add(timeline.uid)

    def _bring_back(self, known: Timeline) -> None:
        """Its wait has been counted, and stays as it ended."""
        self._deletions = sorted(entry for entry in self._deletions if entry[1] != known.uid)
        timeline = replace(known)
        timeline.deleted, timeline.inferred, timeline.returned = None, False, True
        self._follow_launch(timeline)
        self._timelines.put(timeline.uid, timeline)

    def _begin(self, pod: Pod, ready: PodCondition, late: bool) -> Timeline:
        meta, created = pod.metadata, self._cluster.now
        if late and meta.creation_timestamp:
            created = min(max(meta.creation_timestamp.timestamp(), 0.0), created)
        owner = shared(workload(controller(meta), meta.labels))
        timeline = Timeline(meta.uid, shared(meta.namespace), meta.name, owner, created)
        if pod.status.phase != "Pending":
            since = ready.last_transition_time if ready.status == "True" else None
            timeline.sampled = (since.timestamp() if since else created) > self._cluster.began
        if late and self._was_forgotten(created):
            timeline.sampled, timeline.returned = False, True
        if self._cluster.policy.pod_labels:
            self._labels.begin(timeline, meta.labels)
        return timeline

    def _was_forgotten(self, created: float) -> bool:
        """Whether a pod that a list names was deleted so long ago that its timeline has left the table."""
        if len(self._deletions) < KEPT_AFTER_DELETION or "Pod" not in self._cluster.coverage.listing:
            return False
        return created < min(self._deletions[0][0], self._seen_until.get(ONLY, 0.0))

    def _first_see(self, timeline: Timeline, pod: Pod, scheduled: PodCondition, late: bool) -> None:
        now = self._cluster.now
        since = scheduled.last_transition_time if late and not timeline.gated else None
        stamp = max(timeline.created, min(since.timestamp(), now)) if since else now
        if pod_state(pod, now).provisionable:
            timeline.first_seen = stamp
        elif timeline.refused is None:
            timeline.refused = stamp

    def _ungate(self, timeline: Timeline, scheduled: PodCondition, late: bool) -> None:
        # The object has no stamp for this. Learned late, the binding is the nearest bound on it.
        moment = scheduled.last_transition_time if late and scheduled.status == "True" else None
        now = self._cluster.now
        timeline.ungated = max(timeline.created, min(moment.timestamp(), now)) if moment else now
        if timeline.sampled:
            pool = timeline.pool if timeline.node else ""
            self._measurements.observe(metrics.GATED, timeline.ungated - timeline.created, pool, extra=timeline.series)

    def _bind(self, timeline: Timeline, pod: Pod, scheduled: PodCondition, late: bool) -> None:
        if timeline.first_seen is not None:
            timeline.unbound_until = self._cluster.now
        _keep_refusal(timeline)
        timeline.node = shared(pod.spec.node_name)
        self._find_node(timeline)
        if scheduled.status == "False":
            return  # A lost status update left the old condition, whose time is not the binding's.
        if late and scheduled is _ABSENT and pod.status.phase == "Pending":
            timeline.bound = timeline.created  # Born with a node: a binding would have set the condition.
        else:
            timeline.bound = self._stamp(timeline, "bound", scheduled.last_transition_time, late)
        self._sample(timeline, metrics.BOUND, timeline.created, timeline.bound)
        self._sample(timeline, metrics.SCHEDULING, timeline.ungated or timeline.created, timeline.bound)
        if timeline.attempted is not None:
            timeline.clamp_attempts()
            self._sample(timeline, metrics.PROVISIONING_BOUND, timeline.scheduled, timeline.bound)

    def _become_ready(self, timeline: Timeline, ready: PodCondition, late: bool) -> None:
        if not (timeline.pool and timeline.node):
            self._find_node(timeline)
            timeline.pool_learned_late = bool(timeline.pool)
        timeline.ready = self._stamp(timeline, "ready", ready.last_transition_time, late)
        self._sample(timeline, metrics.STARTUP, timeline.created, timeline.ready)
        if timeline.attempted is not None:
            timeline.clamp_attempts()
            self._sample(timeline, metrics.PROVISIONING_STARTUP, timeline.scheduled, timeline.ready)
        self._end(timeline, "ready")

    def _end(self, timeline: Timeline, outcome: Outcome) -> None:
        now = self._cluster.now
        if not timeline.node:
            _keep_refusal(timeline)
        timeline.outcome, timeline.waiting_for, timeline.version = outcome, "", ""
        if timeline.ready is None:
            timeline.ended = now
        if timeline.first_seen is not None:
            timeline.counted, timeline.unbound_until = now, timeline.unbound_until or now
        if timeline.sampled:
            self._measurements.count(metrics.OUTCOMES, outcome)
            sample = Sample(timeline, now)
            self._history.add(sample, now)
            self.ended.append(timeline.uid)
            self._sample_phases(timeline, sample.marks)
        if timeline.series:
            self._labels.end(timeline)

    def _sample_phases(self, timeline: Timeline, marks: list[float]) -> None:
        """A counter cannot take a sample back for a late attempt, so here kube-scheduler's word divides the wait."""
        observe, series = self._measurements.observe, timeline.series
        start, ungated, _, bound, running, end = marks
        if timeline.ready is None:
            observe(metrics.NEVER_READY, end - start, timeline.outcome, extra=series)
        refused = timeline.refused or timeline.first_seen
        queued = min(max(refused, ungated), bound) if refused else bound
        steps = timeline.start_marks(bound, running) if timeline.sandbox else (running, running, running)
        for phase, stop in zip(metrics.PHASES, (ungated, queued, bound, *steps, running, end), strict=True):
            if stop > start:
                observe(metrics.PHASE, stop - start, phase, extra=series)
                start = stop

    def _stamp(self, timeline: Timeline, name: str, moment: datetime | None, late: bool) -> float | None:
        now = self._cluster.now
        if not late:
            return now
        if moment is None:
            return None
        stamp = moment.timestamp()
        floor = max([timeline.created, *filter(None, (timeline.first_seen, timeline.ungated, timeline.bound))])
        if timeline.sampled and stamp < floor - MOST_BEHIND:
            timeline.sampled, timeline.skewed = False, name
            self._measurements.count(metrics.SKEWED, name)
        return max(floor, min(stamp, now))

    def _sample(self, timeline: Timeline, metric: Metric, start: float | None, end: float | None) -> None:
        if timeline.sampled and start is not None and end is not None:
            self._measurements.observe(metric, end - start, timeline.pool, extra=timeline.series)

    def _find_node(self, timeline: Timeline) -> None:
        node = self._cluster.named(Node, timeline.node)
        timeline.pool = pool_name(node.metadata.labels) if node else ""
        launch = self._launches.get(node.metadata.uid) if node and timeline.launch is None else None
        if launch and launch.overlaps(timeline.created):
            timeline.launch = launch
            self._follow_launch(timeline)


def _keep_refusal(timeline: Timeline) -> None:
    if timeline.first_seen or timeline.refused:
        timeline.refusal = _refusal(timeline.waiting_for)


@lru_cache(maxsize=256)
def _refusal(message: str) -> str:
    """Without what it says of preemption, which doubles its length. The cache lets replicas share one string."""
    return message.partition(" preemption: ")[0].removesuffix(" no new claims to deallocate,")


def _terminal_outcome(pod: Pod) -> Outcome:
    # The kubelet gives a terminal phase to every pod that it stops, so a deleted pod did not succeed or fail.
    if pod.metadata.deletion_timestamp is not None:
        return "deleted"
    return "succeeded" if pod.status.phase == "Succeeded" else "failed"
