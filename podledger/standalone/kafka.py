"""The Kafka that the user named, or else a local one."""

import errno
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from podledger.broker.local import local_broker
from podledger.options.standalone import USUAL_BROKER_PORT, LocalKafka
from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.kafka.topics import ensure_topics


@asynccontextmanager
async def ready_kafka(connection: Connection, local: LocalKafka) -> AsyncIterator[Connection]:
    """Yields once it answers and has the topics."""
    async with AsyncExitStack() as stack:
        if not connection.broker:
            if connection.tls or connection.sasl:
                raise UserError("The local broker has no TLS or login. Add --broker, or drop --tls and --sasl options.")
            address = await stack.enter_async_context(local_broker(local.data_dir, _broker_port(local.broker_port)))
            connection = replace(connection, broker=address)
        await ensure_topics(connection)
        yield connection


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
