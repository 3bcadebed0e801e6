"""The metrics that depend on the wall clock and on the worker, so that a replay has none of them."""

import time
from collections.abc import Iterable, Iterator

from streams.agents.spec import TIMELINES_AGENT
from streams.agents.worker import Worker
from streams.kafka.topics import SOURCES
from streams.state.measurements import Metric
from streams.views.cluster import ClusterView
from streams.views.samples import Series

_PLACE = ("agent", "topic", "partition")

LOG_AGE = Metric(
    "podledger_log_age_seconds",
    "gauge",
    "Since the last measured record: the watcher's silence plus lag. For a log that is ahead of the time, its lead.",
    ("cluster",),
)
ADVICE_LAG = Metric(
    "podledger_worker_advice_lag_seconds",
    "gauge",
    "How far the provisioner is behind the timelines agent, in the log's time.",
    ("cluster",),
)
READY = Metric("podledger_worker_ready", "gauge", "1 while the worker is in its groups and has restored its tables.")
PARTITIONS = Metric("podledger_worker_partitions", "gauge", "Partitions whose clusters the worker exports.")
TASKS = Metric("podledger_worker_tasks", "gauge", "Partitions on which the worker runs each agent.", ("agent",))
LAG = Metric("podledger_worker_lag_records", "gauge", "Records that an agent has not committed yet.", _PLACE)
LOST = Metric("podledger_worker_lost_records_total", "counter", "Records that retention removed unread.", _PLACE)
DEAD_LETTERS = Metric(
    "podledger_worker_dead_letters_total", "counter", "Source records that were set aside.", ("cause", "partition")
)
WEBHOOK_DELAY = Metric(
    "podledger_worker_webhook_delay_seconds",
    "gauge",
    "How long the oldest decision that the webhook's receiver has not taken has waited. Up to 1 if there is none.",
    ("partition",),
)
CONSOLIDATED = Metric(
    "podledger_worker_consolidated_cost_per_hour",
    "gauge",
    "The cost once waiting pods are placed and no node can go, with blockers kept or removed.",
    ("cluster", "blockers"),
)
BLOCKER_SAVINGS = Metric(
    "podledger_worker_blocker_savings_per_hour",
    "gauge",
    "How much lower the consolidated cost would be without this one blocker. A cluster has at most 50.",
    ("cluster", "reason", "name"),
)


def series(worker: Worker, clusters: Iterable[ClusterView]) -> Iterator[Series]:
    yield READY, (), worker.ready, ()
    yield PARTITIONS, (), len(worker.apps["sink"].tasks) if "sink" in worker.apps else 0, ()
    for view in clusters:
        if view.began:
            yield LOG_AGE, (view.name,), round(abs(time.time() - view.now), 3), ()
        if view.advice_lag is not None:
            yield ADVICE_LAG, (view.name,), round(view.advice_lag, 3), ()
        if found := worker.end_states.latest(view.name):
            yield CONSOLIDATED, (view.name, "kept"), found.end.cost.amount, ()
            yield CONSOLIDATED, (view.name, "removed"), found.without_any.amount, ()
            for blocker in found.tried:
                yield BLOCKER_SAVINGS, (view.name, blocker.reason, blocker.name), blocker.savings.amount, ()
    for number, since in worker.webhook.waiting_since.items() if worker.webhook else ():
        yield WEBHOOK_DELAY, (str(number),), round(max(time.time() - since, 0), 3), ()
    for name, app in worker.apps.items():
        yield TASKS, (name,), len(app.tasks), ()
        for number, task in app.tasks.items():
            if not (app.is_member and task.ready):
                continue
            for topic in app.agent.followed:
                yield LAG, (name, topic, str(number)), task.lag(topic), ()
                if topic in SOURCES:
                    yield LOST, (name, topic, str(number)), task.cursor.lost.get(topic, 0), ()
            for cause in ("malformed", "oversized", "newer_version") if app.agent is TIMELINES_AGENT else ():
                yield DEAD_LETTERS, (cause, str(number)), task.cursor.dead_letters.get(cause, 0), ()
