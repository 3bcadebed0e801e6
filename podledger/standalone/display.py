"""Keeps the terminal up to date: one live screen, or plain lines when the output is a file or a pipe."""

import asyncio
import logging
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from itertools import count

from rich.console import Console
from rich.live import Live
from rich.text import Text

from podledger import terminal
from podledger.explain.topics import decoded
from podledger.options.serving import Serving
from podledger.standalone import view
from podledger.terminal import text
from streams.agents.worker import Worker
from streams.kafka.reader import read_decisions
from streams.kafka.topics import ensure_topics
from streams.log.decisions import Decision
from streams.tasks import together
from streams.views import ClusterView

REFRESH = 1.0
STATUS_LINE_EVERY = 10
_MOST_DECISIONS = 200


async def display(worker: Worker, cluster: str, serving: Serving) -> None:
    """Runs until it is cancelled."""
    console = terminal.console()
    head = [
        Text.assemble(("Page     ", "bold"), text(f"{serving.url}/", "underline")),
        Text.assemble(("Metrics  ", "bold"), text(f"{serving.url}/metrics")),
        Text.assemble(("Kafka    ", "bold"), text(worker.connection.broker), ("   Ctrl-C stops everything", "dim")),
    ]
    watched = _Watched(worker, cluster)
    await together((_show_screen if console.is_interactive else _print_lines)(console, head, watched), watched.follow())


class _Watched:
    def __init__(self, worker: Worker, cluster: str) -> None:
        self._worker = worker
        self.cluster = cluster
        self.decisions: deque[Decision] = deque(maxlen=_MOST_DECISIONS)
        self.made = 0

    async def follow(self) -> None:
        connection = self._worker.connection
        await ensure_topics(connection)
        async with aclosing(read_decisions(connection, self.cluster, follow=True, from_end=True)) as batches:
            async for values in batches:
                shown = [row for row in decoded(values) if view.is_news(row)]
                self.decisions.extend(shown)
                self.made += len(shown)

    def view(self) -> ClusterView | None:
        return next((found for found in self._worker.views(self.cluster) if found.began), None)


async def _show_screen(console: Console, head: list[Text], watched: _Watched) -> None:
    live = Live(console=console, auto_refresh=False, vertical_overflow="crop", redirect_stderr=sys.stderr.isatty())
    with live, _logging_to_current_stderr():
        while True:
            found = watched.view()
            live.update(
                view.screen(head, watched.cluster, found, list(watched.decisions), console.height), refresh=True
            )
            await asyncio.sleep(REFRESH)


@contextmanager
def _logging_to_current_stderr() -> Iterator[None]:
    """rich replaces `sys.stderr` to print above its screen, but the log's handler holds the stream from before."""
    handlers = [handler for handler in logging.root.handlers if isinstance(handler, logging.StreamHandler)]
    streams = [handler.stream for handler in handlers]
    for handler in handlers:
        handler.setStream(sys.stderr)
    try:
        yield
    finally:
        for handler, stream in zip(handlers, streams, strict=True):
            handler.setStream(stream)


async def _print_lines(console: Console, head: list[Text], watched: _Watched) -> None:
    for line in head:
        console.print(line, soft_wrap=True)
    last = ""
    for tick in count(1):
        await asyncio.sleep(REFRESH)
        if left_out := watched.made - len(watched.decisions):
            console.print(f"({left_out:,} decisions are left out here. `podledger decisions` has all.)", soft_wrap=True)
        for decision in watched.decisions:
            console.print(view.decision_line(decision), soft_wrap=True)
        watched.decisions.clear()
        watched.made = 0
        if (not last or tick % STATUS_LINE_EVERY == 0) and (found := watched.view()):
            latencies = view.latency_line(found)
            status = f"{watched.cluster}: {view.status(found)}" + (f"; p90 {latencies}" if latencies else "")
            if status != last:
                console.print(text(status), soft_wrap=True)
            last = status
