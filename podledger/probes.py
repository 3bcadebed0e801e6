"""A watcher's /healthz and /readyz."""

import asyncio
import socket
from collections.abc import Callable

from aiohttp import web


async def serve_probes(listener: socket.socket, unready: Callable[[], str]) -> None:
    """Runs until it is cancelled. An outage of Kafka or the cluster leaves it healthy: a restart would mend neither."""

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = unready()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    app = web.Application()
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.Future()
    finally:
        await runner.cleanup()
