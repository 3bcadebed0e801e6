"""What the verdict claims of runs that differ by chance, and of a baseline that is far from what happened."""

from dataclasses import replace

import pytest
from msgspec import structs

from podledger.whatif.comparison import PolicyComparison
from podledger.whatif.runs import Runs
from producers.simulator.changes import Changes
from tests.whatif.support import recorded


def runs(figure, values):
    return Runs([structs.replace(recorded("eager").outcome, **{figure: value}) for value in values])


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ((99, 100, 101), (89, 90, 91), "10% cheaper, $"),
        ((97, 100, 103), (92, 96, 99), "No clear change in cost (4% cheaper, too few runs to tell)"),
        ((90, 100, 110), (88, 98, 108), "No clear change in cost (2% cheaper, within the range of runs)"),
        ((95, 100, 105) * 6, (91, 96, 101) * 6, "4% cheaper on average but within the range of runs, $"),
    ],
)
def test_a_saving_is_claimed_only_as_far_as_the_runs_show_it(before, after, verdict):
    compared = PolicyComparison(recorded("eager"), Changes(advised=True), runs("cost", before), runs("cost", after))
    assert compared.verdict.startswith(verdict)


@pytest.mark.parametrize(
    ("real", "before", "after", "sure"),
    [
        (101, (99, 100, 101), (95, 96, 97), True),
        (94, (99, 100, 101), (95, 96, 97), False),
        (100, (95, 100, 105) * 6, (91, 96, 101) * 6, False),
        (100, (99, 100, 101), (109, 110, 111), False),
    ],
)
def test_tune_takes_a_saving_only_beyond_the_range_of_runs_and_the_baselines_own_error(real, before, after, sure):
    period = replace(recorded("eager"), outcome=structs.replace(recorded("eager").outcome, cost=real))
    assert PolicyComparison(period, Changes(), runs("cost", before), runs("cost", after)).surely_saves == sure


@pytest.mark.parametrize(("real", "doubted"), [(3, True), (60, False), (400, True)])
def test_a_baseline_with_far_more_or_fewer_evictions_than_happened_is_doubted(real, doubted):
    period, simulated = recorded("eager"), runs("evictions", (70, 80))
    period = replace(period, outcome=structs.replace(period.outcome, evictions=real))
    assert ("do not trust" in PolicyComparison(period, Changes(), simulated, simulated).fidelity) == doubted
