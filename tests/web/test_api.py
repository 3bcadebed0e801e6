import asyncio
import re
import threading
import time

import pytest

from podledger.explain.nodes import STATUSES
from podledger.web import api, views
from podledger.web.query import Query
from podledger.web.readings import Readings
from streams.log.times import MOST_LEAD
from tests.support.page import Site
from tests.support.processes import ROOT
from tests.support.sample import ready_after, sample
from tests.support.story import Story, node, restored, running


@pytest.fixture(scope="module")
def site():
    with Site(sample().ledger.view()) as serving:
        yield serving


def names(rows):
    return [row["name"] for row in rows]


def test_the_overview_counts_deleted_pods_and_waiting_ones(site):
    found = site.view("overview")
    assert found["latencies"]["startup"] == {"count": 5, "unfinished": 3, "p50": 30, "p90": 60, "p99": 60, "max": 60}
    assert [(point["at"][14:19], point["latencies"]["startup"]["p50"]) for point in found["series"]["points"]] == [
        ("00:20", 10),
        ("00:30", 7),
    ]
    assert [cause["oldest"]["state"] for cause in found["waiting"]["causes"]] == [
        "unschedulable",
        "nominated",
        "queued",
    ]
    assert found["nodes"] == {"count": 2, "price": 0.4, "priceEstimated": False}
    assert found["proposals"] == {"count": 1, "savings": 0.2, "priceEstimated": False}
    assert "pod-do-not-disrupt" in [row["reason"] for row in found["blockers"]]


def test_waiting_pods_come_oldest_first_with_phases_that_add_up_and_the_numbers_of_why(site):
    pods = site.view("pods")["pods"]
    assert [(pod["seconds"], sum(pod["phases"].values())) for pod in pods] == [(60, 60), (40, 40), (30, 30)]
    assert "64" in pods[0]["why"]


def test_lists_filter_sort_and_page(site):
    assert names(site.view("pods?state=nominated")["pods"]) == ["big"]
    assert [pod["uid"] for pod in site.view("pods?show=slowest&q=DEFAULT/db+statefulset")["pods"]] == [
        "first",
        "second",
    ]
    page = site.view("pods?offset=1&limit=1")
    assert (page["total"], names(page["pods"])) == (3, ["big"])
    assert names(site.view("nodes?sort=use")["nodes"]) == ["spare", "kept"]
    assert names(site.view("nodes?reason=pod-do-not-disrupt")["nodes"]) == ["kept"]
    assert names(site.view("nodes?status=proposed")["nodes"]) == ["spare"]
    assert site.view("search?q=default/StatefulSet/db")["pods"]["total"] == 2  # As the ranking names it.
    found = site.view("search?q=spare")
    assert (names(found["nodes"]["nodes"]), names(found["pods"]["pods"])) == (["spare"], ["mover"])


def test_a_node_has_its_use_its_blockers_and_the_pods_that_would_come_to_it(site):
    [kept] = site.view("node?name=kept")["nodes"]
    assert kept["cpu"] == {"requested": 1.1, "allocatable": 4}
    assert "default/guard" in next(c["detail"] for c in kept["causes"] if c["reason"] == "pod-do-not-disrupt")
    assert [(row["pod"]["name"], row["because"]) for row in kept["nominations"]] == [("mover", "spare can go")]


def test_proposals_have_their_moves_savings_and_launches(site):
    found = site.view("proposals")
    [plan], [launch] = found["disruptions"], found["launches"]
    assert (plan["nodes"], plan["savings"], plan["moves"][0]["node"]) == (["spare"], 0.2, "kept")
    assert (launch["instanceType"], launch["pods"]) == ("type-8", 1)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("pods?limit=501", 400, "limit"),
        ("pods?offset=-1", 400, "offset"),
        ("pods?q=" + "a" * 513, 400, "512"),
        ("nodes?sort=colour", 400, "name, use, price, since"),
        ("overview?window=1y", 400, "15m"),
        ("overview?since=tuesday", 400, "2026-03-01T09:00:00Z"),
        ("overview?since=2026-01-01T00:01Z&until=2026-01-01T00:00Z", 400, "not before"),
        ("overview?since=2026-02-01", 400, "after the log ends"),
        ("pods?label=team", 400, "KEY=VALUE"),
        ("pods?label=team%3Dshop", 400, "--pod-label team"),
        ("decision?id=0", 404, "No decision"),
        ("pod", 400, "name="),
        ("pod?name=default/none", 404, "default/none"),
        ("secrets", 404, "overview"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_told_why(site, path, status, cause):
    code, body = site.api(path)
    assert (code, cause in body["error"]) == (status, True)


def test_no_answer_depends_on_the_order_of_the_tables(site):
    ledger = restored(sample().ledger, seed=3)
    ledger.take()
    with Site(ledger.view()) as successor:
        for path in ("overview", "pods?show=newest", "nodes", "proposals", "node?name=kept", "pod?name=default/big"):
            assert successor.view(path) | {"ageSeconds": 0} == site.view(path) | {"ageSeconds": 0}


def test_an_answer_is_stale_when_the_log_is_old_or_a_watch_is(site, now):
    assert "watcher has stopped" in site.view("overview")["stale"]
    fresh, doubted = (
        Story(twin=False).until(now),
        Story(twin=False).mark(now, "HEARTBEAT", kinds=["Pod"], stale=["Pod"]),
    )
    with Site(fresh.ledger.view()) as one, Site(doubted.ledger.view()) as other:
        assert (one.view("overview")["stale"], other.view("overview")["stale"]) == (None, "the watch of Pod is stale")
    with Site(fresh.until(now + MOST_LEAD + 1).ledger.view()) as early:
        assert early.view("overview")["stale"] == "the log is ahead of the worker's clock"


def test_a_junk_quantity_does_not_break_the_views():
    story = Story(node("a", cpu="lots"), running("p", "a", cpu="some"), twin=False).until(60)
    with Site(story.ledger.view()) as site:
        assert site.view("nodes?sort=use")["nodes"][0]["cpu"] == {"requested": 0, "allocatable": 0}
        assert site.view("overview")["nodes"]["count"] == 1


def test_a_slow_view_does_not_hold_up_the_event_loop(site, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    monkeypatch.setitem(api.VIEWS, "overview", lambda *_: entered.set() or {"released": release.wait(60)})
    answers = []
    asking = threading.Thread(target=lambda: answers.append(site.view("overview")))
    asking.start()
    entered.wait(60)
    assert site.view("clusters")["clusters"] == ["test"]
    release.set()
    asking.join()
    assert answers[0]["released"]


def test_a_long_reading_gives_way_to_a_later_question():
    started, asked, order = threading.Event(), threading.Event(), []

    def week(reading):
        started.set()
        asked.wait(60)
        reading.check()
        order.append("week")
        return {}

    def hour(reading):
        asked.set()
        for _ in range(50):
            time.sleep(0.001)  # As a fetch does, this lets the other thread run.
            reading.check()
        order.append("hour")
        return {}

    async def both():
        readings = Readings()
        first = asyncio.create_task(readings.answer("week", week))
        await asyncio.to_thread(started.wait, 60)
        await asyncio.gather(readings.answer("hour", hour), first)

    asyncio.run(both())
    assert order == ["hour", "week"]


def test_a_weeks_overview_needs_no_reading():
    story = Story(node("kept"), twin=False)
    for day in range(9):
        ready_after(story, f"p{day}", day * 86400, 5 + day)
    found = views.overview(story.ledger.view(), Query({"window": "7d"}, archive=object()))
    assert [point["latencies"]["startup"]["max"] for point in found["series"]["points"]] == [*range(6, 14)]


def test_the_manual_names_every_view_field_and_status(site):
    manual = (ROOT / "docs/web.md").read_text()
    common, *parts = manual.partition("## API")[2].split("\n### ")
    sections = {part.partition("\n")[0]: part for part in parts}
    assert sections.keys() == {"clusters", *views.VIEWS}
    proposal = site.view("proposals")["disruptions"][0]["id"]
    for view in sections:
        found = site.view(f"{view}?q=a&id={proposal}&name={'kept' if view == 'node' else 'default/big'}")
        listed = f"{view.removesuffix('s')}s"
        fields = {*found, *(found[listed][0] if listed in ("pods", "nodes", "workloads") else ())}
        assert fields <= set(re.findall(r"`(\w+)`", common + sections[view] + sections.get(listed, ""))), view
    explained = (ROOT / "docs/explain.md").read_text()
    assert all(f"| `{status}` | {meaning} |" in explained for status, meaning in STATUSES.items())
