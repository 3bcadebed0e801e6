"""Output appears whole or not at all."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from podledger import signals
from streams.errors import UserError


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`, whose files move up if the block ends well. Its subfolders are scratch."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]

    def unmake() -> None:
        for path in made:
            with suppress(OSError):  # It holds the output.
                path.rmdir()

    with signals.on_stop(unmake):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with signals.temporary_folder(".partial-", folder) as partial:
                yield partial
                with signals.uninterrupted():
                    for path in sorted(partial.iterdir()):
                        if path.is_file():
                            path.replace(folder / path.name)
        except (OSError, sqlite3.OperationalError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise UserError(f"Cannot write to {folder}: {cause}. Check its permissions and free space.") from None
        finally:
            unmake()
