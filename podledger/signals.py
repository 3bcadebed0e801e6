"""How Ctrl-C, SIGTERM and a closed terminal stop a command."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_SOON = 0.001


def terminating() -> list[signal.Signals]:
    """The signals that end a process with no clean-up. Under `nohup`, SIGHUP is none of them."""
    return [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN]


def exiting_cleanly() -> AbstractContextManager[None]:
    """In the block, they raise as Ctrl-C does."""
    return _handling(terminating(), lambda number, _frame: sys.exit(128 + number))


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal waits for the end of the block. A mask would not do: any other thread would take the signal."""
    held: list[int] = []
    try:
        with _handling((signal.SIGINT, signal.SIGALRM, *terminating()), lambda number, _frame: held.append(number)):
            yield
    finally:
        for number in held:
            signal.raise_signal(number)


@contextmanager
def never_lost() -> Iterator[None]:
    """A signal can raise inside a weak reference's callback, where Python drops exceptions. It is then raised again."""

    def dropped(what: "sys.UnraisableHookArgs") -> None:
        stop = what.exc_value
        if not isinstance(stop, KeyboardInterrupt | SystemExit):
            report(what)
            return

        def again(_number: int, frame: FrameType | None) -> None:
            if frame is None or frame.f_code is not dropped.__code__:  # There it would be dropped for good.
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise stop

        signal.signal(signal.SIGALRM, again)
        signal.setitimer(signal.ITIMER_REAL, _SOON, _SOON)

    report, sys.unraisablehook = sys.unraisablehook, dropped
    try:
        yield
    finally:
        sys.unraisablehook = report


def leave_to_parent() -> None:
    """For a process of a pool: its parent cleans up, and kills it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in terminating():
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, before in previous.items():
            signal.signal(number, before)
