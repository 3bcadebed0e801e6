"""What Kafka will go on refusing is named, and never retried in silence."""

import asyncio

import pytest
from aiokafka.protocol.admin import CreateAclsRequest, DescribeAclsRequest

from producers.kafka_log import kafka_log
from streams.agents.worker import Worker
from streams.errors import UserError
from streams.kafka.topics import ensure_topics
from tests.agents.test_overrides import running, until
from tests.support.processes import podledger
from tests.support.story import Story

TOPIC, GROUP, TRANSACTIONAL_ID = 2, 3, 5
ALL, READ, WRITE = 2, 3, 4
DENY, ALLOW = 2, 3
PREFIXED = 4


async def deny(connection, resource, suffix, operation):
    await ensure_topics(connection)
    subject = (resource, connection.prefix + suffix, PREFIXED, "User:ANONYMOUS", "*")
    async with connection.admin() as admin, asyncio.timeout(60):
        await admin._send_request(CreateAclsRequest(*subject, ALL, ALLOW))
        await admin._send_request(CreateAclsRequest(*subject, operation, DENY))
        while not (await admin._send_request(DescribeAclsRequest(*subject, operation, DENY))).resources:
            await asyncio.sleep(0.02)


@pytest.mark.parametrize(("resource", "suffix", "named"), [(GROUP, "", "the group"), (TOPIC, ".pods", "the topics")])
def test_a_worker_that_may_not_read_stops_and_names_the_grant(kafka, resource, suffix, named):
    async def scenario():
        await deny(kafka.connection, resource, suffix, READ)
        await asyncio.wait_for(Worker(kafka.connection).run(), 60)

    with pytest.raises(UserError, match=f"Grant Read.* on {named}"):
        asyncio.run(scenario())


def test_a_worker_that_may_not_open_transactions_names_the_grant(kafka, caplog):
    async def scenario():
        await deny(kafka.connection, TRANSACTIONAL_ID, "", WRITE)
        async with running(Worker(kafka.connection)) as worker:
            await until(lambda: "Grant Write and Describe on the transactional IDs" in caplog.text)
            return worker.ready

    assert not asyncio.run(scenario())


def test_a_writer_that_may_not_write_stops_and_does_not_list_for_ever(kafka):
    async def scenario():
        await deny(kafka.connection, TOPIC, ".pods", WRITE)
        async with kafka_log(kafka.connection, "a") as writer:
            await writer.begin()
            await writer.write(Story(twin=False).records)

    with pytest.raises(UserError, match="Write and Describe on the topics"):
        asyncio.run(scenario())


def test_a_session_timeout_that_the_broker_refuses_is_named(kafka):
    async def scenario():
        await asyncio.wait_for(Worker(kafka.connection, session_timeout=0.5).run(), 60)

    with pytest.raises(UserError, match="--session-timeout"):
        asyncio.run(scenario())


def test_a_password_file_in_another_encoding_gives_one_line(kafka, tmp_path):
    file = tmp_path / "password"
    file.write_text("secret", "utf-16")
    login = ["--sasl-mechanism", "PLAIN", "--sasl-username", "u", "--sasl-password-file", file]

    result = podledger("status", *kafka.flags, *login, check=False)
    assert result.stderr == f"Error: {file} is not UTF-8 text. Save it as UTF-8.\n"
