"""How far a command has read, on standard error."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn

from podledger import signals, terminal
from producers.files.notes import Notes

LINE_EVERY = 15.0  # Seconds, where the output is a log and not a terminal.
_CLEAR_LINE_AND_SHOW_CURSOR = b"\r\x1b[2K\x1b[?25h"

Show = Callable[[int, float | None], None]
"""Takes the number of records so far, and the part of the work that is done if that is known."""


@contextmanager
def progress_bar(console: Console, *columns: ProgressColumn) -> Iterator[Progress]:
    """No thread refreshes it, since replays and simulations fork."""

    def clear() -> None:
        if console.is_interactive:
            os.write(2, _CLEAR_LINE_AND_SHOW_CURSOR)

    bar = Progress(*columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal)
    with signals.on_stop(clear), bar:
        yield bar


@contextmanager
def showing(verb: str) -> Iterator[Show]:
    console = terminal.console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    began = shown = time.monotonic()
    with progress_bar(console, *columns) as bar:
        task = bar.add_task(verb, total=None)

        def show(records: int, done: float | None) -> None:
            nonlocal shown
            now = time.monotonic()
            if now - shown < (0.1 if console.is_terminal else LINE_EVERY):
                return
            shown, text = now, f"{verb}: {records:,} records"
            if console.is_terminal:
                bar.update(task, description=text, completed=done, total=None if done is None else 1, refresh=True)
            elif done:
                console.print(f"{text}, {done:.0%}, about {terminal.duration((now - began) * (1 / done - 1))} left")
            else:
                console.print(text)

        yield show


def print_notes(notes: Notes) -> None:
    for line in notes.lines:
        terminal.console(stderr=True).print(terminal.text(f"Note: {line}", "yellow"), soft_wrap=True)
