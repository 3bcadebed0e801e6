"""A step is bounded however much time its records cover."""

import asyncio
from itertools import pairwise
from types import SimpleNamespace

import pytest

from podledger.replay.folding import BATCH_SECONDS, fold
from podledger.replay.period import Period
from producers.files.notes import Notes
from producers.files.publishing import publish
from streams.advise.triggers import REPEAT
from streams.agents.status import status
from streams.kafka.changelog import CURSOR
from tests.support.processes import eventually
from tests.support.story import T0, Story, node, pending
from tests.support.workers import Worker, assert_live_equals_replay


def waiting(seconds):
    """Three pods that fit nowhere, and then nothing until the end."""
    return Story(node("a"), twin=False).see(1, *(pending(name, cpu="999") for name in "xyz")).until(seconds)


@pytest.mark.parametrize("limit", [{"STEP_LIMIT": "0"}, {"STEP_LIMIT": "600", "MOST_ROWS": "3"}], ids=["time", "rows"])
def test_steps_that_reach_a_limit_commit_what_they_have_and_count_the_rest_as_lag(kafka, limit):
    story = waiting(2)
    for at in range(5, 150, 5):
        story.until(at)
    kafka.publish("c", story.records)

    def cursors():
        return [CURSOR.decode(row) for row in kafka.values("provisioner-changelog") if row and b'"resume"' in row]

    # Each of this worker's steps is spent after one record, or after one round of triggers.
    with Worker(kafka, module="tests.agents.hindered_worker", env=limit):
        eventually(lambda: any(cursor.backlog for cursor in cursors()))
    with Worker(kafka, module="tests.agents.hindered_worker", env=limit) as successor:
        eventually(lambda: not asyncio.run(status(kafka.connection, "c"))[0][0].lag)
        assert len(kafka.rows("triggers", "c")) == len(story.triggers)
        assert_live_equals_replay(kafka, [successor], ["c"])
    rounds = len({trigger.at for trigger in story.triggers})
    assert len({cursor.applied("nodes") for cursor in cursors()}) >= rounds == 15


def test_a_recording_s_long_pauses_are_published_with_heartbeats():
    written = []

    class Writer:
        async def begin(self, origin):
            return 0.0

        async def write(self, batch):
            written.extend(batch)

    story = waiting(3600)
    result = asyncio.run(publish(story.records, Writer(), {}, lambda _: None))
    again = Story(twin=False)
    for record in written[1:]:
        before = len(again.triggers)
        again.tell(record)
        assert len(again.triggers) - before <= 3
    assert (again.triggers, again.decisions) == (story.triggers, story.decisions)
    assert result.written == len(story.records)


@pytest.mark.parametrize("since", [0, T0 + 1800])
def test_a_replay_s_batch_covers_a_minute_at_most(since):
    story = waiting(3600)
    log = SimpleNamespace(cluster="test", records=lambda _: (record for record in story.records))
    batches = [(batch.view.now, batch.output.triggers) for batch in fold(log, Notes(), Period(since), step=86400)]
    times = [now for now, _ in batches if now]
    assert max(later - earlier for earlier, later in pairwise(times)) <= BATCH_SECONDS
    assert max(len(triggers) for _, triggers in batches) <= 3 * (BATCH_SECONDS / REPEAT + 1)
    wanted = [trigger for trigger in story.triggers if trigger.at.timestamp() >= since]
    assert [trigger for _, triggers in batches for trigger in triggers] == wanted
