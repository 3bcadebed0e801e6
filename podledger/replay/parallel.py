"""Runs one job for each cluster, in a process each. A cluster's own log is one sequence, and does not divide."""

import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any, TypeVar

from podledger import signals
from podledger.replay.progress import Show
from streams.errors import UserError

R = TypeVar("R")

# Jobs reach their process by fork, since a TLS context or an open pipe cannot be pickled.
_jobs: list[Callable[[], Any]] = []


def run_all(jobs: Sequence[Callable[[Show], R]], processes: int, show: Show) -> list[R]:
    context = multiprocessing.get_context("fork")
    records, done = context.RawArray("q", len(jobs)), context.RawArray("d", len(jobs))

    def note(index: int, count: int, part: float | None) -> None:
        records[index], done[index] = count, part or 0.0

    def show_all() -> None:
        show(sum(records), sum(done) / len(jobs) or None)

    def note_and_show(index: int, count: int, part: float | None) -> None:
        note(index, count, part)
        show_all()

    # Elsewhere, system libraries do not survive a fork.
    if min(processes, len(jobs)) == 1 or sys.platform != "linux":
        return [job(partial(note_and_show, index)) for index, job in enumerate(jobs)]

    _jobs[:] = [partial(job, partial(note, index)) for index, job in enumerate(jobs)]
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(min(processes, len(jobs)), context, signals.leave_to_parent) as pool:
        try:
            futures = [pool.submit(_run, index) for index in range(len(jobs))]
            while True:
                finished, running = wait(futures, 0.1, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                if not running:
                    return [future.result() for future in futures]
                show_all()
        except BaseException as error:
            for child in set(multiprocessing.active_children()) - others:
                child.kill()
            if isinstance(error, BrokenProcessPool):
                raise UserError("A replay process was killed, probably for its memory. Try a lower --jobs.") from None
            raise
        finally:
            _jobs.clear()


def _run(index: int) -> Any:
    return _jobs[index]()
