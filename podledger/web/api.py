"""Answers a view from this worker's committed tables, or from the worker that owns the cluster."""

import asyncio
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from podledger.explain.cost import end_state
from podledger.explain.figures import Json
from podledger.explain.names import NotFound, near
from podledger.replay.topics import TopicLog
from podledger.terminal import duration
from podledger.web.errors import Refusal
from podledger.web.history import WholeHistory
from podledger.web.peers import Peers
from podledger.web.query import NeedsArchive, Query
from podledger.web.readings import Reading, Readings
from podledger.web.views import VIEWS, Endpoint
from streams.errors import UserError
from streams.kafka.archive import open_archive
from streams.log.times import MOST_LEAD, rfc3339
from streams.views import ClusterView

if TYPE_CHECKING:
    from streams.agents.worker import Worker

VERSION = 1

# Readers share a snapshot and its indexes for this long, so that their number hardly matters to the worker.
SNAPSHOT_SECONDS = 1.5
STALE_SECONDS = 15.0

_UNAFFECTED = "Waits and costs are still measured."


class PageApi:
    """Serves /api/v1."""

    def __init__(self, worker: "Worker", peers: Peers) -> None:
        self._worker = worker
        self._peers = peers
        self._snapshots: dict[str, ClusterView] = {}
        # One thread: views must not hold up the event loop, nor take the threads that scrapes need.
        self._thread = ThreadPoolExecutor(1, "page")
        self.readings = Readings()

    async def answer(self, name: str, query: Mapping[str, str], forwarded: bool) -> tuple[int, bytes]:
        if "sink" not in self._worker.agents:
            raise Refusal(503, "This worker runs no sink agent. Open the page of one that does.")
        if name == "clusters":
            found = self._peers.own() if forwarded else await self._peers.everyone()
            return 200, msgspec.json.encode({"v": VERSION} | msgspec.to_builtins(found))
        if name not in VIEWS:
            raise Refusal(404, f"There is no such view. The API has: clusters, {', '.join(VIEWS)}.")
        cluster = Query(query).text("cluster") or await self._only_cluster()
        if cluster in self._worker.cluster_names():
            return 200, await self._own_answer(cluster, name, query)
        if forwarded:
            raise Refusal(503, "The cluster is moving to another worker.")
        if owner := await self._peers.owner(cluster):
            return await self._peers.forward(owner, name, {**query, "cluster": cluster})
        known = await self._peers.everyone()
        if not known.complete:
            raise Refusal(503, known.cause)
        suggestions = near(cluster, known.clusters) or known.clusters[:5]
        raise Refusal(404, f"No cluster is named {cluster}.", about="cluster", suggestions=suggestions)

    async def _own_answer(self, cluster: str, name: str, query: Mapping[str, str]) -> bytes:
        snapshot, endpoint, partition = self._snapshot(cluster), VIEWS[name], self._worker.partition_of(cluster)
        try:
            body = await asyncio.get_running_loop().run_in_executor(
                self._thread, _run, endpoint, snapshot, Query(query)
            )
        except NeedsArchive:
            read = partial(self._read, endpoint, snapshot, partition, dict(query))
            body = await self.readings.answer((cluster, name, frozenset(query.items())), read)
        if name == "cost":  # It takes too long to work out for each request.
            body["endState"] = end_state(self._worker.end_states.latest(cluster))
        return msgspec.json.encode(_envelope(snapshot) | body)

    def _read(
        self, endpoint: Endpoint, snapshot: ClusterView, partition: int, values: Mapping[str, str], reading: Reading
    ) -> Json:
        def note_progress() -> None:
            reading.check()
            start, end = query.reading or (0.0, snapshot.now)
            reading.progress = max(reading.progress, min((archive.reached - start) / max(end - start, 1.0), 1.0))

        connection = self._worker.connection
        history = partial(WholeHistory, log=partial(TopicLog, connection, snapshot.name, partition))
        try:
            with open_archive(connection, snapshot, partition, note_progress, history) as archive:
                return _run(endpoint, snapshot, query := Query(values, archive))
        except UserError as error:
            raise Refusal(503, str(error)) from None

    async def _only_cluster(self) -> str:
        known = await self._peers.everyone()
        if len(known.clusters) > 1:
            raise Refusal(400, "There are several clusters. Add cluster=NAME to the query.")
        if not known.clusters or not known.complete:
            raise Refusal(503, known.cause or "No cluster has reported yet.")
        return known.clusters[0]

    def _snapshot(self, cluster: str) -> ClusterView:
        if cluster not in self._snapshots:
            (self._snapshots[cluster],) = self._worker.views(cluster)
            asyncio.get_running_loop().call_later(SNAPSHOT_SECONDS, self._snapshots.pop, cluster)
        return self._snapshots[cluster]


def _run(endpoint: Endpoint, snapshot: ClusterView, query: Query) -> Json:
    try:
        return endpoint(snapshot, query)
    except NotFound as miss:
        message = f"{miss.cause} If it was deleted long ago, search for it in that period, or try podledger explain."
        raise Refusal(404, message, about=miss.kind, suggestions=miss.suggestions) from None


def _envelope(snapshot: ClusterView) -> Json:
    age = max(time.time() - snapshot.now, 0.0)
    stale = "" if snapshot.coverage.current else snapshot.coverage.unsynced_reason
    if not stale and age > STALE_SECONDS:
        stale = "the watcher has stopped, the workers are behind, or the log is a recording"
    elif snapshot.now > time.time() + MOST_LEAD:
        stale = "the log is ahead of the worker's clock"
    return {
        "v": VERSION,
        "cluster": snapshot.name,
        "now": rfc3339(snapshot.now),
        "ageSeconds": round(age, 3),
        "stale": stale or None,
        "currency": snapshot.policy.currency,
        "advice": _advice_trouble(snapshot),
    }


def _advice_trouble(snapshot: ClusterView) -> dict[str, str] | None:
    """Why advice is missing or out of date, although the measurements may be current."""
    if suspension := snapshot.advice.suspension:
        retry = f"It tries again at {rfc3339(suspension.until)[11:19]} UTC, and the provisioner's log has the traceback"
        return {"state": "suspended", "detail": f"The planner failed with {suspension.cause}. {retry}. {_UNAFFECTED}"}
    if snapshot.advice_lag is None:
        return {"state": "absent", "detail": "No provisioner has run, so proposals and the use of nodes are unknown."}
    if snapshot.advice_lag > STALE_SECONDS:
        return {"state": "behind", "detail": f"The provisioner is {duration(snapshot.advice_lag)} behind the log."}
    return None
