"""Kafka as the clouds sell it: a real broker whose topic policy refuses what they refuse."""

import asyncio
import base64
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import orjson
import pytest
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import UnsupportedForMessageFormatError
from click.testing import CliRunner

from podledger import msk
from podledger.broker.download import kafka_jars
from podledger.commands import topics
from streams.errors import UserError
from streams.kafka.connection import COMPRESSIONS, Connection, Sasl
from streams.kafka.failures import explained, is_denial
from streams.kafka.topics import TOPICS, ensure_topics
from streams.log.decisions import Nomination
from tests.support.kafka import Broker, Deployment
from tests.support.story import Story, node, pending
from tests.support.tools import tool
from tests.support.workers import Worker, assert_live_equals_replay

STORY = Story(node("a"), twin=False).see(1, pending("p")).until(5).records


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("managed")
    jars = ":".join(map(str, asyncio.run(kafka_jars())))
    subprocess.run(
        [tool("javac"), "-cp", jars, "-d", folder, Path(__file__).with_name("ManagedPolicy.java")], check=True
    )
    with Broker(folder / "kafka", plugins=[folder], **{"create.topic.policy.class.name": "ManagedPolicy"}) as broker:
        yield broker.address


def own_settings(connection, name):
    async def describe():
        async with connection.admin() as admin:
            return await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, connection.topic(name))])

    of_the_topic = 1
    return {key for key, _, _, source, *_ in asyncio.run(describe())[0].resources[0][4] if source == of_the_topic}


@pytest.mark.servers
@pytest.mark.parametrize(
    ("service", "refused"),
    [
        ("confluent", {"segment.bytes"}),
        ("redpanda", {"segment.ms"}),
        ("msk", {"segment.bytes", "segment.ms", "delete.retention.ms", "min.insync.replicas"}),
    ],
)
def test_only_the_settings_that_a_service_refuses_are_left_out(managed, service, refused, caplog):
    connection = Connection(managed, service, 1)
    assert asyncio.run(ensure_topics(connection)) == 1
    assert f"Kafka refuses our {', '.join(sorted(refused))}," in caplog.text
    for name in ("pods", "changelog"):
        wanted = TOPICS[name].required | TOPICS[name].suggested(1)
        assert own_settings(connection, name) == wanted.keys() - refused


@pytest.mark.servers
def test_a_setting_that_keeps_data_is_never_left_out(managed):
    with pytest.raises(UserError, match=r"did not create forgetful\.settings: This service .* `podledger topics`"):
        asyncio.run(ensure_topics(Connection(managed, "forgetful", 1)))


@pytest.mark.servers
def test_the_pipeline_runs_on_the_strictest_service_with_gzip(managed):
    kafka = Deployment(managed, 1, "msk.run")
    kafka.connection = replace(kafka.connection, compression="gzip")
    kafka.publish("c", STORY)
    with Worker(kafka, "--compression", "gzip") as worker:
        assert_live_equals_replay(kafka, [worker], ["c"])


def test_each_compression_is_what_the_broker_gets(kafka):
    for name in COMPRESSIONS:
        kafka.connection = replace(kafka.connection, compression=name)
        kafka.publish(name, STORY)
    assert {row["cluster"] for row in kafka.rows("pods")} == set(COMPRESSIONS)

    async def codec(name):
        producer = replace(kafka.connection, compression=name).producer()
        await producer.stop()
        batch = producer.create_batch()
        batch.append(timestamp=0, key=None, value=b"x" * 1000)
        return batch._build()[22] & 7  # The low bits of the batch's attributes.

    assert [asyncio.run(codec(name)) for name in ("none", "gzip", "snappy", "lz4", "zstd")] == [0, 1, 2, 3, 4]


def test_a_refused_compression_is_named_and_not_retried_in_silence():
    assert is_denial(UnsupportedForMessageFormatError())
    assert "--compression gzip" in str(explained(UnsupportedForMessageFormatError()))


def printed(*arguments):
    result = CliRunner().invoke(topics.command, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def create_by_hand(kafka, **settings):
    rows = orjson.loads(printed("--topic-prefix", kafka.connection.prefix, "--partitions", "2", "-o", "json"))

    async def create():
        async with kafka.connection.admin() as admin:
            wanted = [
                NewTopic(row["name"], row["partitions"], 1, topic_configs=row["required"] | settings) for row in rows
            ]
            assert not any(code for _, code, _ in (await admin.create_topics(wanted)).topic_errors)

    asyncio.run(create())


def test_topics_made_by_hand_with_only_the_required_settings_are_accepted(kafka):
    create_by_hand(kafka)
    assert asyncio.run(ensure_topics(kafka.connection)) == 2
    assert own_settings(kafka.connection, "changelog") == {"cleanup.policy"}


def selective(name, size):
    """A pod that fits nowhere, with about so many bytes of rules."""
    avoided = {"key": "k", "operator": "NotIn", "values": [f"{name}{number:060}" for number in range(size // 64)]}
    required = {"nodeSelectorTerms": [{"matchExpressions": [avoided]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    return pending(name, cpu="999", spec={"affinity": affinity})


def test_with_kafka_s_default_message_size_a_large_pod_harms_only_itself(kafka, caplog):
    create_by_hand(kafka)
    kafka.connection = replace(kafka.connection, compression="none")
    pods = [selective("v", 1_500_000), *(selective(name, 520_000) for name in "xyz"), pending("p")]
    kafka.publish("c", Story(node("a"), twin=False).see(1, *pods).until(1000).records)
    assert "Cannot read all of Pod 'default/v'" in caplog.text
    with Worker(kafka, "--compression", "none") as worker:
        view, output = assert_live_equals_replay(kafka, [worker], ["c"])["c"]
    assert view.coverage.current and len(view.timelines) == 5
    logged = [row["object"]["metadata"] for row in kafka.rows("pods") if "object" in row]
    assert [meta["name"] for meta in logged if meta.get("unreadable")] == ["v"]
    assert [row.pod.name for row in output.decisions if isinstance(row, Nomination)] == ["p"]


def test_a_message_size_too_small_for_a_batch_is_refused_with_the_remedy(kafka):
    create_by_hand(kafka, **{"max.message.bytes": "262144"})
    with pytest.raises(UserError, match=r"needs at least 1000000.*--add-config max\.message\.bytes=8388608"):
        asyncio.run(ensure_topics(kafka.connection))


def test_topics_are_printed_as_a_table_and_as_commands():
    assert all(f"podledger.{name} " in printed() for name in TOPICS)
    commands = [shlex.split(line) for line in printed("-o", "kafka-topics").splitlines()]
    assert len(commands) == len(TOPICS)
    writers = " ".join(commands[-1])
    assert "--topic podledger.writers --partitions 1 --replication-factor 3 --config cleanup.policy=compact" in writers


@pytest.mark.parametrize("mechanism", ["PLAIN", "OAUTHBEARER"])
def test_a_secret_does_not_leave_the_machine_in_the_clear_unless_asked(mechanism):
    """Making a `Connection` opens no socket."""
    with pytest.raises(UserError, match=r"would send the secret to kafka\.invalid in the clear"):
        Connection("127.0.0.1:9092,kafka.invalid:9092", sasl=Sasl(mechanism))
    Connection("kafka.invalid:9092", sasl=Sasl(mechanism, without_tls=True))
    Connection("kafka.invalid:9092", sasl=Sasl("SCRAM-SHA-512"))
    Connection("localhost:9092,127.0.0.2:9092,[::1]:9092", sasl=Sasl(mechanism))


def test_msk_s_token_is_a_signed_request_to_connect(monkeypatch):
    given = {"AWS_ACCESS_KEY_ID": "TESTKEY", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_REGION": "eu-west-1"}
    for name, value in (given | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    request = parse_qs(urlsplit(base64.urlsafe_b64decode(msk.token() + "==").decode()).query)
    assert request["Action"] == ["kafka-cluster:Connect"]
    key, _, region, service, _ = request["X-Amz-Credential"][0].split("/")
    assert (key, region, service) == ("TESTKEY", "eu-west-1", "kafka-cluster")
