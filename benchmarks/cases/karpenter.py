"""`whatif` and `tune` against real Karpenter, which takes an hour and a half. It needs Linux and `go`.

Each workload is recorded under Karpenter's default policy, and under others: a patient one, one with small nodes, and
each winner of `tune`, on the same instance families or with arm64 allowed. From the first recording under the default
alone, `whatif` predicts the mean of each.

To keep the recordings, name a folder in PODLEDGER_BENCH_RECORDINGS. Another run then makes only those that it lacks,
and so can judge a changed simulator in seconds.
"""

import json
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.karpenter import cluster, workloads
from benchmarks.karpenter.workloads import KARPENTERS_DEFAULT, nodepool, two_pools
from podledger.replay.logs import open_logs
from podledger.replay.period import ALWAYS
from podledger.whatif.recording import read_period
from podledger.whatif.runs import Runs, usual_runs
from producers.files.catalogs import read_catalog
from producers.files.nodepools import read_nodepools
from producers.files.notes import Notes
from producers.simulator.changes import Changes
from producers.simulator.prediction import predict
from streams.log.policy import as_settings
from tests.support.processes import podledger

PATIENT = {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "3m", "budgets": [{"nodes": "30%"}]}
POLICIES = {
    "mixed-default": two_pools(KARPENTERS_DEFAULT),
    "mixed-patient": two_pools(PATIENT),
    "builds-default": [nodepool("general", KARPENTERS_DEFAULT)],
    "builds-small": [nodepool("general", KARPENTERS_DEFAULT, types=("c5.large", "m5.large", "r5.large"))],
    "hour-default": [nodepool("general", KARPENTERS_DEFAULT)],
    "hour-patient": [nodepool("general", PATIENT)],
}
TUNED = {"mixed-tuned": (), "mixed-tuned-arm64": ("--allow", "arm64"), "builds-tuned": (), "hour-tuned": ()}
RUNS = 3
TOLERANCES = {"cost": 8, "launches": 30, "evictions": 35, "startup.mean": 15}  # In percent.
FEW_PODS = 15  # An error of so many evictions passes too.


def default_of(name):
    return f"{name.split('-')[0]}-default"


class Bench:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.catalog = folder / "catalog.json"
        self.catalog.write_text(json.dumps(workloads.catalog()))
        for name, pools in POLICIES.items():
            self.policy(name).write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": pools}))

    def policy(self, name):
        return self.folder / f"{name}.{'json' if name in POLICIES else 'yaml'}"

    def recordings(self, name):
        return [self.folder / f"{name}-{run + 1}.jsonl" for run in range(RUNS)]

    def start(self, name):
        missing = [path for path in self.recordings(name) if not path.exists()]
        return [
            self._stack.enter_context(cluster.running(name.split("-")[0], self.policy(name), one)) for one in missing
        ]

    def period(self, path):
        prices = as_settings({"catalog": read_catalog(self.catalog)})
        return read_period(open_logs([path]), ALWAYS, Notes(), lambda *_: None, prices, {})

    def real(self, name):
        return Runs([self.period(path).outcome for path in self.recordings(name)])

    def predicted(self, name):
        period = self.period(self.recordings(default_of(name))[0])
        demand = Changes(read_nodepools(self.policy(name))).applied_to(period.demand)
        return Runs([predict(demand, period.start, period.end, seed) for seed in range(usual_runs(period))])

    def tune(self, name):
        """Its result. On one core, since the long runs go on beside it."""
        log, out = self.recordings(default_of(name))[0], self.folder / name
        if not self.policy(name).exists():
            podledger("tune", log, "--catalog", self.catalog, "--out", out, "--jobs", 1, *TUNED[name])
            self.policy(name).write_text((out / "nodepools.yaml").read_text())
        return json.loads((out / "tune.json").read_text())


def wait(processes):
    for process in processes:
        process.wait()


def record(bench, step):
    """Returns the names of the policies that were run. A failure does not cut the long runs short."""
    names = ["hour-default", "hour-patient"]
    long = [process for name in names for process in bench.start(name)]
    try:
        for name in [name for name in POLICIES | TUNED if name not in names]:
            step(f"recording {name}")
            if name.startswith("hour"):
                wait(long)
            if name in POLICIES or bench.tune(name)["found"]:
                names.append(name)
                wait(bench.start(name))
    except Exception:
        wait(long)
        raise
    missing = [path.name for name in names for path in bench.recordings(name) if not path.exists()]
    assert not missing, f"These runs of Karpenter failed: {', '.join(missing)}"
    return names


def savings(bench, name):
    title, aim, result = f"{name}: real cost below the default's", None if TUNED[name] else 20, bench.tune(name)
    if not result["found"]:
        yield Figure(title, 0, "%", at_least=aim, detail=result["verdict"])
        return
    default, tuned = bench.real(default_of(name)), bench.real(name)
    promised = 1 - bench.predicted(name).mean("cost") / bench.predicted(default_of(name)).mean("cost")
    saving = 1 - tuned.mean("cost") / default.mean("cost")
    yield Figure(title, 100 * saving, "%", at_least=aim, detail=f"{promised:.1%} predicted")
    more = tuned.mean("evictions") - default.mean("evictions")
    yield Figure(f"{name}: real evictions, less the default's", more, "pods", at_most=0)


def errors(bench, name):
    real, predicted = bench.real(name), bench.predicted(name)
    for figure, tolerance in TOLERANCES.items():
        truth, guess = real.mean(figure), predicted.mean(figure)
        detail = f"{guess:.4g} predicted; real {', '.join(f'{value:.4g}' for value in real.values(figure))}"
        if figure == "evictions" and truth * tolerance / 100 < FEW_PODS:
            yield Figure(f"{name}: {figure} off by", abs(guess - truth), "pods", at_most=FEW_PODS, detail=detail)
        else:
            yield Figure(
                f"{name}: {figure} off by", 100 * abs(guess / truth - 1), "%", at_most=tolerance, detail=detail
            )


def run(step):
    with ExitStack() as stack:
        folder = os.environ.get("PODLEDGER_BENCH_RECORDINGS") or stack.enter_context(tempfile.TemporaryDirectory())
        Path(folder).mkdir(parents=True, exist_ok=True)
        bench = Bench(Path(folder).resolve(), stack)
        step("building Karpenter and KWOK")
        names = record(bench, step)
        step("predicting")
        for name in names:
            yield from errors(bench, name)
        for name in TUNED:
            yield from savings(bench, name)
