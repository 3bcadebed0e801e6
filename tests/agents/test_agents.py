"""Where the agents run changes no result, and measurement never depends on advice."""

import asyncio
import functools
from contextlib import ExitStack

import orjson
import pytest

from producers.simulator.offline import closed_loop
from producers.simulator.scenarios import demo
from producers.simulator.simulation import Simulation
from streams.advise.provisioning.provisioner import Provisioner
from streams.agents.status import status
from streams.kafka.reader import read_view
from streams.ledger import Ledger
from streams.measure.timeline import KEPT_AFTER_DELETION
from tests.agents.hindered_worker import hindered_pass
from tests.support.processes import eventually, get, podledger
from tests.support.story import Story, bound, node, nodepool, pending, running, total
from tests.support.workers import Worker, assert_live_equals_replay, replayed, still_open

STARTED = "podledger_pods_startup_duration_seconds_count"
PLACED = "podledger_pods_provisioning_startup_duration_seconds_count"
HINDERED = "tests.agents.hindered_worker"


@functools.cache
def demo_log():
    return [record for records, _ in closed_loop(Simulation(demo()), Ledger("c"), 200) for record in records]


def tasks(kafka):
    return asyncio.run(status(kafka.connection, "c"))[0][0].agents


@pytest.mark.parametrize("count", [1, 2, 3])
def test_workers_share_the_agents_of_one_cluster_with_no_option(kafka, count):
    def shared():
        owners = {name: task.worker for name, task in tasks(kafka).items()}
        return len(owners) == 3 and all(owners.values()) and len(set(owners.values())) == count

    kafka.publish("c", demo_log())
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(kafka)) for _ in range(count)]
        eventually(shared)
        assert_live_equals_replay(kafka, workers, ["c"])


def test_agents_picked_by_hand_give_the_same(kafka):
    kafka.publish("c", demo_log())
    with ExitStack() as stack:
        options = {
            "timelines": ("--node-label", "kubernetes.io/arch"),
            "provisioner": ("--batch-max", "5s"),
            "sink": (),
        }
        workers = [stack.enter_context(Worker(kafka, "--agents", name, *more)) for name, more in options.items()]
        eventually(lambda: [(task.lag, bool(task.worker)) for task in tasks(kafka).values()] == [(0, True)] * 3)
        policy = replayed(kafka, "c")[0].policy
        assert (policy.batch_max, policy.node_labels) == (5, ("kubernetes.io/arch",))
        assert_live_equals_replay(kafka, workers, ["c"])
        standing = podledger("decisions", "--standing", "-o", "jsonl", *kafka.flags).stdout.splitlines()
        opened = {row["id"] for row in map(orjson.loads, standing) if "status" in row}
        assert standing and opened == still_open(kafka.rows("decisions", "c"))
        assert "runs no sink" in get(workers[1].port, "/api/v1/overview")[1]


def test_an_agent_that_does_not_exist_is_refused():
    assert "not a list of timelines, provisioner, sink" in podledger("worker", "--agents=snk", check=False).stderr


def test_a_provisioner_that_starts_an_hour_late_gives_the_same(kafka):
    """More pods come and go than the table keeps, so most timelines have left it when their attempts arrive."""
    story, count = Story(nodepool(), node("a"), twin=False), KEPT_AFTER_DELETION + 1000
    for at in range(0, 3600, 12):
        names = [f"p{at}-{number}" for number in range(count // 300)]
        story.see(at, *(pending(name, at, created=at, cpu="10m") for name in names))
        story.see(at + 3, *(bound(name, "a", at + 3, created=at, cpu="10m") for name in names))
        story.delete(at + 5, *(running(name, "a", at + 3, at + 5, created=at, cpu="10m") for name in names))
    kafka.publish("c", story.records)

    with Worker(kafka, "--agents", "timelines,sink") as light:
        eventually(lambda: total(light.scrape(), STARTED) == count)
        assert total(light.scrape(), PLACED) is None and len(kafka.values("deferred")) == 1000
        assert orjson.loads(get(light.port, "/api/v1/nodes")[1])["advice"]["state"] == "absent"
        assert "default/p3588-0" in podledger("explain", "pod", "p3588-0", *kafka.flags).stdout
    with Worker(kafka, "--agents", "timelines,sink") as light, Worker(kafka, "--agents", "provisioner") as late:
        ((view, _),) = assert_live_equals_replay(kafka, [light, late], ["c"]).values()
        assert total(light.scrape(), PLACED) == count
    assert asyncio.run(read_view(kafka.connection, "c")).history(86400) == view.history(86400)


def test_a_long_pass_holds_up_no_measurement_and_no_other_partition(kafka, tmp_path):
    (spin := tmp_path / "spin").touch()
    kafka.publish("c", Story(node("a"), twin=False).see(1, pending("slow")).until(5).records)
    with Worker(kafka, "--session-timeout", 3, module=HINDERED, env={"SPIN_FILE": str(spin)}) as worker:
        eventually(lambda: "spinning" in worker.output)
        kafka.publish("other", Story(node("a"), twin=False).see(1, pending("p")).until(5).records)
        later = Story(twin=False).see(60, pending("q", 60, created=60)).see(70, running("q", "a", 65, 70, created=60))
        kafka.publish("c", later.records[1:])

        eventually(lambda: total(worker.scrape(), STARTED, cluster="c") == 1)
        eventually(lambda: total(worker.scrape(), "podledger_provisioning_passes_total", cluster="other") == 1)
        assert total(worker.scrape(), "podledger_provisioning_passes_total", cluster="c") is None
        spin.unlink()
        assert_live_equals_replay(kafka, [worker], ["c", "other"])
        assert worker.output.count("Running provisioner") == 1


def test_a_rebuild_during_a_suspension_loses_no_trigger(kafka, monkeypatch):
    poison = pending("poison", 20, created=20, cpu="999")
    story = Story(nodepool(), node("a"), twin=False).see(20, poison)
    story.see(25, pending("p", 25, created=25)).delete(26, poison).until(30)
    kafka.publish("c", before := story.records[:])
    monkeypatch.setattr(Provisioner, "run_pass", hindered_pass)
    with Worker(kafka, module=HINDERED) as worker:
        assert_live_equals_replay(kafka, [worker], ["c"])
        assert total(worker.scrape(), "podledger_advice_suspended", cluster="c") == 1
        assert worker.stop() == 0

    podledger("rebuild", "--yes", *kafka.flags)
    kafka.publish("c", story.until(35).records[len(before) :])
    with Worker(kafka, module=HINDERED) as worker:
        assert_live_equals_replay(kafka, [worker], ["c"])
    assert [row["name"] for row in kafka.rows("triggers", "c")] == ["poison", "p"]


def test_an_exception_suspends_one_cluster_s_advice_and_nothing_else(kafka, monkeypatch):
    story = Story(nodepool(), node("a"), twin=False).see(20, pending("poison", 20, created=20, cpu="999"))
    story.see(25, pending("p", 25, created=25)).see(30, running("p", "a", 28, 30, created=25))
    kafka.publish("c", story.records)
    for neighbour in ("elsewhere", "neighbour"):
        kafka.publish(neighbour, Story(nodepool(), node("a"), twin=False).until(30).records)
    monkeypatch.setattr(Provisioner, "run_pass", hindered_pass)

    with Worker(kafka, module=HINDERED) as worker:
        assert_live_equals_replay(kafka, [worker], ["c", "elsewhere", "neighbour"])
        found = worker.scrape()
        assert [total(found, "podledger_advice_suspended", cluster=name) for name in ("c", "neighbour")] == [1, 0]
        assert [total(found, "podledger_disruptions", cluster=name) for name in ("c", "neighbour")] == [None, 1]
        assert total(found, STARTED, cluster="c") == 1
        assert kafka.rows("decisions", "c") and not still_open(kafka.rows("decisions", "c"))
        advice = orjson.loads(get(worker.port, "/api/v1/overview?cluster=c")[1])["advice"]
        assert advice["state"] == "suspended" and "ZeroDivisionError: a pod was poison" in advice["detail"]
        assert [get(worker.port, probe)[0] for probe in ("/healthz", "/readyz")] == [200, 200]
        assert "Advice for c is suspended" in worker.output and "Traceback" in worker.output
