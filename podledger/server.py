"""A worker's HTTP server: metrics, probes and the page."""

import asyncio

from aiohttp import web
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from podledger.options.serving import Serving
from podledger.web import add_routes
from streams.agents import health
from streams.agents.worker import Worker
from streams.metrics.exposition import Names, scrape


async def serve(worker: Worker, serving: Serving) -> None:
    """Runs until it is cancelled."""

    async def metrics(request: web.Request) -> web.Response:
        names: Names = "karpenter" if request.path.endswith("karpenter") else "podledger"
        clusters = [worker.snapshot(name) for name in worker.cluster_names()]
        own = list(health.series(worker, clusters))
        body = await asyncio.to_thread(scrape, clusters, names, serving.max_pod_series, own)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthz(_: web.Request) -> web.Response:
        stall = worker.stall
        return web.Response(text=f"{stall or 'ok'}\n", status=503 if stall else 200)

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if worker.ready else web.Response(text="joining or restoring\n", status=503)

    app = web.Application()
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/metrics/karpenter", metrics)
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    add_routes(app, worker, serving)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, serving.listener).start()
        await asyncio.Future()
    finally:
        await runner.cleanup()
