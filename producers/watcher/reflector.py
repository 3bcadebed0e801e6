"""Lists one kind and watches it, for ever.

- The watch begins at the version of a list's first page, and resumes from that of each event or bookmark.
- It runs beside every list. So a routine list holds no event back, and no list can outlast the server's history.
- A list that breaks off has no LIST_END, so it retires nothing.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from producers.watcher import freshness
from producers.watcher.api import Api, ApiError, NotInstalled
from producers.watcher.decoding import Decoder, Event, Garbled, Page
from producers.watcher.event_queue import EventQueue
from producers.watcher.freshness import Freshness
from producers.watcher.kinds import ENDPOINTS
from producers.watcher.listing import Listing, is_before
from producers.watcher.troubles import Troubles
from producers.watcher.watches import Watch
from streams.log.records import CHANGES, Record
from streams.tasks import together

log = logging.getLogger(__name__)

PING_SECONDS = 3.0
# Kubernetes stamps whole seconds, so the watcher's time is the better one for an event that is less late than this.
LAG_SECONDS = 1.0
# The server sends a backlog at once. So much quiet means that there is none.
QUIET_SECONDS = 0.3
# A watch that has lasted so long has worked, whatever ends it. Some proxies cut every connection after a while.
STABLE_SECONDS = 5.0
CRD_POLL_SECONDS = 60.0
FIRST_BACKOFF, LONGEST_BACKOFF = 0.25, 10.0
PAGE_ATTEMPTS = 10


class LostTrack(ApiError):
    """The watch cannot go on from where it is."""


class Reflector:
    """Lists and watches one kind, as client-go's reflector does."""

    def __init__(
        self, kind: str, api: Api, queue: EventQueue, troubles: Troubles, check_identity: Callable[[], Awaitable[None]]
    ) -> None:
        """`check_identity` raises if another cluster has taken the server's address."""
        self.kind = kind
        self.listed = asyncio.Event()
        self._api = api
        self._queue = queue
        self._troubles = troubles
        self._check_identity = check_identity
        self._decoder = Decoder(kind)
        self._freshness = Freshness(kind, queue)
        self._version = ""
        self._listing: Listing | None = None
        self._complete = False  # Whether a list has ended since changes were last lost.
        self._list_due = asyncio.Event()
        self._installed: bool | None = None
        # A version that the server had reached, and when. An event beyond it is no older than that.
        self._horizon = ("", -math.inf)
        self._failures = self._last_status = 0

    def list_again(self) -> None:
        self._list_due.set()
        self.listed.clear()

    async def run(self) -> None:
        while True:
            try:
                await self._follow()
            except NotInstalled:
                await self._do_without()
            except ApiError as error:
                self._freshness.go_stale()
                await self._back_off(error)
            except Garbled as error:  # Resuming would meet the same bytes again.
                self._freshness.go_stale()
                await self._back_off(self._api.garbled(error))

    async def _follow(self) -> None:
        """Raises once the watch cannot go on."""
        self._complete, self._listing, began = False, None, time.monotonic()
        page = await self._api.page(self.kind)
        await self._check_identity()
        self._freshness.go_stale()
        self._version = page.metadata.resource_version
        self._horizon = (self._version, began)
        self._begin_list()
        rest = await self._add(page)
        if not rest:
            self._end_list(installed=True)
        await together(self._keep_watching(), self._keep_listing(rest))

    async def _back_off(self, error: ApiError) -> None:
        if error.status == 410 and self._last_status != 410:  # The server is back from an outage.
            self._failures = 0
        self._last_status = error.status
        if self._failures:  # One failure is routine.
            self._troubles.report(self.kind, str(error))
        self._failures += 1
        await _pause(error, self._failures)

    async def _do_without(self) -> None:
        """A kind that is not installed has an empty list, which retires what a removed CRD left behind."""
        # Soon at first, since a server that is starting can deny a CRD for a moment.
        wait = CRD_POLL_SECONDS if self._installed is False else min(1.0, CRD_POLL_SECONDS)
        self._failures, poll = 0, time.monotonic() + wait
        while True:
            await self._queue.room()
            if self._installed is not False or not self.listed.is_set():
                self._begin_list()
                self._end_list(installed=False)
            self._catch_up()
            await asyncio.sleep(LAG_SECONDS / 2)
            if time.monotonic() >= poll:
                wait = min(2 * wait, CRD_POLL_SECONDS)
                if await self._api.may_serve(self.kind, wait / 2):
                    return
                poll = time.monotonic() + wait

    # Lists

    async def _keep_listing(self, rest: str) -> None:
        """`rest` continues the list that is under way."""
        failures = 0
        while True:
            if self._complete and not failures:
                await self._list_due.wait()
            try:
                await self._list(rest)
                failures = 0
            except (NotInstalled, LostTrack):
                raise
            except ApiError as error:
                if failures:
                    self._troubles.report(f"{self.kind} list", str(error))
                failures += 1
                await _pause(error, failures)
            else:
                self._troubles.clear(f"{self.kind} list")
            rest = ""

    async def _list(self, rest: str) -> None:
        if not rest:
            self._begin_list()  # First, so that an object which is born before the answer comes is not retired.
            rest = await self._add(await self._api.page(self.kind))
        while rest:
            rest = await self._add(await self._next_page(rest))
        # The list may lack an object whose deletion is still on its way through the watch.
        await asyncio.sleep(QUIET_SECONDS)
        deadline = time.monotonic() + freshness.SILENCE_SECONDS
        while self._listing and (self._listing.awaited or (self._complete and self._freshness.late)):
            if time.monotonic() > deadline:
                raise LostTrack(f"The watch of {ENDPOINTS[self.kind]} misses changes that its list has.")
            await asyncio.sleep(QUIET_SECONDS)
        self._end_list(installed=True)

    async def _next_page(self, rest: str) -> Page:
        failures = 0
        while True:
            try:
                return await self._api.page(self.kind, rest=rest)
            except ApiError as error:
                failures += 1
                if failures == PAGE_ATTEMPTS or (error.status in (400, 404, 410) and not error.rest):
                    raise
                # etcd has dropped the list's snapshot. The rest may come from a newer one: the watch has the changes.
                rest = error.rest or rest
                await _pause(error, failures)

    def _begin_list(self) -> None:
        self._queue.mark("LIST_START", kind=self.kind)
        self._listing = Listing()
        self._list_due.clear()

    async def _add(self, page: Page) -> str:
        """Returns what continues the list, if it has more."""
        queue, items = self._queue, page.items or []
        await queue.room(0.5)  # A long list must leave room for events.
        await queue.time.certain()
        assert self._listing is not None
        news = self._listing.news([*map(self._decoder.object, items)], page.metadata.resource_version, self._version)
        now = queue.now()
        records = [Record(observed_at=now, type="ADDED", object=found, late=True) for found in news]
        queue.put(records, sum(map(len, items)))
        return page.metadata.next_page

    def _end_list(self, installed: bool) -> None:
        self._queue.mark("LIST_END", kind=self.kind)
        if self._installed not in (None, installed):
            log.info("The CRD %s was %s.", ENDPOINTS[self.kind], "installed" if installed else "removed")
        self._listing, self._complete, self._installed = None, True, installed
        if not self._list_due.is_set():  # Or else another was asked for meanwhile.
            self.listed.set()

    # Watches

    async def _keep_watching(self) -> None:
        broken = False
        while True:
            began = time.monotonic()
            try:
                if broken:
                    await self._check_identity()
                    await self._look_ahead()
                await self._watch()
                broken, self._failures = False, 0
            except ApiError as error:
                if self._freshness.worked_since(began + STABLE_SECONDS):
                    self._failures = 0
                if error.status == 410 or isinstance(error, NotInstalled):
                    raise
                broken = True
                self._freshness.fall_behind()
                if self._failures and error.status != 429:  # A server that is only busy gets as long as is safe.
                    self._freshness.go_stale()
                await self._back_off(error)

    async def _watch(self) -> None:
        """Returns when the server ends the watch on time."""
        with self._late_if_slow() as opening:
            async with self._api.watch(self.kind, self._version, freshness.SILENCE_SECONDS) as watch:
                opening.cancel()
                while lines := await self._receive(watch):
                    await self._publish(self._decoder.events(lines), len(lines))
        if time.monotonic() < watch.ends - LAG_SECONDS:
            # A server does this when it stops, and when its client reads too slowly.
            raise ApiError(f"The cluster at {self._api.server} ends watches early.")
        self._freshness.confirm(time.monotonic())

    async def _receive(self, watch: Watch) -> bytes:
        """The next lines. Empty at the end of the watch."""
        queue, state, heard, silent = self._queue, self._freshness, watch.heard, 0.0
        await queue.room()
        while True:
            if overdue := await watch.probe(QUIET_SECONDS if state.late else PING_SECONDS) > LAG_SECONDS:
                state.fall_behind()
            state.confirm(watch.heard)
            if lines := watch.read_nowait():
                await asyncio.sleep(0)  # A stream that never runs dry must not starve the others.
                return lines
            lapsed, wait = queue.lapsed, QUIET_SECONDS if state.late else LAG_SECONDS
            try:
                async with asyncio.timeout(wait):
                    return await watch.read()
            except TimeoutError:
                heard, silent = watch.heard, silent + wait if heard == watch.heard else 0.0
            if silent >= freshness.SILENCE_SECONDS:
                raise ApiError(f"Connections to {self._api.server} go silent.")
            await queue.time.certain()
            queue.now()  # Notices a pause, during which quiet proves nothing.
            if self._complete and not overdue and lapsed == queue.lapsed and watch.works_since(lapsed):
                self._catch_up()

    async def _publish(self, events: list[Event[Any]], size: int) -> None:
        if not events:
            return
        queue = self._queue
        await queue.time.certain()
        if self._freshness.late and self._complete and events[0].type in CHANGES:
            horizon, when = self._horizon
            if time.monotonic() - when < LAG_SECONDS and is_before(horizon, events[0].object.metadata.resource_version):
                self._catch_up()
        now, late, listing = queue.now(), self._freshness.late, self._listing
        records: list[Record] = []
        for event in events:
            change, found = event.type, event.object
            if change == "ERROR":
                queue.put(records, size)
                raise ApiError(f"The cluster ends watches with the error {found.code}: {found.message!r}.", found.code)
            if change in CHANGES:
                if listing and listing.watched(found.metadata.uid) and not self._complete and change == "MODIFIED":
                    change = "ADDED"  # It stands in for the listed object, which overrules what the log knew.
                records.append(Record(observed_at=now, type=change, object=found, late=late))  # type: ignore[arg-type]
            self._version = found.metadata.resource_version
        queue.put(records, size)
        horizon, when = self._horizon
        if late and self._complete and time.monotonic() - when >= LAG_SECONDS and not is_before(self._version, horizon):
            await self._look_ahead()

    # Being late

    async def _look_ahead(self) -> None:
        """Learns the server's version, since a busy watch is never quiet for long enough to show that it caught up."""
        version = (await self._api.page(self.kind, limit=1)).metadata.resource_version
        if is_before(version, self._version):
            # etcd was restored. The server would keep a watch from the future waiting, without a word.
            raise LostTrack(f"The history of the cluster at {self._api.server} went back.", 410)
        self._horizon = (version, time.monotonic())

    def _catch_up(self) -> None:
        if self._freshness.catch_up():
            self._troubles.clear(self.kind)

    @contextmanager
    def _late_if_slow(self) -> Iterator[asyncio.TimerHandle]:
        timer = asyncio.get_running_loop().call_later(LAG_SECONDS, self._freshness.fall_behind)
        try:
            yield timer
        finally:
            timer.cancel()


async def _pause(error: ApiError, failures: int) -> None:
    longest = min(FIRST_BACKOFF * 2 ** min(failures - 1, 10), LONGEST_BACKOFF)
    await asyncio.sleep(max(random.uniform(longest / 2, longest), min(error.retry_after, 60)))
