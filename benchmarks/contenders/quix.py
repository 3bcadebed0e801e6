"""The timeline job in Quix Streams, with its state store and podledger's guarantee."""

import tempfile

from quixstreams import Application

from benchmarks.contenders.meter import Meter, arguments
from benchmarks.contenders.stamps import stamp

broker, prefix, expected = arguments()
meter = Meter(expected)
app = Application(
    broker_address=broker,
    consumer_group=f"{prefix}-quix",
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    state_dir=tempfile.mkdtemp(),
)


def track(event, state):
    latencies = []
    if event["type"] == "DELETED":
        state.delete("timeline")
    elif "object" in event:
        timeline = state.get("timeline", {})
        changed, latencies = stamp(timeline, event["observedAt"], event["object"])
        if changed:
            state.set("timeline", timeline)
    meter.count()
    return latencies


events = app.dataframe(app.topic(f"{prefix}.pods"))
events.apply(track, stateful=True, expand=True).to_topic(app.topic(f"{prefix}.quix-latencies"))
# The state of the last interval is written after the last record, so the process stops the clock when it ends.
meter.expected += 1
app.run(timeout=5)
meter.count()
