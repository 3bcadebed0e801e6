"""A partition's folds, fed by hand: fetches of any size, in any order, with steps that run out of time."""

import math
from random import Random
from types import SimpleNamespace

import faust
import pytest
from aiokafka import TopicPartition
from msgspec.structs import replace

from streams.agents.provisioner import advise
from streams.agents.provisioner_state import ProvisionerPartition
from streams.agents.runtime import partition as partition_module
from streams.agents.runtime.partition import GivenSettings
from streams.agents.runtime.step import Fetch, Step
from streams.agents.runtime.tables import AgentTables
from streams.agents.tables import PROVISIONER_TABLES
from streams.log.objects.pods import Pod
from streams.log.records import VERSION, encode
from tests.support.story import Story, node, pending

MOST_AHEAD, LARGEST_FETCH = 5, 8


def topics_of(records):
    topics = {"pods": [], "nodes": []}
    for seq, record in enumerate(records):
        value = encode(replace(record, v=VERSION, cluster="test", epoch=1, seq=seq))
        for topic, entries in topics.items():
            if record.object is None or isinstance(record.object, Pod) == (topic == "pods"):
                entries.append(SimpleNamespace(offset=len(entries), key=b"test", value=value))
    return topics


@pytest.mark.parametrize("seed", range(10))
def test_a_topic_that_is_far_ahead_waits_undecoded_and_every_record_is_applied(seed, monkeypatch):
    monkeypatch.setattr(partition_module, "MOST_AHEAD", MOST_AHEAD)
    random, story = Random(seed), Story(twin=False)
    for at in range(100):
        story.see(at, node(f"n{at % 3}", labels={"turn": str(at)}), pending(f"p{at}", cpu="999")).until(at)
    topics, fast = topics_of(story.records), random.choice(["pods", "nodes"])
    tables = AgentTables(faust.App("test"), "changelog", PROVISIONER_TABLES)
    partition, fetched, triggers = (
        ProvisionerPartition(0, tables, {}, {}, GivenSettings()),
        dict.fromkeys(topics, 0),
        [],
    )

    for _ in range(5000):
        behind = {topic for topic, entries in topics.items() if fetched[topic] < len(entries)}
        step = Step({}, True, random.choice([0, math.inf]))
        for topic in sorted(behind - partition.paused(behind)):
            for _ in range(20 if topic == fast else random.randrange(2)):
                if entries := topics[topic][fetched[topic] :][: random.randint(1, LARGEST_FETCH)]:
                    start, fetched[topic] = fetched[topic], fetched[topic] + len(entries)
                    step.fetched.setdefault(topic, []).append(
                        Fetch(TopicPartition(topic, 0), start, fetched[topic], entries)
                    )
        advise(partition, step)
        triggers += [value for _, value in step.messages.get("triggers", ())]
        held = [len(queue) for log in partition.clusters.values() for queue in log.sequencer.held]
        assert max(held, default=0) <= MOST_AHEAD + 2 * LARGEST_FETCH
        if all(partition.cursor.applied(topic) == len(entries) for topic, entries in topics.items()):
            break

    assert triggers == list(map(encode, story.triggers)) and not partition.cursor.lost
