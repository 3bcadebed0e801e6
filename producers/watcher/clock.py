"""The log's time: the wall clock, except that it only rises."""

import time

# While the log is ahead of the wall clock it runs this much slower than real time, until the two meet.
SLEW = 0.05


class Clock:
    """Counts in microseconds, as the log does."""

    def __init__(self, reached: float) -> None:
        """Every reading is later than `reached`, the time in seconds at which the log stands."""
        self.last = round(reached * 1e6)
        self._monotonic = time.monotonic_ns()

    def now(self) -> int:
        monotonic = time.monotonic_ns()
        # Standing still after a step back would give each wait a length of zero, and stop every timer.
        slewed = self.last + round((monotonic - self._monotonic) / 1000 * (1 - SLEW))
        self._monotonic = monotonic
        self.last = max(time.time_ns() // 1000, slewed, self.last + 1)
        return self.last
