"""What a metric is, and the totals of counters and histograms. Gauges have no state: see `Gauge`."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal

import orjson
from msgspec import Struct

from streams.state.tables import Tables, TableSpec

METRICS: dict[str, "Metric"] = {}

LabelPairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    type: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()  # Besides `cluster`.
    buckets: tuple[float, ...] = ()
    karpenter: tuple[str, ...] = ()  # Its names at /metrics/karpenter.

    def __post_init__(self) -> None:
        if METRICS.setdefault(self.name, self) is not self:
            raise ValueError(f"two metrics are named {self.name}")


Gauge = tuple[Metric, tuple[str, ...], float]
"""A metric, its label values and its value, computed from the tables at each scrape."""


class Total(Struct, frozen=True, gc=False):
    metric: str
    values: tuple[str, ...]
    extra: LabelPairs  # Labels that the user chose.
    sum: float
    counts: tuple[int, ...]  # For a histogram: per bucket, not cumulative, +Inf last.


TOTALS = TableSpec("totals", Total)

_Series = tuple[str, tuple[str, ...], LabelPairs]


class Measurements:
    def __init__(self, tables: Tables) -> None:
        self._rows = tables[TOTALS]
        self._sums = {(row.metric, row.values, row.extra): row.sum for row in self._rows.values()}
        self._counts = {(row.metric, row.values, row.extra): list(row.counts) for row in self._rows.values()}
        self._changed: set[_Series] = set()

    def count(self, metric: Metric, *values: str, by: float = 1, extra: LabelPairs = ()) -> None:
        series = (metric.name, values, extra)
        self._sums[series] = self._sums.get(series, 0.0) + by
        self._changed.add(series)

    def observe(self, metric: Metric, sample: float, *values: str, extra: LabelPairs = ()) -> None:
        series = (metric.name, values, extra)
        counts = self._counts.get(series)
        if counts is None:
            counts = self._counts[series] = [0] * (len(metric.buckets) + 1)
        counts[bisect_left(metric.buckets, sample)] += 1
        self._sums[series] = self._sums.get(series, 0.0) + sample
        self._changed.add(series)

    def forget(self, metric: Metric, *values: str) -> None:
        """Ends a series whose subject has left the cluster."""
        series = (metric.name, values, ())
        self._sums.pop(series, None)
        self._counts.pop(series, None)
        self._changed.add(series)

    def restart(self) -> None:
        """Every series counts from zero again."""
        self._sums = dict.fromkeys(self._sums, 0.0)
        self._counts = {series: [0] * len(counts) for series, counts in self._counts.items()}
        self._changed.update(self._sums)

    def flush(self) -> None:
        for series in self._changed:
            key = orjson.dumps(series).decode()
            if series in self._sums:
                self._rows.put(key, Total(*series, self._sums[series], tuple(self._counts.get(series, ()))))
            else:
                self._rows.drop(key)
        self._changed.clear()
