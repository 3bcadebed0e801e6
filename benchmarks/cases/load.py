"""Clusters in shapes that invite quadratic work, each at two sizes, and one odd object among sound ones."""

import logging

import msgspec

from benchmarks.figures import Figure, cpu_time
from producers.files.manifests import kube_object
from streams.advise.dryrun.sandbox import Sandbox
from streams.ledger import Ledger
from streams.log.policy import as_settings
from streams.log.records import Record
from streams.log.times import timestamp
from tests.support import load
from tests.support.oddities import EACH, ODDITIES, sound_advice
from tests.support.planning import CATALOG
from tests.support.story import T0

ROUNDS = 3
MOST = 12


def run(step):
    cases = (
        ("Helm's selectors", "workloads", 300, lambda size, tag: _search(load.helm_selectors(size, tag))),
        (
            "One chart in many namespaces",
            "namespaces",
            300,
            lambda size, tag: _search(load.one_chart_in_many_namespaces(size, tag)),
        ),
        ("One pod with many preferences", "terms", 100, lambda size, _: _replay(load.many_preferences(size), 600)),
        ("Pods behind a limit", "pods", 100, lambda size, _: _replay(load.behind_a_limit(size), 600, flapping=True)),
        # A search examines up to 100 nodes, so each pod's work is only constant in a cluster that has more.
        ("Pods that preempt placeholders", "nodes", 300, lambda size, _: _dry_run(load.placeholders(size))),
        ("Pods that claim devices", "nodes", 100, lambda size, _: _dry_run(load.claiming_devices(size))),
    )
    for name, unit, size, prepare in cases:
        step(name)
        # The small size runs ten times, since one run of it ends before the first garbage collection.
        small, large = _least(prepare, size, 10), _least(prepare, 10 * size, 1)
        detail = f"{small:.2f} s for {size:,} {unit}, then {large:.2f} s"
        yield Figure(f"CPU for 10x the size: {name}", large / small, at_most=MOST, detail=detail)
    rows = _replay(load.behind_a_limit(1000), 600, flapping=True)()
    written = sum(type(row).__name__ == "Unschedulable" for row in rows)
    yield Figure("Rows for each pod behind a limit", written / 1000, "rows", at_most=1, detail="in 10 minutes")
    step("odd objects")
    logging.getLogger("producers.salvage").disabled = True
    expected = sound_advice("pending", [])
    harmful = [(name, number) for name, number in EACH if sound_advice(name, [ODDITIES[name][number]]) != expected]
    detail = f"of {len(EACH)} {harmful or ''}"
    yield Figure("Odd objects that changed unrelated advice", len(harmful), "objects", at_most=0, detail=detail)


def _least(prepare, size, times):
    # Each run has names of its own, or it would find its pods' templates and rules interned by the run before.
    works = [prepare(size, f"run{number}") for number in range(times)]
    return min(cpu_time(lambda: sum(bool(work()) for work in works))[0] for _ in range(ROUNDS)) / times


def _record(at, kind, found=None):
    return msgspec.convert({"observedAt": timestamp(T0 + at), "type": kind, "object": found}, Record)


def _applied(records):
    ledger = Ledger("bench", as_settings({"catalog": CATALOG}))
    for record in records:
        ledger.apply(record)
    return ledger


def _search(objects):
    records = [_record(0, "ADDED", found) for found in objects]
    return lambda: _applied(records).advice.pipeline.disruption.plan_now()


def _replay(objects, seconds, flapping=False):
    """With `flapping`, a node comes and goes each two minutes, which changes what is left of its pool's limit."""
    records = [_record(0, "ADDED", found) for found in objects]
    for start in range(30, seconds - 60, 120) if flapping else ():
        node = load.passing_node(start)
        records += [_record(start, "ADDED", node), _record(start + 60, "DELETED", node)]
    records.append(_record(seconds, "HEARTBEAT"))
    return lambda: _applied(records).take().decisions


def _dry_run(objects):
    found = [kube_object(one) for one in objects]
    return lambda: Sandbox.of(found, "bench", T0 + 3600, {"catalog": CATALOG}).plan()
