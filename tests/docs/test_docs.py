import re

import pytest

from tests.docs import tables
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)
def test_the_tables_of_metrics_and_settings_match_the_code(page):
    assert page.read_text() == tables.current(page), "run: python -m tests.docs.tables"


def test_every_metric_and_option_that_a_page_names_exists():
    text = "".join(re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL) for page in PAGES)
    options = {
        flag for _, command in tables.leaves(tables.main) for o in command.params for flag in o.opts + o.secondary_opts
    }
    of_other_programs = {"--storage", "--scale", "--set", "--set-file", "--watch", "--show-managed-fields"}

    assert {
        re.sub("_(bucket|sum)$", "", name) for name in re.findall(r"`(podledger_\w*[a-z])[`{]", text)
    } <= tables.METRICS.keys()
    assert set(re.findall(r"`(--[a-z-]+)", text)) - of_other_programs <= options


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}, (
                    f"{page.name}: {anchor}"
                )

    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[2:])
