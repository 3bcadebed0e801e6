"""Tells a log from a snapshot, and reads either."""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from podledger import signals
from podledger.replay.logs import Log
from podledger.replay.period import Period
from podledger.replay.progress import print_notes, showing
from producers.files.folders import is_folder
from producers.files.inputs import GZIP_ERRORS, STDIN, name_of, open_input
from producers.files.notes import Notes
from streams.errors import UserError
from streams.log.policy import Settings
from streams.views.cost.allocation import grouping
from streams.views.cost.period import CostFold
from streams.views.cost.report import CostReport, period_cost

_EVENT = re.compile(
    rb'"observedAt"|"type":\s*"(ADDED|MODIFIED|DELETED)"|"protoPayload"|"AuditId"|audit\.k8s\.io/v1\\?"'
)


@contextmanager
def rereadable(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """A pipe is saved first, since its start is read to tell what it holds."""
    with signals.temporary_folder("podledger-") as folder:
        copies = {path: folder / Path(name_of(path)).name for path in paths if path == STDIN or path.is_fifo()}
        for path, copy in copies.items():
            source = sys.stdin.fileno() if path == STDIN else path
            with open(source, "rb", closefd=path != STDIN) as pipe, copy.open("wb") as out:
                shutil.copyfileobj(pipe, out)
        yield [copies.get(path, path) for path in paths]


def are_logs(paths: Sequence[Path]) -> bool:
    logs = [path for path in paths if _is_log(path)]
    if logs and (other := next((path for path in paths if path not in logs), None)):
        raise UserError(f"{logs[0]} is a log, and {other} is not. Give either a period's logs or one snapshot.")
    return bool(logs)


def _is_log(path: Path) -> bool:
    if is_folder(path):
        return False
    with open_input(path) as source:
        try:
            return bool(_EVENT.search(source.stream.read(2000)))
        except GZIP_ERRORS:
            return False  # The reader of snapshots says what is wrong with it.


def read_period(logs: Sequence[Log], period: Period, by: str, settings: Settings) -> CostReport:
    if len(logs) != 1:
        raise UserError(
            f"The log holds several clusters. Choose --cluster from: {', '.join(one.cluster for one in logs)}."
        )
    log, notes = logs[0], Notes()
    fold = CostFold(log.cluster, grouping(by), period.since, settings)
    with showing("Reading") as show, closing(log.records(notes)) as records:
        for number, record in enumerate(records):
            if record.observed_at.timestamp() > period.until:
                fold.advance(period.until)
                break
            fold.apply(record)
            if not number % 1000:
                show(number, log.progress())
    print_notes(notes)
    if fold.start is None or fold.cluster.now <= fold.start:
        raise UserError(
            f"The log of {log.cluster} has no time in the period at which all its nodes and pods were known. "
            "Check --since and --until. An audit log never lists them: record with `podledger watch --out`."
        )
    return period_cost(fold, by)
