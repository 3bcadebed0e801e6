"""Faults that other watchers shipped, and others that a real API server cannot be told to have."""

import asyncio
import itertools
import threading
import time

import pytest

from producers.watcher import api as api_module
from producers.watcher import event_queue, freshness, reflector, watcher
from producers.writer import Interrupted
from streams.errors import UserError
from streams.log.objects import KINDS
from streams.log.records import MAX_RECORD_BYTES
from tests.support.processes import eventually
from tests.support.watching import BREAK, END, HANG, ScriptedApi, Watching, event, page, raw_pod

A, B = raw_pod("a", 900), raw_pod("b", 200)
EXPIRED = event("ERROR", {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"})


@pytest.fixture
def api(tmp_path, monkeypatch):
    monkeypatch.setattr(event_queue, "HEARTBEAT_SECONDS", 0.1)  # Most tests wait for one or more.
    with ScriptedApi(tmp_path) as server:
        yield server


def after(gate, *steps):
    """A watch's script that waits for the test."""
    gate.wait(60)
    yield from steps


def test_the_log_opens_with_complete_lists_and_nodes_come_before_pods(api):
    api.script([page(1000, A, next_page="more"), page(1000, B)])
    with Watching(api.kubeconfig) as watching:
        watching.until_fresh()
    start, markers = watching.records[0], [(record.type, record.kind) for record in watching.records]
    assert (start.type, set(start.kinds)) == ("START", set(KINDS))
    assert watching.changes() == [("ADDED", "a", True), ("ADDED", "b", True)]
    assert markers.index(("LIST_END", "Node")) < markers.index(("LIST_START", "Pod"))
    assert {"limit": "500", "continue": "more"} in [query for _, query in api.requests]
    assert watching.ledger().advice.cluster.coverage.unsynced_reason == ""


def test_a_quiet_cluster_still_has_heartbeats(api):
    with Watching(api.kubeconfig) as watching:
        before = watching.until_fresh().count("HEARTBEAT")
        watching.until(lambda: watching.count("HEARTBEAT") >= before + 2)


@pytest.mark.parametrize("websockets", [True, False], ids=["WebSocket", "plain"])
def test_a_silent_connection_is_reported_stale_and_resumed_from_the_last_version(api, monkeypatch, websockets):
    monkeypatch.setattr(api_module, "PLAIN_WATCH_SECONDS", 2)
    monkeypatch.setattr(reflector, "PING_SECONDS", 0.5)
    monkeypatch.setattr(freshness, "SILENCE_SECONDS", 2.5)
    api.websockets = websockets
    api.script([page(100)], [[event("ADDED", raw_pod("a", 101)), HANG], *[503] * 50])
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: len(api.watched()) > 1 and "Pod" in watching.stale())
        assert "Pod" in watching.ledger().advice.cluster.coverage.unsynced_reason
        api.watches.clear()
        watching.until_fresh()
    assert api.watched()[:2] == ["100", "101"]
    assert watching.count("LIST_START", "Pod") == 1


@pytest.mark.parametrize("expiry", [410, [EXPIRED]], ids=["status", "error line"])
def test_an_expired_version_leads_to_a_new_list_and_a_watch_from_its_version(api, expiry):
    api.script([page(100, A, B), page(1000, A)], [expiry])
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: api.watched()[1:] and watching.pods() == ["a"])
    assert api.watched()[:2] == ["100", "1000"]


def test_a_stop_that_comes_just_as_a_watch_fails_is_not_lost(api, monkeypatch):
    keep_listing = reflector.Reflector._keep_listing

    async def stopped_while_it_ends(self, rest):
        try:
            await keep_listing(self, rest)
        finally:
            if self.kind == "Pod":
                watching._task.cancel()
                for _ in range(50):  # Enough turns for the stop to come down to the reflector.
                    await asyncio.sleep(0)

    monkeypatch.setattr(reflector.Reflector, "_keep_listing", stopped_while_it_ends)
    api.script([page(100)], [[EXPIRED]])
    watching = Watching(api.kubeconfig)
    with watching:
        eventually(watching._task.cancelled)
    assert len(api.watched()) == 1


@pytest.mark.parametrize("failure", [410, 500, [EXPIRED], [END]], ids=["410", "500", "error line", "early end"])
def test_a_failure_that_lasts_is_retried_ever_more_slowly_and_logged_once(api, failure, caplog, monkeypatch):
    monkeypatch.setattr(reflector, "FIRST_BACKOFF", 0.05)
    api.script([page(100)], [failure] * 50)
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: len(api.watched()) >= 6)
    times = [at for at, query in api.requests if "watch" in query]
    for attempt in range(5):
        assert times[attempt + 1] - times[attempt] >= 0.025 * 2**attempt
    assert caplog.text.count("Retrying") == 1


def test_a_version_that_expired_during_an_outage_is_no_further_failure(api, caplog):
    api.script([page(100), page(1000, A)], [503, 503, [EXPIRED]])
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: watching.pods() == ["a"])
    assert caplog.text.count("Retrying") == 1


def test_a_server_that_asks_for_a_pause_gets_it(api):
    api.script([page(100)], [429])
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: len(api.watched()) == 2)
    assert api.requests[2][0] - api.requests[1][0] >= 1


def test_another_error_line_resumes_without_a_list(api):
    timeout = event("ERROR", {"kind": "Status", "code": 504, "message": "Too large resource version"})
    api.script([page(100)], [[event("ADDED", raw_pod("a", 101)) + timeout]])
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: api.watched()[1:] == ["101"] and watching.pods() == ["a"])
    assert watching.count("LIST_START", "Pod") == 1


def test_a_bookmark_advances_the_cursor_and_is_not_a_pod(api):
    empty = {"kind": "Pod", "metadata": {"resourceVersion": "900"}, "spec": {"containers": None}, "status": {}}
    api.script([page(100)], [[event("BOOKMARK", empty), END]])
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: api.watched()[1:] == ["900"])
    assert watching.changes() == []


def test_a_watch_resumes_from_the_version_of_the_list_and_not_of_its_items(api):
    api.script([page(1000, A, B)], [[BREAK]])
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: len(api.watched()) == 2)
    assert api.watched() == ["1000", "1000"]


def test_half_an_event_is_dropped_and_asked_for_again(api):
    first, second = event("ADDED", raw_pod("a", 101)), event("ADDED", raw_pod("b", 102))
    api.websockets = False
    api.script([page(100)], [[first[:9], first[9:] + second[:30], BREAK], [second]])
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: watching.pods() == ["a", "b"])
    assert api.watched()[:2] == ["100", "101"]


def test_a_list_that_breaks_off_retires_nothing_and_a_complete_one_does(api):
    api.script([page(1000, A, B)])
    with Watching(api.kubeconfig) as first:
        first.until_fresh()
    api.script([page(1100, A, next_page="more"), 500])
    with Watching(api.kubeconfig, after=first) as second:
        second.until(lambda: second.count("LIST_START", "Pod") == 2 and len(api.requests) >= 5)
        assert second.pods() == ["a", "b"]
        assert "Pod" in second.ledger().advice.cluster.coverage.unsynced_reason
        api.script([page(1200, A)])
        second.until_fresh()
    assert second.pods() == ["a"]
    assert [(timeline.name, timeline.inferred) for timeline in second.ledger().take().finished] == [("b", True)]


def test_a_list_whose_continuation_expires_begins_again(api):
    api.script([page(1000, B, next_page="more"), 410, page(1100, A)])
    with Watching(api.kubeconfig) as watching:
        watching.until_fresh()
    assert watching.pods() == ["a"]


def test_a_server_whose_history_went_back_is_listed_again(api):
    api.script([page(1000, A), page(300, B)], [[BREAK]])
    api.version = 300
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: api.watched() == ["1000", "300"] and watching.pods() == ["b"])


def test_another_cluster_at_the_same_address_is_refused_before_any_of_it_is_written(api):
    replaced = threading.Event()
    api.script([page(100, A)], [after(replaced, BREAK), [event("ADDED", raw_pod("stranger", 101))]])
    with pytest.raises(UserError, match="Another cluster has taken"), Watching(api.kubeconfig) as watching:
        watching.until_fresh()
        api.identity = "second"
        replaced.set()
        watching.until(lambda: False)
    assert watching.pods() == ["a"]


def test_a_backlog_is_late_and_a_busy_watch_is_live_again_once_past_it(api):
    def busy():
        yield b"".join(event("ADDED", raw_pod(f"old-{version}", version)) for version in range(101, 111))
        for version in itertools.count(111):
            api.version = version - 1
            yield event("ADDED", raw_pod(f"new-{version}", version))
            time.sleep(0.02)

    api.script([page(100)], [[BREAK], busy()])
    api.version = 110
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: any(not late for _, _, late in watching.changes()))
    assert [late for _, name, late in watching.changes() if name.startswith("old")] == [True] * 10


def test_a_pause_is_reported_stale_from_its_beginning_and_its_events_are_late(api):
    paused, resume = threading.Event(), threading.Event()
    api.script([page(100)], [after(paused, event("ADDED", raw_pod("a", 101)))])
    with Watching(api.kubeconfig) as watching:
        watching.until_fresh()
        watching._loop.call_soon_threadsafe(lambda: (paused.set(), resume.wait(2.5)))
        watching.until(watching.changes)
        watching.until_fresh()
    assert watching.changes() == [("ADDED", "a", True)]
    pairs = itertools.pairwise(watching.records)
    before = next(earlier for earlier, later in pairs if (later.observed_at - earlier.observed_at).total_seconds() > 2)
    assert set(before.stale) == set(KINDS)


def test_a_slow_log_holds_the_watch_back_and_loses_nothing(api, monkeypatch):
    monkeypatch.setattr(event_queue, "CAPACITY", 100_000)
    gate = threading.Event()
    flood = [event("ADDED", raw_pod(f"p{version}", version, padding="x" * 4000)) for version in range(101, 1101)]
    api.script([page(100)], [after(gate, *flood)])
    with Watching(api.kubeconfig) as watching:
        watching.until_fresh().flowing.clear()
        gate.set()
        watching.until(lambda: "Node" in watching.watcher.unready)
        time.sleep(reflector.LAG_SECONDS)  # An event that is held for less is not late.
        assert len(watching.watcher._queue._records) < 400
        api.version = 1100
        watching.flowing.set()
        watching.until(lambda: len(watching.changes()) == 1000)
        watching.until_fresh()
    assert [name for _, name, _ in watching.changes()] == [f"p{version}" for version in range(101, 1101)]
    assert watching.changes()[-1] == ("ADDED", "p1100", True)


def test_an_interrupted_log_starts_over_with_complete_lists(api):
    api.script([page(100, A, B), page(1000, A)])
    with Watching(api.kubeconfig) as watching:
        watching.until_fresh().failure = Interrupted("Kafka did not take the records")
        watching.until(lambda: watching.count("START") == 2)
        watching.until_fresh()
    assert watching.pods() == ["a"]


def test_a_write_that_keeps_failing_is_tried_ever_less_often(api, monkeypatch):
    starts = []

    async def refuse(self, records):
        starts.append(time.monotonic())
        raise Interrupted("Kafka did not take the records")

    monkeypatch.setattr(Watching, "write", refuse)
    monkeypatch.setattr(watcher, "FIRST_PAUSE", 0.1)
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: len(starts) >= 5)
    pauses = [later - earlier for earlier, later in itertools.pairwise(starts[:5])]
    assert all(pause >= least for pause, least in zip(pauses, (0, 0.1, 0.2, 0.4), strict=True))


UNREADABLE = {
    "wrong type": {"spec": {"priority": "CANARY"}},
    "oversized": {"spec": {"nodeSelector": {"key": "x" * MAX_RECORD_BYTES}}},
}


@pytest.mark.parametrize("fields", UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_object_is_named_and_kept_in_part_and_its_kind_stays_fresh(api, fields, caplog):
    bad, mend = raw_pod("a", 1001, **fields), threading.Event()
    lines = event("MODIFIED", bad) + event("ADDED", raw_pod("b", 1002))
    mended = after(mend, event("MODIFIED", raw_pod("a", 1101)))
    api.script([page(1000, A), page(1100, bad, raw_pod("b", 1002))], [[lines, EXPIRED], mended])

    def faults():
        found = [record.object for record in watching.records if record.object]
        return [bool(pod.metadata.unreadable) for pod in found if pod.metadata.name == "a"]

    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: watching.count("LIST_END", "Pod") == 2)
        assert watching.until_fresh() and watching.pods() == ["a", "b"]
        mend.set()
        watching.until(lambda: faults() == [False, True, True, False])
    assert caplog.text.count("Cannot read all of Pod 'default/a'") == 1
    assert "CANARY" not in caplog.text + watching.text()


def test_a_large_object_is_read_if_the_fields_that_are_kept_fit(api):
    api.script([page(100)], [[event("ADDED", raw_pod("a", 101, padding="x" * MAX_RECORD_BYTES))]])
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: watching.pods() == ["a"])


@pytest.mark.parametrize(
    "line",
    [b"<html>\n", b'{"type":"ADDED","object":{"spec":7}}\n', b"[" * 100_000 + b"\n"],
    ids=["html", "no uid", "nested"],
)
def test_a_line_that_names_no_object_leads_to_a_new_list(api, line):
    api.script([page(100), page(1000, A)], [[line]])
    with Watching(api.kubeconfig) as watching:
        watching.until(lambda: watching.pods() == ["a"])
