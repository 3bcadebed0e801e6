"""A real worker whose planner spins while the file SPIN_FILE exists, and raises for a pod named `poison`.

STEP_LIMIT and MOST_ROWS bound its steps. With STRAY_CANCELLATIONS, its first restore and first commit meet one.
"""

import asyncio
import os
from pathlib import Path

from podledger.cli import main
from streams.advise.provisioning.provisioner import Provisioner
from streams.agents.runtime import step as runtime_step
from streams.agents.runtime import task
from streams.kafka import changelog, sending

_run_pass = Provisioner.run_pass


def hindered_pass(provisioner, preempt=False):
    if preempt:  # A dry run, such as that for the end state.
        return _run_pass(provisioner, preempt)
    names = {pod.name for pod in provisioner.waiting_pods()}
    if "poison" in names:
        raise ZeroDivisionError("a pod was poison")
    if "slow" in names:
        print("spinning", flush=True)
        while Path(os.environ["SPIN_FILE"]).exists():
            sum(range(100_000))  # Busy in Python, as a real pass is.
    return _run_pass(provisioner)


def cancel_once(module, name):
    stock = getattr(module, name)

    async def cancelled(*arguments, **options):
        setattr(module, name, stock)
        raise asyncio.CancelledError

    setattr(module, name, cancelled)


if __name__ == "__main__":
    if "STRAY_CANCELLATIONS" in os.environ:
        cancel_once(changelog, "read_rows")
        cancel_once(sending, "deliver")
    Provisioner.run_pass = hindered_pass
    task.STEP_LIMIT = float(os.environ.get("STEP_LIMIT", task.STEP_LIMIT))
    runtime_step.MOST_ROWS = int(os.environ.get("MOST_ROWS", runtime_step.MOST_ROWS))
    main()
