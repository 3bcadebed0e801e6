"""Forgets a retired cluster, while the workers run.

1. A row in the settings topic makes every reader skip the cluster's log so far.
2. Each agent's rows are removed, in a transaction that fences its worker. The worker then restores its tables.
3. The lease is marked, which frees the name. Until then the command can be run again.
"""

from aiokafka.errors import KafkaError

from streams.agents.rebuild import Emptied, side_topic_ends, without_cluster
from streams.agents.runtime.transactions import fenced
from streams.agents.spec import PROVISIONER_AGENT, TIMELINES_AGENT, AgentSpec
from streams.errors import UserError
from streams.kafka import changelog
from streams.kafka.amendments import amend, take_lease
from streams.kafka.connection import Connection
from streams.kafka.failures import is_denial
from streams.kafka.registry import open_registry
from streams.kafka.scanning import high_watermark
from streams.kafka.topics import ensure_topics, require_topics

_ATTEMPTS = 5


async def forget(connection: Connection, cluster: str) -> Emptied:
    await require_topics(connection)
    await ensure_topics(connection)
    result = Emptied()
    async with open_registry(connection) as registry:
        number = registry.partition(cluster)
        if await registry.running_watcher(cluster):
            raise UserError(f"A watcher still writes the log of {cluster}. Stop it first.")
        await amend(connection, registry, cluster, forget=True)
        # The provisioner first, so that none of its attempts follows the point from which they count.
        await _remove_rows(connection, PROVISIONER_AGENT, number, cluster, {}, result)
        ends = await side_topic_ends(connection, number)
        await _remove_rows(connection, TIMELINES_AGENT, number, cluster, ends, result)
        epoch = await amend(connection, registry, cluster, forget=True)  # Again, now that its outputs have ended.
        await take_lease(connection, registry, cluster, epoch, until=0.0, identity="", first_epoch=epoch + 1)
    return result


async def _remove_rows(
    connection: Connection, agent: AgentSpec, number: int, cluster: str, ends: dict[str, int], result: Emptied
) -> None:
    location = agent.changelog_partition(connection, number)
    # A fenced worker is back within seconds, and fences in turn. So nearly all is read beforehand.
    rows, start = await changelog.read_rows(connection, location)
    if any(key.startswith(changelog.FIRST_LAYOUT) for key in rows):
        raise UserError("The tables are those of 0.1.0. Let the workers upgrade them, and run this again.")
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            async with fenced(connection, agent, number) as committer:
                end = await high_watermark(connection, location)
                rows, start = await changelog.read_rows(connection, location, end=end, earlier=(rows, start))
                messages, done = without_cluster(agent, rows, cluster, ends)
                await committer.commit(messages)
        except KafkaError as error:
            if attempt == _ATTEMPTS or is_denial(error):
                raise
        else:
            result.add(done)
            return
