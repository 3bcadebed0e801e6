"""Starts Kafka if need be, and runs a source of the log beside a worker, its server and the terminal view."""

import errno
import socket
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from podledger.broker.local import local_broker
from podledger.options.serving import Serving
from podledger.options.standalone import USUAL_BROKER_PORT, LocalKafka
from podledger.running import together
from podledger.server import serve
from podledger.standalone.display import display
from streams.agents.folding import Flags
from streams.agents.worker import Worker
from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.kafka.topics import ensure_topics
from streams.log.policy import Settings

Source = Callable[[Connection], Coroutine[Any, Any, None]]


async def run_stack(
    source: Source, cluster: str, settings: Settings, serving: Serving, connection: Connection, local: LocalKafka
) -> None:
    """The broker stops last, so that the others can leave it cleanly."""
    async with AsyncExitStack() as stack:
        if not connection.broker:
            if connection.tls or connection.sasl:
                raise UserError("The local broker has no TLS or login. Add --broker, or drop --tls and --sasl options.")
            address = await stack.enter_async_context(local_broker(local.data_dir, _broker_port(local.broker_port)))
            connection = replace(connection, broker=address)
        await ensure_topics(connection)
        worker = Worker(connection, Flags(settings, cluster), serving.url)
        await together(display(worker, cluster, serving), serve(worker, serving), worker.run(), source(connection))


def _broker_port(wanted: int | None) -> int:
    """The usual port lets `explain` and `decisions` work with no --broker. 0 stands for any free one."""
    port = wanted or USUAL_BROKER_PORT
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        if wanted is None:
            return 0
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise UserError(f"Port {port} {cause}. Choose another --broker-port, or name a Kafka with --broker.") from None
    return port
