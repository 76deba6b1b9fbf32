import re
from pathlib import Path

import numpy as np
import pytest

import goexplore
from benchmarks.report import synthetic_run
from goexplore import demonstrations
from goexplore.api import report
from goexplore.envs.atari import Atari
from goexplore.views.report import film
from goexplore.views.report.film import PageBudget
from goexplore.views.report.room_map import ATLASES, RoomMap
from tests.views.pages import decoded, edited, shown_cell, shown_picture, video_seconds

pytestmark = pytest.mark.usefixtures("workers_in_process")

ROOT = Path(__file__).parents[2]
JUNGLE_STEPS = 200


def along(name, steps, directory):
    """A run with a cell at each state in the beginning of a demonstration."""
    whole = demonstrations.read(ROOT / "data" / "demonstrations" / f"{name}.json")
    return synthetic_run(directory, whole._replace(actions=whole.actions[:steps]), steps)


@pytest.fixture(scope="module")
def jungle(tmp_path_factory):
    return along("pitfall_100_rooms", JUNGLE_STEPS, tmp_path_factory.mktemp("runs"))


def pitfall_after(steps, then=()):
    game = Atari("ALE/Pitfall-v5")
    for action in [*demonstrations.read(ROOT / "data/demonstrations/pitfall_100_rooms.json").actions[:steps], *then]:
        game.step(action)
    return game.rgb


def test_montezumas_rooms_lie_in_their_pyramid(opened, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "PageBudget", lambda: PageBudget(picture_bytes=100_000))  # enough for one at each spot
    monkeypatch.setattr(film, "MOST_PICTURES", 50)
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
    monkeypatch.setattr(report, "PageBudget", lambda: PageBudget(list_bytes=5000, picture_bytes=1500))
    monkeypatch.setattr(film, "MOST_PICTURES", 20)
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
    monkeypatch.setattr(PageBudget, "time_used", 1.1)
    page = opened(jungle)
    assert "Parts are left out" in page.inner_text(".film")
    assert 0 < video_seconds(page) < JUNGLE_STEPS / 15 / 2
    assert np.array_equal(decoded(page.get_attribute("video", "poster")), pitfall_after(JUNGLE_STEPS, then=[0]))


def test_montezumas_later_levels_share_the_thirds_map():
    rooms = RoomMap(ATLASES["ALE/MontezumaRevenge-v5"])
    for cell, level in enumerate((2, 3, 9)):
        rooms.add_domain_cell(cell, {"level": level, "room": 1, "x": 9, "y": 14})
    assert rooms.spot_of == {0: 0, 1: 1, 2: 1}
