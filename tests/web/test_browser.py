import pytest
from playwright.sync_api import expect

from podledger import report
from podledger.replay.folding import remaining
from tests.support.page import SETTLED, Site, opened
from tests.support.sample import HOSTILE, sample
from tests.support.story import Story, node, pod, when

VIEWS = (
    "overview",
    "workloads",
    "pods",
    "nodes",
    "proposals",
    "cost",
    "search?q=e",
    "pod?name=default/big",
    "node?name=spare",
)
AS_TEXT = r"<img src=x onerror=alert(1)></script>[bold red]\u001b[2J\u009b\u202e:smile:"


@pytest.fixture(scope="module")
def site():
    with Site(sample().ledger.view()) as serving:
        yield serving


def test_three_clicks_lead_from_slow_pods_to_the_cause(page, site):
    page.goto(site.url)
    expect(page.locator(".tile", has_text="Pods waiting now")).to_contain_text("3")
    expect(page.locator(".plot").first.locator(".column")).to_have_count(2)
    page.locator("[data-key='Why pods wait']").get_by_role("link", name="default/huge").click()
    expect(page.locator(".now")).to_contain_text("64")
    expect(page.locator(".waterfall")).to_contain_text("So far1m")
    page.go_back()
    page.get_by_role("link", name="pod-do-not-disrupt").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="kept").click()
    expect(page.locator(".card", has_text="Why it stays")).to_contain_text("default/guard")


def test_a_pod_leads_to_the_launch_that_it_waits_for_and_to_its_workload(page, site):
    page.goto(f"{site.url}/#/pod?name=default/big")
    page.get_by_role("link", name="a new node").click()
    expect(page.locator(SETTLED)).to_have_text("Launch type-8 proposed")
    page.go_back()
    page.get_by_role("link", name="ReplicaSet/app").click()
    expect(page.locator("tbody tr", has_text="default/huge")).to_contain_text("Nearest fix: lower its cpu request")


def test_a_shared_link_opens_the_same_one_of_two_pods_with_a_name(page, browser, site):
    page.goto(f"{site.url}/#/pod?name=default/db-0")
    expect(page.locator(".waterfall")).to_contain_text("In all7s")
    page.get_by_role("link", name="00:00:10 deleted").click()
    with opened(browser) as other:
        other.goto(page.url)
        expect(other.locator(".waterfall")).to_contain_text("In all10s")


def test_the_page_works_by_keyboard(page, site):
    page.goto(site.url)
    page.locator(".plot .column[tabindex='0']").first.focus()
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".tip:visible")).to_contain_text("p9910s")
    page.keyboard.press("4")
    expect(page.locator("details[open]")).to_contain_text("default/mover")
    page.keyboard.press("/")
    page.keyboard.type("spare")
    page.keyboard.press("Enter")
    expect(page.locator(SETTLED)).to_have_text("Results for “spare”")
    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("spare proposed")


def test_names_and_messages_stay_text(page, site):
    page.on("dialog", lambda dialog: pytest.fail(dialog.message))
    page.goto(f"{site.url}/#/pods")
    page.get_by_role("link", name="onerror").click()
    expect(page.locator(".now")).to_contain_text(AS_TEXT)
    page.goto(f"{site.url}/#/node?name=<img src=x>")
    expect(page.locator(".state")).to_contain_text("<img src=x>")
    assert page.locator("img").count() == 0


def test_the_page_fills_in_updates_without_losing_focus_and_switches_cluster(page, live):
    with Site() as site:
        page.goto(f"{site.url}/#/nodes")
        expect(page.locator("h1")).to_have_text("No cluster has reported yet")
        site.clusters = {"a": live("a", node("n2")).ledger.view(), "b": live("b").ledger.view()}
        expect(page.locator("#freshness")).to_have_text("Live")
        page.get_by_role("link", name="n2").focus()
        site.clusters["a"] = live("a", node("n1"), node("n2")).ledger.view()
        expect(page.locator("tbody tr")).to_have_count(2)
        expect(page.get_by_role("link", name="n2")).to_be_focused()
        page.get_by_label("Cluster").select_option("b")
        expect(page.locator("main")).to_contain_text("No nodes.")
        assert page.url.endswith("#/nodes?cluster=b")


def test_loading_stale_and_offline_each_show_as_such(page):
    with Site(sample().ledger.view()) as site:
        held = []
        page.route("**/api/v1/overview*", lambda route: held.append(route), times=1)
        with page.expect_request("**/api/v1/overview*"):
            page.goto(site.url)
        expect(page.get_by_role("progressbar")).to_be_visible()
        while not held:
            page.wait_for_timeout(10)
        held[0].continue_()
        expect(page.locator("#freshness")).to_have_text("Stale")
        expect(page.locator(".notice")).to_contain_text("1 Jan 2026, 00:01:40")
    expect(page.locator("#freshness")).to_have_text("Offline")
    expect(page.get_by_role("link", name="default/huge")).to_be_visible()


def test_a_shared_link_survives_signing_in_and_back_and_never_holds_the_token(page):
    with Site(sample().ledger.view(), token="s3cret") as site:
        page.goto(f"{site.url}/#/node?cluster=test&name=kept")
        for token, then in (("wrong", "That is not the token"), ("s3cret", "Why it stays")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(then)).to_be_visible()
        assert page.url.startswith(f"{site.url}/#/node?cluster=test&name=kept&uid=uid-kept")
        assert "s3cret" not in page.url
        page.go_back()
        assert page.url == "about:blank"


def test_the_theme_follows_the_system_until_it_is_switched(browser, site):
    with opened(browser, color_scheme="dark") as page:
        page.goto(site.url)
        expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 22)")
        page.locator("#theme").click()
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


def test_no_view_overflows_a_phone_or_shows_a_missing_value(browser, site):
    with opened(browser, viewport={"width": 380, "height": 800}) as page:
        for view in VIEWS:
            page.goto("about:blank")
            page.goto(f"{site.url}/#/{view}")
            expect(page.locator("#freshness")).to_have_text("Stale")
            assert page.evaluate("document.documentElement.scrollWidth") <= 380, view
            assert not any(word in page.inner_text("main") for word in ("undefined", "NaN", "null", "[object")), view


def test_a_long_list_comes_a_page_at_a_time(page, live):
    story = live("a", *(pod(f"p{index:03}", creationTimestamp=when(0)) for index in range(120)))
    with Site(story.ledger.view()) as site:
        page.goto(f"{site.url}/#/pods")
        for shown in ("51–100", "101–120"):  # noqa: RUF001
            page.get_by_role("link", name="Next").click()
            expect(page.locator(".pages")).to_contain_text(f"{shown} of 120")
        expect(page.locator("tbody tr")).to_have_count(20)


def test_the_report_is_one_file_that_works_offline(browser, tmp_path):
    story, digest = sample(), report.Digest("test")
    tables = story.ledger.view()
    digest.add([tables.timelines["first"]], story.decisions, tables)
    digest.finish(remaining(tables), tables)
    empty = report.Digest("zero")
    empty.finish([], Story(twin=False).ledger.view())
    (tmp_path / "report.html").write_text(report.render([digest, empty], [HOSTILE]), "utf-8")
    with opened(browser, offline=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator(".notice")).to_contain_text(AS_TEXT)
        expect(page.locator(".plot").first.locator(".column")).to_have_count(3)
        expect(page.locator(".tile", has_text="Never started")).to_have_text(
            "Never started1of 5 pods · 2 still starting"
        )
        expect(page.locator(".card", has_text="Pods that never started").locator("tbody tr").first).to_contain_text(
            "1m"
        )
        expect(page.locator("details")).to_contain_text("Delete spare")
        page.get_by_role("navigation", name="Group by").get_by_role("link", name="Workload").click()
        expect(page.locator(".card", has_text="by group")).to_contain_text("default/StatefulSet/db")
        assert page.locator("img").count() == 0
        page.get_by_role("link", name="zero").click()
        expect(page.locator("main")).to_contain_text("No pod became Ready.")
