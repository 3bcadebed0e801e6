"""A real API server writes an audit log while the watcher records."""

import gzip
import json
import re
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml
from msgspec.structs import replace

from producers.files.notes import Notes
from producers.files.recordings import find_recordings
from streams.errors import UserError
from streams.ledger import Ledger
from streams.log.objects.nodes import Node
from streams.log.records import encode
from streams.measure.timeline import TIMELINES
from tests.support.audit import EXPORTS
from tests.support.kubernetes import ControlPlane, path, pod_spec
from tests.support.processes import ROOT, eventually, podledger
from tests.support.watching import Watching

pytestmark = pytest.mark.servers

SECRET = pod_spec()
SECRET["containers"][0]["env"] = [{"name": "PASSWORD", "value": "CANARY"}]
STAYING = ["applied", "evicted-slowly", "protected", "reused", "stuck", "waited"]


def documented_policy():
    return yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/audit-logs.md").read_text(), re.S)[1])


def live_through_everything(plane):
    def running(count):
        eventually(lambda: len(plane.run_kubelets()) == count)

    def evict(name, check=True, **options):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options}
        return plane.request("POST", path("Pod", f"{name}/eviction"), eviction, check)

    for name in ("waited", "evicted-unbound"):
        plane.create("Pod", name, spec=SECRET)
        eventually(lambda name=name: plane.get("Pod", name)["status"].get("conditions"))
    evict("evicted-unbound")
    plane.add_node("node", labels={"karpenter.sh/nodepool": "general"})
    plane.add_node("spare", taints=[{"key": "spare", "effect": "NoSchedule"}])
    for name in ("evicted", "evicted-slowly", "protected", "reused", "swept", "swept-too"):
        plane.create("Pod", name, metadata={"labels": {"app": name.removesuffix("-too")}}, spec=SECRET)
    for name in ("finalized", "stuck"):
        plane.create("Pod", name, metadata={"finalizers": ["example.com/hold"]}, spec=SECRET)
    applied = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "applied"}, "spec": SECRET}
    plane.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(applied))
    plane.create_deployment("web", 3, SECRET)
    plane.request("POST", path("Pod") + "?dryRun=All", {"metadata": {"name": "imagined"}, "spec": SECRET})
    running(13)

    plane.create(
        "PodDisruptionBudget", "p", spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "protected"}}}
    )
    assert evict("protected", check=False).status_code == 429
    evict("waited", dryRun=["All"])
    plane.request("DELETE", path("Pod", "waited"), {"dryRun": ["All"]})
    evict("evicted")
    plane.request("DELETE", path("Pod") + "?labelSelector=app%3Dswept&gracePeriodSeconds=0")
    for name in ("finalized", "stuck", "reused"):
        plane.delete("Pod", name)
    plane.patch("Pod", "finalized", {"metadata": {"finalizers": None}})
    plane.create("Pod", "reused", spec=SECRET)
    plane.delete("Deployment", "web")
    plane.delete("Node", "spare")
    running(len(STAYING))
    evict("evicted-slowly")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    with ControlPlane(documented_policy()) as plane, Watching(plane.kubeconfig) as watching:
        watching.until_fresh()
        live_through_everything(plane)
        watching.until(
            lambda: [
                pod.name for pod in watching.ledger().advice.cluster.pods.values() if pod.disruption and pod.deleting
            ]
        )
        watching.until(lambda: watching.pods() == STAYING and "evicted-slowly/eviction" in plane.audit_log.read_text())
        lines = eventually(lambda: (text := plane.audit_log.read_text()).endswith("\n") and text.splitlines())
    (folder / "audit.log").write_text("\n".join([*lines, ""]))
    (folder / "watched.jsonl").write_text(watching.text() + "\n")
    events = [json.loads(line) for line in lines]
    # The scheduler's first write can be logged before the creation. Tests of that order make it themselves.
    for event in filter(is_creation, events):
        event["stageTimestamp"] = event["requestReceivedTimestamp"]
    return SimpleNamespace(folder=folder, events=events, watched=watching.ledger())


def fold(tmp_path, *files):
    """Each file is a list of audit events, or bytes."""
    paths = [tmp_path / f"audit-{number}.log" for number in range(len(files))]
    for where, content in zip(paths, files, strict=True):
        where.write_bytes(content if isinstance(content, bytes) else b"\n".join(map(encode, content)))
    ledger, notes = Ledger("test"), Notes()
    for record in find_recordings(paths)[0].records(notes):
        assert b"CANARY" not in encode(record)
        ledger.apply(record)
    timelines = {timeline.uid: timeline for timeline in ledger.measurement.tables[TIMELINES].values()}
    return SimpleNamespace(cluster=ledger.advice.cluster, timelines=timelines, notes="\n".join(notes.lines))


def lowered(events, level, matches):
    dropped = {"Request": ("responseObject",), "Metadata": ("responseObject", "requestObject")}[level]
    return [
        {key: value for key, value in event.items() if key not in dropped} | {"level": level}
        if matches(event)
        else event
        for event in events
    ]


def subresource(event):
    return event["objectRef"].get("subresource")


def is_creation(event):
    return event["verb"] == "create" and not subresource(event)


def test_both_give_the_same_pods_with_times_within_a_second(history):
    rows = {}
    for name in ("audit.log", "watched.jsonl"):
        out = history.folder / f"{name}.out"
        podledger("replay", history.folder / name, "--out", out)
        rows[name] = {row["uid"]: row for row in map(json.loads, (out / "pods.jsonl").read_text().splitlines())}
        assert not any(b"CANARY" in file.read_bytes() for file in out.iterdir())
    assert "CANARY" in (history.folder / "audit.log").read_text()
    assert rows["audit.log"].keys() == rows["watched.jsonl"].keys()
    assert sum(bool(row["readyAt"]) for row in rows["audit.log"].values()) == 14
    for uid, watched in rows["watched.jsonl"].items():
        audited = rows["audit.log"][uid]
        for key in ("namespace", "name", "node", "nodePool", "outcome"):
            assert audited[key] == watched[key]
        for key in ("createdAt", "firstSeenAt", "boundAt", "readyAt"):
            assert (audited[key] is None) == (watched[key] is None), (watched["name"], key)
            if watched[key]:
                apart = datetime.fromisoformat(audited[key]) - datetime.fromisoformat(watched[key])
                assert abs(apart) <= timedelta(seconds=1), (watched["name"], key)
    assert (history.folder / "audit.log.out/metrics.prom").read_text().count("pods_startup_duration_seconds_count") == 1


def test_evictions_deletions_and_finalizers_leave_the_same_state(history, tmp_path):
    def state(cluster):
        pods = {pod.uid: (pod.name, pod.node, bool(pod.deleting), pod.disruption) for pod in cluster.pods.values()}
        return pods, [node.metadata.name for node in cluster.all(Node).values()]

    assert state(fold(tmp_path, history.events).cluster) == state(history.watched.advice.cluster)


def test_it_never_counts_as_the_whole_cluster(history, tmp_path):
    result = fold(tmp_path, history.events)
    assert result.cluster.coverage.unsynced_reason
    assert "no decisions" in result.notes


def test_the_logs_of_several_servers_and_their_rotated_files_give_the_same_result(history, tmp_path):
    bindings = [event for event in history.events if subresource(event) == "binding"]
    rest = [event for event in history.events if subresource(event) != "binding"]
    rotated = gzip.compress(b"\n".join(map(encode, rest[:20])))
    assert fold(tmp_path, bindings, rest[20:], rotated).timelines == fold(tmp_path, history.events).timelines


FORMS = {
    "windows": lambda events: "\r\n\r\n".join(map(json.dumps, events)).encode("utf-8-sig"),
    "indented": lambda events: "\n".join(json.dumps(event, indent=2) for event in events).encode(),
    "batches": lambda events: [{"apiVersion": "audit.k8s.io/v1", "kind": "EventList", "items": [e]} for e in events],
    "repeated": lambda events: events + events,
    "out of order": lambda events: events[5:10] + events[:5] + events[10:],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_log_as_people_have_it_gives_the_same_result(history, tmp_path, form):
    assert fold(tmp_path, form(history.events)).timelines == fold(tmp_path, history.events).timelines


def test_a_binding_that_is_logged_before_the_creation_still_counts(history, tmp_path):
    mine = [event for event in history.events if event["objectRef"].get("name") == "protected"]
    creation, binding = mine[0], next(event for event in mine if subresource(event) == "binding")
    swapped = [binding | {"stageTimestamp": creation["stageTimestamp"]}, creation]
    (timeline,) = fold(tmp_path, swapped).timelines.values()
    assert (timeline.node, timeline.bound) == ("node", timeline.created)


def test_an_answer_that_is_logged_after_an_eviction_does_not_undo_or_finish_it(history, tmp_path):
    mine = [event for event in history.events if event["objectRef"].get("name") == "evicted-slowly"]
    status = next(event for event in reversed(mine) if subresource(event) == "status")
    (pod,) = fold(tmp_path, [*mine, status | {"stageTimestamp": mine[-1]["stageTimestamp"]}]).cluster.pods.values()
    assert pod.deleting


def test_a_read_shows_a_pod_that_nobody_touched(history, tmp_path):
    write = next(event for event in reversed(history.events) if subresource(event) == "status")
    pod = {key: value for key, value in write["responseObject"].items() if key != "kind"}
    read = write | {
        "verb": "list",
        "objectRef": {"resource": "pods"},
        "responseObject": {"kind": "PodList", "items": [pod]},
    }
    assert list(fold(tmp_path, [read]).cluster.pods) == [pod["metadata"]["uid"]]


@pytest.mark.parametrize("level", ["Metadata", "Request"])
def test_a_lower_level_gives_no_pods_and_says_why(history, tmp_path, level):
    result = fold(tmp_path, lowered(history.events, level, lambda event: True))
    assert not result.timelines
    assert f"writes of pods without the object (level '{level}')" in result.notes


def test_a_status_patch_that_is_logged_before_its_pod_s_creation_counts(history, tmp_path):
    events = lowered(history.events, "Request", lambda event: subresource(event) == "status")
    own = [event for event in events if event["objectRef"].get("name") == "evicted-unbound"]
    (creation,), refusal = filter(is_creation, own), next(event for event in own if subresource(event) == "status")
    (timeline,) = fold(tmp_path, [refusal, creation | {"stageTimestamp": refusal["stageTimestamp"]}]).timelines.values()
    assert timeline.first_seen == timeline.created
    assert timeline.waiting_for == "no nodes available to schedule pods"


def test_status_patches_need_only_their_request(history, tmp_path):
    def facts(result):
        return {uid: replace(timeline, version="") for uid, timeline in result.timelines.items()}

    result = fold(tmp_path, lowered(history.events, "Request", lambda event: subresource(event) == "status"))
    assert facts(result) == facts(fold(tmp_path, history.events))
    assert "without the object" not in result.notes


def test_without_status_patches_pods_are_bound_and_not_known_to_be_ready(history, tmp_path):
    result = fold(tmp_path, lowered(history.events, "Metadata", lambda event: subresource(event) == "status"))
    (timeline,) = [timeline for timeline in result.timelines.values() if timeline.name == "waited"]
    assert (timeline.node, timeline.first_seen, timeline.ready) == ("node", None, None)
    assert "Log that resource at level RequestResponse" in result.notes


@pytest.mark.parametrize("name", EXPORTS)
def test_a_log_services_export_gives_the_same_result(history, tmp_path, name):
    events = lowered(history.events, "Request", lambda event: subresource(event) == "status")
    content = EXPORTS[name](events)
    result, expected = fold(tmp_path, content), fold(tmp_path, events).timelines
    different = {timeline.name for uid, timeline in expected.items() if result.timelines[uid] != timeline}
    # GKE's form lacks the code that shows an apply to be a creation, and a grace period that is in the URI.
    assert different == ({"applied", "swept", "swept-too"} if b"protoPayload" in content else set())
    assert result.timelines.keys() == expected.keys()
    assert "Skipped" not in result.notes


def test_deletions_need_only_their_request(history, tmp_path):
    result = fold(tmp_path, lowered(history.events, "Request", lambda event: event["verb"] == "delete"))
    assert sorted(pod.name for pod in result.cluster.pods.values()) == STAYING


def test_damage_is_named_by_line_and_the_rest_is_used(history, tmp_path):
    lines = list(map(encode, history.events))
    creation = next(event for event in history.events if event["objectRef"]["resource"] == "pods")
    odd = creation | {"responseObject": creation["responseObject"] | {"spec": {"priority": "CANARY"}}}
    result = fold(tmp_path, b"\n".join([*lines[:3], encode(odd), *lines[3:], lines[-1][:100]]))
    assert result.timelines == fold(tmp_path, history.events).timelines
    assert "line 4: expected `int`" in result.notes
    assert f"line {len(lines) + 2}: " in result.notes
    assert "CANARY" not in result.notes


def test_a_log_that_is_newest_first_is_refused(history, tmp_path):
    creation = next(event for event in history.events if event["objectRef"]["resource"] == "pods")
    with pytest.raises(UserError, match="Sort the file by stageTimestamp"):
        fold(tmp_path, [creation | {"stageTimestamp": f"2026-01-01T0{hour}:00:00Z"} for hour in (3, 2, 1)])
