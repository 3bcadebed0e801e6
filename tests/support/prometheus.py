"""A real Prometheus on loopback, with the Compose stack's settings."""

import json
from contextlib import contextmanager
from urllib.parse import urlencode

import yaml

from tests.support.processes import ROOT, Process, eventually, free_port, get
from tests.support.tools import tool

CONFIG = ROOT / "compose/prometheus/prometheus.yml"
RULES = ROOT / "compose/prometheus/rules.yml"


def stack_config(*ports):
    """The stack's own, but every second, and with these local ports in place of the workers that DNS would name."""
    config = yaml.safe_load(CONFIG.read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(CONFIG.parent / name) for name in config["rule_files"]]
    [job] = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    return config


class Prometheus:
    def __init__(self, port):
        self.port = port

    def api(self, path, **query):
        status, body = get(self.port, f"/api/v1/{path}?{urlencode(query)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]


@contextmanager
def prometheus(directory, config):
    directory.mkdir(exist_ok=True)
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    port = free_port()
    flags = [f"--config.file={directory / 'prometheus.yml'}", f"--storage.tsdb.path={directory / 'data'}"]
    with Process(tool("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"):
        eventually(lambda: get(port, "/-/ready")[0] == 200)
        yield Prometheus(port)
