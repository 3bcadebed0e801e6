"""One cluster's watcher: a reflector for each kind, and one writer for them all."""

import asyncio
import logging
import time
from contextlib import suppress

from producers.watcher.api import REQUEST_SECONDS, Api, Forbidden, NotInstalled
from producers.watcher.clock import ClusterTime
from producers.watcher.event_queue import EventQueue
from producers.watcher.reflector import Reflector
from producers.watcher.troubles import Troubles
from producers.writer import Interrupted, LogWriter, Origin
from streams.errors import UserError
from streams.log.objects import KINDS
from streams.tasks import together

log = logging.getLogger(__name__)

RELIST_SECONDS = 3600.0
# How long pods wait for the list of nodes, which tells the ledger each pod's pool.
NODES_FIRST_SECONDS = 30.0
# Each new start lists the whole cluster, so a failure that comes back must not repeat that at full speed.
FIRST_PAUSE, LONGEST_PAUSE, CALM_SECONDS = 1.0, 30.0, 60.0


async def check_access(api: Api) -> None:
    """Raises a `UserError` if the cluster cannot be reached, or one that names every missing permission."""

    async def missing(kind: str) -> list[str]:
        found: list[str] = []
        version = "0"
        with suppress(NotInstalled):
            try:
                version = (await api.page(kind, limit=1)).metadata.resource_version
            except Forbidden as error:
                found += error.missing
            try:
                async with api.watch(kind, version, REQUEST_SECONDS, seconds=1):
                    pass
            except Forbidden as error:
                found += error.missing
        return found

    if needed := [permission for kind in KINDS for permission in await missing(kind)]:
        raise Forbidden(*needed)


class Watcher:
    """Writes one cluster's log from its API server."""

    def __init__(self, api: Api, writer: LogWriter, relist_seconds: float = RELIST_SECONDS) -> None:
        """Call `check_access` first: once running, the watcher retries every failure of the cluster."""
        self._api = api
        self._writer = writer
        self._relist_seconds = relist_seconds
        self._queue: EventQueue | None = None
        self._time = ClusterTime(api.date)
        self._identity = ""

    @property
    def unready(self) -> str:
        """Why the log is not up to date. Empty if it is."""
        if self._queue is None:
            return "waiting for Kafka, or for another watcher of this cluster to stop"
        return self._time.fault or (f"behind on {', '.join(self._queue.stale)}" if self._queue.stale else "")

    async def run(self) -> None:
        self._identity = await self._api.identity()
        await self._time.start()
        await together(self._time.run(), self._write())

    async def _check_identity(self) -> None:
        if await self._api.identity() != self._identity:
            remedy = "Start podledger again, with a --cluster name of its own."
            raise UserError(f"Another cluster has taken the address {self._api.server}. {remedy}")

    async def _write(self) -> None:
        pause = 0.0
        while True:
            reached = await self._writer.begin(Origin(self._identity, self._time.true))
            await self._time.resume(reached)
            log.info("Watching %s.", self._api.server)
            self._queue = queue = EventQueue(KINDS, reached, self._time)
            began = time.monotonic()
            try:
                await self._write_epoch(queue)
            except Interrupted as cause:
                log.warning("Writing stopped (%s). It starts over with complete lists when it can.", cause)
            finally:
                self._queue = None
            pause = 0.0 if time.monotonic() > began + CALM_SECONDS else pause
            await asyncio.sleep(pause)
            pause = min(2 * pause or FIRST_PAUSE, LONGEST_PAUSE)

    async def _write_epoch(self, queue: EventQueue) -> None:
        troubles = Troubles()
        reflectors = {kind: Reflector(kind, self._api, queue, troubles, self._check_identity) for kind in KINDS}
        pods = reflectors.pop("Pod")

        async def nodes_listed() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(NODES_FIRST_SECONDS):
                    await reflectors["Node"].listed.wait()

        async def follow_pods() -> None:
            await nodes_listed()
            await pods.run()

        async def repeat_lists() -> None:
            while True:
                await pods.listed.wait()
                await asyncio.sleep(self._relist_seconds)
                for reflector in reflectors.values():
                    reflector.list_again()
                await nodes_listed()
                pods.list_again()

        others = [reflector.run() for reflector in reflectors.values()]
        await together(queue.drain(self._writer), queue.beat(), follow_pods(), repeat_lists(), *others)
