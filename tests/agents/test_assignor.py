from hypothesis import given
from hypothesis import strategies as st

from streams.agents.assignor import spread


@given(st.integers(1, 24), st.lists(st.sets(st.sampled_from("abcdefg"), min_size=1), min_size=1, max_size=5))
def test_any_number_of_clusters_is_spread_evenly_whoever_came_and_went(partitions, groups):
    shares = {}
    for group in groups:
        shares = spread(partitions, {member: shares.get(member, []) for member in group})

        assert sorted(number for share in shares.values() for number in share) == list(range(partitions))
        for clusters in range(partitions + 1):
            loads = [sum(number < clusters for number in share) for share in shares.values()]
            assert max(loads) - min(loads) <= 1
        assert spread(partitions, shares) == shares
