import asyncio

import pytest

from producers.simulator import scenarios
from producers.simulator.live import simulate
from streams.errors import UserError
from tests.support.processes import background, eventually, podledger
from tests.support.story import Story, node


def test_the_simulator_leaves_a_real_clusters_log_alone(kafka):
    kafka.publish("prod", Story(node("real"), twin=False).until(1).records)
    before = kafka.values("nodes")
    with pytest.raises(UserError, match="prod is a real cluster's"):
        asyncio.run(asyncio.wait_for(simulate(kafka.connection, "prod", scenarios.demo(), 0, {}), 60))
    assert kafka.values("nodes") == before


def test_simulate_ends_its_log_cleanly_after_the_duration(kafka):
    podledger("simulate", "--duration", "2s", "--batch-max", "7s", *kafka.flags)
    rows = kafka.rows("nodes")
    assert (rows[0]["type"], rows[-1]["type"]) == ("START", "END")
    assert rows[1]["settings"]["batchMax"] == 7


def test_a_simulator_that_was_replaced_stands_by_and_then_lists_its_cluster_again(kafka):
    def starts():
        return [row["epoch"] for row in kafka.rows("nodes") if row["type"] == "START"]

    with background("simulate", *kafka.flags) as first:
        eventually(lambda: "Simulating" in first.output and starts())
        asyncio.run(simulate(kafka.connection, "demo", scenarios.steady(), 0, {}, duration=0.1))
        epochs = eventually(lambda: len(found := starts()) == 3 and found)
        assert first.stop() == 0

    def listed_nodes(epoch):
        rows = [row for row in kafka.rows("nodes") if row["epoch"] == epoch and row.get("late")]
        return {row["object"]["metadata"]["uid"] for row in rows if row["object"]["kind"] == "Node"}

    assert listed_nodes(epochs[0]) == listed_nodes(epochs[2]) != listed_nodes(epochs[1])
