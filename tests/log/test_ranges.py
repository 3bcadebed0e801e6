import json

import pytest

from streams.log.records import BadRecord, decode
from tests.support.story import nodepool, pod, when

NEGATIVE = {"key": "a", "operator": "Exists", "minValues": -1}


@pytest.mark.parametrize(
    "fields",
    [
        {"object": pod("p", spec={"priority": 2**64})},
        {"object": nodepool(template={"spec": {"requirements": [NEGATIVE]}})},
        {"object": pod("p", cpu=2**64)},
        {"observedAt": "9999-12-31T23:59:59Z"},
    ],
)
def test_a_value_that_no_fold_could_take_makes_a_dead_letter(fields):
    record = {"v": 1, "epoch": 1, "type": "ADDED", "observedAt": when(0), "object": pod("p")}
    decode(json.dumps(record).encode())

    with pytest.raises(BadRecord):
        decode(json.dumps(record | fields).encode())
