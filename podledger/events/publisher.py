"""Follows one cluster's decisions from the end of their topic, and writes Events for them."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

import msgspec
from aiokafka.errors import KafkaError

from podledger.events.advice import advice
from podledger.events.backlog import RATE, Backlog
from producers.watcher.api import Api, ApiError
from streams.errors import UserError
from streams.kafka.connection import Connection
from streams.kafka.reader import read_decisions
from streams.kafka.topics import ensure_topics
from streams.log.decisions import Decision
from streams.tasks import together

log = logging.getLogger(__name__)

RETRY = 5.0

_decode = msgspec.json.Decoder(Decision).decode


@asynccontextmanager
async def event_publisher(api: Api, connection: Connection, cluster: str) -> AsyncIterator["Publisher"]:
    """Every decision made after entering reaches the publisher, once it runs."""
    await check_access(api)
    await ensure_topics(connection)
    publisher = Publisher(api, connection, cluster)
    async with aclosing(publisher.decisions):
        await anext(publisher.decisions)
        yield publisher


async def check_access(api: Api) -> None:
    """Every user may ask this about itself."""
    asked = {"spec": {"resourceAttributes": {"verb": "create", "resource": "events", "namespace": "default"}}}
    answer = await api.send("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", asked)
    if not answer["status"]["allowed"]:
        raise UserError(
            "The cluster's RBAC does not let this user create events. "
            "Grant that in a ClusterRole, or leave out --publish-events."
        )


class Publisher:
    """Events are a courtesy: no failure to write one stops the process that it runs in."""

    def __init__(self, api: Api, connection: Connection, cluster: str) -> None:
        self._api = api
        self._backlog = Backlog()
        self._failure: int | None = None
        self.decisions = self._follow(connection, cluster)

    async def run(self) -> None:
        await together(self._read(), self._write())

    @staticmethod
    async def _follow(connection: Connection, cluster: str) -> AsyncGenerator[list[bytes], None]:
        while True:
            try:
                async with aclosing(read_decisions(connection, cluster, follow=True, from_end=True)) as topic:
                    async for batch in topic:
                        yield batch
            except (KafkaError, UserError, TimeoutError) as error:
                log.warning("No Events are written while the decisions cannot be read: %s", error)
                await asyncio.sleep(RETRY)

    async def _read(self) -> None:
        async for batch in self.decisions:
            for value in batch:
                try:
                    found = advice(_decode(value or b""))
                except msgspec.DecodeError as error:
                    log.warning("Skipping a decision that cannot be read: %s", error)
                    continue
                if found:
                    self._backlog.add(found, time.time())

    async def _write(self) -> None:
        while True:
            found = self._backlog.take(time.time())
            if found is None:
                await asyncio.sleep(1 / RATE)
                continue
            try:
                await self._api.send("POST", found.path, found.event())
            except ApiError as error:
                if error.status != 409:  # Another publisher was first.
                    if error.status != self._failure:
                        log.warning("Cannot write an Event: %s", error)
                    self._failure = error.status
                    if error.status in (0, 401, 429) or error.status >= 500:
                        self._backlog.add(found, time.time())
                        await asyncio.sleep(max(error.retry_after, RETRY))
                    continue
            self._failure = None
            self._backlog.written(found)
