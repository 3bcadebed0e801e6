"""The hourly cost of a plan, beside first-fit-decreasing and a linear-programming lower bound."""

import random

import numpy as np
from scipy.optimize import linprog

from benchmarks.figures import Figure, cpu_time
from streams.scheduling.simulation import Simulation
from tests.support.packing import first_fit_decreasing, pod_sizes, pods_of, rooms_and_prices, uneven_catalog
from tests.support.planning import ledger_of
from tests.support.story import nodepool

SEEDS = range(5)


def lower_bound(sizes, rooms, prices):
    """The least cost if nodes could be bought in fractions, and pods cut up among them."""
    scale = rooms.max(axis=0)
    return linprog(prices, A_ub=-(rooms / scale).T, b_ub=-sizes.sum(axis=0) / scale).fun


def compare(kind, count, seed):
    rng = random.Random(seed)
    catalog, sizes = uneven_catalog(rng), pod_sizes(kind, count, rng)
    fleet = ledger_of([nodepool(), *pods_of(sizes)], catalog=catalog).fleet
    seconds, outcome = cpu_time(lambda: Simulation(fleet).place(fleet.pending.values()))
    assert len(outcome.placed) == count
    market = rooms_and_prices(catalog)
    return outcome.price, first_fit_decreasing(sizes, *market), lower_bound(sizes, *market), seconds


def run(step):
    for kind, count in [(kind, 1_000) for kind in ("standard", "services", "different")] + [("services", 100)]:
        step(f"{count:,} pods, {kind}")
        plans, first_fits, bounds, seconds = np.array([compare(kind, count, seed) for seed in SEEDS]).T
        name = f"{count:,} pods, {kind} sizes"
        detail = (
            f"worst of {len(SEEDS)} catalogs; on average {plans.mean():.2f} an hour, first-fit {first_fits.mean():.2f}, "
            f"bound {bounds.mean():.2f}, in {seconds.mean():.2f} s"
        )
        yield Figure(f"{name}: cost over first-fit", round((plans / first_fits).max(), 9), at_most=1, detail=detail)
        excess = 100 * (plans / bounds - 1)
        target = 5 if count == 1_000 else None
        yield Figure(f"{name}: above the bound", excess.max(), "%", at_most=target, detail=f"mean {excess.mean():.1f}%")
