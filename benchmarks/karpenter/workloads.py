"""Demand for real Karpenter. A workload gives its length, and seeded steps of (time, method, kind, name, fields)."""

import json
import math
from random import Random

from tests.support.kubernetes import pod_spec
from tests.support.processes import ROOT

BATCH_TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
ON_BATCH = {"nodeSelector": {"karpenter.sh/nodepool": "batch"}, "tolerations": [BATCH_TAINT]}
KARPENTERS_DEFAULT = {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"}


def catalog():
    """The recordings' instance types, and each as spot at a discount that differs by zone."""
    types = json.loads((ROOT / "tests/data/karpenter/catalog.json").read_text())
    for found in types:
        for index, offering in enumerate(list(found["offerings"])):
            capacity_type, zone = offering["Requirements"]
            price = round(offering["Price"] * (0.38 + 0.03 * index), 5)
            spot = {"Price": price, "Requirements": [capacity_type | {"values": ["spot"]}, zone]}
            found["offerings"].append(offering | spot)
    return types


def nodepool(name, disruption, capacity_type="on-demand", taints=(), types=()):
    wanted = {"kubernetes.io/arch": ["amd64"], "karpenter.sh/capacity-type": [capacity_type]}
    wanted["node.kubernetes.io/instance-type"] = list(types)
    claim = {
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
        "requirements": [{"key": key, "operator": "In", "values": values} for key, values in wanted.items() if values],
        "taints": list(taints),
    }
    spec = {"template": {"spec": claim}, "disruption": disruption}
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec}


def two_pools(disruption):
    return [nodepool("general", disruption), nodepool("batch", disruption, "spot", [BATCH_TAINT])]


def _template(name, spec, ready=(2, 8), runs=None, **annotations):
    for stage, span in (("create", (1, 1)), ("ready", ready), ("complete", runs)):
        if span:
            annotations[f"pod-{stage}.stage.kwok.x-k8s.io/delay"] = f"{span[0]}s"
            annotations[f"pod-{stage}.stage.kwok.x-k8s.io/jitter-delay"] = f"{span[1]}s"
    return {"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": spec}


def _controller(kind, name, spec, **fields):
    wanted = {"selector": {"matchLabels": {"app": name}}, "template": _template(name, spec), **fields}
    return 0, "create", kind, name, {"spec": wanted}


def _budget(name, **spec):
    return 0, "create", "PodDisruptionBudget", name, {"spec": {"selector": {"matchLabels": {"app": name}}, **spec}}


def _job(at, name, pods, spec, runs, **annotations):
    template = _template(name, spec | {"restartPolicy": "Never"}, (1, 2), runs, **annotations)
    wanted = {"parallelism": pods, "completions": pods, "backoffLimit": 100, "ttlSecondsAfterFinished": 30}
    return at, "create", "Job", name, {"spec": wanted | {"template": template}}


def _services(random, count, seconds, every, wave):
    """Deployments that follow one wave of traffic, with noise. Two are spread, and one has a pod to a node."""
    for index in range(count):
        name, selector = f"service{index}", {"labelSelector": {"matchLabels": {"app": f"service{index}"}}}
        spec = pod_spec(random.choice(("200m", "400m", "600m", "1")), random.choice(("256Mi", "768Mi", "1536Mi")))
        usual = random.randint(3, 9)
        if index in (0, 4):
            zones = {"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [zones | selector]
        elif index == 1:
            apart = [{"topologyKey": "kubernetes.io/hostname", **selector}]
            spec["affinity"], usual = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}, 2
        yield _controller("Deployment", name, spec, replicas=usual)
        at = random.uniform(every / 2, every)
        while at < seconds:
            size = usual * (1 + 0.6 * math.sin(2 * math.pi * at / wave)) * random.uniform(0.75, 1.25)
            yield at, "patch", "Deployment", name, {"spec": {"replicas": max(1, round(size))}}
            at += random.uniform(every / 2, every * 1.5)
    yield _controller("DaemonSet", "agent", pod_spec("80m", "96Mi", tolerations=[{"operator": "Exists"}]))
    yield _controller("StatefulSet", "store", pod_spec("500m", "2Gi"), replicas=3, serviceName="store")
    yield _budget("store", maxUnavailable=1)
    yield _budget("service2", minAvailable="50%")


def _rollout(at, name):
    return at, "patch", "Deployment", name, {"spec": {"template": {"metadata": {"labels": {"release": f"r{at}"}}}}}


def mixed():
    """15 minutes on two pools: services with three rollouts, and Jobs on tainted spot nodes."""
    random = Random(1)
    steps = [*_services(random, 7, 900, 100, 600), _rollout(200, "service3"), _rollout(420, "service0")]
    steps += [_rollout(640, "service2"), _controller("Deployment", "queue", pod_spec("300m", **ON_BATCH), replicas=2)]
    for at in range(60, 840, 130):
        steps.append(_job(at, f"etl-{at}", random.randint(3, 9), pod_spec("1500m", "2Gi", **ON_BATCH), (40, 70)))
    return 900, steps


def hour():
    """An hour on one pool: services through two waves, with rollouts, and Jobs that may not be disrupted."""
    random = Random(2)
    steps = list(_services(random, 10, 3600, 240, 1800))
    steps += [_rollout(at, f"service{random.randrange(10)}") for at in range(500, 3400, 600)]
    protected = {"karpenter.sh/do-not-disrupt": "true"}
    for at in range(200, 3400, 420):
        steps.append(_job(at, f"report-{at}", random.randint(2, 8), pod_spec("1", "1Gi"), (60, 150), **protected))
    return 3600, steps


def builds():
    """15 minutes on one pool: a few services, and bursts of builds that may not be disrupted. One in six is slow."""
    random = Random(3)
    steps = list(_services(random, 3, 900, 200, 900))
    protected = {"karpenter.sh/do-not-disrupt": "true"}
    for at in range(40, 800, 180):
        count = random.randint(12, 30)
        for name, pods, runs in (("quick", count - count // 6, (30, 80)), ("slow", count // 6, (150, 300))):
            steps.append(_job(at, f"{name}-{at}", pods, pod_spec("900m", "1536Mi"), runs, **protected))
    return 900, steps


WORKLOADS = {"mixed": mixed, "hour": hour, "builds": builds}
