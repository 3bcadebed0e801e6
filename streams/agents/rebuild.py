"""Empties the tables, so that workers derive them again from the source topics."""

from msgspec.structs import replace

from streams.agents.shard import commit, fence, transactional_producer
from streams.errors import UserError
from streams.kafka import changelog, sending
from streams.kafka.changelog import CURSOR, PARTITION, POSITION, Position
from streams.kafka.connection import Connection
from streams.kafka.group import describe_group
from streams.kafka.patches import stop_producer
from streams.kafka.reader import partition_of
from streams.kafka.topics import require_topics
from streams.state.cluster import ONLY


async def empty_tables(connection: Connection, cluster: str | None) -> int:
    """Of one cluster or of all. Returns the number of rows removed."""
    numbers = [await partition_of(connection, cluster)] if cluster else range(await require_topics(connection))
    members, _ = await describe_group(connection)
    if members:
        raise UserError(f"{len(members)} worker(s) are running. Stop them first.")
    return sum([await _empty(connection, number, cluster) for number in numbers])


async def _empty(connection: Connection, number: int, cluster: str | None) -> int:
    producer = transactional_producer(connection, number)
    try:
        await fence(producer)
        messages: list[sending.Message] = []
        removed = 0
        for key, value in (await changelog.read_rows(connection, number)).items():
            owner = key.split(b"|")[1].decode(errors="replace") if b"|" in key else PARTITION
            # These two stay, so that the outputs and dead letters that were written once are not written again.
            if key == changelog.row_key(PARTITION, CURSOR, ONLY):
                messages.append(changelog.message(owner, CURSOR, ONLY, replace(CURSOR.decode(value), resume=(0, 0))))
            elif cluster not in (None, owner):
                continue
            elif key == changelog.row_key(owner, POSITION, ONLY):
                position = Position(published=POSITION.decode(value).published)
                messages.append(changelog.message(owner, POSITION, ONLY, position))
            else:
                messages.append((key, None))
                removed += 1
        await commit(connection, producer, number, {"changelog": messages})
        return removed
    finally:
        await stop_producer(producer)
