import re
import shlex

import orjson
import pytest
from click.testing import CliRunner

from podledger import terminal
from podledger.cli import main
from podledger.explain.names import near
from streams.log.records import encode
from streams.measure.timeline import KEPT_AFTER_DELETION, TIMELINES
from tests.support.processes import ROOT, SHOP
from tests.support.sample import HOSTILE, PROTECTED, instance_type, ready_after, recording, sample
from tests.support.story import DISRUPTED, Story, condition, node, owner, pod, running, when
from tests.support.workers import still_open


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return recording(sample(), tmp_path_factory.mktemp("log") / "sample.jsonl")


def run(*arguments, code=0, columns=200):
    result = CliRunner().invoke(main, list(map(str, arguments)), env={"COLUMNS": str(columns)}, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def told(kind, name, log, *more):
    return re.sub(" +", " ", run("explain", kind, name, "--from", log, *more).stdout)


def stories(kind, name, log):
    return orjson.loads(run("explain", kind, name, "--from", log, "-o", "json").stdout)[f"{kind}s"]


def test_a_nominated_pod_has_its_stamps_its_batch_and_the_node_that_it_waits_for(log):
    text = told("pod", "big", log)
    assert "Waiting for 40s (nominated)" in text
    assert re.search(r"first tried 2026-01-01 00:01:01.000 \+1s in batch \d+, of 2 triggers", text)
    assert "nominated to a new node (type-8, on-demand, zone-a) at $0.400/h" in text
    assert "requests cpu 7.5, memory 1Gi" in text


def test_a_pod_that_fits_nowhere_is_told_why_with_the_numbers(log):
    [line] = [line for line in told("pod", "default/huge", log).splitlines() if line.startswith("Waiting")]
    assert "(unschedulable)" in line
    assert "64" in line
    assert "Nearest fix: lower its cpu request" in told("pod", "default/huge", log)


def test_why_a_pod_fitted_nowhere_and_its_fix_stay_once_it_is_deleted():
    cause = stories("pod", "shop/abandoned", SHOP)[0]["cause"]
    assert cause["detail"].startswith("pool default: no instance type fits: it needs 64 cpu")
    assert cause["fix"].startswith("lower its cpu request")
    assert f"Nearest fix: {cause['fix']}." in told("pod", "shop/abandoned", SHOP)


def test_a_node_that_stays_is_told_what_to_change(log):
    [kept] = stories("node", "kept", log)
    fixes = [cause["fix"] for cause in kept["causes"] if cause["fix"]]
    assert fixes and all(f"fix {fix}" in told("node", "kept", log) for fix in fixes)


def test_every_price_is_in_the_catalogs_currency(tmp_path):
    catalog = [instance_type("4", 0.2), instance_type("8", 0.4)]
    story = Story(catalog=[found | {"origin": {"currency": "EUR"}} for found in catalog], twin=False)
    for record in sample().records[2:]:
        story.tell(record)
    assert story.metric("podledger_cost_currency_info", currency="EUR") == 1
    log = recording(story, tmp_path / "log")
    for kind, name in (("node", "spare"), ("node", "kept"), ("pod", "big")):
        text = told(kind, name, log)
        assert "€0." in text and "$" not in text


def ranked(log, *options):
    found = orjson.loads(run("explain", "period", "--from", log, "-o", "json", *options).stdout)["workloads"]
    return [(row["workload"], row["seconds"], row["before"] and row["before"]["seconds"]) for row in found]


def test_the_runs_of_a_job_are_one_workload_beside_its_earlier_runs(tmp_path):
    story = Story(node("kept"), twin=False)
    for at, job in ((10, "etl-29453760"), (30, "sync-x7k2p"), (110, "etl-29453762"), (150, "sync-bq9zz")):
        ready_after(story, f"{job}-p", at, 20 if at > 100 else 5, ownerReferences=[owner("Job", job)])
    ready_after(story, "once", 180, 3, ownerReferences=[owner("Job", "load-users")])
    log, period = recording(story.until(200), tmp_path / "log"), ("--since", when(100), "--until", when(199))
    assert ranked(log, *period) == [("CronJob/etl", 20, 5), ("Job/sync-*", 20, 5), ("Job/load-users", 3, 0)]
    for name in ("CronJob/etl", "etl", "etl-29453762"):
        assert [row[:2] for row in ranked(log, *period, "--workload", name)] == [("CronJob/etl", 20)]
    assert stories("pod", "etl", log)[0]["name"] == "etl-29453762-p"


def test_a_wait_counts_where_it_lies_or_else_whole_where_it_ended(tmp_path):
    story = Story(node("kept"), twin=False)
    ready_after(story, "slow", 10, 91, ownerReferences=[owner("StatefulSet", "slow")])
    ready_after(story, "quick", 102, 5, ownerReferences=[owner("StatefulSet", "quick")])
    story.see(108, pod("waits-on", created=108))
    log, period = recording(story.until(200), tmp_path / "log"), ("--since", when(100), "--until", when(110))
    assert ranked(log, *period) == [("StatefulSet/quick", 5, 0), ("ReplicaSet/app", 2, 0), ("StatefulSet/slow", 1, 10)]
    assert ranked(log, *period, "--ended") == [("StatefulSet/slow", 91, 0), ("StatefulSet/quick", 5, 0)]


def test_a_workloads_name_stands_for_its_pod_that_has_waited_longest(log):
    result = run("explain", "pod", "default/app", "--from", log, "-o", "json")
    assert "default/app is a ReplicaSet. This is its pod that has waited longest" in result.stderr
    waiting = [t for t in sample().ledger.measurement.tables[TIMELINES].values() if t.outcome == "pending"]
    oldest = min(waiting, key=lambda t: (t.created, t.name))
    assert orjson.loads(result.stdout)["pods"] == stories("pod", oldest.name, log)


def test_pods_that_shared_a_name_are_told_apart(log):
    assert [(p["uid"], p["seconds"], p["deleted"]) for p in stories("pod", "db-0", log)] == [
        ("second", 7, False),
        ("first", 10, True),
    ]
    assert "1 other pod had this name" in told("pod", "db-0", log)
    assert "Ready after 10s. It has since been deleted." in told("pod", "db-0", log, "--uid", "fi")
    assert "Choose from second, first" in run("explain", "pod", "db-0", "--uid", "x", "--from", log, code=1).stderr


def test_a_pod_that_the_tables_have_forgotten_is_still_explained_and_suggested(tmp_path):
    story = ready_after(Story(twin=False), "old-one", 1, 5, cpu="2").delete(9, running("old-one", "kept", cpu="2"))
    story.delete(10, *(pod(f"filler-{index}") for index in range(KEPT_AFTER_DELETION)))
    log = recording(story, tmp_path / "log")
    [found] = stories("pod", "old-one", log)
    assert (found["seconds"], found["requests"]["cpu"], found["stamps"][-1]["name"]) == (5, 2, "deleted")
    assert "Did you mean default/old-one?" in run("explain", "pod", "old-on", "--from", log, code=1).stderr


def test_a_node_has_its_proposal_pod_by_pod_or_every_reason_why_it_stays(log):
    spare, kept = told("node", "spare", log), told("node", "kept", log)
    assert "default/mover to node kept" in spare
    assert "saves $0.200/h" in spare
    assert "Why it stays" not in spare
    assert {cause["reason"] for cause in stories("node", "kept", log)[0]["causes"]} >= {
        "node-do-not-disrupt",
        "pod-do-not-disrupt",
    }
    assert "default/mover because spare can go" in kept
    assert "would move to node kept" in told("pod", "mover", log)


def test_a_node_of_the_real_recording_has_its_launch_phases_also_by_its_claims_name():
    [found] = stories("node", "default-r92s6", SHOP)
    assert found["name"] == "ip-192-0-2-69-r92s6.us-west-2.compute.internal"
    assert found["launch"]["phases"] == {"launching": 2, "registering": 7, "readying": 3, "initializing": 2}


def test_a_deleted_node_keeps_its_first_ready_its_flaps_and_its_disruption_apart_from_its_namesake(tmp_path):
    def status(ready, at, **more):
        return node("a", created=10, conditions=[condition("Ready", ready, at)], **more)

    story = Story(twin=False).see(10, status("False", 10)).see(14, status("True", 14))
    story.see(20, status("False", 20)).see(22, status("True", 22)).see(23, status("True", 22, taints=[DISRUPTED]))
    story.delete(30, status("True", 22, taints=[DISRUPTED])).see(50, node("a", created=50, uid="again")).until(51)
    log = recording(story, tmp_path / "log")
    new, old = stories("node", "a", log)
    assert (old["status"], old["deletedAt"], old["launch"]["phases"]["readying"]) == ("deleted", when(30), 4)
    assert [change["status"] for change in old["conditionChanges"]] == ["True", "False", "True"]
    assert (old["disruption"]["status"], new["disruption"], new["conditionChanges"]) == ("completed", None, [])
    assert "It was deleted at 2026-01-01 00:00:30." in told("node", "a", log, "--uid", "uid-a")


@pytest.mark.parametrize("status", ["True", "False"])
def test_an_old_nodes_flap_is_not_taken_for_a_launch_of_days(tmp_path, status):
    old = node("a", created=-900_000, conditions=[condition("Ready", status, -50)])
    [found] = stories("node", "a", recording(Story(old, twin=False).see(5, old), tmp_path / "log"))
    assert (found["launch"]["seconds"], found["launch"]["finished"]) == (0, True)


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("default/web-0", "shop/web-0"),
        ("shop/check", "shop/checkout-5d8f"),
        ("shop/wbe-0", "shop/web-0"),
        ("zzz", None),
    ],
)
def test_a_miss_suggests_the_nearest_name_first_even_among_thousands(wanted, expected):
    names = ["shop/web-0", "shop/web-01", "shop/checkout-5d8f", *(f"team/service-{n}" for n in range(5000))]
    assert next(iter(near(wanted, names)), None) == expected


def test_control_characters_and_markup_stay_text(log):
    outputs = [
        run("explain", "pod", f"default/{HOSTILE}", "--from", log).stdout,
        run("explain", "pod", "default/onerror", "--from", log, code=1).stderr,
        run("explain", "pod", f"default/{HOSTILE}", "--from", log, "-o", "json").stdout,
    ]
    for output in outputs:
        assert not set(output) & set("\x1b\x9b\u202e")
        assert "[bold red]" in output
        assert ":smile:" in output
    assert orjson.loads(outputs[2])["pods"][0]["name"] == HOSTILE


def test_a_name_that_is_not_utf8_is_a_plain_miss(log):
    assert "No pod" in run("explain", "pod", "caf\udce9", "--from", log, code=1).stderr


@pytest.mark.parametrize(
    ("seconds", "spelled"),
    [(0, "0s"), (0.016, "0.02s"), (9.999, "10s"), (59.97, "1m00s"), (3599.7, "1h00m"), (90_000, "1d01h")],
)
def test_durations_round_without_overflowing_their_unit(seconds, spelled):
    assert terminal.duration(seconds) == spelled


def listed(log, *filters):
    return [
        orjson.loads(line)
        for line in run("decisions", "--from", log, "--cluster", "test", "-o", "jsonl", *filters).stdout.splitlines()
    ]


def test_decisions_are_listed_and_filtered(log):
    everything = listed(log)
    assert everything == orjson.loads(encode(sample().decisions))
    assert listed(log, "-n", 2) == everything[-2:]
    assert listed(log, "-n", 0) == []
    assert [row["kind"] for row in listed(log, "--pod", "mover")] == ["disruption"]
    assert [row["kind"] for row in listed(log, "--status", "proposed", "--since", when(50))] == ["launch"]
    assert {row["node"] for row in listed(log, "--kind", "blocked", "--reason", "pod-do-not-disrupt")} == {"kept"}
    several = next(row for row in everything if len(row.get("reasons", ())) > 1)
    assert several in listed(log, "--reason", several["reasons"][-1])
    assert {row["kind"] for row in listed(log, "--node", "kept", "--until", when(39))} == {"blocked", "disruption"}
    [launch] = listed(log, "--kind", "launch")
    assert {row["kind"] for row in listed(log, "--id", launch["id"])} == {"launch", "nomination"}
    assert "proposed: delete spare [underutilized] 1 move, saves $0.200/h" in run("decisions", "--from", log).stdout
    assert run("decisions", "--from", log, "--node", "none").stderr == "No decision matches.\n"
    assert "--follow" in run("decisions", "--from", log, "-f", code=1).stderr


def test_standing_decisions_are_those_that_nothing_has_closed(tmp_path):
    story = sample.__wrapped__()  # A story of its own, in which an annotation then ends the proposal for `spare`.
    log = recording(story.see(100, node("spare", created=-600, annotations=PROTECTED)).until(102), tmp_path / "log")
    everything, standing = listed(log), listed(log, "--standing")
    assert {row["id"] for row in standing if "status" in row} == still_open(everything)
    assert any(row.get("status") == "proposed" and row not in standing for row in everything)
    latest = {row["pod"]["uid"]: row for row in everything if "pod" in row}
    of_pods = [row for row in standing if "pod" in row]
    assert {row["kind"] for row in of_pods} == {"nomination", "unschedulable"}
    assert all(row == latest[row["pod"]["uid"]] for row in of_pods)
    assert {row["node"] for row in listed(log, "--standing", "--reason", "pod-do-not-disrupt")} == {"kept"}
    assert "holds now" in run("decisions", "--from", log, "--standing", "--since", "1h", code=1).stderr


def test_the_manuals_example_is_what_the_command_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    command, shown = re.search(
        r"\$ podledger (.*?)\n(.*?)\.\.\.\n```", (ROOT / "docs/explain.md").read_text(), re.S
    ).groups()
    assert run(*shlex.split(command), columns=110).stdout.startswith(shown)
