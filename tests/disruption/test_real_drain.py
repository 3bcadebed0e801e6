"""A proposal is carried out on a real control plane, with real Kafka, `watch` and `worker`."""

from collections import Counter

from producers.watcher.kinds import RBAC_RULES
from tests.support.disruption import PROTECTED
from tests.support.kubernetes import path, pod_spec
from tests.support.processes import background, eventually
from tests.support.story import total
from tests.support.workers import Worker

WRITE_EVENTS = [{"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}]
GROUP = {"eks.amazonaws.com/nodegroup": "general"}


def test_a_proposed_node_is_drained_its_pods_bind_again_and_statuses_and_events_follow(control_plane, kafka):
    plane = control_plane
    plane.add_node("spare", labels=GROUP)
    plane.create_deployment("web", 2, pod_spec(cpu="1"))
    eventually(lambda: len(plane.run_kubelets()) == 2)
    evicted = [pod["metadata"]["name"] for pod in plane.list("Pod")]
    plane.add_node("keeper", labels=GROUP, annotations=PROTECTED)
    plane.create("Pod", "giant", spec=pod_spec(cpu="64"))

    def disruptions():
        return [row for row in kafka.rows("decisions") if row["kind"] == "disruption"]

    def events():
        ours = [event for event in plane.list("Event") if event["source"].get("component") == "podledger"]
        return Counter((event["reason"], event["involvedObject"]["name"], event["message"]) for event in ours)

    def subjects():
        return {(reason, name) for reason, name, _ in events()}

    # Both publish, and the worker may do nothing else in the cluster.
    worker_access = ("--publish-events", "--kubeconfig", plane.restricted_kubeconfig(WRITE_EVENTS))
    watcher_access = ("--publish-events", "--kubeconfig", plane.restricted_kubeconfig(RBAC_RULES + WRITE_EVENTS))
    with Worker(kafka, *worker_access) as worker:
        eventually(lambda: worker.ready)
        with background("watch", *watcher_access, *kafka.flags) as watch:
            (proposal,) = eventually(disruptions)
            assert (proposal["status"], proposal["action"], proposal["nodes"]) == ("proposed", "delete", ["spare"])
            assert {move["pod"]["name"]: move["node"] for move in proposal["moves"]} == dict.fromkeys(evicted, "keeper")

            plane.kubectl("taint", "node", "spare", "karpenter.sh/disrupted:NoSchedule")
            eventually(lambda: subjects() >= {("Nominated", name) for name in evicted})
            assert "Advice: the pod would fit on node/keeper" in plane.kubectl("describe", "pod", evicted[0])
            for name in evicted:
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
                plane.request("POST", path("Pod", f"{name}/eviction"), eviction)
            eventually(lambda: [pod["spec"]["nodeName"] for pod in plane.run_kubelets()] == ["keeper"] * 2)
            plane.delete("Node", "spare")

            eventually(lambda: len(disruptions()) == 3)
            statuses = [(row["id"], row["status"]) for row in disruptions()]
            assert statuses == [(proposal["id"], status) for status in ("proposed", "started", "completed")]
            counted = {"namespace": "default", "workload": "Deployment/web"}
            eventually(lambda: total(worker.scrape(), "podledger_workload_evictions_total", **counted) == 2)
            eventually(lambda: subjects() >= {("FailedScheduling", "giant"), ("DisruptionBlocked", "keeper")})
            assert "Advice: keep the node (node-do-not-disrupt)" in plane.kubectl("describe", "node", "keeper")
            assert events()["Nominated", evicted[0], "Advice: the pod would fit on node/keeper"] == 1
    assert not any(word in watch.output + worker.output for word in ("Traceback", "Cannot write an Event"))
