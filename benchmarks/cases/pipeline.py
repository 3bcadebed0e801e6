"""CPU for each source event: podledger's worker beside Faust, Quix Streams and a bare reader, on the same log."""

import re
import sys
from statistics import median

from benchmarks.deployment import PATIENCE, MeasuredWorker, broker, busy_log, publish, wait_until_read
from benchmarks.figures import Figure
from tests.support.kafka import Deployment
from tests.support.processes import Process, eventually

ROUNDS = 3


def baseline(name, kafka, records):
    command = [sys.executable, "-m", f"benchmarks.contenders.{name}", kafka.connection.broker, kafka.connection.prefix]
    with Process(*command, records) as process:
        eventually(lambda: "cpu=" in process.output or process.popen.poll() is not None, PATIENCE)
        return float(re.search(r"cpu=(\S+)", process.output)[1]) / records


def worker(kafka, records, **env):
    with MeasuredWorker(kafka, **env) as process:
        wait_until_read(kafka)
        return process.cpu_since_first_batch / records


def run(step):
    step("simulating")
    log = busy_log(nodes=200, job_pods_per_second=80, seconds=240)
    costs = {name: [] for name in ("reader", "faust", "quix", "timelines", "whole")}
    with broker() as address:
        for number in range(1, ROUNDS + 1):
            first, second = Deployment(address, 1), Deployment(address, 1)
            for kafka in (first, second):
                publish(kafka, "c", [log])
            pods, nodes = len(first.values("pods")), len(first.values("nodes"))
            for name, measure, arguments, env in (
                ("reader", baseline, ("reader", first, pods + nodes), {}),
                ("faust", baseline, ("textbook_faust", first, pods), {}),
                ("quix", baseline, ("quix", first, pods), {}),
                ("timelines", worker, (first, pods + nodes), {"TIMELINES_ONLY": "1"}),
                ("whole", worker, (second, pods + nodes), {}),
            ):
                step(f"{name}, round {number} of {ROUNDS}")
                costs[name].append(measure(*arguments, **env))
    cost = {name: median(values) for name, values in costs.items()}

    def both(ours, theirs):
        return f"{cost[ours] * 1e6:.1f} µs against {cost[theirs] * 1e6:.1f} µs an event"

    yield Figure(
        "Timeline stage over Quix Streams",
        cost["quix"] / cost["timelines"],
        at_least=2,
        detail=both("timelines", "quix"),
    )
    yield Figure(
        "Whole pipeline over textbook Faust", cost["faust"] / cost["whole"], at_least=5, detail=both("whole", "faust")
    )
    yield Figure(
        "Whole pipeline's CPU over only reading",
        cost["whole"] / cost["reader"],
        at_most=12,
        detail=both("whole", "reader"),
    )
    yield Figure("Events a CPU-second, whole pipeline", 1 / cost["whole"], "", detail=f"{len(log):,} events")
