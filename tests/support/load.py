"""Clusters of any size, in shapes that invite quadratic work."""

from tests.support import devices
from tests.support.planning import HOSTNAME, PREFERRED, ZONES, apart, pod_term, resource
from tests.support.story import node, nodepool, owner, pending, running

REPLICAS, PODS_PER_NODE = 3, 10


def _spread_out(workloads):
    """Each workload is a name, a namespace and the labels by which its replicas keep apart."""
    count = len(workloads) * REPLICAS // PODS_PER_NODE
    objects = [nodepool()]
    objects += [node(f"n{n}", labels={"topology.kubernetes.io/zone": ZONES[n % len(ZONES)]}) for n in range(count)]
    for number, (name, namespace, labels) in enumerate(workloads):
        fields = {"labels": labels, "namespace": namespace, "ownerReferences": [owner("ReplicaSet", name)]}
        for replica in range(REPLICAS):
            host, uid = f"n{(number * REPLICAS + replica) % count}", f"uid-{number}-{replica}"
            objects.append(
                running(f"{name}-{replica}", host, cpu="300m", spec=apart(HOSTNAME, labels), uid=uid, **fields)
            )
    return objects


def helm_selectors(workloads, namespace="shop"):
    """The selectors all begin with the same label."""
    shared = {"app.kubernetes.io/component": "server"}
    return _spread_out([(f"a{n}", namespace, shared | {"app.kubernetes.io/name": f"a{n}"}) for n in range(workloads)])


def one_chart_in_many_namespaces(workloads, prefix="t"):
    names = [f"{prefix}-{n}" for n in range(workloads)]
    namespaces = [resource("Namespace", name) for name in names]
    return namespaces + _spread_out([("web", name, {"app": "web"}) for name in names])


def many_preferences(count, cpu="64"):
    """One pod that prefers to be near pods that do not exist. By default it fits nowhere."""
    terms = [{"weight": 1, "podAffinityTerm": pod_term(HOSTNAME, {"app": f"a{n}"})} for n in range(count)]
    return [nodepool(), node("n0"), pending("odd", cpu=cpu, spec={"affinity": {"podAffinity": {PREFERRED: terms}}})]


def behind_a_limit(pods):
    """The pool is too close to its limit for any of the pods, whether or not `passing_node` is there."""
    full = [found for n in range(3) for found in (node(f"n{n}"), running(f"r{n}", f"n{n}", cpu="3"))]
    return [nodepool(limits={"cpu": "15"}), *full, *(pending(f"p{n}", cpu="3") for n in range(pods))]


def passing_node(number):
    return node(f"small-{number}", cpu="2")


def placeholders(nodes):
    """Every node is full, half of it with a placeholder, and twice as many pods wait as there are nodes."""
    objects = [nodepool()]
    for n in range(nodes):
        objects += [node(f"n{n}"), running(f"r{n}", f"n{n}", cpu="2")]
        objects.append(running(f"pause-{n}", f"n{n}", cpu="2", spec={"priority": -10}))
    return objects + [pending(f"p{n}", labels={"app": f"a{n // 10}"}) for n in range(2 * nodes)]


def claiming_devices(nodes):
    """Every node has four GPUs, of which three are in use, and twice as many pods wait as there are nodes."""
    objects = [nodepool(), devices.GPU_CLASS, devices.claim_template("one", devices.ask())]
    spec = devices.from_template("one")
    for n in range(nodes):
        objects += [node(f"n{n}"), devices.resource_slice(f"n{n}", *map(devices.gpu, range(4)))]
        objects += [running(f"r{n}", f"n{n}", spec=spec), devices.generated_claim(f"r{n}", f"n{n}", 0, 1, 2)]
    return objects + [pending(f"p{n}", cpu="100m", spec=spec) for n in range(2 * nodes)]
