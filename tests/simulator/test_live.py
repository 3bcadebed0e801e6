import asyncio

import pytest

from producers.simulator import scenarios
from producers.simulator.live import simulate
from streams.errors import UserError
from tests.support.processes import podledger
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
