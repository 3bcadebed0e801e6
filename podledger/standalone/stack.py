"""Runs what writes a cluster's log beside a worker, its server and the terminal view."""

from collections.abc import Coroutine
from typing import Any

from podledger.options.serving import Serving
from podledger.server import serve
from podledger.standalone.display import display
from streams.agents.runtime.partition import GivenSettings
from streams.agents.webhook import Receiver
from streams.agents.worker import Worker
from streams.kafka.connection import Connection
from streams.log.policy import Settings
from streams.tasks import together


async def run_stack(
    connection: Connection,
    cluster: str,
    settings: Settings,
    serving: Serving,
    *sources: Coroutine[Any, Any, None],
    receiver: Receiver | None = None,
) -> None:
    worker = Worker(connection, GivenSettings(settings, cluster), serving.url, receiver=receiver)
    await together(display(worker, cluster, serving), serve(worker, serving), worker.run(), *sources)
