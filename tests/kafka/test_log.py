import asyncio

import pytest

from producers.kafka_log import kafka_log
from producers.writer import Interrupted
from streams.errors import UserError
from streams.kafka import sending
from streams.kafka.reader import clusters, read_log
from streams.log.records import Record
from streams.log.times import timestamp
from tests.support.story import T0, Story, node, pending


def marker(kind, at):
    return Record(observed_at=timestamp(T0 + at), type=kind)


def read(kafka, cluster):
    async def gather():
        return [record async for batch in read_log(kafka.connection, cluster) for record in batch]

    return asyncio.run(gather())


def test_a_log_is_read_in_the_order_that_it_was_written(kafka):
    story = Story(twin=False)
    for second in range(1, 300):
        story.see(second, pending(f"p{second}"), node(f"n{second}"))
    kafka.publish("a", story.records, chunk=70)
    kafka.publish("ab", story.records[:5])
    kafka.publish("abc", story.records[:7])

    assert [record.seq for record in read(kafka, "a")] == list(range(len(story.records) + 1))
    assert asyncio.run(clusters(kafka.connection)) == {"a": 0, "ab": 1, "abc": 0}
    assert {row["object"]["kind"] for row in kafka.rows("pods") if "object" in row} == {"Pod"}


def test_a_cancellation_from_inside_the_kafka_client_does_not_end_a_watcher(kafka, monkeypatch):
    deliver, strays = sending.deliver, []

    async def deliver_unless_cancelled(*arguments, **options):
        if strays:
            raise strays.pop()
        await deliver(*arguments, **options)

    async def scenario():
        async with kafka_log(kafka.connection, "a") as writer:
            await writer.begin()
            await writer.write([marker("START", 0)])
            strays.append(asyncio.CancelledError())
            with pytest.raises(Interrupted):
                await writer.write([marker("HEARTBEAT", 0.5)])
            await writer.begin()
            await writer.write([marker("START", 5)])

    monkeypatch.setattr(sending, "deliver", deliver_unless_cancelled)
    asyncio.run(scenario())

    assert [record.type for record in read(kafka, "a")] == ["START", "START", "END"]


def test_a_second_watcher_takes_over_and_the_first_resumes_after_it(kafka):
    async def scenario():
        async with kafka_log(kafka.connection, "a") as first:
            await first.begin()
            await first.write([marker("START", 0)])
            async with kafka_log(kafka.connection, "a") as second:
                assert await second.begin() >= T0
                await second.write([marker("START", 2)])
                await first.write([marker("HEARTBEAT", 0.5)])  # Within its lease, so it does not know yet.
                with pytest.raises(Interrupted):
                    await first.write([marker("HEARTBEAT", 3)])
                standing_by = asyncio.ensure_future(first.begin())
                await second.write([marker("HEARTBEAT", 4)])
            assert await standing_by == T0 + 4
            await first.write([marker("START", 5)])

    asyncio.run(scenario())

    told = [(record.type, record.observed_at.timestamp() - T0) for record in read(kafka, "a")]
    assert told == [("START", 0), ("START", 2), ("HEARTBEAT", 4), ("END", 4), ("START", 5), ("END", 5)]


def test_a_watcher_that_is_stopped_in_mid_write_still_ends_its_log(kafka):
    async def scenario():
        async with kafka_log(kafka.connection, "a") as watcher:
            await watcher.begin()
            await watcher.write([marker("START", 0)])
            writing = asyncio.ensure_future(watcher.write([marker("HEARTBEAT", 0.5)]))
            await asyncio.sleep(0)
            writing.cancel()
            await asyncio.wait([writing])

    asyncio.run(scenario())

    last = read(kafka, "a")[-1]
    assert (last.type, last.observed_at.timestamp() - T0) == ("END", 0.5)


def test_a_recording_cannot_displace_a_running_watcher(kafka):
    async def scenario():
        async with kafka_log(kafka.connection, "a") as watcher, kafka_log(kafka.connection, "a", live=False) as file:
            await watcher.begin()
            await file.begin()

    with pytest.raises(UserError, match="another --cluster"):
        asyncio.run(scenario())
