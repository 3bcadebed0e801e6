from tests.support.judge import REFUSALS, Judge
from tests.support.worlds import world

SEEDS = (0, 4, 11)


def test_kube_scheduler_binds_every_pod_to_its_planned_node_and_refuses_a_spoiled_plan(control_plane):
    refusals, placements = {}, 0
    for seed in SEEDS:
        judge = Judge(control_plane, world(seed))
        refusals |= judge.run(spoil=REFUSALS.keys() - refusals.keys())
        placements += len(judge.outcome.placed)
        judge.clear()
    assert placements > 150
    assert refusals.keys() == REFUSALS.keys(), "these seeds give no way to break some constraint"
    for objection, message in refusals.items():
        assert REFUSALS[objection] in message
