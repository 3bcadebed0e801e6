"""Builds Kubernetes-shaped objects and tells them to a ledger. Times are seconds from the story's start."""

import random

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from streams.agents.tables import PROVISIONER_TABLES, TIMELINES_TABLES
from streams.ledger import Ledger
from streams.log.policy import as_settings
from streams.log.records import Record
from streams.log.times import rfc3339, timestamp
from streams.measure.timeline import TIMELINES
from streams.state.tables import SPECS, Tables
from streams.views.exposition import scrape

T0 = 1_767_225_600  # 2026-01-01T00:00:00Z, a Thursday.
DISRUPTED = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}


def when(seconds):
    return rfc3339(T0 + seconds)


def condition(kind, status, at=0, reason=""):
    return {"type": kind, "status": status, "reason": reason, "lastTransitionTime": None if at is None else when(at)}


def owner(kind, name):
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"uid-{name}", "controller": True}


def pod(name, *, cpu="1", memory="1Gi", node="", phase="Pending", conditions=(), created=0, spec=None, **metadata):
    """`metadata` takes Kubernetes' own fields, such as `uid`, `labels` and `ownerReferences`."""
    container = {"name": "app", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
    defaults = {"name": name, "namespace": "default", "uid": f"uid-{name}", "creationTimestamp": when(created)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": defaults | {"ownerReferences": [owner("ReplicaSet", "app")]} | metadata,
        "spec": {"nodeName": node, "containers": [container]} | (spec or {}),
        "status": {"phase": phase, "conditions": list(conditions)},
    }


def pending(name, since=0, **fields):
    return pod(name, conditions=[condition("PodScheduled", "False", since, "Unschedulable")], **fields)


def bound(name, node, since=0, **fields):
    return pod(name, node=node, conditions=[condition("PodScheduled", "True", since)], **fields)


def running(name, node, bound_at=0, ready_at=0, **fields):
    conditions = [condition("PodScheduled", "True", bound_at), condition("Ready", "True", ready_at)]
    return pod(name, node=node, phase="Running", conditions=conditions, **fields)


def node(
    name, *, cpu="4", memory="16Gi", pool="default", labels=None, taints=(), conditions=None, created=0, **metadata
):
    resources = {"cpu": cpu, "memory": memory, "pods": "110"}
    usual = {
        "karpenter.sh/nodepool": pool,
        "karpenter.sh/registered": "true",
        "karpenter.sh/initialized": "true",
        "karpenter.sh/capacity-type": "on-demand",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "kubernetes.io/hostname": name,
        "node.kubernetes.io/instance-type": f"type-{cpu}",
        "topology.kubernetes.io/zone": "zone-a",
    }
    chosen = {key: value for key, value in (usual | (labels or {})).items() if value is not None}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "uid": f"uid-{name}", "creationTimestamp": when(created), "labels": chosen}
        | metadata,
        "spec": {"providerID": f"test://{name}", "taints": list(taints)},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [condition("Ready", "True", created, "KubeletReady")] if conditions is None else conditions,
        },
    }


def nodepool(name="default", **spec):
    metadata = {"name": name, "uid": f"uid-pool-{name}"}
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": metadata, "spec": spec}


def restored(ledger, seed=0):
    """A ledger as the agents' successors build it: from the encoded rows of their tables, in another order."""
    copies, shuffler = [], random.Random(seed)
    for fold, stored in ((ledger.measurement, TIMELINES_TABLES), (ledger.advice, PROVISIONER_TABLES)):
        copies.append(copy := Tables(fold.tables.cluster))
        for name, table in fold.tables.by_name.items():
            spec = SPECS[name]
            assert spec in stored or not table, f"the agent does not store {name}"
            for key, row in shuffler.sample(sorted(table.items()), len(table)):
                copy[spec][key] = spec.decode(spec.encode(row))
    return Ledger(copy.cluster, tables=tuple(copies))


def samples(text):
    """A scrape as {(name, frozenset of label pairs): value}."""
    families = text_string_to_metric_families(text.decode() if isinstance(text, bytes) else text)
    return {(s.name, frozenset(s.labels.items())): s.value for family in families for s in family.samples}


def total(found, name, /, **labels):
    """The sum of the series of `samples()` that have these labels, or None if there is none."""
    values = [value for (other, pairs), value in found.items() if other == name and pairs >= labels.items()]
    return sum(values) if values else None


class Story:
    """Every record also goes to a twin that is rebuilt from its tables each time, and the two must agree."""

    def __init__(self, *objects, twin=True, **settings):
        self.ledger = Ledger("test")
        self._twin = Ledger("test") if twin else None
        self.records, self.triggers, self.decisions = [], [], []
        self.mark(0, "START", complete=True)
        if settings:
            self.mark(0, "SETTINGS", settings=as_settings(settings))
        self.see(0, *objects, late=True)

    def see(self, at, *objects, late=False):
        for found in objects:
            self.mark(at, "ADDED" if late else "MODIFIED", object=found, late=late)
        return self

    def delete(self, at, *objects):
        for found in objects:
            self.mark(at, "DELETED", object=found)
        return self

    def list(self, at, kind, *objects):
        return self.mark(at, "LIST_START", kind=kind).see(at, *objects, late=True).mark(at, "LIST_END", kind=kind)

    def until(self, at):
        return self.mark(at, "HEARTBEAT")

    def mark(self, at, record_type, **fields):
        return self.tell(msgspec.convert({"observedAt": timestamp(T0 + at), "type": record_type, **fields}, Record))

    def tell(self, record):
        self.records.append(record)
        self.ledger.apply(record)
        output = self.ledger.take()
        self.triggers += output.triggers
        self.decisions += output.decisions
        if self._twin:
            self._twin.apply(record)
            assert self._twin.take() == output, "a ledger that was restored from its tables went another way"
            self._twin = restored(self._twin, len(self.records))
        return self

    def decided(self, kind, **fields):
        """Decisions as JSON, with `t` for their time in the story."""
        rows = [msgspec.json.decode(msgspec.json.encode(d)) | {"t": d.at.timestamp() - T0} for d in self.decisions]
        return [row for row in rows if row["kind"] == kind and all(row.get(k) == v for k, v in fields.items())]

    def timeline(self, name):
        return self.ledger.measurement.tables[TIMELINES][f"uid-{name}"]

    def scrape(self, names="podledger", **options):
        return samples(scrape([self.ledger.view()], names, **options))

    def metric(self, name, /, **labels):
        return total(self.scrape("podledger" if name.startswith("podledger") else "karpenter"), name, **labels)
