"""How Ctrl-C, SIGTERM and a closed terminal stop a command: the handler itself cleans up and exits.

An exception from a handler would appear at any line. Python drops one in a weak reference's callback, which a fold
runs all the time, and neither an event loop nor a process pool is left in order by one.
"""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_cleanups: list[Callable[[], object]] = []
_held: list[int] | None = None
_owner = os.getpid()


def heeded() -> list[signal.Signals]:
    """Not those that are ignored, as SIGHUP is under `nohup`."""
    every = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    return [number for number in every if signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def stopping() -> Iterator[None]:
    """In the block, a signal ends the process, and no `finally` runs. What must happen needs `on_stop`."""
    with restored():
        for number in heeded():
            signal.signal(number, _stop)
        yield


@contextmanager
def restored() -> Iterator[None]:
    """For a block that sets handlers of its own."""
    previous = {number: signal.getsignal(number) for number in heeded()}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def on_stop(cleanup: Callable[[], object]) -> Iterator[None]:
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        _cleanups.remove(cleanup)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal waits for the end of the block. A mask would not do: any other thread would take the signal."""
    global _held
    held: list[int] = []
    _held = held
    try:
        yield
    finally:
        _held = None
        if held:
            _stop(held[0])


@contextmanager
def temporary_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """It is also removed on a signal."""
    with ExitStack() as stack:
        with uninterrupted():
            folder = TemporaryDirectory(prefix=prefix, dir=parent)
            stack.enter_context(on_stop(folder.cleanup))
        yield Path(stack.enter_context(folder))


def _stop(number: int, _frame: object = None) -> None:
    global _held
    if os.getpid() != _owner:  # Just forked, with its parent's handler and clean-ups.
        os._exit(128 + number)
    if _held is not None:
        _held.append(number)
        return
    _held = []  # A second Ctrl-C must not cut the clean-up short.
    for cleanup in reversed(_cleanups):
        with suppress(Exception):
            cleanup()
    if number != signal.SIGINT:
        os._exit(128 + number)
    for other in heeded():  # The write may block, as on a pipe to a pager.
        signal.signal(other, signal.SIG_DFL)
    with suppress(OSError):
        os.write(2, b"\nAborted!\n")  # As click does. Not through `sys.stderr`, which may be in mid-write.
    os._exit(1)
