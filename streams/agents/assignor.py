"""Spreads partitions over workers, and tells each worker where the others serve."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata

from streams.log.records import encode


class Member(msgspec.Struct):
    url: str
    owned: list[int]


def spread(partitions: int, owned: Mapping[str, Iterable[int]]) -> dict[str, list[int]]:
    """Each run of as many partitions as there are workers goes to different workers.

    Clusters fill the partitions from 0 upwards, so this evens out the clusters however few there are. Within
    that, a partition stays with its owner, which then has nothing to restore.
    """
    owners = {partition: member for member in sorted(owned) for partition in owned[member]}
    result: dict[str, list[int]] = {member: [] for member in sorted(owned)}
    for first in range(0, partitions, len(result)):
        free, homeless = list(result), []
        for partition in range(first, min(first + len(result), partitions)):
            if (owner := owners.get(partition)) in free:
                free.remove(owner)
                result[owner].append(partition)
            else:
                homeless.append(partition)
        for partition, member in zip(homeless, free, strict=False):
            result[member].append(partition)
    return result


class Assignor:
    """aiokafka's assignor protocol. A worker gets the same partition numbers of both source topics."""

    name = "podledger-1"

    def __init__(self, url: str) -> None:
        self._me = Member(url, [])
        self.peers: list[str] = []

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
        return ConsumerProtocolMemberMetadata(0, sorted(topics), encode(self._me))

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, ConsumerProtocolMemberAssignment]:
        known = {name: msgspec.json.decode(members[name].user_data, type=Member) for name in members}
        topics = next(iter(members.values())).subscription
        partitions = min(len(cluster.partitions_for_topic(topic) or ()) for topic in topics)
        shares = spread(partitions, {name: member.owned for name, member in known.items()})
        return {
            name: ConsumerProtocolMemberAssignment(
                0,
                [(topic, share) for topic in topics],
                encode([known[other].url for other in shares if other != name and shares[other] and known[other].url]),
            )
            for name, share in shares.items()
        }

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        self._me.owned = sorted({partition.partition for partition in assignment.partitions()})
        self.peers = msgspec.json.decode(assignment.user_data, type=list[str])
