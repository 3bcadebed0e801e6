"""The page, `explain` and `decisions` against real Kafka and real workers."""

import signal
from copy import copy

import orjson
import pytest

from streams.measure.timeline import KEPT_AFTER_DELETION
from tests.support.archive import api
from tests.support.kafka import Broker, Deployment
from tests.support.processes import background, eventually, get, podledger
from tests.support.sample import sample
from tests.support.story import Story, node, pod, when
from tests.support.workers import Worker


def view(worker, path, token="s3cret"):
    status, body = get(worker.port, f"/api/v1/{path}", {"Authorization": f"Bearer {token}"})
    assert status == 200, body
    return orjson.loads(body) | {"ageSeconds": 0}


def publish(kafka, cluster, story):
    kafka.publish(cluster, [copy(record) for record in story.records])


def test_any_worker_answers_for_any_cluster_and_a_successor_gives_the_same_charts(kafka):
    for cluster in ("east", "west"):
        publish(kafka, cluster, sample())
    env = {"PODLEDGER_TOKEN": "s3cret"}
    with Worker(kafka, env=env) as first, Worker(kafka, env=env) as second:

        def each_owns_one_and_answers_for_both():
            for worker in (first, second):
                assert len({dict(labels).get("cluster") for _, labels in worker.scrape()} - {None}) == 1
                assert view(worker, "clusters")["clusters"] == ["east", "west"]
            answers = [
                [view(worker, f"overview?cluster={name}") for name in ("east", "west")] for worker in (first, second)
            ]
            assert answers[0] == answers[1]
            assert all(answer["proposals"]["count"] and not answer["advice"] for answer in answers[0])
            return all(answer["now"].startswith("2026-01-01T00:01:40") for answer in answers[0]) and answers[0]

        before = eventually(each_owns_one_and_answers_for_both)
        assert [len(answer["series"]["points"]) for answer in before] == [2, 2]
        assert [get(first.port, path)[0] for path in ("/", "/api/v1/nodes", "/healthz", "/metrics")] == [
            401,
            401,
            200,
            200,
        ]
        second.stop()
        eventually(lambda: [view(first, f"overview?cluster={name}") for name in ("east", "west")] == before)


def test_explain_and_decisions_read_kafka_also_for_pods_that_the_tables_have_forgotten(kafka):
    story = Story(twin=False)
    for record in sample().records[1:]:
        story.tell(record)
    story.see(100.5, pod("gone-0", created=100)).delete(100.5, pod("gone-0", created=100))
    for index in range(KEPT_AFTER_DELETION):
        story.delete(101, pod(f"filler-{index}"))
    story.delete(101, node("kept")).see(101, node("kept", uid="successor", created=101))
    publish(kafka, "test", story.until(102))

    def explained(*arguments):
        result = podledger("explain", *arguments, "-o", "json", *kafka.flags)
        assert "WARNING" not in result.stderr
        return orjson.loads(result.stdout)

    # No worker has run, so this comes from the log.
    from_log = explained("pod", "big")["pods"]
    with (
        background("decisions", "--follow", "--kind", "unschedulable", *kafka.flags) as reflector,
        Worker(kafka) as worker,
    ):
        eventually(lambda: view(worker, "overview")["now"].startswith("2026-01-01T00:01:42"))
        eventually(lambda: "default/huge" in reflector.output)
        assert "nomination" not in reflector.output
        for hint, uid in (({}, "successor"), ({"at": when(50)}, "uid-kept"), ({"uid": "uid-kept"}, "uid-kept")):
            assert api(worker, "node", name="kept", **hint)["nodes"][0]["uid"] == uid
        forgotten = api(worker, "pod", name="default/db-0", uid="first", at=when(10))["pods"]
        assert [(found["uid"], found["deleted"]) for found in forgotten] == [("second", False), ("first", True)]
        searched = [api(worker, "search", q="gone-0", **period)["pods"]["total"] for period in ({}, {"window": "1h"})]
        assert searched == [0, 1]
    assert explained("pod", "big")["pods"] == from_log
    assert explained("pod", "app")["pods"][0]["workload"] == "ReplicaSet/app"
    assert [row["kind"] for row in from_log[0]["decisions"]] == ["nomination"]
    assert [found["uid"] for found in explained("pod", "db-0")["pods"]] == ["second"]
    assert [found["uid"] for found in explained("pod", "db-0", "--all")["pods"]] == ["second", "first"]
    assert explained("node", "spare")["nodes"][0]["decisions"][-1]["status"] == "proposed"

    listed = podledger("decisions", "-o", "jsonl", "--since", "2026-01-01T00:01:00", *kafka.flags).stdout
    expected = [row for row in kafka.rows("decisions") if row["at"] >= "2026-01-01T00:01:00"]
    assert [orjson.loads(line) for line in listed.splitlines()] == expected != []
    assert "no cluster x. It has test." in podledger("decisions", "--cluster", "x", *kafka.flags, check=False).stderr


@pytest.mark.servers
def test_while_kafka_is_away_the_page_gives_the_cause_that_the_worker_logs(tmp_path):
    with Broker(tmp_path) as broker, Worker(Deployment(broker.address, 1), "--session-timeout", "3") as worker:
        eventually(lambda: worker.ready)
        broker.stop(signal.SIGKILL)
        cause = f"Cannot reach Kafka at {broker.address}."
        eventually(lambda: cause in view(worker, "clusters").get("cause", "") and cause in worker.output)
