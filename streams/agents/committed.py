"""The Faust tables: what the changelog has committed, for the clusters that this worker owns.

Metrics and pages read these and never a fold's own tables, which run ahead. So no counter shows a value that a
crash could take back.
"""

from collections.abc import Iterable
from typing import Any

import faust

from streams.state.cluster import CLOCK
from streams.state.tables import SPECS, Change, Tables


class Committed:
    def __init__(self, app: faust.App, changelog: str) -> None:
        topic = app.topic(changelog)
        # Each maps a cluster to its rows. They share one changelog, so that one read restores them in step.
        self._tables: dict[str, Any] = {name: app.Table(name, changelog_topic=topic).data for name in SPECS}

    def cluster_names(self) -> list[str]:
        return sorted(self._tables[CLOCK.name])

    def load(self, tables: Tables) -> None:
        for name, rows in tables.by_name.items():
            self._tables[name][tables.cluster] = dict(rows)

    def apply(self, cluster: str, changes: list[Change]) -> None:
        last, rows = None, {}
        for spec, key, row in changes:
            if spec is not last:
                last, rows = spec, self._tables[spec.name].setdefault(cluster, {})
            if row is None:
                rows.pop(key, None)
            else:
                rows[key] = row

    def remove(self, clusters: Iterable[str]) -> None:
        for cluster in clusters:
            for table in self._tables.values():
                table.pop(cluster, None)

    def snapshot(self, cluster: str) -> Tables:
        tables = Tables(cluster)
        for name, table in self._tables.items():
            if rows := table.get(cluster):
                tables[SPECS[name]].update(rows)
        return tables
