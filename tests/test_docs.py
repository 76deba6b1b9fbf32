import json
import os
import re
from itertools import chain
from pathlib import Path

import pytest

import goexplore
from goexplore.api.catalogue import setting_groups
from goexplore.api.kinds import KINDS
from goexplore.envs.spec import EnvSpec
from goexplore.settings import ALIASES, ExploreSettings

pytestmark = pytest.mark.usefixtures("workers_in_process")

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted([*ROOT.glob("docs/**/*.md"), *ROOT.glob("data/**/*.md")])]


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


def table(header, rows):
    return "\n".join(
        [f"| {' | '.join(header)} |", "|---" * len(header) + "|", *(f"| {' | '.join(row)} |" for row in rows)]
    )


def other_defaults(listed, columns):
    """A row for each listed setting that has another default in any of the columns."""
    rows = []
    for name, default, _ in listed:
        name = name.rpartition(".")[2]
        values = [getattr(settings, name, default) for settings in columns.values()]
        if any(value != default for value in values):
            rows.append([f"`{name}`", *("" if value == default else shown(value) for value in values)])
    return table(["Setting", *columns], rows)


def shown(value):
    return f"`{json.dumps(float(f'{value:.4g}') if isinstance(value, float) and value % 1 else value)}`".replace(
        ".0`", "`"
    )


def tables_of_settings():
    """In the order of the page."""

    def defaults(kind, env, place=-1, **values):
        chosen = KINDS[kind].tables[place]
        return chosen.model.parse_for(EnvSpec(id=env), chosen.defaults | values)

    game, task = "ALE/Pong-v5", "CartPole-v1"
    phase_1, *phase_2 = filter(None, setting_groups())
    lists = [
        table(["Setting", "Default", "Meaning"], ([f"`{name}`", shown(default), text] for name, default, text in group))
        for group in (phase_1, *phase_2)
    ]
    searches = {
        "Outside Atari": defaults("explore", task, 0),
        "In `solve`": defaults("solve", task, 0),
        "`method=paper`": defaults("explore", game, 0, method="paper"),
    }
    trainings = {
        "`train` outside Atari": defaults("train", task),
        "`robustify`": defaults("robustify", game),
        "The same outside Atari": defaults("robustify", task),
        "The same with `method=paper`": defaults("robustify", game, method="paper"),
        "`solve`": defaults("solve", task),
        "`--return policy`": defaults("returning", game, 1),
        "That outside Atari": defaults("returning", task, 1),
    }
    return [lists[0], other_defaults(phase_1, searches), *lists[1:], other_defaults(chain(*phase_2), trainings)]


def test_the_settings_page_has_the_settings_and_their_defaults():
    """With UPDATE_SNAPSHOTS=1 in the environment, this first writes the page's tables anew."""
    page = ROOT / "docs/reference/settings.md"
    tables = tables_of_settings()
    pattern = r"^\| Setting \|.*(?:\n\|.*)*"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        fresh = iter(tables)
        page.write_text(re.sub(pattern, lambda _: next(fresh), page.read_text(), flags=re.MULTILINE))
    assert re.findall(pattern, page.read_text(), re.MULTILINE) == tables


def test_the_list_of_settings_is_short_and_names_each_once_for_each_phase(command):
    names = [each["name"] for each in json.loads(command("list", "settings", "--json").stdout)]
    assert names == [name for group in setting_groups() for name, *_ in group]
    of_phase_2 = [name.rpartition(".")[2] for name in names[len(ExploreSettings.model_fields) :]]
    assert len(set(of_phase_2)) == len(of_phase_2)
    assert len(names) <= 110


def test_the_settings_page_has_every_other_name():
    rows = [re.findall(r"`(\w+)`", row) for row in settings_rows("| Name |")]
    assert {alias: name for name, alias in rows} == ALIASES


@pytest.mark.slow
def test_the_example_cells_explore_private_eye(tmp_path):
    settings = {"cells": f"{ROOT}/examples/private_eye.py:cell"}
    run = goexplore.run("private_eye", out=tmp_path, frames="30k", until="rooms=8", workers=2, settings=settings)
    assert goexplore.inspect(run)["rooms"] >= 8
    assert not goexplore.verify(run, trust=True)["mismatches"]
