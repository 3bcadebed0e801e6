"""Real kube-scheduler judges the plans of random clusters, until it has seen 5,000 placements."""

from itertools import count

from benchmarks.figures import Figure
from tests.support.judge import Judge
from tests.support.kubernetes import ControlPlane
from tests.support.worlds import world

PLACEMENTS = 5_000
FIRST_SEED = 100


def run(step):
    placed = on_new_nodes = clusters = 0
    with ControlPlane() as plane:
        for seed in count(FIRST_SEED):
            step(f"{placed:,} of {PLACEMENTS:,} placements")
            judge = Judge(plane, world(seed, workloads=44))
            judge.run()  # Raises at the first pod that is refused.
            judge.clear()
            placed += len(judge.outcome.placed)
            on_new_nodes += sum(len(node.pods) for node in judge.outcome.new_nodes)
            clusters += 1
            if placed >= PLACEMENTS:
                break
    detail = f"none refused; {clusters} clusters, {on_new_nodes:,} pods on new nodes"
    yield Figure("Placements that kube-scheduler bound as planned", placed, "pods", at_least=PLACEMENTS, detail=detail)
