"""A pool of processes that never outlive their command."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager

from podledger import signals
from streams.errors import UserError

FORKS = sys.platform == "linux"  # Elsewhere, system libraries do not survive a fork.


@contextmanager
def process_pool(size: int, noun: str, prepare: Callable[[], None] | None = None) -> Iterator[ProcessPoolExecutor]:
    """Use `submit`. `map` cancels futures on an error, and the pool prints a traceback if it is then killed."""
    others = set(multiprocessing.active_children())

    def kill() -> None:
        for child in set(multiprocessing.active_children()) - others:
            child.kill()
            child.join()  # Until then it may write files.

    context = multiprocessing.get_context("fork" if FORKS else "spawn")
    with signals.on_stop(kill), ProcessPoolExecutor(size, context, _begin, (prepare,)) as pool:
        try:
            yield pool
        except BaseException as error:
            kill()
            if isinstance(error, BrokenProcessPool):
                raise UserError(f"A {noun} was killed, probably for its memory. Try a lower --jobs.") from None
            raise


def _begin(prepare: Callable[[], None] | None) -> None:
    for number in signals.heeded():  # A terminal signals all of them, and it is the parent that cleans up.
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if prepare:
        prepare()


def _end_with_parent() -> None:
    """A parent that is killed cannot end its pool, which would wait for work for good."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
