"""Runs one job for each cluster, in a process each. A cluster's own log is one sequence, and does not divide."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from functools import partial
from typing import Any, TypeVar

from podledger.pool import FORKS, process_pool
from podledger.replay.progress import Show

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

    if min(processes, len(jobs)) == 1 or not FORKS:
        return [job(partial(note_and_show, index)) for index, job in enumerate(jobs)]

    _jobs[:] = [partial(job, partial(note, index)) for index, job in enumerate(jobs)]
    try:
        with process_pool(min(processes, len(jobs)), "replay process") as pool:
            futures = [pool.submit(_run, index) for index in range(len(jobs))]
            while True:
                finished, running = wait(futures, 0.1, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                if not running:
                    return [future.result() for future in futures]
                show_all()
    finally:
        _jobs.clear()


def _run(index: int) -> Any:
    return _jobs[index]()
