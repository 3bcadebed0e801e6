import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from podledger.web import api
from tests.support.page import chromium_browser, opened
from tests.support.story import T0, Story
from tests.support.tools import tool

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium_browser(tool("chromium")) as running:
        yield running


@pytest.fixture
def page(browser):
    with opened(browser) as tab:
        yield tab


@pytest.fixture
def now(monkeypatch):
    """Stops the page's clock, so that a log stays fresh in a slow test. In a story's seconds."""
    stopped = int(time.time())
    monkeypatch.setattr(api, "time", SimpleNamespace(time=lambda: stopped))
    return stopped - T0


@pytest.fixture
def live(now):
    def cluster(name, *objects):
        story = Story(twin=False).see(now, *objects)
        story.ledger.measurement.tables.cluster = name
        return story

    return cluster
