"""Which cluster to simulate. The command gets a `scenario` and a `seed`."""

from collections.abc import Callable
from typing import Any

import click

from podledger.options import group, option
from producers.simulator import scenarios
from producers.simulator.scenario import Scenario
from streams.errors import UserError


def _scenario(scenario: str, nodes: int | None, pods: int | None, job_rate: int | None) -> Scenario:
    if scenario != "large":
        if (nodes, pods, job_rate) != (None, None, None):
            raise UserError("--nodes, --pods and --job-rate size the large scenario. Add --scenario large.")
        return scenarios.demo() if scenario == "demo" else scenarios.steady()
    nodes = nodes or 500
    pods = 30 * nodes if pods is None else pods
    if pods > scenarios.MOST_PODS_PER_NODE * nodes:
        raise UserError(f"A simulated node holds {scenarios.MOST_PODS_PER_NODE} pods. Lower --pods or raise --nodes.")
    return scenarios.large(nodes, pods, 10 if job_rate is None else job_rate)


_choice = group(
    "scenario",
    _scenario,
    scenario=option(
        "--scenario",
        type=click.Choice(["demo", "steady", "large"]),
        default="demo",
        help="A lively shop, an oversized cluster that settles, or a cluster of any size.",
    ),
    nodes=option("--nodes", type=click.IntRange(1, 10_000), help="Of the large scenario.  [default: 500]"),
    pods=option("--pods", type=click.IntRange(0, 300_000), help="Its running pods.  [default: 30 a node]"),
    job_rate=option("--job-rate", type=click.IntRange(0, 5000), help="Its short-lived pods a second.  [default: 10]"),
)
_seed = option("--seed", type=int, default=0, help="The same seed gives the same events.")


def simulation_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return _choice(_seed(command))
