"""What the consumer hands to the agent: everything that one fetch brought from one partition."""

from dataclasses import dataclass

from aiokafka import ConsumerRecord, TopicPartition


@dataclass
class Batch:
    partition: TopicPartition
    start: int  # The offset that was asked for. Retention may have removed it since.
    end: int
    records: list[ConsumerRecord]
