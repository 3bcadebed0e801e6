"""`whatif` and `tune` against real Karpenter, which takes an hour and a half. It needs Linux and `go`.

Each workload is recorded under Karpenter's default policy, and under others: a patient one, or `tune`'s winner on the
same instance families or with arm64 allowed. From the first recording under the default alone, `whatif` predicts the
mean of each.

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
    "hour-default": [nodepool("general", KARPENTERS_DEFAULT)],
    "hour-patient": [nodepool("general", PATIENT)],
}
TUNED = {"mixed-tuned": (), "mixed-tuned-arm64": ("--allow", "arm64"), "builds-tuned": ()}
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
        """On one core, since the long runs go on beside it."""
        if not self.policy(name).exists():
            log, out = self.recordings(default_of(name))[0], self.folder / name
            podledger("tune", log, "--catalog", self.catalog, "--out", out, "--jobs", 1, *TUNED[name])
            self.policy(name).write_text((out / "nodepools.yaml").read_text())


def wait(processes):
    for process in processes:
        process.wait()


def record(bench, step):
    """A failure does not cut the long runs short."""
    long = [*bench.start("hour-default"), *bench.start("hour-patient")]
    try:
        for name in ("mixed-default", "mixed-patient", "builds-default", *TUNED):
            step(f"recording {name}")
            if name in TUNED:
                bench.tune(name)
            wait(bench.start(name))
    except Exception:
        wait(long)
        raise
    wait(long)
    missing = [path.name for name in POLICIES | TUNED for path in bench.recordings(name) if not path.exists()]
    assert not missing, f"These runs of Karpenter failed: {', '.join(missing)}"


def savings(bench, name):
    default, tuned = bench.real(default_of(name)), bench.real(name)
    promised = 1 - bench.predicted(name).mean("cost") / bench.predicted(default_of(name)).mean("cost")
    saving, detail = 1 - tuned.mean("cost") / default.mean("cost"), f"{promised:.1%} predicted"
    aim = None if TUNED[name] else 20
    yield Figure(f"{name}: real cost below the default's", 100 * saving, "%", at_least=aim, detail=detail)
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
        record(bench, step)
        step("predicting")
        for name in POLICIES | TUNED:
            yield from errors(bench, name)
        for name in TUNED:
            yield from savings(bench, name)
