import shlex
import subprocess
import sys

import numpy as np
import pytest

import goexplore
from tests.views.marked_field import MARKUP
from tests.views.pages import edited, shown_cell, shown_picture, video_seconds, warnings

pytestmark = pytest.mark.usefixtures("workers_in_process")


def test_clicking_a_cell_shows_its_picture_and_a_command_that_films_it(opened, walk, command, tmp_path, monkeypatch):
    page = opened(walk, trust=True)
    assert page.locator(".box").count() == goexplore.inspect(walk)["cells"]
    for clicked in (page.locator(".box").nth(5), page.locator(".thumbnails button").nth(9)):
        before = page.input_value(".cell-id")
        clicked.click()
        cell = shown_cell(page, walk)
        assert cell["id"] != int(before)
        assert np.argwhere(shown_picture(page)[..., 0]).tolist() == [[cell["features"]["y"], cell["features"]["x"]]]
        assert page.locator(".portrait dd").all_inner_texts()[:2] == [str(cell["score"]), str(cell["length"])]

    page.fill(".cell-id", "4")
    page.press(".cell-id", "Enter")
    monkeypatch.chdir(tmp_path)
    assert command(*shlex.split(page.inner_text(".cell .command"))[1:]).exit_code == 0
    assert (tmp_path / "cell-4.mp4").exists()
    assert video_seconds(page) == pytest.approx((goexplore.inspect(walk)["best_length"] + 1) / 15, abs=0.01)
    assert warnings(page) == []
    assert page.locator(".unfinished, .limit").count() == 0


def test_markup_stays_text_and_the_command_makes_the_same_archive(opened, walk, command, tmp_path):
    page = opened(walk)  # without trust, its code is not loaded
    assert "--trust" in page.inner_text(".limit")
    assert page.locator("img, video").count() == 0 < page.locator(".box").count()
    words = shlex.split(page.inner_text(".reproduce"))
    assert command(*words[1:], "--out", tmp_path / "again", "--workers", 1).exit_code == 0
    assert goexplore.inspect(tmp_path / "again")["fingerprint"] == goexplore.inspect(walk)["fingerprint"]

    page = opened(walk, tmp_path / "again", walk, trust=True)
    cells_chart = page.locator(".chart", has_text="cells in the archive")
    assert cells_chart.locator("polyline").count() == 2
    assert cells_chart.locator(".legend li").all_inner_texts() == [str(walk), str(tmp_path / "again")]
    cells = str(goexplore.inspect(walk)["cells"])
    assert page.locator(".comparison [data-column=Cells]").all_inner_texts() == [cells, cells]
    page.get_by_role("link", name=str(walk)).click()
    assert page.inner_text(":target .name") == str(walk)
    first = page.locator("#job-1")
    assert first.locator(".name").inner_text() == str(walk)
    assert first.locator(".features li").first.inner_text().startswith(f"{MARKUP} = {MARKUP}")
    first.locator(".across").select_option(label=MARKUP)
    assert MARKUP in first.locator(".plot").text_content()
    assert page.locator("img[src=x]").count() == 0
    assert page.title().endswith("field.py:Field")


def test_passwords_among_an_environments_arguments_are_hidden(opened, walk, tmp_path):
    arguments = '{"url": "redis://me:hunter2@localhost/0", "api_key": "hunter2", "login": {"password": "hunter2"}}'
    page = opened(
        edited(walk, tmp_path, f"UPDATE t_job SET settings = json_set(settings, '$.env', json('{arguments}'))")
    )
    assert "hunter2" not in page.content()
    assert 'env.url="redis://me:HIDDEN@localhost/0"' in shlex.split(page.inner_text(".reproduce"))


def test_phase_2_shows_start_points_failures_and_evaluations(opened, phase_2, walk):
    page, job = opened(phase_2), goexplore.inspect(phase_2)
    assert page.locator(".chart", has_text="Start points").locator("polyline").count() == len(job["stages"])
    assert (
        page.locator(".chart", has_text="score in evaluations").locator("circle").count() == len(job["evaluations"]) > 0
    )
    failures = goexplore.query(phase_2, "SELECT step, episodes FROM failures ORDER BY step")[1]
    assert failures
    assert page.locator(".bar").all_text_contents() == [
        f"step of the shortened demonstration {at}: {n} episodes" for at, n in failures
    ]
    words = shlex.split(page.inner_text(".reproduce"))
    assert words[1:3] == ["robustify", str(walk)]
    assert "gamma=0.98" in words  # Atari's default, but not this environment's
    assert "gae_lambda=0.95" not in words


def test_an_agent_alone(opened, tmp_path):
    job = goexplore.train("goexplore/Chain-4-v0", out=tmp_path / "job", agent="count", frames=1000, workers=1)
    page = opened(job)
    assert {"Score while training", "Exploration bonus"} <= set(page.locator("figcaption").all_inner_texts())
    assert page.inner_text(".reproduce") == "goexplore train goexplore/Chain-4-v0 --frames 1024 --agent count"


def test_it_only_reads_and_needs_no_torch_for_a_search(phase_2, walk, tmp_path):
    def contents():
        return {path: path.read_bytes() for job in (walk, phase_2) for path in job.rglob("*") if path.is_file()}

    before = contents()
    line = [sys.executable, "-Ximporttime", "-m", "cli", "report", walk, "--trust", "-o", tmp_path / "r.html"]
    imported = subprocess.run(line, capture_output=True, text=True, check=True).stderr.split()
    assert "jinja2" in imported and "torch" not in imported
    goexplore.report(phase_2, out=tmp_path / "r.html", trust=True)
    assert contents() == before


def test_refusals_leave_files_as_they_were(refusal, walk, tmp_path):
    page = tmp_path / "old.html"
    old = goexplore.report(walk, out=page).read_bytes()
    assert "no run in" in refusal("report", walk, tmp_path / "missing", "-o", page)
    assert "must end in .html" in refusal("report", walk, "-o", walk / "archive.db")
    assert "Cannot write" in refusal("report", walk, "-o", page / "inside.html")
    assert page.read_bytes() == old
