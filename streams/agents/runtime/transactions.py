"""The commit protocol. Each agent that keeps durable tables follows it for each of its partitions.

1. Open the task's transactional producer. Kafka aborts what the last owner left open, and refuses its writes from
   then on, so a frozen worker that wakes can change nothing.
2. Read the committed tables, which say where in the input topics to go on.
3. Fold what has arrived.
4. Write the outputs, the changed rows and the new position in one transaction.

A crash before the end of step 4 leaves no trace, and the next owner folds the same records to the same result. Any
error starts over from step 1. The sink reads only committed rows, so no counter shows what a crash could take back.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaTimeoutError

from streams.agents.spec import AgentSpec
from streams.kafka import sending
from streams.kafka.connection import Connection
from streams.kafka.patches import raising_the_cause, stop_producer

TRANSACTION_LIMIT = 60


@dataclass(frozen=True)
class Committer:
    """The only writer of one agent's outputs for one partition."""

    connection: Connection
    producer: AIOKafkaProducer
    partition: int

    async def commit(self, messages: dict[str, list[sending.Message]]) -> None:
        targets = {self.connection.partition(topic, self.partition): sent for topic, sent in messages.items()}
        async with asyncio.timeout(TRANSACTION_LIMIT):
            with raising_the_cause(self.producer):
                await self.producer.begin_transaction()
                await sending.deliver(self.producer, targets)
                await self.producer.commit_transaction()


@asynccontextmanager
async def fenced(connection: Connection, agent: AgentSpec, partition: int) -> AsyncIterator[Committer]:
    name = agent.transactional_id(connection, partition)
    producer = connection.producer(transactional_id=name, transaction_timeout_ms=TRANSACTION_LIMIT * 1000)
    try:
        try:
            # aiokafka alone would look for a transaction coordinator for ever.
            async with asyncio.timeout(TRANSACTION_LIMIT):
                await producer.start()
        except TimeoutError:
            advice = "with fewer than 3 brokers, lower their transaction.state.log.replication.factor and min.isr"
            raise KafkaTimeoutError(f"no transaction coordinator answers; {advice}") from None
        yield Committer(connection, producer, partition)
    finally:
        await stop_producer(producer)
