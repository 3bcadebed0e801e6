"""Which Events are written, when, and how often."""

import asyncio
import re
import time

import pytest

from podledger.events.advice import advice
from podledger.events.backlog import CAPACITY, Backlog
from podledger.events.publisher import event_publisher
from producers.watcher.api import connect
from producers.watcher.kinds import RBAC_RULES
from streams.kafka.topics import ensure_topics
from streams.log.decisions.base import PodRef
from streams.log.decisions.provisioning import Nomination, Unschedulable
from streams.log.records import encode
from streams.log.times import timestamp
from streams.tasks import together
from tests.support.processes import podledger
from tests.support.story import T0


def header(name, at, namespace="default"):
    pod = PodRef(namespace=namespace, name=name, uid=f"uid-{name[:20]}")
    return {"v": 1, "id": f"{name}-{at}", "cluster": "test", "at": timestamp(at), "pod": pod}


def nomination(name, at=T0, node="a", namespace="default"):
    return Nomination(**header(name, at, namespace), node=node)


def written(*decisions, until=600):
    """Each decision arrives at its own time. Returns when which Event is written."""
    backlog, waiting, found = Backlog(), list(decisions), []
    for step in range(until * 10):
        now = T0 + step / 10
        while waiting and waiting[0].at.timestamp() <= now:
            backlog.add(advice(waiting.pop(0)), now)
        while event := backlog.take(now):
            backlog.written(event)
            found.append((step / 10, event.name))
    return found


def test_the_eleventh_nomination_of_a_burst_is_late_and_not_lost():
    found = written(*(nomination(f"p{n}") for n in range(20)))
    assert [name for _, name in found] == [f"p{n}" for n in range(20)]
    assert [at for at, _ in found[:10]] == [0] * 10 and 2 <= found[-1][0] <= 2.2


def test_the_same_advice_is_not_repeated_for_two_minutes_but_a_changed_target_is_told():
    decisions = [nomination("p", T0 + at, node) for at, node in ((0, "a"), (10, "b"), (119, "a"), (120, "a"))]
    assert [at for at, _ in written(*decisions)] == [0, 10, 120]


def test_a_flood_of_nominations_is_bounded_and_hides_no_warning():
    refusal = Unschedulable(**header("giant", T0), reason="resources", detail="too large")
    found = written(*(nomination(f"p{n}") for n in range(5000)), refusal)
    assert (0, "giant") in found and len(found) <= CAPACITY and found[-1][0] <= 60


@pytest.mark.parametrize("age", [61, 86_400, -3600])
def test_a_decision_that_is_not_of_the_present_is_skipped(age):
    backlog = Backlog()
    backlog.add(advice(nomination("p", T0 - age)), T0)
    assert backlog.take(T0) is None


def test_an_event_has_the_same_valid_name_for_every_publisher():
    longest = "a" * 235 + "-" + "b" * 17
    first, second, other = (
        advice(row).event()["metadata"]["name"]
        for row in (nomination(longest), nomination(longest, T0 + 1), nomination(longest, node="b"))
    )
    assert first == second != other
    assert re.fullmatch(r"a+\.[0-9a-f]{16}", first) and len(first) <= 253


def test_only_new_readable_decisions_of_the_one_cluster_are_written_and_once(control_plane, kafka, caplog):
    connection, now = kafka.connection, time.time()

    def names():
        ours = [event for event in control_plane.list("Event") if event["source"].get("component") == "podledger"]
        return sorted(event["involvedObject"]["name"] for event in ours)

    async def send(*values, cluster=b"test"):
        async with connection.producer() as producer:
            for value in values:
                await producer.send_and_wait(connection.topic("decisions"), value, cluster, partition=0)

    async def decide():
        await send(encode(nomination("of-another-cluster", now)), cluster=b"other")
        rows = [nomination("replayed", now - 3600), nomination("lost", now, namespace="deleted")]
        await send(b"{", *map(encode, [*rows, nomination("new", now), nomination("last", now)]))
        while "last" not in await asyncio.to_thread(names):
            await asyncio.sleep(0.1)

    async def run():
        await ensure_topics(connection)
        await send(encode(nomination("earlier", now)))
        async with (
            connect(control_plane.kubeconfig) as api,
            event_publisher(api, connection, "test") as one,
            event_publisher(api, connection, "test") as two,
        ):
            await asyncio.wait_for(together(one.run(), two.run(), decide()), 60)

    asyncio.run(run())
    assert names() == ["last", "new"]
    assert "Skipping a decision" in caplog.text and "409" not in caplog.text


def test_a_missing_permission_is_named_at_the_start(control_plane, kafka):
    read_only = control_plane.restricted_kubeconfig(RBAC_RULES)
    result = podledger("watch", "--publish-events", "--kubeconfig", read_only, *kafka.flags, check=False)
    assert result.returncode == 1 and "create events" in result.stderr and "Traceback" not in result.stderr


def test_a_recording_has_no_decisions_to_publish(tmp_path):
    result = podledger("watch", "--publish-events", "--out", tmp_path / "log.jsonl", check=False)
    assert result.returncode == 2 and "cannot go with --out" in result.stderr
