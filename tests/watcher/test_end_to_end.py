"""A real control plane, real Kafka, `watch` with read-only RBAC, and `worker`."""

import json
import subprocess

from producers.watcher.kinds import RBAC_RULES
from tests.support.kubernetes import pod_spec
from tests.support.processes import background, eventually, free_port, get
from tests.support.story import samples
from tests.support.tools import tool
from tests.support.workers import Worker

CATALOG = [
    {
        "name": "medium",
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": "4", "memory": "16Gi", "pods": "110"},
        "offerings": [{"capacityType": "on-demand", "zone": "a", "price": 0.2}],
    }
]
LABELS = {
    "karpenter.sh/nodepool": "general",
    "karpenter.sh/registered": "true",
    "karpenter.sh/initialized": "true",
    "karpenter.sh/capacity-type": "on-demand",
    "node.kubernetes.io/instance-type": "medium",
    "topology.kubernetes.io/zone": "a",
}
TAINT = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}


def all_topics(kafka):
    """Every key and value of the deployment, private topics included, as kcat shows them."""

    def kcat(*arguments):
        command = [tool("kcat"), "-b", kafka.connection.broker, *arguments]
        return subprocess.run(command, capture_output=True, check=True, timeout=60).stdout

    names = [topic["topic"] for topic in json.loads(kcat("-L", "-J"))["topics"]]
    mine = [name for name in names if name.startswith(kafka.connection.prefix)]
    return {name: kcat("-C", "-e", "-q", "-K:", "-X", "fetch.wait.max.ms=10", "-t", name) for name in mine}


def test_a_scale_up_a_new_node_and_a_drain_show_in_metrics_and_decisions(
    control_plane, kafka, tmp_path, compare_with_replay
):
    plane, port = control_plane, free_port()
    (tmp_path / "catalog.json").write_text(json.dumps(CATALOG))
    plane.install_karpenter()
    plane.create("NodePool", "general", spec={"disruption": {"budgets": [{"nodes": "100%"}]}})
    plane.add_node("first", labels=LABELS)
    spec = pod_spec(cpu="1")
    spec["containers"][0] |= {"env": [{"name": "PASSWORD", "value": "CANARY"}], "args": ["--key=CANARY"]}
    watching = ("watch", "--kubeconfig", plane.restricted_kubeconfig(RBAC_RULES), "--port", port, *kafka.flags)

    def decisions(kind, **fields):
        return [row for row in kafka.rows("decisions") if row["kind"] == kind and fields.items() <= row.items()]

    def metric(name, where="/metrics", **labels):
        scraped = samples(get(worker.port, where)[1])
        return [value for (found, pairs), value in scraped.items() if found == name and labels.items() <= pairs]

    with Worker(kafka, "--catalog", tmp_path / "catalog.json", "--batch-max", "5s") as worker:
        with background(*watching) as watch:
            eventually(lambda: get(port, "/readyz")[0] == 200)
            plane.create_deployment("web", 4, spec, annotations={"note": "CANARY"})
            eventually(lambda: len(plane.run_kubelets()) == 4)

            # Past capacity: two pods wait, and one launch would hold both.
            plane.patch("Deployment", "web", {"spec": {"replicas": 6}})
            eventually(lambda: len(decisions("nomination")) == 2)
            (launch,) = decisions("launch")
            assert (launch["status"], launch["nodePool"], launch["instanceType"]) == ("proposed", "general", "medium")
            assert {row["launch"] for row in decisions("nomination")} == {launch["id"]}
            eventually(lambda: len(metric("podledger_pods_provisioning_unbound_time_seconds")) == 2)

            plane.add_node("second", labels=LABELS)
            eventually(lambda: len(plane.run_kubelets()) == 6)
            eventually(lambda: metric("podledger_pods_startup_duration_seconds_count", nodepool="general") == [6])
            assert sum(metric("podledger_pods_scheduling_decision_duration_seconds_count")) == 2
            assert metric("karpenter_pods_provisioning_bound_duration_seconds_count", "/metrics/karpenter") == [2]
            assert metric("podledger_pods_unbound_time_seconds") == []
            eventually(lambda: decisions("launch", id=launch["id"], status="fulfilled"))
            ready = {"type": "Ready", "status": "True", "karpenter_sh_nodepool": "general"}
            assert sum(metric("podledger_node_status_condition_count", **ready)) == 2

            # The tainted node's pods need the empty node, so that stays.
            plane.add_node("empty", labels=LABELS)
            plane.patch("Node", "second", {"spec": {"taints": [TAINT]}})
            eventually(lambda: len(decisions("nomination", node="empty", leaving="second")) == 2)
            eventually(lambda: decisions("blocked", node="empty", reason="nominated"))
            assert {(row["source"], row["name"]) for row in kafka.rows("triggers")} >= {
                ("provisioner.trigger.node", "second")
            }
            assert not decisions("disruption", nodes=["empty"])
            plane.delete("Node", "second")
            plane.delete("Deployment", "web")
            eventually(lambda: decisions("disruption", status="completed", nodes=["second"]))

            # Without those pods it may go, after the validation wait.
            proposals = eventually(
                lambda: (
                    not plane.run_kubelets()
                    and [row for row in decisions("disruption", status="proposed") if "empty" in row["nodes"]]
                )
            )
            assert (proposals[0]["action"], proposals[0]["reason"], proposals[0]["moves"]) == ("delete", "empty", [])

        compare_with_replay(kafka, worker)
        outputs = [watch.output, worker.output, get(worker.port, "/metrics")[1]]
    topics = all_topics(kafka)
    assert b'"name":"web-' in topics[kafka.connection.topic("pods")]
    assert [name for name, content in topics.items() if b"CANARY" in content] == []
    assert not any("CANARY" in text or "Traceback" in text for text in outputs)
    assert not any(b"CANARY" in file.read_bytes() for file in (tmp_path / "replay").iterdir())
