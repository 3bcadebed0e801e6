"""The log's time. It is the cluster's, since the log's stamps are compared with those of the cluster's objects.

- The API server says what time it is. This machine's clock supplies the fraction of a second, if it agrees.
- From then on the monotonic clock counts, so that no step of any clock changes the length of a wait.
- The monotonic clock misses a sleep, which looks like a step forward. So time jumps if this machine's clock has
  jumped and the API server confirms it. Neither can move it alone.
- It never goes back. If both say that it is ahead, that `lead` is reported, and a later jump only uses it up.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from producers.watcher.api import ApiError
from streams.log.times import MOST_LEAD

log = logging.getLogger(__name__)

# The server tells whole seconds, so two clocks agree if they are this close.
TOLERANCE = 1.5
# A drift is worked off by this much each second: the most that NTP uses.
SLEW = 0.0005
CHECK_SECONDS = 600.0
RETRY_SECONDS = 1.0
_AHEAD = (
    "The log is {:,.0f} s ahead of the cluster's time, so nothing is advised. "
    "Stop the workers, and run `podledger rebuild --rewind`."
)


class ClusterTime:
    """Seconds since 1970. `ask` returns the API server's time, or None if it does not tell."""

    def __init__(self, ask: Callable[[], Awaitable[float | None]]) -> None:
        self._ask = ask
        # Both are relative to the monotonic clock.
        self._wall = self._offset = time.time() - time.monotonic()
        self._drift = 0.0
        self._lead = 0.0  # How far `now` is known to be ahead.
        self._stepped = asyncio.Event()
        self._certain = asyncio.Event()
        self._wall_agrees = True

    def now(self) -> float:
        monotonic = time.monotonic()
        wall = time.time() - monotonic
        if wall > self._wall + TOLERANCE:
            self._certain.clear()
        if abs(wall - self._wall) > TOLERANCE:
            self._stepped.set()
        self._wall = wall
        return monotonic + self._offset

    def true(self) -> float:
        """Without the log's lead."""
        return self.now() - self._lead

    @property
    def fault(self) -> str:
        """Why `now` is too wrong for advice. Empty if it is not."""
        return _AHEAD.format(self._lead) if self._lead > MOST_LEAD else ""

    async def resume(self, reached: float) -> None:
        """Goes on from the true time, or from where the log stands if that is too far ahead to wait for."""
        lead = reached - self.true()
        lead, wait = (lead, 0.0) if lead > MOST_LEAD else (0.0, lead)
        self._move(lead - self._lead)
        self._set_lead(lead)
        await asyncio.sleep(wait)

    async def certain(self) -> None:
        """Returns at once, unless the machine may have slept and the server has not answered yet."""
        self.now()
        await self._certain.wait()

    async def start(self) -> None:
        await self._check()
        self._move(self._drift)

    async def run(self) -> None:
        checked = time.monotonic()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._stepped.wait()
            self.now()
            self._move(slew := math.copysign(min(abs(self._drift), SLEW), self._drift))
            self._lead = max(self._lead + min(slew, 0.0), 0.0)
            if self._stepped.is_set() or time.monotonic() > checked + CHECK_SECONDS:
                await self._check()
                checked = time.monotonic()

    async def _check(self) -> None:
        while True:
            self.now()
            self._stepped.clear()
            asked = time.monotonic()
            try:
                told = await self._ask()
            except ApiError:  # The watches meet it too, and report it.
                await asyncio.sleep(RETRY_SECONDS)
                continue
            self.now()
            if not self._stepped.is_set():
                break
        answered = time.monotonic()
        # The server read its clock between question and answer, and cut off the fraction.
        server = self._wall if told is None else told + 0.5 - (asked + answered) / 2
        margin = TOLERANCE + (answered - asked) / 2
        self._report(self._wall - server, agrees := abs(self._wall - server) <= margin)
        if agrees:
            self._drift = self._wall - self._offset
        else:
            self._drift = server - self._offset if abs(server - self._offset) > margin else 0.0
        jumped = not self._certain.is_set()
        if (jumped and self._drift > TOLERANCE) or (agrees and self._drift > MOST_LEAD):
            self._move(self._drift)
        if (agrees and told is not None) or (jumped and self._lead):
            self._set_lead(max(-self._drift, 0.0))
        self._certain.set()

    def _move(self, seconds: float) -> None:
        self._offset, self._drift = self._offset + seconds, self._drift - seconds

    def _set_lead(self, lead: float) -> None:
        reported, self._lead = self.fault, lead
        if self.fault and not reported:
            log.error(self.fault)

    def _report(self, ahead: float, agrees: bool) -> None:
        if not agrees and self._wall_agrees:
            side = "ahead of" if ahead > 0 else "behind"
            log.warning("This machine's clock is %.0f s %s the API server's. No wait is changed.", abs(ahead), side)
        elif agrees and not self._wall_agrees:
            log.info("This machine's clock agrees with the API server's again.")
        self._wall_agrees = agrees


class Clock:
    """Counts in microseconds, as the log does, and never tells the same time twice."""

    def __init__(self, reached: float, source: Callable[[], float] = time.time) -> None:
        """Every reading is later than `reached`, where the log stands. If that is ahead, the lead stays."""
        self.last = round(reached * 1e6)
        self._lead = max(reached - source(), 0.0)
        self._source = source

    def now(self) -> int:
        self.last = max(round((self._source() + self._lead) * 1e6), self.last + 1)
        return self.last
