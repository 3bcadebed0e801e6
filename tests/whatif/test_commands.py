"""`whatif` and `tune`, as a user runs them."""

import json
from dataclasses import replace

import pytest
import yaml
from click.testing import CliRunner

from podledger.cli import main
from podledger.tune.space import PoolSpace
from producers.files.nodepool_edits import as_manifest
from producers.files.nodepools import checked_nodepool, read_nodepools
from producers.simulator.scenario import Workload
from streams.advise.disruption.budgets import PoolBudget
from tests.support.processes import podledger
from tests.support.recordings import write_records
from tests.whatif.support import KARPENTER, recorded, scenario, under_karpenter

WEB = Workload("Deployment", "shop", "<b>web", 1000, 1024, 14, ((30, 3),))
REQUIREMENT = "template.spec.requirements"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """A large node stays after the rush, since the pool never consolidates."""
    wasteful = scenario(WEB, nodes=(("general-16", 1),), consolidate_after="Never")
    return write_records(tmp_path_factory.mktemp("log") / "log.jsonl", under_karpenter(wasteful, 400))


def run(command, log, out, *arguments, status=0):
    result = CliRunner().invoke(
        main, [command, str(log), "--out", str(out), "--runs=3", "--jobs=1", *map(str, arguments)]
    )
    assert result.exit_code == status, result.output
    return result.output if status else (result.stdout, json.loads((out / f"{command}.json").read_text()))


def test_the_verdict_comes_first_and_the_report_names_what_differs(log, tmp_path):
    change = ("--set", "general.spec.disruption.consolidateAfter=10s")
    text, found = run("whatif", log, tmp_path, *change)
    saving = 1 - found["candidate"]["cost"] / found["baseline"]["cost"]
    assert text.startswith(
        f"{saving:.0%} cheaper, ${found['monthlySaving']:,.0f} a month, for 3 evictions in place of none;"
    )
    assert saving > 0.5 and found["recorded"]["cost"] == found["baseline"]["cost"] == pytest.approx(0.794 / 9, rel=0.01)
    assert list(found["differences"].values()) == [{"baseline": "Never", "candidate": "10s"}]
    assert found["candidate"]["startup"].keys() == {"mean", "p50", "p90", "p99"}
    page = (tmp_path / "report.html").read_text()
    assert "consolidateAfter" in page and "&lt;b&gt;web" in page and "<b>web" not in page
    assert run("whatif", log, tmp_path, *change, "--jobs=2")[1] == found


def test_a_policy_that_strands_pods_is_not_called_cheap(log, tmp_path):
    text, _ = run("whatif", log, tmp_path, "--scale", "shop/*=10", "--set", "general.limits.cpu=16")
    assert "more pods fit no node" in text.splitlines()[0]


@pytest.mark.parametrize(
    ("edit", "field", "value"),
    [
        ("limits.nvidia.com/gpu=4", "limits.nvidia.com/gpu", "4"),
        ("template.metadata.labels.example.com/team=a", "template.metadata.labels.example.com/team", "a"),
        ("disruption.budgets=20%", "disruption.budgets[0].nodes", "20%"),
        (f"{REQUIREMENT}[kubernetes.io/os].values=linux", f"{REQUIREMENT}[kubernetes.io/os]", "In linux"),
    ],
)
def test_an_edit_may_be_spelled_as_one_would_guess(log, tmp_path, edit, field, value):
    differences = run("whatif", log, tmp_path, "--set", f"general.{edit}")[1]["differences"]
    assert {path: one["candidate"] for path, one in differences.items()} == {f"general.{field}": value}


@pytest.mark.parametrize(
    ("requirement", "note"),
    [
        ("[kubernetes.io/arch]=amd64,arm64", "can launch nothing with kubernetes.io/arch=arm64."),
        ("[node.kubernetes.io/instance-type]=general-16,general-17", "instance-type=general-17."),
        ("[karpenter.k8s.aws/instance-cpu]=4", "does not limit the types"),
        ("[arch]=arm64", "does not limit the types"),
    ],
)
def test_a_requirement_that_can_do_nothing_is_named(log, tmp_path, requirement, note):
    assert note in run("whatif", log, tmp_path, "--set", f"general.{REQUIREMENT}{requirement}")[0]


def test_a_catalog_is_the_change_if_the_log_has_its_own(log, tmp_path):
    (tmp_path / "prices.csv").write_text("name,cpu,memory,price\ngeneral-16,16,64Gi,0.397\n")
    text, _ = run("whatif", log, tmp_path, "--catalog", tmp_path / "prices.csv")
    assert text.startswith("50% cheaper")


@pytest.mark.parametrize(
    ("command", "arguments", "advice"),
    [
        ("whatif", ["--set", "general.spec.disruption.consolidateAftr=1m"], "Did you mean consolidateAfter?"),
        ("whatif", ["--set", "default.spec.weight=1"], "Choose from: general"),
        ("whatif", ["--set", "general.spec.disruption.consolidateAfter=1d"], "hours, minutes or seconds"),
        ("whatif", ["--set", "general.spec.disruption.budgets.nodes=1"], "as in budgets[0]"),
        ("whatif", ["--set", "general.spec.disruption.budgets[0].nodes=half"], "neither a count nor a percentage"),
        ("whatif", ["--set", "general.spec.disruption"], "POOL.PATH=VALUE"),
        ("whatif", ["--set", "general.disruption.budgets[0].schedule=@daily"], "both a schedule and a duration"),
        ("whatif", ["--set", "general.disruption.budgets=[{schedule: daily, duration: 1h}]"], "five fields"),
        ("whatif", ["--set", "general.replicas=3"], "not simulated"),
        ("whatif", ["--replace-node-groups"], "no node group"),
        ("whatif", ["--scale", "shop/web=2"], "The nearest are: shop/<b>web"),
        ("whatif", ["--scale", "shop/*=nan"], "as in shop/web=2"),
        ("whatif", ["--until", "2026-01-01T00:00:30Z"], "less than a minute"),
        ("tune", ["--require", "evictions>5"], "upper limit"),
        ("tune", ["--require", "startup.p95<5s"], "startup.p90"),
        ("tune", ["--require", "evictions<5s"], "a number"),
        ("tune", ["--pool", "other"], "Choose --pool from: general"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_output(log, tmp_path, command, arguments, advice):
    text = run(command, log, tmp_path / "out", *arguments, status=1)
    assert advice in text and text.count("\n") == 1 and not (tmp_path / "out").exists()


def test_tune_writes_the_users_own_manifest_with_a_winner_that_whatif_confirms(log, tmp_path):
    freeze = {"nodes": "0", "schedule": "0 9 * * *", "duration": "1h"}
    template = {"metadata": {"annotations": {"team": "platform"}}, "spec": {"requirements": []}}
    template["spec"]["nodeClassRef"] = {
        "group": "simulator.podledger.io",
        "kind": "SimulatedNodeClass",
        "name": "default",
    }
    template["spec"]["requirements"] = [
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}
    ]
    spec = {"template": template, "disruption": {"consolidateAfter": "Never", "budgets": [freeze]}}
    own = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}, "spec": spec}
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(own))
    conditions = ("--require", "evictions<=5", "--require", "startup.p99 < 1m")
    text, found = run("tune", log, tmp_path, "--trials=16", "--nodepools", tmp_path / "own.yaml", *conditions)
    assert found["found"] and "cheaper" in text.splitlines()[0] and found["candidate"]["evictions"] <= 5
    costs = [one["cost"] for one in found["frontier"]]
    assert costs == sorted(costs, reverse=True) and len(costs) > 1
    (winner,) = yaml.safe_load_all((tmp_path / "nodepools.yaml").read_text())
    assert winner["spec"]["template"]["metadata"] == template["metadata"]
    assert freeze in winner["spec"]["disruption"]["budgets"]
    assert "spot" not in str(winner)
    again = run("whatif", log, tmp_path / "again", "--nodepools", tmp_path / "nodepools.yaml")[1]
    assert again["candidate"]["cost"] < 0.6 * again["baseline"]["cost"]


def test_tune_says_when_nothing_beats_the_present_policy(tmp_path):
    snug = scenario(replace(WEB, replicas=3, steps=()), nodes=(("compute-4", 1),))
    log = write_records(tmp_path / "log.jsonl", under_karpenter(snug, 400))
    text, found = run("tune", log, tmp_path, "--trials=8")
    assert text.startswith("Nothing beats the present policy") and not found["found"] and not found["differences"]
    assert read_nodepools(tmp_path / "nodepools.yaml")[0].spec.disruption.consolidate_after == "10s"
    text, found = run("tune", log, tmp_path, "--trials=16", "--allow=spot", "--require=evictions<=3")
    assert found["found"] and "no interruption is simulated" in text


def test_tune_names_an_allowance_that_adds_no_offering(tmp_path):
    arguments = ("--catalog", KARPENTER / "catalog.json", "--trials=1", "--allow=spot", "--allow=arm64")
    notes = run("tune", KARPENTER / "patient.jsonl.gz", tmp_path, *arguments)[1]["notes"]
    (idle,) = [note for note in notes if "can launch nothing" in note]
    assert "capacity-type=spot" in idle


def test_tune_never_loosens_the_budget_for_drift():
    period = recorded("patient")
    space = PoolSpace(as_manifest(period.demand.nodepools[0]), period.demand, period.seconds, ())
    budgets = checked_nodepool(space.chosen({"budget": "50%", "emptyBudget": "100%"})).spec.disruption.budgets
    limits = PoolBudget("default", budgets, 100, 0, 0.0).limits
    assert {reason: one.allowed for reason, one in limits.items()} == {"drifted": 10, "empty": 100, "underutilized": 50}


@pytest.mark.servers
def test_a_period_of_the_topics_gives_what_the_file_does(log, kafka, tmp_path):
    podledger("publish", log, *kafka.flags)
    arguments = ("--since=2026-01-01T00:00:20Z", "--set", "general.disruption.consolidateAfter=10s")
    podledger("whatif", *kafka.flags, "--out", tmp_path / "topics", "--runs=3", *arguments)
    from_topics = json.loads((tmp_path / "topics/whatif.json").read_text())
    assert from_topics == run("whatif", log, tmp_path, *arguments)[1] and "cheaper" in from_topics["verdict"]
    podledger("tune", *kafka.flags, "--out", tmp_path / "tuned", "--runs=3", "--trials=8")
    assert json.loads((tmp_path / "tuned/tune.json").read_text()) == run("tune", log, tmp_path, "--trials=8")[1]
