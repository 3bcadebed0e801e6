from hypothesis import given
from hypothesis import strategies as st

from streams.log.records import Record
from streams.log.sequencer import NODES, PODS, Sequencer, SettingsChange
from streams.log.times import timestamp


def record(epoch, seq, kind="MODIFIED"):
    return Record(epoch=epoch, seq=seq, observed_at=timestamp(0), type="START" if seq == 0 else kind)


def told(sequencer, *arrivals):
    released = []
    for source, entry in arrivals:
        sequencer.push(source, entry)
        released += [(found.epoch, found.seq, found.type) for found in sequencer.release()]
    return released


def started(**options):
    sequencer = Sequencer(**options)
    told(sequencer, (PODS, record(1, 0)), (NODES, record(1, 0)))
    return sequencer


def test_a_record_waits_for_the_topic_that_lags_and_no_longer():
    sequencer = started()

    assert told(sequencer, (NODES, record(1, 2))) == []
    assert told(sequencer, (PODS, record(1, 1))) == [(1, 1, "MODIFIED"), (1, 2, "MODIFIED")]


def test_a_missing_record_becomes_a_gap_once_both_topics_are_past_it():
    heartbeat = record(1, 3, "HEARTBEAT")

    released = told(started(), (NODES, record(1, 2)), (NODES, heartbeat), (PODS, heartbeat))
    assert released == [(1, 2, "GAP"), (1, 2, "MODIFIED"), (1, 3, "HEARTBEAT")]


def test_recorded_settings_follow_their_record():
    sequencer = started(changes=[SettingsChange(1, "c", (1, 1), {"batchIdle": 2})])

    released = told(sequencer, (PODS, record(1, 1)), (PODS, record(1, 2)))
    assert released == [(1, 1, "MODIFIED"), (1, 1, "SETTINGS"), (1, 2, "MODIFIED")]


@st.composite
def topics(draw):
    """Up to three writers that overlap, lose records and repeat them, and then one that ends the log."""
    written = ([], [])
    next_seq = {}
    for epoch, fate in draw(st.lists(st.tuples(st.integers(1, 3), st.sampled_from("ppnnbbld")), max_size=30)):
        seq = next_seq[epoch] = next_seq.get(epoch, -1) + 1
        sources = (PODS, NODES) if seq == 0 else {"p": [PODS], "n": [NODES], "b": [0, 1], "l": [], "d": [0, 0]}[fate]
        for source in sources:
            written[source].append(record(epoch, seq))
    return [[*topic, record(9, 0)] for topic in written]


@given(topics(), st.randoms(use_true_random=False))
def test_the_result_does_not_depend_on_how_the_topics_are_read_or_on_restarts(written, random):
    expected = told(Sequencer(), *((source, entry) for source in (PODS, NODES) for entry in written[source]))

    sequencer, offsets, released = Sequencer(), [0, 0], []
    while unread := [source for source in (PODS, NODES) if offsets[source] < len(written[source])]:
        source = random.choice(unread)
        sequencer.push(source, written[source][offsets[source]], offsets[source])
        offsets[source] += 1
        released += [(found.epoch, found.seq, found.type) for found in sequencer.release()]
        if random.random() < 0.1:
            offsets = [queue[0][1] if queue else offsets[source] for source, queue in enumerate(sequencer.held)]
            sequencer = Sequencer(sequencer.last)

    assert released == expected
    orders = [(epoch, seq) for epoch, seq, kind in released if kind != "GAP"]
    assert orders == sorted(set(orders))
    assert orders[-1] == (9, 0)
