"""The Grafana dashboard's queries, as Grafana would send them."""

import json
import re

from tests.support.processes import ROOT

DASHBOARD = ROOT / "compose/grafana/dashboards/podledger.json"


def panels():
    return [panel for panel in json.loads(DASHBOARD.read_text())["panels"] if panel["type"] != "row"]


def variables():
    return json.loads(DASHBOARD.read_text())["templating"]["list"]


def queries(cluster, rate_interval="1m"):
    expressions = [target["expr"] for panel in panels() for target in panel["targets"]]
    expressions += re.findall(
        r"(?:label_values|query_result)\(([^,\n]*)[,)]", "\n".join(one["query"] for one in variables())
    )
    return [one.replace("$cluster", cluster).replace("$__rate_interval", rate_interval) for one in expressions]
