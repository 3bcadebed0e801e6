import gc
import os

import pytest
from hypothesis import HealthCheck, settings

gc.set_threshold(50_000, 20, 20)  # As the podledger command does.

pytest_plugins = ["tests.support.kafka", "tests.support.kubernetes"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


SERVER_FIXTURES = {"broker", "shared_control_plane", "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that starts a server without one of these fixtures carries the mark itself."""
    for item in items:
        if not SERVER_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker("servers")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk all modules and tests again.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"
    return report
