"""Event time. Folds count in seconds since 1970; the log and all outputs spell it as RFC 3339."""

import math
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

Timestamp = Annotated[datetime, Meta(tz=True)]

NEVER = math.inf
# A log that is further ahead of the time gives wrong ages, and a watcher's slew would take days to mend it.
MOST_LEAD = 60.0


def timestamp(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def seconds(moment: datetime | None) -> float | None:
    return None if moment is None else moment.timestamp()


def rfc3339(seconds: float) -> str:
    whole = math.floor(seconds)
    carry, microseconds = divmod(round((seconds - whole) * 1e6), 1_000_000)
    return f"{_to_the_second(whole + carry)}.{microseconds:06}Z"


@lru_cache(maxsize=1024)
def _to_the_second(seconds: int) -> str:
    return timestamp(seconds).isoformat().removesuffix("+00:00")


def elapsed(start: float, end: float) -> float:
    """Rounded to the log's microseconds, so that float noise cannot push a sample over a bucket's edge."""
    return round((end - start) * 1e6) / 1e6  # Several times quicker than rounding to digits.
