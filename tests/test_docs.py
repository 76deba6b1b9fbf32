import json
import re
from pathlib import Path

import pytest

import goexplore

pytestmark = pytest.mark.usefixtures("workers_in_process")

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("sql", blocks("queries.md", "sql"))
def test_a_useful_query_finds_rows(sql, first_key_run, trained):
    assert goexplore.query(trained if "curriculum" in sql else first_key_run, sql)[1]


def test_the_settings_page_is_the_list_of_settings(command):
    listed = json.loads(command("list", "settings", "--json").stdout)
    rows = [line for line in (ROOT / "docs/settings.md").read_text().splitlines() if line.startswith("| `")]
    assert rows == [
        f"| `{each['name']}` | `{json.dumps(each['default'])}` | {each['description']} |" for each in listed
    ]


@pytest.mark.slow
def test_the_example_cells_explore_private_eye(tmp_path):
    settings = {"cells": f"{ROOT}/examples/private_eye.py:cell"}
    run = goexplore.run("private_eye", out=tmp_path, frames="30k", until="rooms=8", workers=2, settings=settings)
    assert goexplore.inspect(run)["rooms"] >= 8
    assert not goexplore.verify(run, trust=True)["mismatches"]
