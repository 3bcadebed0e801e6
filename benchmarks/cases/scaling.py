"""Eight clusters on four workers, against the same on one."""

import signal
from contextlib import ExitStack

from benchmarks.deployment import MeasuredWorker, broker, busy_log, publish, wait_until_read
from benchmarks.figures import Figure
from tests.support.kafka import Deployment
from tests.support.processes import eventually
from tests.support.story import total

CLUSTERS = 8


def cpu_of_each(address, logs, count):
    kafka = Deployment(address, partitions=8)
    with ExitStack() as stack:
        workers = [stack.enter_context(MeasuredWorker(kafka, "--session-timeout", 600)) for _ in range(count)]
        share = [CLUSTERS / count] * count
        eventually(lambda: [w.ready and total(w.scrape(), "podledger_worker_partitions") for w in workers] == share)
        # Held still while the backlog is written, so that they neither compete with the writer nor idle.
        for worker in workers:
            worker.popen.send_signal(signal.SIGSTOP)
        for number, log in enumerate(logs):
            publish(kafka, f"cluster-{number}", [log])
        before = [worker.cpu for worker in workers]
        for worker in workers:
            worker.popen.send_signal(signal.SIGCONT)
        wait_until_read(kafka)
        return [worker.cpu - start for worker, start in zip(workers, before, strict=True)]


def run(step):
    step("simulating")
    logs = [busy_log(nodes=50, job_pods_per_second=40, seconds=180, seed=seed) for seed in range(CLUSTERS)]
    with broker() as address:
        step("one worker")
        (alone,) = cpu_of_each(address, logs, 1)
        step("four workers")
        four = cpu_of_each(address, logs, 4)
    detail = f"{sum(map(len, logs)):,} events; {alone:.1f} s alone; " + ", ".join(f"{cpu:.1f}" for cpu in four) + " s"
    yield Figure("Busiest of 4 workers, of 1 worker's CPU", 100 * max(four) / alone, "%", at_most=35, detail=detail)
    yield Figure("All 4 workers, of 1 worker's CPU", 100 * sum(four) / alone, "%", at_most=130)
