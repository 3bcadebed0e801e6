"""Output appears whole or not at all."""

import signal
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from streams.errors import UserError


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`, whose files move up if the block ends well. Its subfolders are scratch."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    # By default these end the process with no clean-up.
    previous = {number: signal.signal(number, _stop) for number in (signal.SIGTERM, signal.SIGHUP)}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder) as name:
            yield Path(name)
            with _uninterrupted():
                for path in sorted(Path(name).iterdir()):
                    if path.is_file():
                        path.replace(folder / path.name)
    except (OSError, sqlite3.OperationalError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UserError(f"Cannot write to {folder}: {cause}. Check its permissions and free space.") from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        for path in made:
            with suppress(OSError):  # It holds the output.
                path.rmdir()


def _stop(number: int, _frame: object) -> None:
    sys.exit(128 + number)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
