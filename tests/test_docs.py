import json
import re
from pathlib import Path

import pytest

import goexplore
from goexplore.settings import ALIASES

pytestmark = pytest.mark.usefixtures("workers_in_process")

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("data/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def settings_rows(header):
    """Those of all tables with this header."""
    tables = (ROOT / "docs/reference/settings.md").read_text().split("\n\n")
    return [row for table in tables if table.startswith(header) for row in table.splitlines()[2:]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    links = re.findall(r'(?:\]\(|<img src=")(?!http)([^)"]+)', prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("sql", blocks("guide/queries.md", "sql"))
def test_a_useful_query_finds_rows(sql, first_key_run, trained):
    assert goexplore.query(trained if "curriculum" in sql else first_key_run, sql)[1]


def test_the_settings_page_is_the_list_of_settings(command):
    listed = json.loads(command("list", "settings", "--json").stdout)
    assert settings_rows("| Setting |") == [
        f"| `{each['name']}` | `{json.dumps(each['default'])}` | {each['description']} |" for each in listed
    ]


def test_the_settings_page_has_every_other_name():
    rows = [re.findall(r"`(\w+)`", row) for row in settings_rows("| Name |")]
    assert {alias: name for name, alias in rows} == ALIASES


@pytest.mark.slow
def test_the_example_cells_explore_private_eye(tmp_path):
    settings = {"cells": f"{ROOT}/examples/private_eye.py:cell"}
    run = goexplore.run("private_eye", out=tmp_path, frames="30k", until="rooms=8", workers=2, settings=settings)
    assert goexplore.inspect(run)["rooms"] >= 8
    assert not goexplore.verify(run, trust=True)["mismatches"]
