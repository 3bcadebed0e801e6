"""/healthz and /readyz, and the HTTP server that they and all else are served on."""

import asyncio
import socket
from collections.abc import Callable

from aiohttp import web

Check = Callable[[], str]
"""Says what is wrong, or nothing."""


def probed_app(unready: Check, unhealthy: Check = str) -> web.Application:
    checks = {"/readyz": unready, "/healthz": unhealthy}

    async def probe(request: web.Request) -> web.Response:
        problem = checks[request.path]()
        return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

    app = web.Application()
    app.add_routes([web.get(path, probe) for path in checks])
    return app


async def serve_app(app: web.Application, listener: socket.socket) -> None:
    """Runs until it is cancelled."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.Future()
    finally:
        await runner.cleanup()
