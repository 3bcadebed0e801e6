"""The way back for a log that is ahead of the time."""

import asyncio
import time

import pytest

from producers.kafka_log import kafka_log
from producers.writer import Interrupted, Origin
from streams.errors import UserError
from streams.kafka.reader import read_view
from streams.kafka.rewind import Stretch, rewind, true_times
from streams.log.records import Record, encode
from streams.log.sequencer import PODS, SETTINGS_VERSION, Sequencer, SettingsChange
from streams.log.times import timestamp
from tests.support.processes import eventually, podledger
from tests.support.story import T0, Story, pending, running, total
from tests.support.workers import Worker, assert_live_equals_replay, replayed

YEAR = 365 * 86400
STARTUP = "podledger_pods_startup_duration_seconds_sum"


def rewound(stretches, now, *times):
    points = true_times([Stretch(1, *(T0 + at for at in stretch)) for stretch in stretches], T0 + now)
    sequencer = Sequencer(changes=[SettingsChange(SETTINGS_VERSION, "a", (2, 0), {}, rewind=points)])
    records = [Record(epoch=1, seq=seq, observed_at=timestamp(T0 + at), type="END") for seq, at in enumerate(times)]
    for record in records:
        sequencer.push(PODS, record)
    return pytest.approx([record.observed_at.timestamp() - T0 for record in records], abs=0.001)


def test_a_log_that_ran_slow_a_year_ahead_gets_its_true_times():
    stretches = [(0, 0.1, 100, 100.1), (YEAR, 200, YEAR + 950, 1200)]
    assert rewound(stretches, 1300, 50, 100.5, YEAR, YEAR + 95, YEAR + 951) == [50, 100.5, 200, 300, 1201]


def test_where_kafka_took_the_wrong_stamps_too_the_part_ends_before_what_follows():
    stretches = [(0, 0, 100, 100), (YEAR + 101, YEAR + 101, YEAR + 150, YEAR + 150), (YEAR + 151, 160, YEAR + 246, 260)]
    assert rewound(stretches, 300, 100, YEAR + 101, YEAR + 150, YEAR + 246) == [100, 111, 160, 260]
    assert rewound(stretches[:2], 150, YEAR + 101, YEAR + 150) == [101, 150]


def test_a_log_that_is_right_is_left_alone():
    assert rewound([(0, 0.2, 100, 100.2), (500, 500.1, 600, 600.3)], 700, 0, 550, 600) == [0, 550, 600]


def test_rebuild_rewinds_a_log_beside_its_watcher_and_the_waits_are_right_again(kafka):
    began = int(time.time()) - 600
    born = began - T0

    async def write(writer, lead, first, last, *pods):
        """Heartbeats of these seconds, with a change of a pod at the first."""
        now = began + first
        await writer.begin(Origin("uid", lambda: now))
        story = Story(twin=False)
        story.see(1, *pods)
        records = [Record(observed_at=timestamp(now + lead), type="START", complete=True)]
        records += [
            Record(observed_at=timestamp(now + lead), type="MODIFIED", object=record.object)
            for record in story.records
            if record.object
        ]
        await writer.write(records)
        for now in (began + second for second in range(first + 1, last, 5)):
            await writer.write([Record(observed_at=timestamp(now + lead), type="HEARTBEAT")])

    async def scenario():
        async with kafka_log(kafka.connection, "a") as writer:
            await write(writer, 0, 0, 20, pending("web", born, created=born))
            await write(writer, YEAR, 30, 50, running("web", "n", born, born, created=born))
            with Worker(kafka) as worker:
                await asyncio.to_thread(assert_live_equals_replay, kafka, [worker], ["a"])
                assert total(worker.scrape(), STARTUP) > YEAR
                assert total(worker.scrape(), "podledger_log_age_seconds") > YEAR / 2
            for command in (["status"], ["rebuild", "--yes"]):
                assert "`podledger rebuild --rewind` mends the log" in podledger(*command, *kafka.flags).stdout
            assert "Rewound the log of a" in podledger("rebuild", "--yes", "--rewind", *kafka.flags).stdout
            with pytest.raises(Interrupted):
                await writer.write([Record(observed_at=timestamp(began + YEAR + 60), type="HEARTBEAT")])
            reached = await writer.begin(Origin("uid", time.time))
            assert reached < time.time() + 3
            await writer.write([Record(observed_at=timestamp(reached), type="START")])

    asyncio.run(scenario())
    with Worker(kafka) as worker:
        eventually(lambda: total(worker.scrape(), STARTUP) == pytest.approx(30, abs=0.01))
        eventually(lambda: total(worker.scrape(), "podledger_log_age_seconds") < 300)
    assert asyncio.run(read_view(kafka.connection, "a")).archive_mark.at < time.time() + 3
    (timeline,) = replayed(kafka, "a")[0].timelines.values()
    assert timeline.ready == pytest.approx(began + 30, abs=0.01)


def test_a_machine_whose_clock_is_behind_a_running_watcher_s_does_not_rewind_its_log(kafka):
    def cluster_time():
        return time.time() + 600

    async def scenario():
        async with kafka_log(kafka.connection, "a") as writer:
            await writer.begin(Origin("uid", cluster_time))
            rewinding = asyncio.ensure_future(rewind(kafka.connection, "a"))
            while not rewinding.done():
                await writer.write([Record(observed_at=timestamp(cluster_time()), type="HEARTBEAT")])
                await asyncio.wait([rewinding], timeout=0.2)
            await rewinding

    with pytest.raises(UserError, match=r"clock is \d+ s behind that of the watcher of a"):
        asyncio.run(scenario())
    assert not kafka.values("settings")


def test_publish_says_that_a_recording_ends_in_the_future(kafka, tmp_path):
    for name, at in (("past", T0), ("future", time.time() + YEAR)):
        (tmp_path / name).write_bytes(encode(Record(observed_at=timestamp(at), type="START")))
        said = podledger("publish", tmp_path / name, "--cluster", name, *kafka.flags).stdout
        assert ("ahead of this machine's clock" in said) == (name == "future")
