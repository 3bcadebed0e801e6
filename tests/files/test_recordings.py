import gzip
import json
from datetime import datetime, timedelta, timezone

import pytest

from producers.files import eventfile
from producers.files.notes import Notes
from producers.files.recorder import recording
from producers.files.recordings import find_recordings
from streams.errors import UserError
from streams.log.records import MAX_RECORD_BYTES, encode
from tests.support.recordings import event, shop_lines, write_events, write_records
from tests.support.story import T0, Story, node, pending, pod, running

LINES = shop_lines()[:400]
TEXT = b"".join(LINES)


def read(*paths, cluster=None):
    notes = Notes()
    (found,) = find_recordings(paths, cluster)
    return list(found.records(notes)), notes.lines


def facts(records):
    """Without the spelling of times, and the closing heartbeat."""
    changes = [record for record in records if record.object]
    return [(r.observed_at, r.type, r.late, r.object.metadata.uid, r.object.metadata.resource_version) for r in changes]


def saved(tmp_path, data, name="events.jsonl"):
    (tmp_path / name).write_bytes(data)
    return tmp_path / name


def in_india(line):
    found = json.loads(line)
    moment = datetime.fromisoformat(found["observedAt"]).astimezone(timezone(timedelta(hours=5, minutes=30)))
    return json.dumps(found | {"observedAt": moment.isoformat()}).encode() + b"\n"


@pytest.fixture
def clean(tmp_path):
    return facts(read(saved(tmp_path, TEXT, "clean.jsonl"))[0])


FORMS = {
    "gzip under any name": lambda: gzip.compress(TEXT),
    "gzip files joined": lambda: gzip.compress(b"".join(LINES[:90])) + gzip.compress(b"".join(LINES[90:])),
    "CRLF": lambda: TEXT.replace(b"\n", b"\r\n"),
    "byte-order marks": lambda: b"\xef\xbb\xbf" + b"".join(LINES[:90]) + b"\xef\xbb\xbf" + b"".join(LINES[90:]),
    "blank lines": lambda: b"\n" + TEXT.replace(b"\n", b"\n \n\n"),
    "no last newline": lambda: TEXT.rstrip(),
    "two events on a line": lambda: b"".join(line.rstrip() if n % 2 else line for n, line in enumerate(LINES)),
    "leading spaces": lambda: b"".join(b"  " + line for line in LINES),
    "indented": lambda: "\n".join(json.dumps(json.loads(line), indent=2) for line in LINES).encode(),
    "one array": lambda: json.dumps([json.loads(line) for line in LINES], indent=2).encode(),
    "one array, an event on each line": lambda: b"[\n" + b",\n".join(map(bytes.rstrip, LINES)) + b"\n]\n",
    "offsets": lambda: b"".join(map(in_india, LINES)),
    "a stretch repeated": lambda: b"".join(LINES[:300] + LINES[100:299] + LINES[300:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_records_of_a_clean_one(tmp_path, clean, form):
    records, notes = read(saved(tmp_path, FORMS[form]()))
    assert (facts(records), notes) == (clean, [])


def test_repeats_and_a_reversed_order_are_told_apart_without_versions(tmp_path):
    life = [event(0, pod("a"), "ADDED"), event(1, pending("a")), event(100, running("a", "n"))]
    once = encode(read(write_events(tmp_path / "once", *life)))
    assert encode(read(write_events(tmp_path / "twice", *life, *life[:2]))) == once
    with pytest.raises(UserError, match="line 2: time runs back by 99 s"):
        read(write_events(tmp_path / "reversed", *reversed(life)))


def test_a_faulty_first_line_does_not_cost_a_recording_its_times(tmp_path, clean):
    records, notes = read(saved(tmp_path, b'{"recorded": "on Monday"}\n' + TEXT))
    assert facts(records) == clean
    assert "line 1: not a watch event" in notes[0]
    with pytest.raises(UserError, match="line 2 has observedAt, and the first event has none"):
        read(saved(tmp_path, TEXT.replace(b"observedAt", b"observedat", 1)))


def test_files_are_merged_by_time_in_whatever_order_they_are_named(tmp_path, clean):
    pods = saved(tmp_path, b"".join(line for line in LINES if b'"object":{"kind":"Pod"' in line), "pods")
    rest = saved(tmp_path, b"".join(line for line in LINES if b'"object":{"kind":"Pod"' not in line), "rest")
    assert facts(read(pods, rest)[0]) == facts(read(rest, pods)[0]) == clean


def test_a_recording_without_markers_starts_complete_and_keeps_only_allowed_fields(tmp_path):
    records, _ = read(saved(tmp_path, TEXT))
    assert (records[0].type, records[0].complete) == ("START", True)
    assert b"CANARY" in TEXT
    assert b'"kind":"Event"' in TEXT
    assert [word for word in (b"CANARY", b"managedFields", b'"Event"') if word in encode(records)] == []


def test_an_object_that_was_created_before_the_watch_saw_it_is_late(tmp_path):
    events = (event(100, pod("old", created=97), "ADDED"), event(100.9, pod("new", created=100), "ADDED"))
    records, _ = read(write_events(tmp_path / "a", *events))
    assert [record.late for record in records[1:]] == [True, False]


def test_a_cut_file_is_used_up_to_the_cut_which_is_named(tmp_path, clean):
    records, notes = read(saved(tmp_path, TEXT + LINES[0][:200]))
    assert facts(records) == clean
    assert notes[0].endswith("events.jsonl line 401: the JSON is cut short. Skipped.")
    assert notes[1].endswith(f"events.jsonl: used {len(clean)} events, around 1 damaged place.")


def test_a_cut_gzip_file_gives_every_line_before_the_cut(tmp_path, clean):
    with gzip.GzipFile(tmp_path / "a.gz", "wb") as stream:
        stream.write(TEXT)
        stream.flush()
        unfinished = (tmp_path / "a.gz").read_bytes()
    records, notes = read(saved(tmp_path, unfinished))
    assert facts(records) == clean
    assert "line 401: the gzip stream is cut short" in notes[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"observedAt": "2026-12-31T06:1', "the JSON is cut short"),
        (b"Unable to connect to the server", "not valid JSON"),
        (b'{"type": "\xff"}', "not UTF-8"),
        (b'{"observedAt": "2026-12-31T06:19:00", "type": "ADDED"}', "timezone"),
        (b'{"observedAt": "9999-12-31T06:19:00Z", "type": "HEARTBEAT"}', "the year 9999"),
        (b'{"observedAt": "2026-12-31T06:19:00Z", "type": "ADDED"}', "without an object"),
        (b'{"observedAt": "2026-12-31T06:19:00Z", "type": "SETTINGS", "settings": {"batchMax": 0}}', "batchMax"),
        (b'{"observedAt": "2026-12-31T06:19:00Z", "type": "NEW", "v": 2}', "needs a newer podledger"),
        (json.dumps(event(0, pod("a") | {"kind": "pod"})).encode(), "the kind 'pod' is spelled Pod"),
        (b'{"a":' * 100_000 + b"1" + b"}" * 100_000, "nested deeper"),
        (json.dumps(event(0, pod("a", labels={"a": "x" * MAX_RECORD_BYTES}))).encode(), "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_line_is_named_and_costs_no_other(tmp_path, clean, line, cause):
    records, notes = read(saved(tmp_path, b"".join([*LINES[:50], line + b"\n", *LINES[50:]])))
    assert facts(records) == clean
    assert "events.jsonl line 51: " in notes[0]
    assert cause in notes[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"kind: Pod\n", "not valid JSON"), (TEXT.decode().encode("utf-16"), "not UTF-8"), (b"{}\n" * 500, "not a watch")],
    ids=["yaml", "utf-16", "other json"],
)
def test_another_kind_of_file_is_refused_with_the_cause(tmp_path, data, cause):
    with pytest.raises(UserError, match=f"line 1: {cause}.*no event could be read"):
        read(saved(tmp_path, data))


def test_an_endless_value_is_refused_at_the_limit(tmp_path):
    bomb = gzip.compress(b'{"a": "') + gzip.compress(b"x" * eventfile.MAX_VALUE_BYTES, 1) * 50
    with pytest.raises(UserError, match="line 1 starts a value that is over the limit of 64 MiB"):
        read(saved(tmp_path, bomb))


def test_time_never_runs_back(tmp_path):
    records, notes = read(write_events(tmp_path / "a", event(10, pod("a")), event(5, pod("b"))))
    assert [record.observed_at.timestamp() - T0 for record in records] == [10, 10, 10]
    assert "not in order of time" in notes[0]
    with pytest.raises(UserError, match=r"line 2: time runs back by 500 s.*separate files"):
        read(write_events(tmp_path / "b", event(500, pod("a")), event(0, pod("b"))))


def test_a_silence_of_days_is_a_break(tmp_path):
    records, notes = read(write_events(tmp_path / "a", event(0, pending("a")), event(86400 * 400, pod("b"))))
    assert [record.type for record in records] == ["START", "MODIFIED", "START", "MODIFIED"]
    assert "a break in the recording" in notes[0]


def watched():
    return Story(twin=False).list(1, "Node", node("n")).list(1, "Pod", running("a", "n")).until(2).records


def test_a_watchers_recording_is_read_back_as_written_even_twice_over(tmp_path):
    records = watched()
    path = write_records(tmp_path / "a.jsonl.gz", records, "prod")
    assert encode(read(path)[0]) == encode(records)
    assert encode(read(saved(tmp_path, path.read_bytes() * 2), path)[0]) == encode(records)


def test_lines_missing_from_a_watchers_recording_are_a_gap(tmp_path):
    lines = write_records(tmp_path / "a", watched()).read_bytes().splitlines(keepends=True)
    records, notes = read(saved(tmp_path, b"".join(lines[:5] + lines[6:])))
    assert [record.type for record in records[4:]] == ["LIST_START", "GAP", "LIST_END", "HEARTBEAT"]
    assert "line 6: 1 of the log's records are missing" in notes[0]


def test_the_tail_of_a_watchers_recording_does_not_count_as_complete(tmp_path):
    lines = write_records(tmp_path / "a", watched()).read_bytes().splitlines(keepends=True)
    records, notes = read(saved(tmp_path, b"".join(lines[2:])))
    assert (records[0].type, records[0].complete) == ("START", False)
    assert "begins in mid-log" in notes[0]


def test_the_cluster_option_picks_one_of_several_or_renames_the_only_one(tmp_path):
    east, west = (write_records(tmp_path / name, watched(), name) for name in ("east", "west"))
    assert [found.cluster for found in find_recordings([west, east])] == ["east", "west"]
    assert {record.cluster for record in read(east, west, cluster="west")[0]} == {"west"}
    assert [found.cluster for found in find_recordings([east], "other")] == ["other"]
    with pytest.raises(UserError, match="'east', 'west'"):
        find_recordings([east, west], "other")
    with pytest.raises(UserError, match="line 9 is of another cluster"):
        read(saved(tmp_path, east.read_bytes() + west.read_bytes()))


def test_a_recording_is_never_written_over(tmp_path):
    path = saved(tmp_path, TEXT)
    with pytest.raises(UserError, match="exists already"), recording(path, "test"):
        pass
    assert path.read_bytes() == TEXT
