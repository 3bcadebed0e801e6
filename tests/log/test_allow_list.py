import gzip

import msgspec
import orjson
import pytest

from streams.log.objects import KINDS, KubeObject
from streams.log.records import BadRecord, decode, encode
from tests.support.processes import SHOP
from tests.support.story import condition, pod

HEADER = {"v": 1, "cluster": "c", "epoch": 1, "observedAt": "2026-01-01T00:00:00Z"}


def test_no_secret_of_a_real_cluster_survives():
    with gzip.open(SHOP) as lines:
        objects = [found for line in lines if (found := orjson.loads(line)["object"])["kind"] in KINDS]
    assert b"CANARY" in orjson.dumps(objects)

    kept = encode(msgspec.convert(objects, list[KubeObject]))
    assert not any(word in kept for word in (b"CANARY", b"managedFields", b'"env"', b'"image"'))


def test_annotations_and_kubelet_messages_are_dropped():
    leaky = pod(
        "p",
        annotations={"kubectl.kubernetes.io/last-applied-configuration": "CANARY", "karpenter.sh/do-not-disrupt": "1h"},
        conditions=[condition("Ready", "False") | {"message": "CANARY"}],
    )
    leaky["status"]["containerStatuses"] = [
        {"state": {"waiting": {"reason": "RunContainerError", "message": "CANARY"}}}
    ]

    kept = encode(msgspec.convert(leaky, KubeObject))
    assert b"CANARY" not in kept
    assert b'"karpenter.sh/do-not-disrupt":"1h"' in kept


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "malformed"),
        (b"\xff\x00", "malformed"),
        (b'{"settings":' + b"[" * 100_000, "malformed"),
        (HEADER | {"type": "ADDED"}, "malformed"),
        (HEADER | {"type": "HEARTBEAT", "epoch": 0}, "malformed"),
        (HEADER | {"type": "HEARTBEAT", "observedAt": "2026-01-01T00:00:00"}, "malformed"),
        (HEADER | {"type": "SETTINGS", "settings": {"batchIdle": -1}}, "malformed"),
        (HEADER | {"type": "HEARTBEAT", "v": 2}, "newer_version"),
        ({"v": 2, "type": 5}, "newer_version"),
    ],
    ids=lambda value: repr(value)[-40:],
)
def test_a_bad_record_is_refused_with_its_cause(value, cause):
    with pytest.raises(BadRecord) as refusal:
        decode(orjson.dumps(value) if isinstance(value, dict) else value)

    assert refusal.value.cause == cause
