import json
from datetime import datetime

from tests.support.processes import SHOP
from tests.support.recordings import replayed, shop_lines
from tests.support.story import bound, node, pending, pod, running, total, when


def as_kubectl_prints(path, values):
    path.write_text("".join(json.dumps(value, indent=4) + "\n" for value in values))
    return path


def test_watch_output_gives_the_pods_of_the_recording_to_the_second(tmp_path):
    events = [{"type": one["type"], "object": one["object"]} for one in map(json.loads, shop_lines())]
    files = [
        as_kubectl_prints(tmp_path / kind, [one for one in events if one["object"]["kind"] == kind])
        for kind in ("Pod", "Node")
    ]
    result = replayed(tmp_path / "out", *files)
    found = {row["uid"]: row for row in result.rows("pods")}
    recorded = {row["uid"]: row for row in replayed(tmp_path / "recorded", SHOP).rows("pods")}
    assert found.keys() == recorded.keys()
    for uid, row in recorded.items():
        assert [found[uid][name] for name in ("node", "outcome")] == [row["node"], row["outcome"]]
        for stamp in ("createdAt", "boundAt", "readyAt"):
            assert bool(found[uid][stamp]) == bool(row[stamp])
            if row[stamp]:
                apart = datetime.fromisoformat(found[uid][stamp]) - datetime.fromisoformat(row[stamp])
                assert abs(apart.total_seconds()) < 1.5, (row["name"], stamp)
    assert "times come from the objects" in result.notes[0]


def test_the_age_of_objects_that_existed_is_not_part_of_the_recording(tmp_path):
    month = 30 * 86400
    events = [
        ("ADDED", running("old", "n", -month, -month + 5, created=-month)),
        ("ADDED", pending("stuck", -3600, created=-3600)),
        ("ADDED", pending("new", 0)),
        ("MODIFIED", bound("new", "n", 4)),
        ("MODIFIED", running("new", "n", 4, 9)),
    ]
    result = replayed(
        tmp_path / "out", as_kubectl_prints(tmp_path / "a", [{"type": t, "object": o} for t, o in events])
    )
    assert [row["at"] for row in result.rows("triggers") if row["name"] == "stuck"] == ["2026-01-01T00:00:00Z"]
    assert result.pod("stuck")["firstSeenAt"] == when(-3600)
    assert total(result.metrics, "podledger_pods_startup_duration_seconds_sum") == 9


def test_a_grace_period_does_not_move_the_clock_ahead(tmp_path):
    leaving = running("a", "n", deletionTimestamp=when(3610), deletionGracePeriodSeconds=3600)
    events = [{"type": "ADDED", "object": running("a", "n")}, {"type": "DELETED", "object": leaving}]
    assert replayed(tmp_path / "out", as_kubectl_prints(tmp_path / "a", events)).pod("a")["deletedAt"] == when(10)


def test_bare_objects_and_lists_are_read_with_a_word_on_what_they_lack(tmp_path):
    values = [{"kind": "List", "items": [node("n"), pending("a")]}, running("a", "n", 3, 8)]
    result = replayed(tmp_path / "out", as_kubectl_prints(tmp_path / "a", values))
    assert (result.pod("a")["readyAt"], result.pod("a")["nodePool"]) == (when(8), "default")
    assert any("shows no deletions" in note for note in result.notes)


def test_the_watches_of_pods_and_of_nodes_begin_together(tmp_path):
    """Each file's stamps suggest another start, and a node that joins later is not part of the opening list."""
    nodes = [("ADDED", node("a", created=-9000)), ("ADDED", node("b", created=60))]
    pods = [("ADDED", running("old", "a", -20, -10, created=-20)), ("ADDED", pod("new", created=5))]
    pods += [("MODIFIED", running("new", "a", 5, 8, created=5))]
    files = [
        as_kubectl_prints(tmp_path / name, [{"type": kind, "object": found} for kind, found in events])
        for name, events in (("pods", pods), ("nodes", nodes))
    ]
    result = replayed(tmp_path / "out", *files)
    assert [result.pod(name)["nodePool"] for name in ("old", "new")] == ["default", "default"]
    assert [row for row in result.rows("decisions") if row["kind"] == "disruption"] == []
    assert json.loads((tmp_path / "out/summary.json").read_text())["clusters"][0]["from"] == when(-10)
