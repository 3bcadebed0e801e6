import json
import math
import re
import subprocess
from contextlib import contextmanager
from itertools import groupby
from urllib.parse import urlencode

import pytest
from prometheus_client.openmetrics import parser as strict
from prometheus_client.parser import text_string_to_metric_families

from podledger.replay import backfill
from streams.ledger import Ledger
from streams.views.exposition import SUMMARY, scrape
from tests.support import dashboard
from tests.support.processes import SHOP, Process, eventually, free_port, get
from tests.support.recordings import AFTERNOON, afternoon, replayed, write_records
from tests.support.story import T0, Story, node, pending, samples
from tests.support.tools import tool
from tests.support.workers import HEALTH

STEP = 120


@contextmanager
def prometheus(folder, samples_file, *flags):
    """A real Prometheus with only these samples. It yields a function that runs a query at every step."""
    blocks = [tool("promtool"), "tsdb", "create-blocks-from", "openmetrics", samples_file, folder / "data"]
    subprocess.run(blocks, check=True, capture_output=True)
    (folder / "prometheus.yml").write_text("")
    port = free_port()

    def query(expression):
        span = {"query": expression, "start": T0, "end": T0 + AFTERNOON, "step": STEP}
        status, body = get(port, "/api/v1/query_range?" + urlencode(span))
        assert status == 200, body
        return {
            (frozenset(row["metric"].items()), at): float(value)
            for row in json.loads(body)["data"]["result"]
            for at, value in row["values"]
            if float(value) and not math.isnan(float(value))
        }

    paths = (f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data")
    with Process(tool("prometheus"), *paths, f"--web.listen-address=127.0.0.1:{port}", *flags):
        eventually(lambda: get(port, "/-/ready")[0] == 200)
        yield query


def scraped_live():
    """What a worker's /metrics serves at each step, with that time and the job on each sample."""
    ledger, records = Ledger("test"), afternoon()
    for record, following in zip(records, [*records[1:], None], strict=True):
        ledger.apply(record)
        at = round(record.observed_at.timestamp(), 6)
        if at % STEP == 0 and (following is None or following.observed_at > record.observed_at):
            ledger.take()
            lines = scrape([ledger.view()]).decode().replace("{", '{job="podledger",').splitlines()
            yield from (f"{line} {at:.0f}\n" for line in lines if not line.startswith("#"))


@pytest.mark.servers
def test_prometheus_answers_the_dashboard_from_the_backfill_as_it_does_from_scrapes(tmp_path):
    """Field report: promtool must accept several series over more than two hours, which is more than one block."""
    form = backfill.Format(labels=(("job", "podledger"),))
    result = replayed(tmp_path / "out", write_records(tmp_path / "log", afternoon()), step=STEP, form=form)
    (tmp_path / "live").mkdir()
    (tmp_path / "live/scrapes.om").write_text("".join(scraped_live()) + "# EOF\n")
    queries = [one for one in dashboard.queries("test", "10m") if not any(name in one for name in HEALTH)]
    with (
        prometheus(result.folder, result.folder / "backfill.om") as backfilled,
        # Under a look-back shorter than the step, a series ends at its last scrape, as staleness markers make it.
        prometheus(tmp_path / "live", tmp_path / "live/scrapes.om", "--query.lookback-delta=30s") as live,
    ):
        answers = {query: live(query) for query in queries}
        for query, expected in answers.items():
            assert backfilled(query) == pytest.approx(expected), query
        assert [query for query, expected in answers.items() if not expected and "_pods_" in query] == []
        assert sum(map(bool, answers.values())) >= 0.8 * len(queries)
        assert len(backfilled('podledger_log_timestamp_seconds{job="podledger"}')) == AFTERNOON // STEP + 1
    assert len(list((result.folder / "data").glob("*/meta.json"))) == 2


def points(result):
    """Checks OpenMetrics' rules of order, which promtool does not. prometheus_client's strict parser checks the rest,
    on all but histograms: it loses the buckets of every point after a series' first."""
    text = (result.folder / "backfill.om").read_text()
    *families, end = re.split(r"(?m)^(?=# HELP|# EOF)", text)[1:]
    assert end == "# EOF\n"
    list(strict.text_string_to_metric_families("".join(one for one in families if " histogram\n" not in one) + end))
    assert len({one.split()[2] for one in families}) == len(families)
    found = [point for family in text_string_to_metric_families(text) for point in family.samples]
    runs = [(series, [point.timestamp for point in run]) for series, run in groupby(found, series_of)]
    assert len(runs) == len(dict(runs))
    assert all(times == sorted(times) for _, times in runs)
    return [point._replace(timestamp=point.timestamp * 1000) for point in found]  # This parser expects milliseconds.


def series_of(point):
    if point.name == f"{SUMMARY}_bucket":  # Outside a histogram, each is a series.
        return point.name, frozenset(point.labels.items())
    return re.sub("_(bucket|count|sum)$", "", point.name), frozenset(
        (point.labels | {"le": "", "quantile": ""}).items()
    )


@pytest.mark.parametrize("names", ["podledger", "karpenter"])
def test_the_backfill_is_valid_openmetrics_and_ends_at_the_last_scrape(tmp_path, names, monkeypatch):
    monkeypatch.setattr(backfill, "HELD", 1)
    result = replayed(tmp_path, SHOP, step=15, form=backfill.Format(names))
    found = points(result)
    end = max(point.timestamp for point in found)
    last = {(p.name, frozenset(p.labels.items())): p.value for p in found if p.timestamp == end and p.value}
    scraped = samples((tmp_path / "metrics.prom").read_text())
    assert last == {
        (name, frozenset(p for p in pairs if p[1])): value for (name, pairs), value in scraped.items() if value
    }


def test_several_clusters_share_each_family_and_text_stays_text(tmp_path):
    odd = 'a"} 1\n# EOF\\'
    records = Story(node("n"), twin=False).see(1, pending(odd)).until(200).records
    files = [write_records(tmp_path / name, records, name) for name in ("east", "west")]
    form = backfill.Format(labels=backfill.parse_labels(['team=a"b\\']), match=re.compile("unbound_time"))
    found = [p for p in points(replayed(tmp_path / "out", *files, form=form)) if "provisioning" not in p.name]
    assert [(p.labels["cluster"], p.value) for p in found] == [
        (c, v) for c in ("east", "west") for v in (60, 120, 180, 200)
    ]
    assert {(p.labels["name"], p.labels["team"]) for p in found} == {(odd, 'a"b\\')}


def test_time_in_which_nobody_watched_has_no_samples(tmp_path):
    story = Story(twin=False).mark(0, "START").list(0, "Node").list(0, "Pod")
    for at in (*range(1, 70), *range(600, 670)):
        story.until(at)
    found = points(replayed(tmp_path / "out", write_records(tmp_path / "a", story.records)))
    assert sorted({round(point.timestamp - T0) for point in found}) == [0, 60, 600, 660, 669]
