"""Writes a recording to a log, from where that log has got to."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, islice

from producers.writer import LogWriter, Origin
from streams.log.policy import Settings, check_recordable
from streams.log.records import Record, cluster_identity
from streams.log.times import timestamp
from streams.state.coverage import SILENCE, Coverage

BATCH = 2000
_MOST_BEFORE_IDENTITY = 50_000


@dataclass
class Published:
    """What one run of `publish` wrote and skipped."""

    reached: float  # The log's time before this run.
    written: int = 0
    skipped: int = 0
    awaits_list: bool = False  # It went on in the middle of a watcher's run, whose lists no longer count.


async def publish(
    records: Iterable[Record], writer: LogWriter, settings: Settings, progress: Callable[[int], None]
) -> Published:
    check_recordable(settings)
    rest = iter(records)
    head = await _in_thread(lambda: _up_to_identity(rest))
    result = Published(await writer.begin(Origin(cluster_identity(head[-1]) if head else "", time.time)))
    records = _not_yet_written(chain(head, _identified(rest)), result)
    batches = _batches(_with_heartbeats(_with_settings(records, settings), result))
    while batch := await _in_thread(lambda: next(batches, [])):
        write = asyncio.ensure_future(writer.write(batch))
        try:
            await asyncio.shield(write)
        except asyncio.CancelledError:
            await write  # Half a batch would leave a gap in the log.
            raise
        result.written += len(batch)
        progress(result.written + result.skipped)
    return result


async def _in_thread(read: Callable[[], list[Record]]) -> list[Record]:
    """A pipe may stay silent for good. So a thread waits for it, and not one of an executor, which exit would await."""
    future: Future[list[Record]] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(read())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def _up_to_identity(records: Iterator[Record]) -> list[Record]:
    """The first records. A watcher's recording soon tells whose it is, and none of it may enter another's log."""
    head: list[Record] = []
    for record in islice(records, _MOST_BEFORE_IDENTITY):
        head.append(record)
        listed = record.type == "LIST_END" and record.kind == "Namespace"
        if listed or "Namespace" not in head[0].kinds or cluster_identity(record):
            break
    return head


def _identified(records: Iterator[Record]) -> Iterator[Record]:
    """Reads each later run of a watcher up to its identity, where the reader refuses another cluster's."""
    for record in records:
        if record.type == "START":
            yield from _up_to_identity(chain([record], records))
        else:
            yield record


def _not_yet_written(records: Iterable[Record], result: Published) -> Iterator[Record]:
    rest, coverage = iter(records), Coverage()
    reached = timestamp(result.reached)
    for record in rest:
        if record.observed_at > reached:
            if record.type != "START":
                # At the very time that the log has reached, so that no timer is lost.
                yield Record(observed_at=reached, type="START", complete=coverage.assumed, kinds=coverage.kinds)
                result.awaits_list = not coverage.assumed
            yield record
            break
        result.skipped += 1
        coverage = coverage.after(record)
    yield from rest


def _with_settings(records: Iterator[Record], settings: Settings) -> Iterator[Record]:
    """As in a replay, the given settings win over the recorded ones."""
    for record in records:
        yield record
        if settings:
            yield Record(observed_at=record.observed_at, type="SETTINGS", settings=settings)
        break
    for record in records:
        if record.type == "SETTINGS":
            record.settings = (record.settings or {}) | settings
        yield record


def _with_heartbeats(records: Iterator[Record], result: Published) -> Iterator[Record]:
    """A recording without markers counts as watched throughout. A worker can only commit between two records."""
    coverage, reached, pause = Coverage(), None, timedelta(seconds=SILENCE)
    for record in records:
        if reached is not None and coverage.assumed and record.type not in ("START", "GAP"):
            while (reached := reached + pause) < record.observed_at:
                result.written -= 1  # It is none of the recording's.
                yield Record(observed_at=reached, type="HEARTBEAT")
        reached = record.observed_at
        if record.object is None:
            coverage = coverage.after(record)
        yield record


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    """A batch is written again if a crash follows its delivery, and a later run goes on by time alone. So:

    - The records of one instant are never split.
    - A listed object, which overrules any version, is not followed in its batch by a later change.
    """
    batch: list[Record] = []
    listed: set[str] = set()
    for record in records:
        uid = record.object.metadata.uid if record.object else ""
        if (len(batch) >= BATCH or uid in listed) and record.observed_at > batch[-1].observed_at:
            yield batch
            batch, listed = [], set()
        batch.append(record)
        if record.late and record.type == "ADDED":
            listed.add(uid)
    if batch:
        yield batch
