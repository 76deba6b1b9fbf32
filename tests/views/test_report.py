"""Reports on real jobs, opened in real Chromium."""

import base64
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import goexplore
from benchmarks.report import synthetic_run
from goexplore import demonstrations
from goexplore.api import reporting
from goexplore.envs.atari import Atari
from goexplore.views.report import film
from goexplore.views.report.budget import Budget, Stopwatch

pytestmark = pytest.mark.usefixtures("workers_in_process")

ROOT = Path(__file__).parents[2]
MARKUP = """</script><img src=x onerror="document.title='ran'"> & $(x)"""
NAME = MARKUP.replace("/", "")
JUNGLE_STEPS = 200
OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"

FIELD = f"""
import gymnasium, numpy as np

class Field(gymnasium.Env):
    '''A walk on a square. The picture is one white pixel where the walker is, and the far corner wins a point.'''

    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, size=6, draws=True, render_mode=None):
        self.size, self.render_mode = size, render_mode if draws else None
        self.observation_space = gymnasium.spaces.Box(0, size - 1, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at = np.zeros(2, np.float32)
        return self.at, {{}}

    def step(self, action):
        self.at = np.clip(self.at + np.float32([(1, 0), (0, 1), (-1, 0), (0, -1)][action]), 0, self.size - 1)
        has_won = bool(self.at.min() == self.size - 1)
        return self.at, float(has_won), has_won, False, {{}}

    def render(self):
        picture = np.zeros((8, 8, 3), np.uint8)
        picture[int(self.at[1]) % 8, int(self.at[0]) % 8] = 255
        return picture

def cell(state):
    x, y = map(int, state.observation)
    return {{"x": x, "y": y, {MARKUP!r}: {MARKUP!r} + str(x % 2)}}
"""


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    path = tmp_path_factory.mktemp("code") / "field.py"
    path.write_text(FIELD)
    return path


@pytest.fixture(scope="module")
def walk(field, tmp_path_factory):
    """A healthy run, with markup in its name and its features. Tests only read it."""
    settings = {"seed": 3, "rollout_steps": 10, "batch_size": 4, "env.size": 7}
    out = tmp_path_factory.mktemp("runs") / NAME
    return goexplore.run(
        f"{field}:Field", cells=f"{field}:cell", out=out, until="score=1", workers=1, settings=settings
    )


@pytest.fixture(scope="module")
def lesson(walk, tmp_path_factory):
    settings = {"warm_up": 0, "games": 8, "window": 2, "move_after": 8, "trial_frames": 300, "trial_episodes": 2}
    out = tmp_path_factory.mktemp("runs") / "policy"
    settings |= {"move_threshold": 0.01, "move_steps": 20, "discount": 0.98}
    return goexplore.robustify(walk, out=out, frames=1000, workers=1, trust=True, settings=settings)


def along(name, steps, directory):
    """A run with a cell at each state in the beginning of a demonstration."""
    whole = demonstrations.read(ROOT / "data" / "demonstrations" / f"{name}.json")
    return synthetic_run(directory, whole._replace(actions=whole.actions[:steps]), steps)


@pytest.fixture(scope="module")
def jungle(tmp_path_factory):
    return along("pitfall", JUNGLE_STEPS, tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def tab():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need `chromium` on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE.split()).new_page()


@pytest.fixture
def opened(tab, tmp_path):
    """Writes a report and opens it. It must raise no error, and ask for nothing outside itself."""
    faults = []

    def note_request(request):
        if not request.url.startswith(("data:", (tmp_path / "report.html").as_uri())):
            faults.append(request.url)

    listeners = {"pageerror": lambda error: faults.append(error), "console": lambda line: faults.append(line.text)}
    listeners["request"] = note_request
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(*directories, **options):
        tab.goto(goexplore.report(*directories, out=tmp_path / "report.html", **options).as_uri())
        return tab

    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


def decoded(address):
    content = base64.b64decode(address.partition(",")[2])
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def pitfall_after(steps):
    game = Atari("ALE/Pitfall-v5")
    for action in demonstrations.read(ROOT / "data/demonstrations/pitfall.json").actions[:steps]:
        game.step(action)
    return game.rgb


def shown_picture(page):
    return decoded(page.get_attribute(".portrait img", "src"))


def shown_cell(page, run):
    return goexplore.inspect(run, cell=int(page.input_value(".cell-id")))


def video_seconds(page):
    play = "async video => { await video.play(); video.pause(); return video.videoWidth && video.duration }"
    return page.eval_on_selector("video", play)


def warnings(page):
    return page.locator(".caution > b").all_inner_texts()


def edited(job, tmp_path, script):
    copy = shutil.copytree(job, tmp_path / "edited")
    with closing(sqlite3.connect(copy / "archive.db")) as database:
        database.executescript(script)
    return copy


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
    first = page.locator("#job-1")
    assert first.locator(".name").inner_text() == str(walk)
    assert first.locator(".features li").first.inner_text().startswith(f"{MARKUP} = {MARKUP}")
    first.locator(".across").select_option(label=MARKUP)
    assert MARKUP in first.locator(".plot").text_content()
    assert page.locator("img[src=x]").count() == 0
    assert page.title().endswith("field.py:Field")


def test_a_running_job_with_coarse_cells_and_no_pictures(opened, field, spawn, tmp_path):
    run = tmp_path / "running"
    settings = ["--set=bins=2", "--set=env.draws=false", "--set=rollout_steps=5"]
    process = spawn("run", f"{field}:Field", "--out", run, "--workers", 1, *settings)
    deadline = time.monotonic() + 60
    while not (run / "archive.db").exists() or goexplore.inspect(run)["rollouts"] < 500:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.3)
    page = opened(run, trust=True)
    assert process.poll() is None
    assert "still running" in page.inner_text(".unfinished")
    assert "Cannot draw" in page.inner_text(".limit")
    assert warnings(page) == ["The cells may be too coarse", "No new cell for a long time"]
    assert page.locator(".caution code").all_inner_texts() == ["--set bins=4", "--set rollout_steps=10"]


def test_cells_that_are_too_fine(opened, field, tmp_path):
    settings = {"bins": 4000, "env.size": 4000, "batch_size": 4}
    run = goexplore.run(f"{field}:Field", out=tmp_path / "run", frames=4000, workers=1, settings=settings)
    page = opened(run)
    assert warnings(page) == ["The cells may be too fine"]
    assert page.inner_text(".caution code") == "--set bins=2000"
    ten_times_as_slowly = """UPDATE t_cells SET found_at = 10 * found_at;
        UPDATE t_job SET counters = json_set(counters, '$.frames', 10 * json_extract(counters, '$.frames'))"""
    assert warnings(opened(edited(run, tmp_path, ten_times_as_slowly))) == []


def test_montezumas_rooms_lie_in_their_pyramid(opened, tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "Budget", lambda: Budget(picture_bytes=100_000))  # enough for one at each spot
    monkeypatch.setattr(film, "_MOST_PICTURES", 50)
    run = along("montezuma_revenge_level_1", 1030, tmp_path / "run")
    page = opened(run)
    first, right, below = (page.locator(f"[data-room='1 {room}']") for room in (1, 2, 6))
    assert page.locator("[data-room]").count() == 3
    a, b, c = (room.bounding_box() for room in (first, right, below))
    assert (b["y"], c["x"]) == (a["y"], b["x"])
    assert b["x"] - a["x"] == pytest.approx(a["width"], abs=4)
    assert c["y"] - b["y"] == pytest.approx(a["height"], abs=4)
    assert all(room.locator("image").count() and room.locator(".route").count() for room in (first, right, below))

    spot = first.locator(".spot").nth(7)
    spot.click()
    cell = shown_cell(page, run)
    x, y = (cell["features"][name] for name in "xy")
    [(visits,)] = goexplore.query(run, f"SELECT sum(times_seen) FROM cells WHERE room = 1 AND x = {x} AND y = {y}")[1]
    assert spot.text_content().endswith(f"visits: {visits:,}")
    # The mark is on the player, whose shirt is the only red in that room.
    rows, columns = np.nonzero((shown_picture(page)[47:] == (200, 72, 72)).all(axis=2))
    assert columns.mean() == pytest.approx(float(spot.get_attribute("x")) + 3.5, abs=6)
    assert rows.mean() + 47 == pytest.approx(float(spot.get_attribute("y")) + 4, abs=10)


def test_pitfall_with_few_bytes_to_spend_and_damaged_snapshots(opened, jungle, tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "Budget", lambda: Budget(list_bytes=5000, picture_bytes=1500))
    monkeypatch.setattr(film, "_MOST_PICTURES", 20)
    page = opened(edited(jungle, tmp_path, "UPDATE t_cells SET snapshot = x'00'"))
    rooms = sorted(page.locator(".room").all(), key=lambda room: room.bounding_box()["x"])
    assert [room.locator(".number").inner_text() for room in rooms] == ["196", "137"]
    notes = page.locator(".limit").all_inner_texts()
    listed, pictured = (int(re.search(rf"(\d+) of the {JUNGLE_STEPS}", note)[1]) for note in notes)
    assert 50 < listed < 150 and pictured == 2
    assert page.locator(".room image").count() == 2  # every room comes before any room's second picture
    assert np.array_equal(shown_picture(page), pitfall_after(shown_cell(page, jungle)["length"]))
    assert "10 times as fast" in page.inner_text(".film")


def test_a_video_that_is_behind_time_skips_ahead_to_its_true_end(opened, jungle, monkeypatch):
    monkeypatch.setattr(Stopwatch, "share_used", 1.1)
    page = opened(jungle)
    assert "Parts are left out" in page.inner_text(".film")
    assert 0 < video_seconds(page) < JUNGLE_STEPS / 15 / 2
    assert np.array_equal(decoded(page.get_attribute("video", "poster")), pitfall_after(JUNGLE_STEPS))


def test_phase_2_shows_start_points_failures_and_evaluations(opened, lesson, walk):
    page, job = opened(lesson), goexplore.inspect(lesson)
    assert page.locator(".chart", has_text="Start points").locator("polyline").count() == len(job["stages"])
    assert (
        page.locator(".chart", has_text="score in evaluations").locator("circle").count() == len(job["evaluations"]) > 0
    )
    failures = goexplore.query(lesson, "SELECT step, episodes FROM failures ORDER BY step")[1]
    assert failures
    assert page.locator(".bar").all_text_contents() == [
        f"step of the demonstration {at}: {n} episodes" for at, n in failures
    ]
    words = shlex.split(page.inner_text(".reproduce"))
    assert words[1:3] == ["robustify", str(walk)]
    assert "discount=0.98" in words  # Atari's default, but not this environment's
    assert "gae_lambda=0.95" not in words


@pytest.mark.parametrize(
    ("start", "success_rate", "is_stalled"), [("9", 0, True), ("9", 0.9, False), ("9 - value", 0, False)]
)
def test_a_stalled_curriculum(opened, lesson, tmp_path, start, success_rate, is_stalled):
    script = f"""
        UPDATE t_job SET counters = json_set(counters, '$.frames', 90000);
        INSERT INTO t_curriculum (frames, stage, seconds, demonstration_id, first, goal, start, success_rate)
        SELECT value * 10000, stage, 0, 1, first, goal, {start}, {success_rate}
        FROM (SELECT * FROM t_curriculum WHERE stage = 1 LIMIT 1), json_each('[1, 3, 5, 7, 9]')"""
    page = opened(edited(lesson, tmp_path, script))
    assert warnings(page) == ["The curriculum has stalled"] * is_stalled
    assert ("--stage 1" in page.inner_text("main")) == is_stalled


def test_an_agent_alone(opened, tmp_path):
    job = goexplore.train("goexplore/Chain-4-v0", out=tmp_path / "job", agent="count", frames=1000, workers=1)
    page = opened(job)
    assert {"Score while training", "Exploration bonus"} <= set(page.locator("figcaption").all_inner_texts())
    assert page.inner_text(".reproduce") == "goexplore train goexplore/Chain-4-v0 --frames 1024 --agent count"


def test_it_only_reads_and_needs_no_torch(lesson, walk, tmp_path):
    def contents():
        return {path: path.read_bytes() for job in (walk, lesson) for path in job.rglob("*") if path.is_file()}

    before = contents()
    line = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "cli",
        "report",
        walk,
        lesson,
        "--trust",
        "-o",
        tmp_path / "r.html",
    ]
    imported = subprocess.run(line, capture_output=True, text=True, check=True).stderr.split()
    assert "jinja2" in imported and "torch" not in imported
    assert contents() == before


def test_refusals_leave_files_as_they_were(refusal, walk, tmp_path):
    page = tmp_path / "old.html"
    page.write_text("old")
    assert "no run in" in refusal("report", walk, tmp_path / "missing", "-o", page)
    assert "must end in .html" in refusal("report", walk, "-o", walk / "archive.db")
    assert "Cannot write" in refusal("report", walk, "-o", page / "inside.html")
    assert page.read_text() == "old"
