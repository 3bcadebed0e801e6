"""Does what a plan says on the real control plane, with its controllers, eviction API and kube-scheduler.

A release is applied, and kube-scheduler places and preempts as it likes. For a drain or a failure the plan names each
pod's node, so the judge steers: every node gets a taint of its own, and a pod is given the toleration for its planned
node, which leaves its own constraints in force. At the end the taints go, and the pods that the plan called stranded
may try every node.
"""

import json
import time
from collections import Counter
from contextlib import suppress
from functools import partial

from click.testing import CliRunner

from podledger.cli import main
from tests.support.changes import CATALOG
from tests.support.devices import resource_slice
from tests.support.kubernetes import path, pod_spec
from tests.support.planning import HOSTNAME, TYPE
from tests.support.processes import eventually

OWN_TAINT = "judge.example.com/node"
CONTROLLERS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")
DEVICE_KINDS = ("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate")
PATIENCE = 90
QUIET = 1.0  # Controllers report no stall, so one is taken as such when nothing has changed for this long.


def app_of(name):
    return name.partition("-")[0]


def is_ready(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def is_refused(pod):
    return any(found.get("reason") == "Unschedulable" for found in pod["status"].get("conditions", ()))


def ready_by_app(pods):
    return Counter(app_of(pod["metadata"]["name"]) for pod in pods if is_ready(pod))


def _own_taint(node):
    return {"key": OWN_TAINT, "value": node, "effect": "NoSchedule"}


def is_current(workload, pods):
    """Its controller has seen its spec, and all of its pods that are ready."""
    meta, status = workload["metadata"], workload["status"]
    ready = sum(is_ready(pod) and app_of(pod["metadata"]["name"]) == meta["name"] for pod in pods)
    counted = status.get("readyReplicas", status.get("numberReady", 0))
    return status.get("observedGeneration") == meta["generation"] and counted == ready


class ChangeJudge:
    """`run` raises AssertionError where the cluster contradicts the plan, and otherwise counts what it confirmed."""

    def __init__(self, plane, change, steered=True):
        self.plane, self.change, self.namespace = plane, change, change.namespace
        self.steered = steered and change.kind != "release"
        self.tally = Counter()
        self._most = Counter()  # The most pods that each workload has had at once.
        self._tainted = []
        self._done = set()

    def run(self, spoil=None):
        """`spoil(plan)` may falsify the plan first."""
        try:
            self._build()
            self.plan = self._make_plan()
            if spoil:
                spoil(self.plan)
            self._before = Counter(app_of(pod["metadata"]["name"]) for pod in self._pods())
            getattr(self, f"_{self.change.kind}")()
        finally:
            self._clear()
        return self.tally

    # Before the change

    def _build(self):
        self.plane.create_namespace(self.namespace)
        for name, cpu, labels in self.change.nodes:
            self._add_node(name, labels, {"cpu": str(cpu), "memory": f"{4 * cpu}Gi", "pods": "110"})
        storage = [found for found in self.change.objects if found["kind"].startswith("PersistentVolume")]
        for found in storage:
            self._apply(found)
        claims = partial(self.plane.list, "PersistentVolumeClaim", self.namespace)
        eventually(lambda: all(claim["status"]["phase"] == "Bound" for claim in claims()))
        for found in (found for found in self.change.objects if found not in storage):
            self._apply(found)
            if found["kind"] == "DaemonSet":
                self._until(lambda pods: sum(map(is_ready, pods)) == len(self.change.nodes))
        wanted = {one["metadata"]["name"]: one for one in self.change.objects if "replicas" in one.get("spec", ())}
        total = self.change.pods
        pods = self._until(lambda pods: len(pods) == total and all(is_ready(p) or is_refused(p) for p in pods))
        # The plan is to be judged on the change alone, so whatever does not fit beforehand is taken away.
        misfits = {app_of(pod["metadata"]["name"]) for pod in pods if not is_ready(pod)}
        for name in misfits:
            self.plane.delete(wanted[name]["kind"] if name in wanted else "Pod", name, self.namespace)
        self._until(lambda pods: misfits.isdisjoint(app_of(pod["metadata"]["name"]) for pod in pods))
        self._await_budgets()

    def _make_plan(self):
        folder, plane = self.plane.directory, self.plane
        kinds = ("Pod", "PodDisruptionBudget", "PersistentVolumeClaim", "PersistentVolume", "Node", "DaemonSet")
        # Half of the snapshots lack the workloads, which leaves only their pods to compare a manifest with.
        kinds += ("Deployment", "StatefulSet") * (len(self.change.nodes) % 2) + DEVICE_KINDS
        files = {
            "snapshot": "\n".join(plane.request("GET", path(kind, namespace=self.namespace)).text for kind in kinds),
            "catalog": json.dumps(CATALOG),
            "pools": json.dumps(self.change.pool),
            "release": json.dumps({"kind": "List", "items": self.change.release}),
        }
        for name, text in files.items():
            (folder / f"{name}.json").write_text(text)
        flags = [f"--catalog={folder}/catalog.json", f"--nodepools={folder}/pools.json", "-n", self.namespace]
        inputs = [f"{folder}/snapshot.json", f"{folder}/release.json"]
        result = CliRunner().invoke(
            main, ["plan", *inputs, *flags, *self.change.flags, "-o", "json"], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def _launch(self):
        """A new node is tainted until its daemon runs, as a startup taint does it."""
        launches = [*self._rows("launch"), *(self.plan["release"]["peak"]["launches"] if self.plan["release"] else ())]
        for row in launches:
            self._add_node(row["id"], row["labels"], row["allocatable"], [*row["taints"], _own_taint(row["id"])])
        self.tally["launches"] += len(launches)
        self._before["agent"] += len(launches)
        self._until(lambda pods: ready_by_app(pods)["agent"] == self._before["agent"])
        for row in launches if not self.steered else ():
            self._set_taints(row["id"])
        for node in self.plane.list("Node") if self.steered else ():
            name = node["metadata"]["name"]
            self._set_taints(name, _own_taint(name))
            self._tainted.append(name)
        if self.steered:
            self._probe(name, bound=False)

    # The three changes

    def _release(self):
        (summary,) = self.plan["release"]["workloads"]
        *rules, new = self.change.release
        victims = [pod for row in self._rows("nomination") for pod in row.get("preempts", ())]
        if not victims:
            self._launch()
        for found in rules:
            self._apply(found)
            if found["kind"] == "ResourceQuota":
                eventually(lambda found=found: self._get(found)["status"].get("used"))
        name, old = summary["name"], {pod["metadata"]["uid"] for pod in self._pods()}
        self._most.clear()
        sets = self.plane.request("GET", path("ReplicaSet", namespace=self.namespace)).json()
        self._apply(new)
        if victims:  # kube-scheduler preempts long before a node is up.
            pods = self._at_rest(new)
            gone = len(old - {pod["metadata"]["uid"] for pod in pods})
            # It may preempt twice for one pod. The room that is left over then goes back to a victim's successor.
            successors = ready_by_app(pod for pod in pods if pod["metadata"]["uid"] not in old)
            planned = sum("preemptedBy" in row and "node" in row for row in self._rows("nomination"))
            returned = successors.total() - successors[name] - planned
            assert gone - max(returned, 0) == len(victims), f"{gone} pods were preempted, and not {len(victims)}"
            self.tally["preempted"] += len(victims)
            self._launch()

        def figures(pods):
            own = [pod for pod in pods if app_of(pod["metadata"]["name"]) == name]
            return sum(map(is_ready, own)), sum(pod["metadata"]["uid"] in old for pod in own), len(own)

        staying = min(summary["before"], summary["after"]) - summary["replaced"]
        if not summary["stalls"]:
            self._until(lambda pods: figures(pods)[:2] == (summary["after"] - summary["unplaced"], staying))
        ready, left, _ = figures(pods := self._at_rest(new))
        if summary["stalls"]:
            assert ready - left + staying < summary["after"], f"the rollout finished, against the plan: {summary}"
            self.tally["stalls"] += 1
        else:
            assert (ready, left) == (summary["after"] - summary["unplaced"], staying), f"{ready} run: {summary}"
            self.tally["placed"] += ready - left
        most = self._most[name]
        if most > summary["peak"] and new["kind"] == "Deployment":
            most = self._most_wanted(name, sets)
        assert most <= summary["peak"], f"{most} pods at once: {summary}"
        others = Counter(app_of(pod["metadata"]["name"]) for pod in pods if not is_ready(pod))
        expected = Counter(app_of(row["pod"]["name"]) for row in self._rows("unschedulable"))
        assert {**others, name: 0} == {**expected, name: 0}, f"the plan strands {expected}, and the cluster {others}"
        self.tally["stranded"] += expected.total()
        self.tally["with claims"] += (ready - left) * ("resourceClaims" in new["spec"]["template"]["spec"])

    def _most_wanted(self, name, before):
        """The most pods that a Deployment asked for at once. Its ReplicaSets race, so more may exist for a moment."""
        changes = self.plane.watch(
            path("ReplicaSet", namespace=self.namespace), before["metadata"]["resourceVersion"], 1
        )
        wanted, most = {}, 0
        for found in (*before["items"], *(event["object"] for event in changes)):
            if app_of(found["metadata"]["name"]) == name:
                wanted[found["metadata"]["name"]] = found["spec"]["replicas"]
                most = max(most, sum(wanted.values()))
        return most

    def _drain(self):
        drain = self.plan["drain"]
        self._launch()
        for name in drain["nodes"]:
            self.plane.patch("Node", name, {"spec": {"unschedulable": True}})
        self._probe(drain["nodes"][-1], bound=False, tolerating=OWN_TAINT)
        delays = {one["pod"]["uid"]: (one["wave"], one["round"]) for one in drain["delayed"]}
        rounds = {
            (number, turn): pods
            for number, wave in enumerate(drain["waves"], 1)
            for turn, pods in enumerate(wave["rounds"], 1)
        }
        for now, pods in rounds.items():
            for pod in pods:
                response = self._evict(pod["name"])
                assert response.ok, f"the eviction of {pod['name']} was refused: {response.text}"
            self.tally["evictions"] += len(pods)
            evicted = {pod["uid"] for pod in pods}
            due = (evicted - delays.keys()) | {uid for uid, until in delays.items() if until == now}
            moves = [row for row in self._rows("nomination") if row.get("preemptedBy", row["pod"])["uid"] in due]
            self._replace(evicted, moves, drain["lost"])
            self._await_budgets()
        for blocked in drain["blocked"]:
            assert self._evict(blocked["pod"]["name"]).status_code == 429, f"no PDB blocks {blocked}"
        left = {pod["metadata"]["name"] for pod in self._pods() if pod["spec"].get("nodeName") in drain["nodes"]}
        assert {name for name in left if app_of(name) != "agent"} == {one["pod"]["name"] for one in drain["blocked"]}
        self.tally.update(waves=len(drain["waves"]), blocked=len(drain["blocked"]))
        self._check_stranded(drain["lost"])

    def _failure(self):
        (failure,) = self.plan["failures"]
        self._launch()
        hit = [pod for pod in self._pods() if pod["spec"]["nodeName"] in failure["nodes"]]
        for name in failure["nodes"]:
            if failure["spot"]:
                self.plane.delete("Node", name)
                self._tainted = [other for other in self._tainted if other != name]
                self._before["agent"] -= 1
            else:
                silent = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}
                self.plane.patch("Node", f"{name}/status", {"status": {"conditions": [silent]}})
                eventually(lambda name=name: "unreachable" in str(self.plane.get("Node", name)["spec"]))
        if failure["nodes"]:
            self._probe(name, bound=False, tolerating=OWN_TAINT)
        # As the taint's time limit and the garbage collector would, some minutes later.
        hit = [pod for pod in hit if failure["spot"] or app_of(pod["metadata"]["name"]) != "agent"]
        for pod in hit:
            self.plane.request("DELETE", self._path(pod["metadata"]["name"]), {"gracePeriodSeconds": 0}, check=False)
        self._replace({pod["metadata"]["uid"] for pod in hit}, self._rows("nomination"), failure["lost"])
        self._check_stranded(failure["lost"])

    def _replace(self, gone, moves, lost):
        """Waits for the successors of the pods that have gone, and has those that the plan placed run."""
        self._before -= Counter(app_of(pod["name"]) for pod in lost if pod["uid"] in gone)
        self._await_successors(gone)
        for move in moves if self.steered else ():
            self._steer(move)
        self.tally["placed"] += len(moves)
        self._until(lambda pods: all(is_ready(pod) for pod in pods if "nodeName" in pod["spec"]))

    def _await_successors(self, gone=frozenset()):
        return self._until(
            lambda pods: (
                Counter(app_of(pod["metadata"]["name"]) for pod in pods) == self._before
                and gone.isdisjoint(pod["metadata"]["uid"] for pod in pods)
                and all(is_ready(pod) or is_refused(pod) for pod in pods)
            )
        )

    def _steer(self, move):
        """Lets a successor of the pod onto its planned node, where it must displace just as many as the plan says."""
        was, node, pods = move["pod"]["name"], move.get("node") or move["launch"], self._await_successors()
        waiting = [pod for pod in pods if not is_ready(pod) and app_of(pod["metadata"]["name"]) == app_of(was)]
        assert waiting, f"no successor of {was} is waiting"
        pod = max(waiting, key=lambda pod: pod["metadata"]["name"] == was)
        name, allowed = pod["metadata"]["name"], [*pod["spec"]["tolerations"], {"key": OWN_TAINT, "value": node}]
        self.plane.patch("Pod", name, {"spec": {"tolerations": allowed}}, self.namespace)
        eventually(lambda: self._assert_on(name, node), PATIENCE, every=0.03)
        left = {pod["metadata"]["uid"] for pod in self._pods()}
        victims = sorted(app_of(pod["metadata"]["name"]) for pod in pods if pod["metadata"]["uid"] not in left)
        assert victims == sorted(app_of(pod["name"]) for pod in move.get("preempts", ())), f"{victims} left for {move}"
        self.tally.update({"preempted": len(victims), "with claims": int("resourceClaims" in pod["spec"])})

    def _assert_on(self, name, node):
        pod = self.plane.get("Pod", name, self.namespace)
        assert pod["spec"].get("nodeName") == node, f"{name} is not on {node}: {pod['status']}"
        return True

    def _check_stranded(self, lost):
        # Before the taints go one by one: meanwhile a spread that honours taints sees too few domains.
        waiting = [pod for pod in self._pods() if "nodeName" not in pod["spec"]]
        for name in self._tainted:
            self._set_taints(name)
        if self._tainted:
            self._probe(self._tainted[-1], bound=True)
        for pod in waiting:  # Its successor gets a fresh verdict.
            self.plane.delete("Pod", pod["metadata"]["name"], self.namespace)
        self._replace({pod["metadata"]["uid"] for pod in waiting}, [], [])
        pods = self._pods()
        stranded = Counter(app_of(pod["metadata"]["name"]) for pod in pods if "nodeName" not in pod["spec"])
        expected = Counter(app_of(row["pod"]["name"]) for row in self._rows("unschedulable"))
        assert stranded == expected, f"the plan strands {expected}, and the cluster {stranded}"
        assert {pod["name"] for pod in lost}.isdisjoint(pod["metadata"]["name"] for pod in pods)
        self.tally.update(stranded=stranded.total(), lost=len(lost))

    # The cluster

    def _rows(self, kind):
        return [row for row in self.plan["decisions"] if row["kind"] == kind]

    def _path(self, pod):
        return path("Pod", pod, self.namespace)

    def _pods(self):
        return self.plane.list("Pod", self.namespace)

    def _get(self, found):
        return self.plane.get(found["kind"], found["metadata"]["name"], self.namespace)

    def _apply(self, found):
        collection = path(found["kind"], namespace=self.namespace)
        if not self.plane.request("POST", collection, found, check=False).ok:
            self.plane.request("PUT", f"{collection}/{found['metadata']['name']}", found)

    def _evict(self, name):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        return self.plane.request("POST", self._path(f"{name}/eviction"), body, check=False)

    def _add_node(self, name, labels, size, taints=()):
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"} | labels | {HOSTNAME: name}
        status = {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
        if devices := self.change.gpus.get(labels[TYPE]):
            self.plane.create("ResourceSlice", name, spec=resource_slice(name, *devices)["spec"])
        self.plane.create("Node", name, metadata={"labels": labels}, status=status)
        # Admission adds not-ready, which the controller manager would lift from only a few nodes a second.
        self.plane.patch("Node", name, {"spec": {"taints": list(taints)}})

    def _set_taints(self, name, *own):
        def attempt():
            node = self.plane.get("Node", name)
            others = [taint for taint in node["spec"].get("taints", ()) if taint["key"] != OWN_TAINT]
            version = {"resourceVersion": node["metadata"]["resourceVersion"]}
            return self.plane.patch("Node", name, {"metadata": version, "spec": {"taints": [*others, *own]}})

        eventually(attempt)

    def _probe(self, node, bound, tolerating=None):
        """Waits until kube-scheduler has seen the last change of a node, by what it does with a pod for that node."""
        keys = [tolerating] if tolerating else [f"node.kubernetes.io/{key}" for key in ("unschedulable", "unreachable")]
        spec = pod_spec(
            "0", "0", nodeSelector={HOSTNAME: node}, tolerations=[{"key": key, "operator": "Exists"} for key in keys]
        )

        def attempt():
            self.plane.create("Pod", "probe", spec=spec)
            eventually(lambda: self.plane.get("Pod", "probe")["status"].get("conditions"), every=0.03)
            placed = "nodeName" in self.plane.get("Pod", "probe")["spec"]
            self.plane.delete("Pod", "probe")
            return placed == bound

        eventually(attempt)

    def _kubelet(self, pod):
        """Starts a bound pod, or finishes its deletion."""
        meta = pod["metadata"]
        step = (meta["uid"], "deletionTimestamp" in meta)
        if "nodeName" not in pod["spec"] or step in self._done:
            return
        self._done.add(step)
        if "deletionTimestamp" in meta:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
            self.plane.request("DELETE", self._path(meta["name"]), options, check=False)
        else:
            with suppress(AssertionError):  # Its controller has just deleted it.
                self.plane.start_pod(meta["name"], self.namespace)

    def _until(self, holds):
        """Plays the kubelets until `holds(pods)`, and returns the pods. It asks at each change, and each second."""
        where, deadline = path("Pod", namespace=self.namespace), time.monotonic() + PATIENCE
        while True:
            listing = self.plane.request("GET", where).json()
            pods = {pod["metadata"]["uid"]: pod for pod in listing["items"]}
            for pod in pods.values():
                self._kubelet(pod)
            if holds(listing["items"]):
                return listing["items"]
            waiting = {pod["metadata"]["name"]: pod["status"] for pod in pods.values() if not is_ready(pod)}
            assert time.monotonic() < deadline, f"of {len(pods)} pods, these do not run: {waiting}"
            for event in self.plane.watch(where, listing["metadata"]["resourceVersion"], seconds=1):
                pod = pods[event["object"]["metadata"]["uid"]] = event["object"]
                if event["type"] == "DELETED":
                    del pods[pod["metadata"]["uid"]]
                else:
                    self._kubelet(pod)
                active = (one["metadata"] for one in pods.values() if "deletionTimestamp" not in one["metadata"])
                self._most |= Counter(app_of(meta["name"]) for meta in active)
                if holds(list(pods.values())):
                    break

    def _at_rest(self, workload):
        last = [None, 0.0]

        def resting(pods):
            state = {(pod["metadata"]["uid"], is_ready(pod)) for pod in pods}
            if state != last[0] or not all(is_ready(pod) or is_refused(pod) for pod in pods):
                last[:] = state, time.monotonic()
            return time.monotonic() - last[1] > QUIET and is_current(self._get(workload), pods)

        return self._until(resting)

    def _await_budgets(self):
        ready = ready_by_app(self._pods())

        def current():
            return all(
                found["status"].get("observedGeneration")
                and found["status"]["currentHealthy"] == ready[found["metadata"]["name"]]
                and not found["status"].get("disruptedPods")
                for found in self.plane.list("PodDisruptionBudget", self.namespace)
            )

        eventually(current)

    def _clear(self):
        """Whole collections at a time. Claims and volumes hold no room, so they are left to `ControlPlane.reset`."""

        def gone():
            for kind in (*CONTROLLERS, "PodDisruptionBudget", "Pod", "Node", "PriorityClass", *DEVICE_KINDS):
                self.plane.request("DELETE", path(kind, namespace=self.namespace), {"gracePeriodSeconds": 0})
            return not self._pods() and not self.plane.list("ReplicaSet", self.namespace)

        eventually(gone)
