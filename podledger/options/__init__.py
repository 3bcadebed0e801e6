"""Options that several commands share. A group of options reaches its command as one value."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from streams.errors import UserError
from streams.log.records import CLUSTER_NAME

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

CACHE_DIR = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "podledger"
DATA_DIR = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser() / "podledger"
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def option(*names: str, **details: Any) -> Decorator:
    """A click option that can also be set as PODLEDGER_<NAME>."""
    flag = next(name for name in names if name.startswith("--")).split("/")[0]
    variable = "PODLEDGER_" + flag.removeprefix("--").replace("-", "_").upper()
    details.setdefault("show_default", True)
    return click.option(*names, envvar=variable, **details)


def group(name: str, build: Callable[..., Any], **options: Decorator) -> Decorator:
    """Adds `options`, which are keyed by their parameter names, and passes `build(**values)` as `name`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def grouped(**values: Any) -> Any:
            built = build(**{key: values.pop(key) for key in options})
            return command(**values, **{name: built})

        for add in reversed(options.values()):
            add(grouped)
        return grouped

    return decorate


def secret(file: Path | None, variable: str) -> str:
    """From its file, or else from the environment. Never from a flag: other users can read a process's arguments."""
    try:
        return file.read_text("utf-8-sig").rstrip("\r\n") if file else os.environ.get(variable, "")
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def _check_cluster(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    if name is not None and not CLUSTER_NAME.fullmatch(name):
        raise click.BadParameter("use up to 200 letters, digits and the characters . : / @ _ -")
    return name


def cluster(default: str | None = "default", text: str = "The cluster's name in the log and in metrics.") -> Decorator:
    return option("--cluster", default=default, metavar="NAME", callback=_check_cluster, help=text)


data_dir = option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=DATA_DIR,
    show_default="~/.local/share/podledger",
    help="Where the local broker keeps its data.",
)

recordings = option(
    "--from",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
    help="Read this recording or audit log, and not Kafka. May be repeated.",
)
