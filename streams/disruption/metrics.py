"""Metrics of disruption decisions."""

from collections.abc import Iterator

from streams.state.measurements import Gauge
from streams.state.tables import Tables


def gauges(tables: Tables, now: float) -> Iterator[Gauge]:
    yield from ()
