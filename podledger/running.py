"""Runs a command until it ends, or until Ctrl-C or SIGTERM."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

import uvloop
from aiokafka.errors import KafkaError

from podledger import signals
from streams.kafka.failures import explained


def run(main: Coroutine[Any, Any, None]) -> bool:
    """A signal cancels `main`, whose `finally` blocks then stop what it started. Returns whether it finished."""

    async def guarded() -> bool:
        asyncio.get_running_loop().set_exception_handler(_report)
        task = asyncio.ensure_future(main)

        def stop() -> None:
            if not task.cancelling():  # A second Ctrl-C must not cut the clean-up short and strand a child.
                task.cancel()

        for number in {signal.SIGINT, *signals.heeded()}:  # A script's `&` ignores SIGINT, yet may send it.
            asyncio.get_running_loop().add_signal_handler(number, stop)
        try:
            await task
        except asyncio.CancelledError:
            return False
        except (KafkaError, TimeoutError) as error:
            raise explained(error) from None
        return True

    with signals.restored():
        return uvloop.run(guarded())


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """When a producer fails, aiokafka also puts the error on futures of its own that nothing awaits."""
    if not isinstance(context.get("exception"), KafkaError):
        loop.default_exception_handler(context)
