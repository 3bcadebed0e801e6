import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podledger.replay.folding import fold, remaining
from producers.files.notes import Notes
from producers.files.recordings import find_recordings
from streams.log.records import encode
from streams.measure import tracker
from streams.measure.timeline import KEPT_AFTER_DELETION
from streams.state.tombstones import CHUNK, MOST_TOMBSTONES
from streams.views.pods import published_row
from tests.support.story import DISRUPTED, T0, Story, bound, condition, node, owner, pending, pod, running, when

DECISION = "karpenter_pods_scheduling_decision_duration_seconds"
BOUND = "karpenter_pods_bound_duration_seconds"
STARTUP = "karpenter_pods_startup_duration_seconds"
PROVISIONING_BOUND = "karpenter_pods_provisioning_bound_duration_seconds"
PROVISIONING_STARTUP = "karpenter_pods_provisioning_startup_duration_seconds"
UNDECIDED = "karpenter_pods_provisioning_scheduling_undecided_time_seconds"
UNBOUND = "karpenter_pods_unbound_time_seconds"
PROVISIONING_UNBOUND = "karpenter_pods_provisioning_unbound_time_seconds"
UNSTARTED = "karpenter_pods_unstarted_time_seconds"
PROVISIONING_UNSTARTED = "karpenter_pods_provisioning_unstarted_time_seconds"
GAUGES = (UNDECIDED, UNBOUND, PROVISIONING_UNBOUND, UNSTARTED, PROVISIONING_UNSTARTED)
STAMPS = ("created", "first_seen", "attempted", "scheduled", "bound", "ready")
UNSCHEDULABLE = condition("PodScheduled", "False", 1, "Unschedulable")


def stamps(story, name):
    values = (getattr(story.timeline(name), stamp) for stamp in STAMPS)
    return tuple(None if value is None else round(value - T0, 6) for value in values)


def observed(story, histogram):
    return story.metric(f"{histogram}_count"), story.metric(f"{histogram}_sum")


def gauges(story):
    return {name: value for name in GAUGES if (value := story.metric(name)) is not None}


def test_a_pod_gets_six_stamps_and_one_sample_of_each_latency():
    story = Story(node("a")).see(1.5, pod("p", created=1)).see(2, pending("p", created=1))
    story.see(7, bound("p", "a", 7)).see(12, running("p", "a", 7, 12))

    assert stamps(story, "p") == (1.5, 2, 3, 3, 7, 12)
    sums = [observed(story, name) for name in (DECISION, BOUND, PROVISIONING_BOUND, STARTUP, PROVISIONING_STARTUP)]
    assert sums == [(1, 1), (1, 5.5), (1, 4), (1, 10.5), (1, 9)]
    assert story.metric(f"{STARTUP}_count", nodepool="default", cluster="test") == 1
    assert gauges(story) == {}


def test_gauges_follow_the_wait():
    story = Story(node("a")).see(0, pending("p")).until(0.5)
    assert gauges(story) == {UNDECIDED: 0.5, UNBOUND: 0.5, UNSTARTED: 0.5}
    assert story.metric("karpenter_pods_unbound_duration_seconds", name="p", namespace="default") == 0.5
    assert gauges(story.until(4)) == {UNBOUND: 4, PROVISIONING_UNBOUND: 3, UNSTARTED: 4, PROVISIONING_UNSTARTED: 3}
    assert gauges(story.see(5, bound("p", "a", 5)).until(8)) == {UNSTARTED: 8, PROVISIONING_UNSTARTED: 7}


def test_buckets_reach_600_seconds():
    story = Story(node("a")).see(0, pending("p")).see(46, bound("p", "a", 46))

    buckets = [story.metric(f"{PROVISIONING_BOUND}_bucket", le=edge) for edge in ("40", "50", "600")]
    assert buckets == [0, 1, 1]


def test_decision_latency_includes_the_batch_window():
    story = Story(node("a"), batchIdle=1.2).see(0, pending("p")).until(5)

    assert observed(story, DECISION) == (1, 1.2)


@pytest.mark.parametrize("missing", [{}, {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "no"}}]}])
def test_a_failed_pass_is_a_decision(missing):
    story = Story(*[node("a")] if missing else []).see(0, pending("p", spec=missing)).until(35)

    assert stamps(story, "p") == (0, 0, 1, None, None, None)
    assert observed(story, DECISION) == (1, 1)
    assert gauges(story) == {UNBOUND: 35, UNSTARTED: 35}


def test_a_pod_that_binds_before_any_pass_has_no_decision():
    story = Story(node("a")).see(0, pending("p")).see(0.5, bound("p", "a")).until(5)

    assert stamps(story, "p") == (0, 0, None, None, 0.5, None)
    assert story.metric(f"{DECISION}_count") is None
    assert gauges(story) == {UNSTARTED: 5}


def test_a_later_failure_hides_the_provisioning_gauges_but_keeps_the_stamp():
    picky = {"spec": {"nodeSelector": {"disk": "fast"}}}
    story = Story(node("a", labels={"disk": "fast"}, pool=None)).see(0, pending("p", **picky))
    assert PROVISIONING_UNBOUND in gauges(story.until(2))
    assert gauges(story.see(5, node("a", pool=None)).until(15)).keys() == {UNBOUND, UNSTARTED}
    assert gauges(story.see(16, node("a", labels={"disk": "fast"}, pool=None)).until(22))[PROVISIONING_UNBOUND] == 21

    story.see(30, bound("p", "a", 30, **picky))
    assert (observed(story, DECISION), observed(story, PROVISIONING_BOUND)) == ((1, 1), (1, 29))


def test_every_pod_of_a_pass_is_stamped_wherever_it_lands():
    story = Story(node("full"), running("filler", "full", cpu="4"), node("unmanaged", cpu="3", pool=None))
    story.see(0, *(pending(name, cpu="3") for name in "abc")).until(2)

    assert [stamps(story, name)[2:4] for name in "abc"] == [(1, 1)] * 3
    assert len({story.timeline(name).target for name in "abc"}) == 3


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_pod_that_ends_without_readiness_is_counted_and_gives_no_startup_sample(phase):
    story = Story(node("a")).see(0, pending("p")).see(2, bound("p", "a", 2))
    story.see(9, pod("p", node="a", phase=phase, conditions=[condition("Ready", "False", None)]))

    assert story.metric(f"{STARTUP}_count") is None
    assert gauges(story) == {}
    assert story.metric("podledger_pods_outcomes_total", outcome=phase.lower()) == 1


def test_moving_a_bound_pod_in_a_pass_stamps_nothing():
    story = Story(node("a"), node("b")).see(0, pod("p")).see(5, bound("p", "a", 5))
    story.see(59, node("a", taints=[DISRUPTED])).see(70, running("p", "a", 5, 70))

    assert story.decided("nomination", node="b")
    assert stamps(story, "p") == (0, None, None, None, 5, 70)
    assert story.metric(f"{PROVISIONING_BOUND}_count") is None


@pytest.mark.parametrize(("phase", "left"), [("Failed", set()), ("Pending", {UNSTARTED})])
def test_a_node_name_ends_the_wait_although_the_condition_stays_false(phase, left):
    story = Story(node("a")).see(1, pending("p", 1))
    story.see(1.5, pod("p", node="a", phase=phase, conditions=[UNSCHEDULABLE])).until(100)

    assert gauges(story).keys() == left
    assert story.metric(f"{BOUND}_count") is None
    assert len(story.triggers) == 1


def test_deleting_a_pending_pod_removes_its_series():
    story = Story().see(0, pending("p")).delete(3, pending("p"))

    assert gauges(story) == {}
    assert story.timeline("p").outcome == "deleted"


def test_binding_is_sampled_when_it_happens_even_if_the_pod_never_starts():
    story = Story(node("a")).see(0, pod("p")).see(5, bound("p", "a", 5)).delete(90, bound("p", "a", 5))

    assert observed(story, BOUND) == (1, 5)


@pytest.mark.parametrize("first_deleted_at", [400, 503, None])
def test_a_reused_name_is_another_pod(first_deleted_at):
    first, second = {"uid": "uid-first"}, {"uid": "uid-second", "created": 500}
    events = [
        (0, "see", pod("db-0", **first)),
        (10, "see", running("db-0", "a", **first)),
        (500, "see", pod("db-0", **second)),
        (507, "see", running("db-0", "a", **second)),
        *([(first_deleted_at, "delete", running("db-0", "a", **first))] if first_deleted_at else []),
    ]
    story = Story(node("a"))
    for at, verb, found in sorted(events, key=lambda event: event[0]):
        getattr(story, verb)(at, found)

    assert observed(story, STARTUP) == (2, 17)
    assert story.timeline("second").deleted is None


def test_two_waiting_pods_of_one_name_give_one_series():
    story = Story().see(0, pod("db-0", uid="first")).see(5, pod("db-0", uid="second")).until(7)

    assert story.metric(UNBOUND) == 2
    assert story.metric("podledger_pods_waiting", state="unbound") == 2


def test_a_restarted_watcher_counts_nothing_again_and_counts_the_gap_once():
    story = Story(node("a"), twin=False).see(1, *(pod(f"p{n}") for n in range(100)))
    ready = [running(f"p{n}", "a", 2, 4, cpu="1m") for n in range(100)]
    in_the_gap = running("new", "a", created=20, bound_at=22, ready_at=26)
    story.see(4, *ready)
    for at in (60, 120):
        story.mark(at, "START").list(at, "Node", node("a")).list(at, "Pod", *ready, in_the_gap)

    assert observed(story, STARTUP) == (101, 306)
    assert stamps(story, "new") == (20, None, None, None, 22, 26)
    assert story.metric("operator_node_status_condition_transitions_total") == 1


def test_a_pod_that_started_before_the_log_gives_no_samples():
    flapping = pod("flapping", node="a", phase="Running", created=-900, conditions=[condition("Ready", "False", -5)])
    story = Story(node("a"), running("old", "a", -95, -90, created=-100), flapping)
    story.see(8, running("flapping", "a", -890, 8, created=-900))

    assert stamps(story, "old") == (-100, None, None, None, -95, -90)
    assert [story.metric(f"{name}_count") for name in (BOUND, STARTUP)] == [None, None]


def test_gated_time_is_not_charged_to_the_scheduler():
    gate = {"spec": {"schedulingGates": [{"name": "quota"}]}}
    gated = [condition("PodScheduled", "False", 0, "SchedulingGated")]
    story = Story(node("a")).see(0, pod("p", conditions=gated, **gate)).until(599)
    assert story.metric("podledger_pods_oldest_waiting_seconds", state="gated") == 599
    story.see(600, pod("p", conditions=gated)).see(602, bound("p", "a", 602))

    assert observed(story, "podledger_pods_gated_duration_seconds") == (1, 600)
    assert observed(story, "podledger_pods_scheduling_duration_seconds") == (1, 2)
    assert story.triggers == []


def test_a_stamp_from_a_wrong_clock_is_counted_as_skew_and_not_sampled():
    story = Story(node("a")).see(110, running("p", "a", created=100, bound_at=100, ready_at=95), late=True)

    assert story.metric(f"{STARTUP}_count") is None
    assert story.metric("podledger_pods_clock_skew_total", stamp="ready") == 1
    assert stamps(story, "p")[-1] == 100


def test_a_quick_start_is_sampled_although_the_logs_clock_is_a_little_ahead_of_the_servers():
    story = Story(node("a")).see(12.9, pod("p", created=10))
    story.see(20, running("p", "a", created=10, bound_at=10, ready_at=10), late=True)

    assert observed(story, STARTUP) == (1, 0)
    assert story.metric("podledger_pods_clock_skew_total") is None


def test_a_whole_second_stamp_just_before_the_decision_is_zero():
    story = Story(node("a")).see(9.7, pending("p", 9, created=9)).until(10.7)
    story.see(12, bound("p", "a", 10), late=True)

    assert observed(story, DECISION) == (1, 1)
    assert observed(story, PROVISIONING_BOUND) == (1, 0)
    assert story.metric("podledger_pods_clock_skew_total") is None


def test_an_absent_stamp_learned_late_is_null():
    story = Story(node("a")).see(1, pod("p")).see(50, running("p", "a", None, None), late=True)

    assert stamps(story, "p") == (1, None, None, None, None, None)
    assert story.metric(f"{STARTUP}_count") is None
    assert gauges(story) == {}


def test_a_readiness_flap_changes_nothing():
    unready = pod("p", node="a", phase="Running", conditions=[condition("Ready", "False", 20)])
    story = Story(node("a")).see(0, pod("p")).see(5, running("p", "a")).see(20, unready)
    assert gauges(story) == {}

    assert observed(story.see(30, running("p", "a", 0, 30)), STARTUP) == (1, 5)


def test_old_events_neither_revive_a_deleted_pod_nor_unbind_a_live_one():
    early, late = pending("p", resourceVersion="99"), running("p", "a", resourceVersion="100")
    story = Story(node("a")).see(0, early).see(0.5, late).see(2, early)
    assert len(story.triggers) == 1

    story.delete(3, late).see(4, early, late).delete(5, late)
    assert observed(story, STARTUP) == (1, 0.5)
    assert not story.ledger.advice.cluster.pods


def test_only_a_complete_list_retires_a_pod():
    story = Story(pod("a"), pod("b")).mark(5, "LIST_START", kind="Pod").see(5, pod("a"), late=True)
    story.mark(6, "GAP").mark(6, "LIST_END", kind="Pod")
    assert story.timeline("b").deleted is None

    story.list(7, "Pod", pod("a"))
    assert (story.timeline("b").deleted - T0, story.timeline("b").inferred) == (7, True)
    assert story.timeline("a").deleted is None


def test_per_pod_gauges_are_capped_and_the_count_is_not():
    story = Story(twin=False)
    for number in range(10):
        story.see(number, pod(f"p{number}"))
    found = story.scrape(max_pods=3)

    assert {dict(labels)["name"] for name, labels in found if name.endswith("unbound_time_seconds")} == {
        "p0",
        "p1",
        "p2",
    }
    assert story.metric("podledger_pods_waiting", state="unbound") == 10
    assert story.metric("podledger_pods_oldest_waiting_seconds", state="unbound") == 9


def test_state_and_series_do_not_grow_with_history():
    story = Story(node("a"), twin=False)

    def churn(numbers):
        for number in numbers:
            job = {"ownerReferences": [owner("Job", f"j{number}")], "labels": {"job": f"j{number}"}}
            at = number / 1000
            story.see(at, running(f"p{number}", "a", **job)).delete(at, running(f"p{number}", "a", **job))
        return sum(
            len(rows)
            for fold in (story.ledger.measurement, story.ledger.advice)
            for rows in fold.tables.by_name.values()
        ), len(story.scrape())

    enough = max(MOST_TOMBSTONES + CHUNK, KEPT_AFTER_DELETION)
    assert churn(range(enough)) == churn(range(enough, 2 * enough))


STATES = st.sampled_from(["new", "pending", "bound", "running", "failed", "deleted"])


@settings(max_examples=120)
@given(st.lists(st.tuples(STATES, st.floats(0, 4), st.integers(-8, 8), st.booleans()), max_size=8))
def test_stamps_never_run_backwards_or_change_whatever_the_clocks_say(events):
    story, now, written = Story(node("a")), 10.0, (None,) * 6
    for state, pause, skew, late in events:
        now += pause
        at = int(now) + skew
        found = {
            "new": pod("p", created=at),
            "pending": pending("p", at, created=at),
            "bound": bound("p", "a", at, created=at),
            "running": running("p", "a", at, at - skew, created=at),
            "failed": pod("p", node="a", phase="Failed", created=at),
            "deleted": pod("p", deletionTimestamp=when(at)),
        }[state]
        story.delete(now, found) if state == "deleted" else story.see(now, found, late=late)
        current = stamps(story, "p")
        present = [stamp for stamp in current if stamp is not None]
        assert present == sorted(present)
        assert all(old in (None, new) for old, new in zip(written, current, strict=True))
        written = current
        phases = story.timeline("p").phases(T0 + now)
        assert min(phases.values()) >= 0

    assert all(value >= 0 for value in story.scrape().values())
    assert all(story.metric(f"{name}_count") in (None, 1) for name in (DECISION, BOUND, STARTUP))


def test_a_list_brings_back_what_a_restore_of_etcd_undeleted_and_counts_nothing_twice():
    story = Story(node("a")).see(1, pod("p", created=1)).see(2, running("p", "a", 2, 2, created=1))
    story.delete(3, running("p", "a"), node("a")).see(4, running("p", "a"), node("a"))
    assert not story.ledger.advice.cluster.pods

    story.list(5, "Node", node("a")).list(5, "Pod", running("p", "a"))
    assert list(story.ledger.advice.cluster.pods) == ["uid-p"]
    assert story.metric("operator_node_status_condition_count", name="a") == 1
    assert (story.timeline("p").deleted, story.metric(f"{STARTUP}_count")) == (None, 1)
    assert story.list(6, "Pod").timeline("p").deleted == T0 + 6


@pytest.mark.parametrize("deleted_since", [0, 5], ids=["remembered", "forgotten"])
def test_a_pod_that_a_restore_brings_back_has_one_row_and_one_sample(deleted_since, tmp_path, monkeypatch):
    monkeypatch.setattr(tracker, "KEPT_AFTER_DELETION", 3)
    kinds, back = ["Node", "Pod"], [running(name, "a", 2, 2, created=1) for name in ("stays", "goes")]
    story = Story(node("a")).list(0, "Node", node("a")).list(0, "Pod").see(2, *back).delete(3, *back)
    story.delete(4, *(pod(f"other-{number}", created=4) for number in range(deleted_since)))
    for second in range(5, 200, 5):
        story.mark(second, "HEARTBEAT", kinds=kinds)
    missed = running("missed", "a", 300, 300, created=299)
    story.mark(900, "START", kinds=kinds).list(900, "Pod", *back, missed).delete(901, back[1])
    log = tmp_path / "log.jsonl"
    log.write_bytes(b"".join(encode(record) + b"\n" for record in story.records))

    batches = list(fold(*find_recordings([log]), Notes()))

    rows = [row.name for batch in batches for row in batch.output.finished]
    rows += [row.name for row in remaining(batches[-1].view)]
    assert [name for name in rows if not name.startswith("other")] == ["stays", "goes", "missed"]
    assert story.metric(f"{STARTUP}_count") == 3


def test_a_creation_time_before_the_calendar_still_gives_a_row():
    story = Story(pod("p", creationTimestamp="0001-01-01T00:00:00+14:00"))

    assert published_row(story.timeline("p"), "c", T0)["createdAt"].startswith("1970")
