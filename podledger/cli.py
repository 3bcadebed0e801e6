"""The `podledger` command. Each module in `podledger.commands` holds one subcommand, named `command`."""

import errno
import gc
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from podledger import commands, signals
from streams.errors import UserError


class LazyGroup(click.Group):
    """Imports a subcommand only to run it: Faust and the Kubernetes client take seconds to load."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _in_one_line():  # --help and --version write here.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with signals.stopping(), _in_one_line():
            return super().invoke(ctx)


@contextmanager
def _in_one_line() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise click.ClickException(str(error)) from error
    except MemoryError:
        raise click.ClickException("podledger has run out of memory. Give it more, or less input.") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        try:
            sys.stdout.flush()
        except OSError:  # Python would try again as it exits, and report that too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise click.ClickException(f"Cannot write {error.filename or 'the output'}: {error.strerror}.") from None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="podledger")
def main() -> None:
    """A Kubernetes cluster's scheduling history as a log in Kafka: latencies, capacity and disruption advice.

    Start with `podledger demo`. Every option can also be set in the environment: --batch-max as
    PODLEDGER_BATCH_MAX, and so on. PODLEDGER_DEBUG=1 also shows what the libraries log.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As for stderr: a terminal need not be UTF-8.
    # A fold makes many objects that live long and hardly any cycles, so collections cost much and find little.
    gc.set_threshold(50_000, 20, 20)
    debug = os.environ.get("PODLEDGER_DEBUG") == "1"
    # Not DEBUG for libraries even then: at that level aiokafka logs its SASL exchange.
    logging.basicConfig(
        level=logging.INFO if debug else logging.WARNING, format="%(asctime)s %(levelname)s %(message)s"
    )
    for package in ("podledger", "producers", "streams"):
        logging.getLogger(package).setLevel(logging.INFO)
    if not debug:
        # These log every retry. podledger reports the failures that matter, once and in its own words.
        for library in ("aiokafka", "faust", "mode", "urllib3", "streams.agents.runtime.overrides"):
            logging.getLogger(library).setLevel(logging.CRITICAL + 1)
