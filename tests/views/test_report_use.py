"""The page as people use it: with Back, a keyboard or a phone, and for the figures of a paper."""

import csv
import re
import shlex
import shutil
from xml.etree import ElementTree

import av
import numpy as np
import pytest

import goexplore
from goexplore.envs.atari import Atari
from goexplore.views.report.film import PageBudget
from tests.views.pages import decoded, edited, shown_cell, video_seconds

pytestmark = pytest.mark.usefixtures("workers_in_process")

SCORE_ROWS = slice(5, 15)  # of Montezuma's screen
SMALLEST_LABEL = """labels => Math.min(...labels.map(
    label => parseFloat(getComputedStyle(label).fontSize) * label.ownerSVGElement.getScreenCTM().a))"""


@pytest.fixture
def phone(tab):
    usual = tab.viewport_size
    tab.set_viewport_size({"width": 390, "height": 800})
    yield
    tab.set_viewport_size(usual)


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("goexplore.api.report.PageBudget", lambda: PageBudget(picture_bytes=50_000))


def focused(page, attribute="data-key"):
    return page.evaluate("name => document.activeElement.getAttribute(name)", attribute)


def test_the_best_trajectory_ends_with_its_points_on_the_screen(opened, first_key_run, tmp_path, quick):
    game = Atari("ALE/MontezumaRevenge-v5")
    game.step(0)
    no_points = game.rgb[SCORE_ROWS].any(axis=2).sum()  # a single 0, and the key makes it 100
    poster = decoded(opened(first_key_run).get_attribute("video", "poster"))
    assert poster[SCORE_ROWS].any(axis=2).sum() > 2 * no_points
    with av.open(str(goexplore.replay(first_key_run, tmp_path / "best.mp4"))) as video:
        *_, last = video.decode(video=0)
    assert (last.to_ndarray(format="gray")[::2, ::4][SCORE_ROWS] > 100).sum() > 2 * no_points


def test_after_back_the_controls_say_what_the_page_shows(opened, walk):
    page = opened(walk)
    page.fill(".cell-id", "4")
    page.press(".cell-id", "Enter")
    page.select_option(".measure", label="best score")
    page.goto("about:blank")
    page.go_back()
    assert f"--cell {page.input_value('.cell-id')} " in page.inner_text(".cell .command")
    assert f"; {page.input_value('.measure')}:" in page.locator(".box").first.text_content()


def test_a_logarithmic_scale_says_so(opened, walk):
    page = opened(walk)
    assert "logarithmic" in page.inner_text(".scale")
    page.select_option(".measure", label="best score")
    assert "logarithmic" not in page.inner_text(".scale")


def test_on_a_phone_a_choice_is_marked_and_its_panel_is_in_view(phone, opened, walk):
    page = opened(walk, trust=True)
    for mark in (page.locator(".box").nth(5), page.locator(".thumbnails button").nth(9)):
        mark.click()
        assert "chosen" in mark.get_attribute("class")
        box, panel = mark.bounding_box(), page.locator(".cell-panel").bounding_box()
        assert 0 <= box["y"] < box["y"] + box["height"] <= panel["y"] + 1 < 700
        page.click(".close")


def test_on_a_phone_labels_can_be_read_and_no_column_is_hidden(phone, opened, walk, phase_2, tmp_path):
    page = opened(walk, shutil.copytree(walk, tmp_path / "other"), phase_2)
    page.click("summary")
    assert page.eval_on_selector_all("svg text", SMALLEST_LABEL) >= 11
    page.eval_on_selector_all("td", "cells => cells.forEach(c => c.style.letterSpacing = '3px')")  # fonts differ
    assert (
        page.eval_on_selector_all("td", "cells => Math.max(...cells.map(c => c.getBoundingClientRect().right))") < 390
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_keyboard_reaches_boxes_and_keeps_its_place(opened, walk):
    page = opened(walk, trust=True)
    page.focus(".measure")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    before = shown_cell(page, walk)["features"]
    for key in ("ArrowLeft" if before["x"] else "ArrowRight", "Enter"):
        page.keyboard.press(key)
    after = shown_cell(page, walk)["features"]
    assert (abs(after["x"] - before["x"]), after["y"]) == (1, before["y"])

    page.press(".more", "Enter")
    assert focused(page) == page.locator(".thumbnails button").nth(24).get_attribute("data-key")


def test_the_keyboard_reaches_rooms_and_their_marks_and_keeps_its_place(opened, first_key_run, quick):
    page = opened(first_key_run)
    page.focus(".shows-route")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert focused(page, "aria-label") == "Level 1, room 1"
    page.press(".neighbours button >> nth=2", "Enter")
    assert focused(page) == f"cell {page.input_value('.cell-id')}"

    page.focus(".close-up [tabindex='0']")
    before = shown_cell(page, first_key_run)["features"]
    for key in ("ArrowRight" if before["x"] < 9 else "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    assert shown_cell(page, first_key_run)["features"]["x"] != before["x"]
    assert "chosen" in focused(page, "class")


def test_the_hardest_place_has_a_picture_and_a_command(opened, phase_2, command, tmp_path, monkeypatch):
    script = """DELETE FROM t_failures; INSERT INTO t_failures VALUES (1, 1, 5), (1, 2, 9);"""
    job = edited(phase_2, tmp_path, script)
    page = opened(job, trust=True)
    assert "step 2, in stage 1" in " ".join(page.inner_text(".hardest").split())
    [(row, column)] = np.argwhere(decoded(page.get_attribute(".hardest img", "src"))[..., 0])
    assert row + column <= 2
    monkeypatch.chdir(tmp_path)
    assert command(*shlex.split(page.inner_text(".hardest .command"))[1:]).exit_code == 0
    assert (tmp_path / "stage-1.mp4").exists()


def test_the_policy_is_shown_playing_and_success_has_its_threshold_and_count(opened, trained, seed, monkeypatch):
    monkeypatch.setattr("goexplore.views.report.film.MOST_PICTURES", 30)
    page, best = opened(trained), max(reversed(goexplore.inspect(trained)["evaluations"]), key=lambda row: row["mean"])
    assert video_seconds(page) > 1
    assert "The policy playing" in page.inner_text(".policy")
    success = page.locator(".figures .card", has_text="Success").inner_text()
    assert f"{best['success']:.0%}" in success and "An episode succeeds if it scores at least 1 (" in success
    episodes = re.search(r"evaluated in (\d) episodes, with sticky actions", page.inner_text(".conditions"))[1]
    assert (int(episodes) * best["success"]).is_integer()


def test_without_trust_the_policy_is_not_played_and_the_page_says_why(opened, phase_2):
    page = opened(phase_2)
    assert page.locator("video").count() == 0
    assert "--trust" in page.inner_text(".policy")


def test_commands_name_the_folder_as_it_is_now(opened, tmp_path):
    run = goexplore.run("goexplore/Chain-4-v0", out=tmp_path / "old", until="score=1", robustify_frames=1, workers=0)
    page = opened(run.rename(tmp_path / "new"))
    assert str(tmp_path / "old") not in page.inner_text("main")
    assert shlex.split(page.inner_text("#job-2 .reproduce"))[2] == str(tmp_path / "new")


def test_each_chart_is_also_a_picture_and_a_table(opened, walk, tmp_path):
    page, folder = opened(walk), tmp_path / "report_charts"
    assert len(list(folder.glob("*.svg"))) == len(list(folder.glob("*.csv"))) == page.locator(".chart").count()
    [cells] = folder.glob("*-cells.csv")
    _, *rows = csv.reader(cells.read_text().splitlines())
    assert [(int(row[1]), int(row[2])) for row in rows] == goexplore.query(walk, "SELECT frames, cells FROM progress")[
        1
    ]
    assert "cells in the archive" in "".join(ElementTree.parse(cells.with_suffix(".svg")).getroot().itertext())


def test_a_searchs_curve_changes_at_the_frame_where_its_score_did(tmp_path):
    run = goexplore.run("goexplore/Chain-4-v0", out=tmp_path, frames=300, workers=0)
    [(first, last)] = goexplore.query(run, "SELECT min(frames), max(frames) FROM progress WHERE best_score > 0")[1]
    assert 0 < first < 50 < 300 <= last
