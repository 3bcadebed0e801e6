"""What someone on call ran into, each as they did it."""

import pytest
from playwright.sync_api import expect

from podledger import report
from streams.advise.disruption.tables import CHURN, Churn
from streams.advise.reset import SUSPENSION, Suspension
from streams.state.tables import ONLY
from streams.views.pods import STEP_NAMES
from tests.report.test_digest import digested
from tests.support.page import SETTLED, Site, opened
from tests.support.processes import SHOP
from tests.support.sample import PROTECTED, instance_type, ready_after, sample
from tests.support.story import T0, Story, bound, node, nodepool, owner, pod, running, when

PHONE = {"width": 390, "height": 844}
TABLET = {"width": 1000, "height": 800}  # Just wide enough for cards side by side.
A4 = {"width": 718, "height": 1040}  # Within margins of a centimetre.
CUT_OFF = """[...document.querySelectorAll("main *")]
  .filter((part) => part.checkVisibility() && !part.closest(".plot, .track, .meter"))
  .filter((part) => part.getBoundingClientRect().right > innerWidth + 1
    || (getComputedStyle(part).overflowX !== "visible"
    && (part.scrollWidth > part.clientWidth + 1 || part.scrollHeight > part.clientHeight + 1)))
  .map((part) => part.outerHTML.slice(0, 200))"""


def stuck(name, reason, **fields):
    found = bound(name, "kept", **fields)
    found["status"]["containerStatuses"] = [{"name": "app", "state": {"waiting": {"reason": reason}}}]
    return found


@pytest.fixture(scope="module")
def teams():
    """`kept` has a protected pod and one under a PDB. Three pods without an owner are stuck, each in its own way."""
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "ledger-quorum", "namespace": "default", "uid": "pdb"},
        "spec": {"selector": {"matchLabels": {"team": "data"}}},
        "status": {"disruptionsAllowed": 0},
    }
    story = Story(
        nodepool(),
        node("kept", cpu="64", memory="256Gi", created=-600),
        running("guard", "kept", -500, -500, created=-500, annotations=PROTECTED),
        twin=False,
        podLabels=["team"],
    )
    story.see(120, budget, running("ledger", "kept", 120, 120, created=120, labels={"team": "data"}))
    for index, reason in enumerate(("ImagePullBackOff", "CreateContainerConfigError", "InvalidImageName")):
        story.see(130, stuck(f"loose-{index}", reason, created=130, ownerReferences=[]))
    api_pod = {"namespace": "shop", "ownerReferences": [owner("StatefulSet", "api")], "labels": {"team": "shop"}}
    story.see(140, stuck("api-0", "ErrImagePull", created=140, **api_pod))
    story.see(440, running("api-0", "kept", 140, 440, created=140, **api_pod))
    with Site(story.until(460).ledger.view()) as site:
        yield site


def rows(page, card=None):
    return (page.locator(".card", has=page.get_by_role("heading", name=card)) if card else page).locator("tbody tr")


def test_a_tile_leads_to_the_workload_its_cause_and_its_pod(page, teams):
    page.goto(f"{teams.url}/?namespace=shop")
    expect(page.locator(".tile", has_text="Startup p50")).to_contain_text("5m")
    page.get_by_role("link", name="Startup p50").click()
    expect(page.locator(SETTLED)).to_contain_text("Who waited")
    expect(rows(page)).to_contain_text(["shop/StatefulSet/api"])
    expect(rows(page)).to_contain_text(
        STEP_NAMES[teams.view("workloads?namespace=shop")["workloads"][0]["step"]] + " 5m", ignore_case=True
    )
    page.get_by_role("link", name="api-0").click()
    expect(page.locator(".now")).to_have_text("Ready after 5m: container app: ErrImagePull")


def test_the_fields_filter_by_namespace_workload_and_label(page, teams):
    page.goto(f"{teams.url}/#/pods?show=slowest")
    for field, value, name in (
        ("Namespace", "shop", "api-0"),
        ("Workload", "app", "ledger"),
        ("Pod labels", "team=shop", "api-0"),
    ):
        page.get_by_label(field).fill(value)
        page.keyboard.press("Enter")
        expect(rows(page)).to_have_count(1)
        expect(rows(page)).to_contain_text(name)
        page.get_by_role("link", name="Clear").click()
        expect(rows(page)).to_have_count(5)
    expect(page.locator("#labels option")).to_have_count(2)
    page.goto(f"{teams.url}/#/pods?namespace=nobody")
    expect(page.locator(".nothing")).to_have_text("No match.")
    page.goto(f"{teams.url}/#/pods?label=tier=web")
    expect(page.locator(".state")).to_contain_text("--pod-label tier")


def test_pods_without_an_owner_have_a_row_for_each_cause(page, teams):
    page.goto(teams.url)
    expect(rows(page, "Why pods wait")).to_have_count(3)
    expect(rows(page, "Who waited").filter(has_text="pods without an owner")).to_have_count(3)


def test_search_finds_a_cause_a_pdb_and_a_label(page, teams):
    for words, hit in (("errimagepull", "shop/api-0"), ("ledger-quorum", "kept"), ("team=data", "default/ledger")):
        page.goto(f"{teams.url}/#/search?q={words}")
        expect(page.locator(SETTLED)).to_contain_text(words)
        expect(rows(page).filter(has_text=hit)).to_contain_text(words, ignore_case=True)


def test_a_filter_by_reason_shows_that_reasons_detail_and_age(page, teams):
    [kept] = teams.view("nodes")["nodes"]
    assert kept["causes"][0]["reason"] != "pdb"
    page.goto(f"{teams.url}/#/nodes?reason=pdb")
    expect(rows(page)).to_contain_text("ledger-quorum")
    expect(rows(page)).to_contain_text("For 5m")
    expect(rows(page)).not_to_contain_text("default/guard")


def test_a_filter_that_is_chosen_offline_shows_no_unfiltered_rows(page):
    with Site(sample().ledger.view()) as site:
        page.goto(f"{site.url}/#/nodes")
        expect(rows(page)).to_have_count(2)
    expect(page.locator("#freshness")).to_have_text("Offline")
    page.get_by_role("link", name="pod-do-not-disrupt").click()
    expect(page.locator(".state")).to_contain_text("does not answer")
    expect(rows(page)).to_have_count(0)


def test_nodes_that_are_validating_are_not_counted_as_proposed(page):
    story = Story(nodepool(), node("idle", created=-600), catalog=[instance_type("4", 0.2)], twin=False)
    at = 0
    while not story.ledger.view().advice.validating:
        story.until(at := at + 1)
        assert at < 100
    with Site(story.ledger.view()) as site:
        page.goto(f"{site.url}/#/proposals")
        expect(page.locator(".card").first).to_contain_text("1 node could go (idle)")
        expect(page.locator("main")).not_to_contain_text("No node can go")
        expect(page.locator("td[data-label=Proposed], td[data-label=Validating]")).to_have_text(["0", "1"])


def test_the_clusters_of_a_worker_that_is_gone_or_has_another_token_are_named(page, live):
    east, west = (live(name, node("n")).ledger.view() for name in ("east", "west"))
    with Site(west) as other, Site(east, peers=[other.url]) as site:
        page.goto(f"{site.url}/#/nodes")
        expect(page.locator("#freshness")).to_have_text("Live")
        other.stop()
        expect(page.locator(".notice")).to_contain_text(f"No worker answers for west. The worker at {other.url}")
        expect(page.locator("#freshness")).to_have_text("Partial")
    with Site(west, token="another") as other, Site(east, peers=[other.url]) as site:
        site.registered = ["east", "west"]
        page.goto(f"{site.url}/#/nodes")
        expect(page.locator(".notice")).to_contain_text("No worker answers for west.")
        expect(page.locator(".notice")).to_contain_text("same token")


def test_suspended_advice_has_a_banner_and_is_not_taken_for_an_empty_list(page, live):
    story = live("a", node("n"))
    story.ledger.advice.tables[SUSPENSION].put(ONLY, Suspension("KeyError: 7", T0, T0 + 60))
    with Site(story.ledger.view()) as site:
        page.goto(f"{site.url}/#/proposals")
        expect(page.locator(".notice")).to_contain_text("Advice is suspended. The planner failed with KeyError")
        expect(page.locator("main")).not_to_contain_text("No node can go")


def test_back_from_a_pod_returns_to_the_same_place(page, live):
    story = live("a", *(pod(f"p{index:03}", creationTimestamp=when(0)) for index in range(50)))
    with Site(story.ledger.view()) as site:
        page.goto(f"{site.url}/#/pods")
        row = page.get_by_role("link", name="p045")
        row.scroll_into_view_if_needed()
        scrolled = page.evaluate("scrollY")
        row.click()
        expect(page.locator(SETTLED)).to_contain_text("p045")
        page.go_back()
        expect(row).to_be_in_viewport()
        assert page.evaluate("scrollY") == scrolled > 1000


def test_an_answer_that_comes_as_the_address_changes_is_not_drawn_as_the_other_view(page, teams):
    page.goto(f"{teams.url}/#/nodes")
    expect(rows(page)).to_have_count(1)
    # The browser tells of a new address only in a later task, and so after the answer has been handled.
    page.evaluate("""() => {
      const json = Response.prototype.json;
      Response.prototype.json = async function () {
        const body = await json.call(this);
        if (body.statuses) location.hash = location.hash.replace("nodes", "proposals");
        return body;
      };
    }""")
    expect(page.locator(SETTLED)).to_have_text("Proposals")


def test_no_axis_of_a_young_log_reaches_into_the_future(page):
    with Site(ready_after(Story(node("kept"), twin=False), "p", 10, 5).until(60).ledger.view()) as site:
        page.goto(f"{site.url}/#/overview?window=24h")
        expect(page.locator(".plot").first.locator(".column")).to_have_count(1)
        ticks = [tick for tick in page.locator(".tick").all_inner_texts() if tick.startswith("00:")]
        assert "00:00:30" <= max(ticks) <= "00:01:00"


@pytest.mark.parametrize(
    ("viewport", "media"), [(PHONE, "screen"), (TABLET, "screen"), (A4, "print")], ids=["phone", "tablet", "print"]
)
def test_nothing_is_cut_off_and_every_wait_has_its_phases(browser, teams, tmp_path, viewport, media):
    (tmp_path / "report.html").write_text(report.render([digested(SHOP)]), "utf-8")
    views = (
        "overview",
        "workloads",
        "pods?show=slowest",
        "nodes",
        "proposals",
        "node?name=kept",
        "pod?name=shop/api-0",
    )
    with opened(browser, viewport=viewport) as page:
        page.emulate_media(media=media)
        for address in (*(f"{teams.url}/#/{view}" for view in views), (tmp_path / "report.html").as_uri()):
            page.goto("about:blank")
            page.goto(address)
            expect(page.locator(".card").first).to_be_visible()
            expect(page.get_by_text("Reading the log")).to_have_count(0)
            assert page.evaluate(CUT_OFF) == [], address
            assert page.locator("td.bars").count() == page.locator("td.bars:visible .track").count(), address
        expect(rows(page, "Pods that never started").first.locator(".legend")).to_be_visible()


def test_churn_takes_a_short_table(page, tmp_path):
    ledger, digest = Story(twin=False).ledger, report.Digest("test")
    nodes, workloads = (tuple(f"{name}-{index}" for index in range(100)) for name in ("node", "shop/Deployment/web"))
    for index in range(50):
        ledger.advice.tables[CHURN].put(f"d{index}", Churn(f"d{index}", "empty", "a", nodes, T0, T0 + 9, "", workloads))
    digest.finish([], ledger.view())
    (tmp_path / "report.html").write_text(report.render([digest]), "utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    expect(rows(page, "Churn").first).to_contain_text("node-0 and 99 more")
    assert page.locator("[data-key=Churn]").bounding_box()["height"] < A4["height"]
