"""All that a fold remembers is rows in tables.

A worker writes each changed row to Kafka, and its successor builds the folds again from the rows alone. So:

- Change a table only with `put` and `drop`, and never change a row in place: views share it.
- Rows come back in any order. No result may depend on the order of a table, or of a set.
- Whatever a stage keeps outside its tables is an index or a cache, which no result may depend on.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec

R = TypeVar("R")

SPECS: dict[str, "TableSpec[Any]"] = {}


@dataclass(frozen=True)
class TableSpec(Generic[R]):
    name: str
    row: type[R]
    derived: bool = False  # Only for views: not stored, so its stage fills it again when it is built.
    revive: Callable[[R], R] | None = None  # Applied to each row that is read back.

    def __post_init__(self) -> None:
        if SPECS.setdefault(self.name, self) is not self:
            raise ValueError(f"two tables are named {self.name}")

    @cached_property
    def _decoder(self) -> "msgspec.json.Decoder[R]":
        return msgspec.json.Decoder(self.row)

    def decode(self, value: bytes) -> R:
        row = self._decoder.decode(value)
        return self.revive(row) if self.revive else row


class Table(dict[str, R]):
    __slots__ = ("changed",)

    def __init__(self) -> None:
        self.changed: set[str] = set()

    def put(self, key: str, row: R) -> None:
        self[key] = row
        self.changed.add(key)

    def drop(self, key: str) -> R | None:
        row = self.pop(key, None)
        if row is not None:
            self.changed.add(key)
        return row


Change = tuple[TableSpec[Any], str, Any]
"""A table, a key, and its new row or None."""


class Tables:
    """One cluster's tables. Metrics, pages and explanations are functions of these and nothing else."""

    def __init__(self, cluster: str, by_name: dict[str, Table[Any]] | None = None) -> None:
        self.cluster = cluster
        self.by_name = by_name or {}

    def __getitem__(self, spec: TableSpec[R]) -> Table[R]:
        table = self.by_name.get(spec.name)
        if table is None:
            table = self.by_name[spec.name] = Table()
        return table

    def take_changes(self) -> Iterator[Change]:
        for name, table in self.by_name.items():
            if table.changed:
                spec, keys, table.changed = SPECS[name], table.changed, set()
                for key in keys:
                    yield spec, key, table.get(key)

    def copy(self) -> "Tables":
        """A snapshot that another thread can read. It shares the rows."""
        snapshot = Tables(self.cluster)
        for name, table in self.by_name.items():
            snapshot[SPECS[name]].update(table)
        return snapshot
