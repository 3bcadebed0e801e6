"""Has real kube-scheduler judge a plan.

Every node gets a taint of its own, and each pod tolerates only its planned node's, which leaves all of the pod's
own constraints in force. Pods are created in the plan's order, which is the order of the scheduler's queue.
"""

from copy import deepcopy
from functools import partial

from tests.support.kubernetes import path
from tests.support.processes import eventually
from tests.support.referee import Referee
from tests.support.worlds import persistent_volume

OWN_TAINT = "judge.example.com/node"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"

# How kube-scheduler words each of the referee's objections.
REFUSALS = {
    "taint": "untolerated taint",
    "node affinity": "didn't match Pod's node affinity/selector",
    "resources": "Insufficient",
    "host port": "didn't have free ports",
    "volume zone": "didn't match PersistentVolume's node affinity",
    "attach limit": "exceed max volume count",
    "spread": "didn't match pod topology spread constraints",
    "affinity": "didn't match pod affinity rules",
    "anti-affinity": "didn't match pod anti-affinity rules",
    "others' anti-affinity": "didn't satisfy existing pods anti-affinity rules",
}


class Judge:
    def __init__(self, plane, world):
        self.plane, self.world = plane, world
        self.outcome = world.plan()
        self.referee = Referee(world, self.outcome)
        self._unconfirmed = []
        self._build()

    def run(self, spoil=()):
        """Binds the plan. Returns what kube-scheduler said to one wrong node for each objection in `spoil`."""
        refusals, pods = {}, self.world.pending
        for uid, host in self.outcome.placed.items():
            pod, planned = pods[uid], self.referee.machines[host.name]
            for machine in list(self.referee.machines.values())[:12] if set(spoil) - refusals.keys() else ():
                objections = self.referee.objections(pod, machine)
                if len(objections) == 1 and objections <= set(spoil) - refusals.keys() and not self._late(pod):
                    refusals[objections.pop()] = self._refusal(pod, machine)
            self._bind(pod, planned)
            planned.pods.append(pod)
        self._confirm()
        return refusals

    def clear(self):
        """Whole collections at a time, which is much quicker than `ControlPlane.reset`."""
        spaces = ["default", *(namespace["metadata"]["name"] for namespace in self.world.of("Namespace"))]
        kinds = ("DaemonSet", "Node", "CSINode", "Pod", "PersistentVolumeClaim", "PersistentVolume", "StorageClass")

        def gone(kind):
            for collection in {path(kind, namespace=name) for name in spaces}:
                self.plane.request("DELETE", collection, {"gracePeriodSeconds": 0})
            return not self.plane.list(kind)

        for kind in kinds:
            eventually(partial(gone, kind))

    def _bind(self, pod, machine):
        name, namespace = self._submit(pod, machine, pod["metadata"]["name"])
        self._unconfirmed.append((name, namespace, machine.name))
        if self._late(pod):
            self._provision(name, namespace)

    def _confirm(self):
        def bound(name, namespace, node):
            pod = self.plane.get("Pod", name, namespace)
            assert pod["spec"].get("nodeName") == node, f"{name} is not on {node}: {pod['status']}"
            return True

        for planned in self._unconfirmed:
            eventually(partial(bound, *planned), every=0.02)
        self._unconfirmed.clear()

    def _refusal(self, pod, machine):
        self._confirm()
        name, namespace = self._submit(pod, machine, "spoiled")
        (scheduled,) = eventually(lambda: self.plane.get("Pod", name, namespace)["status"].get("conditions"))
        self.plane.delete("Pod", name, namespace)
        return scheduled.get("message", f"it was bound to {machine.name}")

    def _submit(self, pod, machine, name):
        spec = _with_images(pod["spec"])
        toleration = {"key": OWN_TAINT, "value": machine.name}
        if any(found.get("nodeTaintsPolicy") for found in spec.get("topologySpreadConstraints", [])):
            # Such a pod would not count the other nodes. It is held to its node by a resource that only that has.
            toleration, token = {"key": OWN_TAINT, "operator": "Exists"}, {_token(machine): "1"}
            spec["containers"].append({"name": "token", "image": "pause", "resources": {"limits": token}})
        spec["tolerations"] = [*spec.get("tolerations", []), toleration]
        namespace = pod["metadata"]["namespace"]
        self.plane.create("Pod", name, namespace, {"labels": pod["metadata"]["labels"]}, spec=spec)
        return name, namespace

    def _late(self, pod):
        claims = [found for found in self.world.of("PersistentVolumeClaim") if "volumeName" not in found["spec"]]
        return any(claim["metadata"]["name"] == pod["metadata"]["name"] for claim in claims)

    def _provision(self, name, namespace):
        """Plays the CSI driver, once kube-scheduler has chosen a node for the claim."""

        def chosen():
            meta = self.plane.get("PersistentVolumeClaim", name, namespace)["metadata"]
            return _SELECTED_NODE in meta.get("annotations", {}) and meta["uid"]

        claim = {"kind": "PersistentVolumeClaim", "namespace": namespace, "name": name, "uid": eventually(chosen)}
        self._create(persistent_volume(name, storageClassName="late", claimRef=claim))

    def _create(self, found):
        meta, fields = found["metadata"], {k: v for k, v in found.items() if k not in ("kind", "metadata", "status")}
        self.plane.create(found["kind"], meta["name"], meta["namespace"], {"labels": meta["labels"]}, **fields)

    def _build(self):
        plane, world = self.plane, self.world
        for namespace in world.of("Namespace"):
            plane.create_namespace(namespace["metadata"]["name"])
            plane.patch(
                "Namespace", namespace["metadata"]["name"], {"metadata": {"labels": namespace["metadata"]["labels"]}}
            )
        for found in (*world.of("StorageClass"), *world.of("PersistentVolume")):
            self._create(found)
        for machine in self.referee.machines.values():
            size = machine.allocatable | {_token(machine): "1000"}
            taints = [*machine.taints, {"key": OWN_TAINT, "value": machine.name, "effect": "NoSchedule"}]
            status = {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
            plane.create(
                "Node", machine.name, metadata={"labels": machine.labels}, spec={"taints": taints}, status=status
            )
            # Admission adds not-ready, which the controller manager would lift from only a few nodes a second.
            plane.request("PATCH", path("Node", machine.name), {"spec": {"taints": taints}})
        for found in (*world.of("PersistentVolumeClaim"), *world.of("CSINode")):
            self._create(found)
        for pod in world.of("Pod"):
            if pod["spec"]["nodeName"]:
                self._create({"kind": "Pod", "metadata": pod["metadata"], "spec": _with_images(pod["spec"])})
        for daemon in world.of("DaemonSet"):
            template = daemon["spec"]["template"]
            template = template | {"spec": _with_images(template["spec"])}
            self._create(
                daemon | {"spec": {"selector": {"matchLabels": template["metadata"]["labels"]}, "template": template}}
            )
        expected = sum(len(machine.pods) for machine in self.referee.machines.values())
        eventually(lambda: sum("nodeName" in pod["spec"] for pod in plane.list("Pod")) == expected)
        bound = len(world.of("PersistentVolume"))
        eventually(lambda: sum(c["status"]["phase"] == "Bound" for c in plane.list("PersistentVolumeClaim")) == bound)


def _token(machine):
    return f"judge.example.com/{machine.name}"


def _with_images(spec):
    spec = deepcopy(spec)
    for container in (*spec["containers"], *spec.get("initContainers", [])):
        container["image"] = "pause"
    return spec
