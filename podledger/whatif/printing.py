"""A comparison on the terminal, and the progress towards it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn

from podledger import terminal
from podledger.replay.progress import LINE_EVERY, progress_bar
from podledger.terminal import text
from podledger.whatif.comparison import PolicyComparison


@contextmanager
def counting(verb: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each simulation. `total` may be an estimate."""
    console = terminal.console(stderr=True)
    columns = (TextColumn(verb), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    done, shown = 0, time.monotonic()
    with progress_bar(console, *columns) as bar:
        task = bar.add_task(verb, total=total)

        def ran() -> None:
            nonlocal done, shown
            done += 1
            bar.update(task, completed=done, total=max(done, total), refresh=True)
            if not console.is_terminal and time.monotonic() > shown + LINE_EVERY:
                shown = time.monotonic()
                console.print(f"{verb}: {done:,} of about {max(done, total):,} runs")

        yield ran


def say(line: str = "", style: str = "") -> None:
    terminal.console().print(text(line, style), soft_wrap=True)


def print_evidence(comparison: PolicyComparison) -> None:
    """All but the verdict."""
    if comparison.differences:
        say()
    for path, (before, after) in comparison.differences.items():
        say(f"{path}: {'not set' if before is None else before} -> {'not set' if after is None else after}")
    say()
    table = terminal.table(
        "", "Recorded", "Baseline", "Candidate", "Change", right=("Recorded", "Baseline", "Candidate")
    )
    for title, recorded, before, before_range, after, after_range, change in comparison.rows():
        wide = terminal.console().width >= 110
        means = (
            f"{mean} ({spread})" if spread and wide else mean
            for mean, spread in ((before, before_range), (after, after_range))
        )
        table.add_row(*map(text, (title, recorded, *means, change)))
    terminal.print_table(table)
    say()
    costs = next(comparison.rows())
    runs, period = len(comparison.baseline.outcomes), terminal.duration(comparison.recorded.seconds)
    ranges = f"The baseline costs {costs[3] or costs[2]}, and the candidate {costs[5] or costs[4]}."
    say(f"Means of {runs} runs of {period}. {ranges}")
    print_caveats(comparison)


def print_caveats(comparison: PolicyComparison) -> None:
    say(comparison.fidelity)
    for note in comparison.notes():
        say(f"Note: {note}", "yellow")
