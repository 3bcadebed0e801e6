"""Pod latency metrics, under Karpenter's rules."""

from streams.state.measurements import Metric

BUCKETS = (
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5, 1.75,
    2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60, 120, 150, 300, 450, 600,
)  # fmt: skip

COARSE_BUCKETS = (0.5, 1, 2, 5, 10, 15, 20, 30, 40, 60, 120, 300, 600, 1800, 3600)


def _histogram(name: str, text: str, karpenter: bool = True) -> Metric:
    aliases = (f"karpenter_pods_{name}",) if karpenter else ()
    return Metric(f"podledger_pods_{name}", "histogram", text, ("nodepool",), BUCKETS, aliases)


def _gauge(name: str, text: str, *also: str) -> Metric:
    aliases = tuple(f"karpenter_pods_{alias}" for alias in (name, *also))
    return Metric(f"podledger_pods_{name}", "gauge", text, ("name", "namespace"), karpenter=aliases)


DECISION = _histogram("scheduling_decision_duration_seconds", "From first seen provisionable to the first pass.")
BOUND = _histogram("bound_duration_seconds", "From creation to binding.")
PROVISIONING_BOUND = _histogram("provisioning_bound_duration_seconds", "From first placed by a pass to binding.")
STARTUP = _histogram("startup_duration_seconds", "From creation to first Ready.")
PROVISIONING_STARTUP = _histogram("provisioning_startup_duration_seconds", "From first placed to first Ready.")
GATED = _histogram("gated_duration_seconds", "From creation to the removal of the last scheduling gate.", False)
SCHEDULING = _histogram("scheduling_duration_seconds", "From creation to binding, less the time gated.", False)
RECENT_STARTUP = Metric(
    "podledger_pods_startup_recent_seconds",
    "summary",
    "From creation to first Ready. The quantiles are of the last 10 minutes.",
    ("quantile",),
    karpenter=STARTUP.karpenter,
)
PHASES = ("gated", "queued", "capacity", "creating", "sandbox", "init", "image", "readiness")
PHASE = Metric(
    "podledger_pods_phase_duration_seconds",
    "histogram",
    "Time in each phase that a pod passed through, once its wait has ended.",
    ("phase",),
    COARSE_BUCKETS,
)
NEVER_READY = Metric(
    "podledger_pods_never_ready_duration_seconds",
    "histogram",
    "From creation to the end of a wait that ended without Ready.",
    ("outcome",),
    COARSE_BUCKETS,
)
LABELLED = (DECISION, BOUND, PROVISIONING_BOUND, STARTUP, PROVISIONING_STARTUP, GATED, SCHEDULING, PHASE, NEVER_READY)
"""The histograms that `--pod-label` adds to."""

OBJECTIVES = (5, 10, 15, 20, 30, 40, 60, 120, 300, 600)  # Each is an edge of both sets of buckets.
OVERDUE = Metric("podledger_pods_overdue", "gauge", "Pods that wait now, and have for over `seconds`.", ("seconds",))

UNDECIDED = _gauge("provisioning_scheduling_undecided_time_seconds", "Since first seen provisionable, until a pass.")
UNBOUND = _gauge("unbound_time_seconds", "Since creation, until binding.", "unbound_duration_seconds")
PROVISIONING_UNBOUND = _gauge("provisioning_unbound_time_seconds", "Since first placed by a pass, until binding.")
UNSTARTED = _gauge("unstarted_time_seconds", "Since creation, until first Ready.")
PROVISIONING_UNSTARTED = _gauge("provisioning_unstarted_time_seconds", "Since first placed, until first Ready.")

WAITING_PODS = Metric("podledger_pods_waiting", "gauge", "Pods that wait, uncapped. States overlap.", ("state",))
OLDEST = Metric("podledger_pods_oldest_waiting_seconds", "gauge", "The longest wait in each state.", ("state",))
OUTCOMES = Metric("podledger_pods_outcomes_total", "counter", "Pods by how their wait ended.", ("outcome",))
SKEWED = Metric("podledger_pods_clock_skew_total", "counter", "Stamps that ran back by over 3 s.", ("stamp",))
