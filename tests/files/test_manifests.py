import gzip
import json

import pytest
import yaml

from producers.files.manifests import kube_object, read_manifests
from producers.files.nodepools import read_nodepools
from streams.errors import UserError
from streams.log.records import encode
from tests.support.story import node, nodepool, pod

OBJECTS = [node("n"), pod("a", spec={"containers": [{"name": "app", "env": [{"name": "KEY", "value": "CANARY"}]}]})]
SNAPSHOT = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "given").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "given"

    return save


def objects(path):
    return [found for manifest in read_manifests([path]) if (found := kube_object(manifest))]


FORMS = {
    "json": json.dumps(SNAPSHOT, indent=4),
    "yaml": yaml.dump(SNAPSHOT),
    "unquoted times": yaml.dump(SNAPSHOT).replace("'2026-01-01T00:00:00.000000Z'", "2026-01-01T00:00:00Z"),
    "documents": "---\n# nothing\n---\n" + yaml.dump_all([*OBJECTS, {"kind": "Secret"}]) + "---\n",
    "json documents": "\n---\n".join(map(json.dumps, OBJECTS)),
    "joined json": "".join(json.dumps(one, indent="\t") for one in OBJECTS),
    "array": json.dumps(OBJECTS),
    "from windows": "\ufeff" + yaml.dump(SNAPSHOT).replace("\n", "\r\n"),
    "gzip": gzip.compress(json.dumps(SNAPSHOT).encode()),
    "nulls": yaml.dump_all(OBJECTS).replace("metadata:\n", "metadata:\n  annotations:\n  deletionTimestamp: null\n"),
    "the API's lists": "".join(
        json.dumps({"kind": one["kind"] + "List", "items": [{k: v for k, v in one.items() if k != "kind"}]})
        for one in OBJECTS
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_objects_without_secrets(saved, form):
    found = encode(objects(saved(FORMS[form])))
    assert json.loads(found) == json.loads(encode([kube_object(one) for one in json.loads(json.dumps(OBJECTS))]))
    assert b"CANARY" not in found


def test_a_manifest_that_was_never_applied_gets_a_namespace_and_a_uid(saved):
    a, b = objects(saved("kind: Pod\nmetadata: {name: a}\n---\nkind: Pod\nmetadata: {name: a, namespace: b}"))
    assert (a.metadata.namespace, b.metadata.namespace) == ("default", "b")
    assert "" != a.metadata.uid != b.metadata.uid


def test_another_projects_kind_of_the_same_name_is_passed_over(saved):
    assert objects(saved("apiVersion: longhorn.io/v1beta2\nkind: Node\nmetadata: {name: a}")) == []


def test_anchors_and_merges_work(saved):
    text = "kind: Pod\nmetadata: {name: a, labels: &l {app: web}}\nspec: {nodeSelector: {<<: *l, tier: x}}"
    assert objects(saved(text))[0].spec.node_selector == {"app": "web", "tier": "x"}


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
FAULTS = {
    "line 18: aliases expand past the limit": LAUGHS,
    "line 1: an alias is inside its own anchor": "a: &a [*a]",
    "line 2: values are nested deeper than the limit of 100": "kind: Pod\na: " + "[" * 101 + "]" * 101,
    "line 2: .*(nested deeper|nesting depth)": "kind: Pod\na: " + "[" * 200_000,
    "line 1: values are nested deeper": '{"a":' * 200_000,
    "line 4: the JSON is cut short": json.dumps(SNAPSHOT, indent=1)[:50],
    "line 3: not valid YAML": "kind: Pod\nmetadata:\n\tname: CANARY",
    "line 2: not valid YAML": "kind: Pod\na: !!python/name:os.getcwd ''",
    "line 3 is not a Kubernetes object": "kind: Secret\n---\nreplicas: 3",
    r"line 1: Pod 'a' is not valid.*labels.*in quotes": "kind: Pod\nmetadata: {name: a, labels: {v: 1.10}}",
    "line 1: the kind 'pod' is spelled Pod": "kind: pod\nmetadata: {name: a}",
    "is empty": "\n",
    "is not UTF-8": "kind: Pod".encode("utf-16"),
    "cut or broken gzip": FORMS["gzip"][:100],
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_file_is_refused_with_its_line_and_the_cause(saved, message):
    with pytest.raises(UserError, match=f"given .*{message}") as refusal:
        objects(saved(FAULTS[message]))
    assert "CANARY" not in str(refusal.value)


def test_nodepools_are_taken_from_among_other_kinds_and_from_v1beta1(saved):
    old = nodepool("old", disruption={"consolidationPolicy": "WhenUnderutilized", "expireAfter": "24h"})
    documents = [
        old | {"apiVersion": "karpenter.sh/v1beta1"},
        {"kind": "EC2NodeClass"},
        nodepool("new", weight=5, future=1),
    ]
    new, old = read_nodepools(saved(yaml.dump_all(documents)))
    assert new.spec.weight == 5
    assert old.spec.disruption.consolidation_policy == "WhenEmptyOrUnderutilized"
    assert old.spec.template.spec.expire_after == "24h"


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([node("n")], "holds no NodePool"),
        ([nodepool(), nodepool(weight=2)], "a second NodePool is named 'default'"),
        ([nodepool(limit={"cpu": 4})], "'spec.limit', which may be meant as spec.limits"),
        ([nodepool(template={"requirements": []})], "meant as spec.template.spec.requirements"),
        ([nodepool(disruption={"budgets": [{"node": "0"}]})], "meant as spec.disruption.budgets.nodes"),
        ([nodepool(disruption={"budgets": [{"nodes": "0", "reasons": ["Drift"]}]})], "the budget reason 'Drift'"),
        ([nodepool(template={"spec": {"taints": [{"key": "a", "effect": "Noschedule"}]}})], "effect 'Noschedule'"),
        ([nodepool(limits={"cpu": "lots"})], "'lots' is not a quantity"),
        ([nodepool(disruption={"consolidateAfter": "2 days"})], "the duration '2 days'"),
        ([nodepool(disruption={"consolidationPolicy": "Always"})], "consolidationPolicy"),
        ([nodepool(template={"spec": {"requirements": [{"key": "a", "operator": "in"}]}})], "the operator 'in'"),
    ],
)
def test_a_nodepool_that_karpenter_would_reject_is_refused(saved, documents, message):
    with pytest.raises(UserError, match=message):
        read_nodepools(saved(yaml.dump_all(documents)))
