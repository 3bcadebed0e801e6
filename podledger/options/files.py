"""The FILE... argument of the commands that read recordings."""

from pathlib import Path

import click

from podledger.options import Decorator


def files_argument(required: bool = False) -> Decorator:
    path = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
    return click.argument(
        "files", nargs=-1, required=required, type=path, metavar="FILE..." if required else "[FILE...]"
    )
