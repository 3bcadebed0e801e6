"""The topics of a deployment: their shape, their creation, and the refusal of ones that would lose data."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)

from streams.errors import UserError
from streams.kafka.connection import MAX_MESSAGE_BYTES, REQUEST_TIMEOUT, Connection

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 8
SOURCES = ("pods", "nodes")
"""Indexed by the sequencer's PODS and NODES."""
TIMELINES_CHANGELOG = "changelog"
PROVISIONER_CHANGELOG = "provisioner-changelog"
TIMELINES_ARCHIVE = "archive"
PROVISIONER_ARCHIVE = "provisioner-archive"

# Kafka's default allows a little more, and a batch of small records takes up to half of it.
_LEAST_MESSAGE_BYTES = 1_000_000
_MESSAGE_BYTES = "max.message.bytes"
_BY_HAND = "To create the topics by hand, see `podledger topics`."
_HOUR = 3_600_000
_DAY = 24 * _HOUR


@dataclass(frozen=True)
class TopicSpec:
    """The settings of one topic."""

    required: dict[str, str]  # Without these, Kafka would delete records that podledger needs.
    initial: dict[str, int]  # The operator's to change.
    partitioned: bool = True

    def suggested(self, replication: int) -> dict[str, str]:
        """podledger is correct without these, and a managed Kafka may keep any of them to itself."""
        common = {_MESSAGE_BYTES: MAX_MESSAGE_BYTES, "min.insync.replicas": 2 if replication >= 3 else 1}
        return {key: str(value) for key, value in (common | self.initial).items()}


def _kept(days: int) -> TopicSpec:
    return TopicSpec({"cleanup.policy": "delete"}, {"retention.ms": days * _DAY, "segment.ms": _DAY})


# Kafka compacts only closed segments, and a worker reads all that is left when it takes a partition over.
_COMPACTED = {"segment.ms": _HOUR // 6, "segment.bytes": 16 << 20, "delete.retention.ms": _HOUR}

TOPICS = {
    "pods": _kept(14),
    "nodes": _kept(14),
    "attempts": _kept(14),
    "deferred": _kept(14),
    "triggers": _kept(2),
    "decisions": _kept(30),
    TIMELINES_ARCHIVE: _kept(30),
    PROVISIONER_ARCHIVE: _kept(30),
    "dead-letters": _kept(30),
    "settings": TopicSpec({"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}, {}),
    TIMELINES_CHANGELOG: TopicSpec({"cleanup.policy": "compact"}, _COMPACTED),
    PROVISIONER_CHANGELOG: TopicSpec({"cleanup.policy": "compact"}, _COMPACTED),
    "writers": TopicSpec({"cleanup.policy": "compact"}, _COMPACTED, partitioned=False),
}


async def ensure_topics(connection: Connection) -> int:
    """Creates what is missing, checks the rest, and returns the number of partitions."""
    async with connection.admin() as admin:
        found = await _describe(admin, connection)
        counts = [len(found[name]) for name in found if TOPICS[name].partitioned]
        partitions = connection.partitions or max(counts, key=counts.count, default=DEFAULT_PARTITIONS)
        await _check(admin, connection, found, partitions)
        if missing := [name for name in TOPICS if name not in found]:
            await _create(admin, connection, missing, partitions)
            await _check(admin, connection, await _until_known(admin, connection), partitions)
        return partitions


async def require_topics(connection: Connection) -> int:
    """For readers, which must create nothing. Returns the number of partitions."""
    async with connection.admin() as admin:
        found = await _describe(admin, connection)
    if missing := [name for name in (*SOURCES, "decisions", "settings", "writers") if name not in found]:
        raise UserError(
            f"Kafka at {connection.broker} has no topic {connection.topic(missing[0])}. "
            "Check --topic-prefix, or start `podledger watch` or `podledger publish` first."
        )
    return len(found["pods"])


async def message_limit(connection: Connection) -> int:
    """The largest message that every topic takes, since what is derived from an object can be as large as it is."""
    async with connection.admin() as admin:
        settings = await _settings(admin, connection, TOPICS)
    if not settings.keys() >= set(SOURCES):
        raise UnknownTopicOrPartitionError
    return min(map(_message_bytes, settings.values()))


def _message_bytes(settings: Mapping[str, str | None]) -> int:
    return int(settings.get(_MESSAGE_BYTES) or _LEAST_MESSAGE_BYTES)


_Found = dict[str, list[dict[str, Any]]]


async def _describe(admin: AIOKafkaAdminClient, connection: Connection) -> _Found:
    # Asking for all topics, because naming one makes some brokers create it with their own defaults.
    topics = {topic["topic"]: topic["partitions"] for topic in await admin.describe_topics()}
    return {name: found for name in TOPICS if (found := topics.get(connection.topic(name)))}


async def _create(admin: AIOKafkaAdminClient, connection: Connection, names: list[str], partitions: int) -> None:
    replication = connection.replication or min(3, len((await admin.describe_cluster())["brokers"]))

    async def ask(settings: Mapping[str, Mapping[str, str]], validate_only: bool = False) -> dict[str, str]:
        """Returns why, for each topic whose settings are refused."""
        wanted = []
        for name, chosen in settings.items():
            spec = TOPICS[name]
            count = partitions if spec.partitioned else 1
            wanted.append(
                NewTopic(connection.topic(name), count, replication, topic_configs=spec.required | {**chosen})
            )
        refused = {}
        for topic, code, message in (await admin.create_topics(wanted, validate_only=validate_only)).topic_errors:
            error = for_code(code)
            cause = f"Kafka did not create {topic}: {(message or error.__name__).rstrip('.')}."
            if error in (PolicyViolationError, InvalidConfigurationError, InvalidRequestError):
                refused[topic.removeprefix(connection.topic(""))] = cause
            elif code and error is not TopicAlreadyExistsError:
                raise UserError(f"{cause} Check --replication and the ACLs. {_BY_HAND}")
        return refused

    suggested = {name: TOPICS[name].suggested(replication) for name in names}
    if not (refused := await ask(suggested)):
        return
    # No two services word a refusal alike, so each setting is tried alone.
    suggested, left_out = {name: suggested[name] for name in refused}, []
    for key in sorted({key for settings in suggested.values() for key in settings}):
        alone = {name: {key: settings[key]} for name, settings in suggested.items() if key in settings}
        if refusing := await ask(alone, validate_only=True):
            left_out.append(key)
            for name in refusing:
                del suggested[name][key]
    if refused := await ask(suggested):
        raise UserError(f"{next(iter(refused.values()))} {_BY_HAND}")
    log.warning("Kafka refuses our %s, so the new topics have its own.", ", ".join(left_out))


async def _until_known(admin: AIOKafkaAdminClient, connection: Connection) -> _Found:
    """Brokers learn of a new topic a moment after the controller has made it."""
    for _ in range(REQUEST_TIMEOUT * 10):
        found = await _describe(admin, connection)
        if len(found) == len(TOPICS):
            return found
        await asyncio.sleep(0.1)
    raise UserError(f"Kafka does not show the topics {connection.topic('*')}. Grant Describe on them.")


async def _check(admin: AIOKafkaAdminClient, connection: Connection, found: _Found, partitions: int) -> None:
    for name, described in found.items():
        topic, wanted = connection.topic(name), partitions if TOPICS[name].partitioned else 1
        if len(described) != wanted:
            grow = f"Run `kafka-topics.sh --alter --topic {topic} --partitions {wanted}`"
            fix = grow if len(described) < wanted else "Delete it, or use another --topic-prefix"
            also = ", or leave out --partitions" if connection.partitions else ""
            raise UserError(f"{topic} has {len(described)} partitions and needs {wanted}. {fix}{also}.")
        replicas = len(described[0]["replicas"])
        if replicas < (connection.replication or 1):
            raise UserError(f"{topic} has replication {replicas}. Reassign its partitions, or lower --replication.")
    for name, settings in (await _settings(admin, connection, found)).items():
        topic = connection.topic(name)
        mend = f"Run `kafka-configs.sh --alter --topic {topic} --add-config"
        for key, required in TOPICS[name].required.items():
            if (value := settings.get(key, required)) != required:
                raise UserError(f"{topic} has {key}={value}, which would lose data. {mend} {key}={required}`.")
        if (most := _message_bytes(settings)) < _LEAST_MESSAGE_BYTES:
            needs = f"{topic} has {_MESSAGE_BYTES}={most}, and needs at least {_LEAST_MESSAGE_BYTES}."
            raise UserError(f"{needs} {mend} {_MESSAGE_BYTES}={MAX_MESSAGE_BYTES}`.")


async def _settings(
    admin: AIOKafkaAdminClient, connection: Connection, wanted: Iterable[str]
) -> dict[str, dict[str, str | None]]:
    """Without the topics that the broker does not know yet."""
    names, settings = {connection.topic(name): name for name in wanted}, {}
    resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in names]
    for response in await admin.describe_configs(resources):
        for code, _, _, topic, entries in response.resources:
            error = for_code(code)
            if not code:
                settings[names[topic]] = {key: value for key, value, *_ in entries}
            elif not error.retriable:
                raise UserError(f"Cannot read the settings of {topic} ({error.__name__}). Grant DescribeConfigs on it.")
    return settings
