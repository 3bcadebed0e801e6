"""Tables in Kafka: one compacted record for each row, keyed `version|cluster|table|key`."""

from collections.abc import Callable
from typing import Any

import msgspec
from aiokafka import TopicPartition

from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.kafka.scanning import reading, scan
from streams.kafka.sending import Message
from streams.log.records import encode
from streams.log.sequencer import BEGINNING, Order
from streams.state.tables import SPECS, Tables, TableSpec

VERSION = 1

PARTITION = ""
"""The name under which the partition's own tables stand among those of its clusters."""


class Position(msgspec.Struct, frozen=True):
    """How far a cluster's tables have come."""

    last: Order = BEGINNING
    published: Order = BEGINNING  # Ahead of `last` during a rebuild, which must not write outputs again.


class Cursor(msgspec.Struct, frozen=True):
    """How far a partition has been read, for each source topic."""

    resume: tuple[int, int] = (0, 0)  # The first offset that may not be in the tables yet.
    read: tuple[int, int] = (0, 0)  # Every fault before this offset has been counted.
    lost: tuple[int, int] = (0, 0)
    dead_letters: dict[str, int] = {}


POSITION = TableSpec("position", Position)
CURSOR = TableSpec("cursor", Cursor)


def row_key(cluster: str, spec: TableSpec[Any], key: str) -> bytes:
    return f"{VERSION}|{cluster}|{spec.name}|{key}".encode()


def message(cluster: str, spec: TableSpec[Any], key: str, row: object) -> Message:
    return row_key(cluster, spec, key), None if row is None else encode(row)


async def read_rows(
    connection: Connection, partition: int, cluster: str | None = None, progress: Callable[[], None] = lambda: None
) -> dict[bytes, bytes]:
    """The latest committed value of each key."""
    rows: dict[bytes, bytes] = {}
    wanted = b"" if cluster is None else f"|{cluster}|".encode()
    async with reading(connection, [TopicPartition(connection.topic("changelog"), partition)]) as consumer:
        async for _, records in scan(consumer):
            for record in records:
                if record.value is None:
                    rows.pop(record.key, None)
                elif wanted in record.key:
                    rows[record.key] = record.value
            progress()
    return rows


def decode_rows(rows: dict[bytes, bytes]) -> dict[str, Tables]:
    """By cluster. Empties `rows` as it goes, so that a large state is not in memory twice."""
    clusters: dict[str, Tables] = {}
    while rows:
        key, value = rows.popitem()
        try:
            version, cluster, table, name = key.decode().split("|", 3)
            if int(version) > VERSION:
                raise UserError("The tables were written by a newer podledger. Upgrade, or run `podledger rebuild`.")
            spec = SPECS[table]
            if cluster not in clusters:
                clusters[cluster] = Tables(cluster)
            clusters[cluster][spec][name] = spec.decode(value)
        except (KeyError, ValueError, msgspec.DecodeError) as error:
            raise UserError(f"The table row {key!r} is unreadable ({error}). Run `podledger rebuild`.") from error
    return clusters
