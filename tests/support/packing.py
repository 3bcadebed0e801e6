"""Workloads with resource requests only, uneven prices, and first-fit-decreasing to compare plans with."""

import numpy as np

from tests.support.planning import instance_type
from tests.support.story import pending

MIB = 2**20


def uneven_catalog(rng):
    """Three shapes in four generations and eight sizes. Each price is up to 30% off the going rate."""
    return [
        instance_type(
            f"{family}{generation}-{cpu}",
            cpu,
            cpu * gib,
            round(cpu * (0.032 + 0.004 * gib) * rng.uniform(0.7, 1.3), 4),
            resources={"pods": min(250, 15 * cpu)},
        )
        for family, gib in (("c", 2), ("m", 4), ("r", 8))
        for generation in range(4)
        for cpu in (2, 4, 8, 16, 32, 48, 64, 96)
    ]


def pod_sizes(kind, count, rng):
    """A row of millicores, bytes and 1 for each pod."""

    def standard():
        return rng.choice((100, 250, 500, 1000, 1500)), rng.choice((100, 256, 512, 1024, 2048, 4096)) * MIB, 1

    def any_size():
        cpu = min(7000, 50 + int(rng.lognormvariate(6.3, 0.9)))
        return cpu, int(cpu * rng.choice((1, 2, 4, 8)) * rng.uniform(0.7, 1.3)) * MIB, 1

    if kind == "services":
        services = [any_size() for _ in range(25)]
        return np.array(rng.choices(services, [rng.random() for _ in services], k=count))
    return np.array([standard() if kind == "standard" else any_size() for _ in range(count)])


def pods_of(sizes):
    return [pending(f"pod-{n}", cpu=f"{cpu}m", memory=str(memory)) for n, (cpu, memory, _) in enumerate(sizes)]


def rooms_and_prices(catalog):
    sizes = [found["resources"] for found in catalog]
    rooms = [(int(s["cpu"]) * 1000 - 100, (int(s["memory"][:-2]) * 1024 - 10) * MIB, s["pods"]) for s in sizes]
    return np.array(rooms), np.array([found["offerings"][0]["price"] for found in catalog])


def first_fit_decreasing(sizes, rooms, prices):
    """Each pod joins the first node that some type can still hold, and each node is the cheapest type that does."""
    nodes = []
    for size in np.array(sorted(sizes.tolist(), reverse=True)):
        used = next((used for used in nodes if (rooms >= used + size).all(axis=1).any()), None)
        if used is None:
            nodes.append(size.copy())
        else:
            used += size
    return sum(prices[(rooms >= used).all(axis=1)].min() for used in nodes)
