"""Output appears whole or not at all."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from podledger import signals
from streams.errors import UserError


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`, whose files move up if the block ends well. Its subfolders are scratch."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        with signals.exiting_cleanly():
            folder.mkdir(parents=True, exist_ok=True)
            partial = TemporaryDirectory(prefix=".partial-", dir=folder)
            try:
                yield Path(partial.name)
                with signals.uninterrupted():
                    for path in sorted(Path(partial.name).iterdir()):
                        if path.is_file():
                            path.replace(folder / path.name)
            finally:
                with signals.uninterrupted():
                    partial.cleanup()
    except (OSError, sqlite3.OperationalError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UserError(f"Cannot write to {folder}: {cause}. Check its permissions and free space.") from None
    finally:
        for path in made:
            with suppress(OSError):  # It holds the output.
                path.rmdir()
