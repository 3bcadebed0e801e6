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
# Files that go first, so that no process is left with a long one after the others have finished.
LONGEST = (
    "tests/faults/test_faults.py",
    "tests/watcher/",
    "tests/whatif/test_manual.py",
    "tests/whatif/test_against_karpenter.py",
    "tests/wheel/",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that starts a server without one of these fixtures carries the mark itself."""
    for item in items:
        if not SERVER_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker("servers")
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk all modules and tests again.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"
    return report
