import asyncio
from dataclasses import replace

import pytest
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streams.errors import UserError
from streams.kafka.topics import ensure_topics, require_topics

DAY = 86_400_000


def ask(connection, request):
    async def call():
        async with connection.admin() as admin:
            return await request(admin)

    return asyncio.run(call())


def shape(connection, name):
    topic = connection.topic(name)
    (described,) = ask(connection, lambda admin: admin.describe_topics([topic]))
    (response,) = ask(
        connection, lambda admin: admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    )
    settings = {key: value for key, value, *_ in response.resources[0][4]}
    return len(described["partitions"]), settings["cleanup.policy"], int(settings["retention.ms"])


def test_topics_get_their_partitions_retention_and_compaction(kafka):
    connection = replace(kafka.connection, partitions=None)

    assert asyncio.run(ensure_topics(connection)) == 8
    assert shape(connection, "pods") == shape(connection, "nodes") == (8, "delete", 14 * DAY)
    assert shape(connection, "settings") == (8, "delete", -1)
    assert shape(connection, "changelog")[:2] == (8, "compact")
    assert shape(connection, "writers")[:2] == (1, "compact")


def test_processes_that_start_together_agree_and_later_ones_follow(kafka):
    async def race():
        return await asyncio.gather(*(ensure_topics(kafka.connection) for _ in range(3)))

    assert asyncio.run(race()) == [2, 2, 2]
    assert asyncio.run(ensure_topics(replace(kafka.connection, partitions=None))) == 2


@pytest.mark.parametrize(
    ("name", "partitions", "settings", "fix"),
    [
        ("nodes", 1, {}, "--alter --topic .*nodes --partitions 2"),
        ("nodes", 3, {}, "has 3 partitions and needs 2"),
        ("pods", 2, {"cleanup.policy": "compact"}, "--add-config cleanup.policy=delete"),
        ("changelog", 2, {"cleanup.policy": "compact,delete"}, "--add-config cleanup.policy=compact`"),
        ("settings", 2, {}, "--add-config retention.ms=-1"),
    ],
)
def test_a_topic_of_the_wrong_shape_is_refused_with_the_fix(kafka, name, partitions, settings, fix):
    topic = NewTopic(kafka.connection.topic(name), partitions, 1, topic_configs=settings)
    ask(kafka.connection, lambda admin: admin.create_topics([topic]))

    with pytest.raises(UserError, match=fix):
        asyncio.run(ensure_topics(kafka.connection))


def test_more_replicas_than_brokers_is_refused(kafka):
    with pytest.raises(UserError, match="Check --replication"):
        asyncio.run(ensure_topics(replace(kafka.connection, replication=3)))


def test_a_reader_creates_nothing(kafka):
    with pytest.raises(UserError, match="Check --topic-prefix"):
        asyncio.run(require_topics(kafka.connection))

    assert kafka.connection.topic("pods") not in ask(kafka.connection, lambda admin: admin.list_topics())
