"""A name stands for one real cluster, until that is forgotten."""

import asyncio
import time

import orjson
import pytest

from producers.files.notes import Notes
from producers.files.recordings import find_recordings
from producers.identity import own_name
from producers.kafka_log import kafka_log
from producers.simulator.offline import closed_loop
from producers.simulator.scenarios import demo
from producers.simulator.simulation import Simulation
from producers.writer import Origin
from streams.agents.forget import forget
from streams.errors import UserError
from streams.kafka.reader import clusters, read_view
from streams.kafka.seeking import cluster_reader
from streams.ledger import Ledger
from streams.log.objects import KINDS
from streams.log.objects.common import Metadata
from streams.log.records import Record, encode
from streams.log.times import timestamp
from tests.support.processes import eventually, podledger
from tests.support.workers import Worker, assert_live_equals_replay, still_open


def watch(kafka, name, identity):
    async def begin():
        async with kafka_log(kafka.connection, name) as writer:
            await writer.begin(Origin(identity, time.time))

    asyncio.run(begin())


def simulated(seed):
    """Up to a moment at which a launch or a disruption stands."""
    records, decisions = [], []
    for second, output in closed_loop(Simulation(demo(), seed), Ledger("x"), 3600):
        records += second
        decisions += output.decisions
        if still_open(decisions):
            break
    return records


def timelines(kafka, name):
    view = asyncio.run(read_view(kafka.connection, name))
    return view and view.timelines


def listed(kafka, *options):
    return [
        orjson.loads(line) for line in podledger("decisions", "-ojsonl", *options, *kafka.flags).stdout.splitlines()
    ]


def exported(worker):
    return {dict(labels).get("cluster") for _, labels in worker.scrape()} - {None}


def test_another_cluster_is_refused_a_name_or_gets_one_of_its_own(kafka):
    watch(kafka, "default", "1111aaaa-first")
    watch(kafka, "default", "1111aaaa-first")
    with pytest.raises(UserError, match=r"1111aaaa-first.*2222bbbb-second.*--cluster.*`podledger forget default`"):
        watch(kafka, "default", "2222bbbb-second")

    assert asyncio.run(own_name(kafka.connection, "default", "1111aaaa-first")) == "default"
    assert asyncio.run(own_name(kafka.connection, "default", "2222bbbb-second")) == "default-2222bbbb"
    watch(kafka, "default-2222bbbb", "2222bbbb-second")
    asyncio.run(forget(kafka.connection, "default"))
    assert asyncio.run(own_name(kafka.connection, "default", "2222bbbb-second")) == "default-2222bbbb"
    watch(kafka, "default", "3333cccc-third")


def test_a_log_whose_lease_names_no_cluster_is_known_by_its_records(kafka):
    system = KINDS["Namespace"](metadata=Metadata(name="kube-system", uid="first"))
    now = timestamp(time.time() - 60)
    kafka.publish("a", [Record(observed_at=now, type="START"), Record(observed_at=now, type="ADDED", object=system)])
    with pytest.raises(UserError, match="has the UID first"):
        watch(kafka, "a", "second")
    watch(kafka, "a", "first")


def recorded(path, identity, at):
    system = KINDS["Namespace"](metadata=Metadata(name="kube-system", uid=identity))
    start = Record(observed_at=timestamp(at), type="START", kinds=tuple(KINDS))
    path.write_bytes(encode(start) + b"\n" + encode(Record(observed_at=timestamp(at), type="ADDED", object=system)))
    return path


def test_a_recording_of_another_cluster_is_not_published_into_a_log(kafka, tmp_path):
    podledger("publish", recorded(tmp_path / "a", "first", 1e9), *kafka.flags)
    written = kafka.values("nodes")
    refused = podledger("publish", recorded(tmp_path / "b", "second", 1e9 + 60), *kafka.flags, check=False)
    assert (refused.returncode, kafka.values("nodes")) == (1, written)
    assert "is another cluster's" in refused.stderr
    podledger("publish", recorded(tmp_path / "c", "first", 1e9 + 60), *kafka.flags)


def test_recordings_of_two_clusters_with_one_name_are_not_merged(tmp_path):
    one, again, other = (recorded(tmp_path / name, name[0], 1e9 + n) for n, name in enumerate(("a1", "a2", "b1")))
    assert sum(bool(record.object) for record in find_recordings([one, again])[0].records(Notes())) == 2
    with pytest.raises(UserError, match=r"a1 and .*b1 are of two clusters"):
        list(find_recordings([one, other])[0].records(Notes()))


def test_two_clusters_in_one_file_are_refused_before_the_second_is_published(kafka, tmp_path):
    first, second = recorded(tmp_path / "a", "first", 1e9), recorded(tmp_path / "b", "second", 1e9 + 600)
    start, system = second.read_bytes().splitlines()
    # More than a batch, over more time than a reader looks ahead, before the second says whose it is.
    beats = [encode(Record(observed_at=timestamp(1e9 + 600 + n / 10), type="HEARTBEAT")) for n in range(5000)]
    (both := tmp_path / "both").write_bytes(b"\n".join([first.read_bytes(), start, *beats, system]))
    for command in (["replay", both, "--out", tmp_path / "out"], ["publish", both, *kafka.flags]):
        assert "both holds two clusters: in line 5004" in podledger(*command, check=False).stderr
    assert sum(row["type"] == "START" for row in kafka.rows("nodes")) <= 1


def test_a_log_or_a_file_that_names_no_cluster_is_joined_with_a_warning(kafka, caplog):
    kafka.publish("a", [Record(observed_at=timestamp(time.time() - 60), type="START")])
    watch(kafka, "a", "")
    watch(kafka, "b", "first")
    watch(kafka, "b", "first")
    assert "which cluster" not in caplog.text
    watch(kafka, "a", "first")
    assert "The log of a does not say which cluster it is of" in caplog.text
    watch(kafka, "b", "")
    assert "These files do not say which cluster they are of" in caplog.text


def test_a_cluster_that_is_being_watched_is_not_forgotten(kafka):
    async def scenario():
        async with kafka_log(kafka.connection, "a") as writer:
            await writer.begin()
            forgetting = asyncio.ensure_future(forget(kafka.connection, "a"))
            while not forgetting.done():
                await writer.write([Record(observed_at=timestamp(time.time()), type="HEARTBEAT")])
                await asyncio.wait([forgetting], timeout=0.2)
            await forgetting

    with pytest.raises(UserError, match="A watcher still writes"):
        asyncio.run(scenario())


def test_a_forgotten_cluster_leaves_running_workers_and_its_name_starts_afresh(kafka):
    for seed, name in enumerate(("retired", "other", "neighbour")):  # The first and the last share a partition.
        kafka.publish(name, simulated(seed))
    with Worker(kafka) as worker:
        assert_live_equals_replay(kafka, [worker], ["retired", "other", "neighbour"])
        standing = still_open(kafka.rows("decisions", "retired"))

        told = podledger("forget", "retired", "--yes", *kafka.flags).stdout

        assert f"withdrew {len(standing)} standing" in told
        assert standing and not still_open(kafka.rows("decisions", "retired"))
        forgotten = len(kafka.values("decisions", "retired"))
        assert_live_equals_replay(kafka, [worker], ["other", "neighbour"])
        assert asyncio.run(clusters(kafka.connection)) == {"other": 1, "neighbour": 0}
        assert {row["cluster"] for row in listed(kafka)} == {"other", "neighbour"}
    podledger("rebuild", "--yes", *kafka.flags)
    with Worker(kafka) as worker:
        assert_live_equals_replay(kafka, [worker], ["other", "neighbour"])
        kafka.publish("retired", records := simulated(7))
        alone = Ledger("retired")
        for record in records:
            alone.apply(record)
        alone.take()
        eventually(lambda: timelines(kafka, "retired") == alone.view().timelines)
        eventually(lambda: "retired" in exported(worker))
    with cluster_reader(kafka.connection, "retired", 0, ["decisions"]) as reader:
        assert [value for _, value in reader.values("decisions")] == kafka.values("decisions", "retired")[forgotten:]
    ids = [row["id"] for row in listed(kafka, "--cluster", "retired")]
    assert ids and ids == [row["id"] for row in kafka.rows("decisions", "retired")[forgotten:]]
