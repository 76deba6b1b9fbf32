import math
from types import SimpleNamespace

import numpy as np
import pytest

from goexplore import DYING, GoExploreError
from goexplore.cells import montezuma_revenge, pitfall
from goexplore.cells.base import FeatureCells
from goexplore.cells.downscale import BoxGrid, Resolution, Sample, integral_image, objective, tune_as_published
from goexplore.envs.atari import Atari

NOOP, FIRE, RIGHT, LEFT = 0, 1, 3, 4


def cells_along(game, cell, actions):
    simulator = Atari(game)
    return [(simulator.step(action), cell(simulator))[1] for action in actions]


def test_montezuma_starts_in_room_1_and_a_jump_is_no_place():
    standing, *jumping, landed = cells_along("montezuma_revenge", montezuma_revenge.cell, [NOOP, FIRE, *[NOOP] * 8])
    assert standing == landed == {"level": 1, "room": 1, "x": 9, "y": 14, "keys": 0, "doors": 0, "progress": 100}
    assert jumping[1] is None


def test_a_fall_is_no_place_and_no_death_until_it_ends():
    simulator, cells = Atari("montezuma_revenge"), []
    while simulator.lives == 6:
        simulator.step(LEFT)
        cells.append(montezuma_revenge.cell(simulator))
    assert cells[-5:] == [None] * 4 + [DYING]
    while simulator.ram[montezuma_revenge.Y] < 235:
        assert montezuma_revenge.cell(simulator) in (None, DYING)
        simulator.step(NOOP)


def test_the_treasure_room_is_no_place_once_its_time_is_up():
    ram = bytearray(Atari("montezuma_revenge").ram)
    ram[montezuma_revenge.ROOM], ram[montezuma_revenge.TREASURE_TIMER] = 15, 3
    assert montezuma_revenge.cell(SimpleNamespace(ram=ram))["room"] == 15
    ram[montezuma_revenge.TREASURE_TIMER] = 255
    assert montezuma_revenge.cell(SimpleNamespace(ram=ram)) is None


def test_montezuma_counts_levels_past_the_third():
    def at(level, room, keys):
        return {"level": level, "room": room, "keys": keys, "progress": 100 * level + keys}

    cell, seen, state = at(2, 1, 0), [], SimpleNamespace(ram=[40] * 128)
    for now in [(2, 14, 1), (2, 7, 2), (2, 17, 1), (2, 15, 0), (3, 1, 0), (3, 15, 0), (3, 1, 0), (3, 1, 1), (3, 15, 0)]:
        cell = montezuma_revenge.remember(cell, at(*now), state)
        seen.append((cell["level"], cell["progress"]))
        assert montezuma_revenge.remember(cell, at(*now), state) == cell  # so a stored cell can be checked
    assert seen == [(2, 201), (2, 202), (2, 201), (2, 200), (3, 300), (3, 300), (4, 400), (4, 401), (4, 400)]
    assert cell["time_left"] == 5
    assert montezuma_revenge.remember(at(1, 15, 0), at(1, 15, 0), state) == at(1, 15, 0)  # as release 1 stored it


def test_pitfall_knows_jumps_and_the_tunnel():
    cells = cells_along("pitfall", pitfall.cell, [NOOP, NOOP, FIRE, NOOP, *[RIGHT] * 60])
    assert cells[1]["floor"] == cells[1]["progress"] == 0
    assert cells[3] is None
    assert cells[-1]["floor"] == 1  # walking right falls down the ladder's hole


def test_boxes_are_averaged_then_quantised():
    screen = np.array([[0, 0, 255, 255], [0, 252, 255, 255], [64, 64, 128, 128], [64, 64, 128, 124]], np.uint8)
    # The means are 63, 255, 64 and 127, and each of four levels spans 64.
    assert BoxGrid(Resolution(2, 2, 4), screen.shape).shrink(integral_image(screen)).tolist() == [0, 3, 1, 1]


def test_the_tuning_objective():
    assert objective([5, 5], 2) == pytest.approx(1)
    assert objective([5, 5], 1) == pytest.approx(1 / math.sqrt(2))
    assert objective([3, 1], 2) == pytest.approx(0.811278)  # the entropy of (3/4, 1/4), in bits
    assert objective([10], 2) == 0


def test_tuning_finds_a_resolution_that_tells_screens_apart(monkeypatch):
    monkeypatch.setattr("goexplore.cells.downscale._PAPERS_PROPOSALS", 300)
    screens = np.zeros((16, 210, 160), np.uint8)
    for number, screen in enumerate(screens):
        screen[100:120, number * 10 : number * 10 + 10] = 255
    found = tune_as_published(list(screens), 0.5, np.random.default_rng(0))
    pictures = {BoxGrid(found, (210, 160)).shrink(integral_image(screen)).tobytes() for screen in screens}
    assert 6 <= len(pictures) <= 10


def test_the_papers_tuning_tries_3000_different_sizes_up_to_a_pixel_short_of_the_screen(monkeypatch):
    tried = []
    monkeypatch.setattr(Sample, "quality", lambda sample, size, to_beat=0: tried.append(size) or sum(size))
    found = tune_as_published([np.zeros((210, 160), np.uint8)], 0.125, np.random.default_rng(0))
    assert len(tried) == len(set(tried)) == 3000
    assert (*np.min(tried, axis=0), *np.max(tried, axis=0)) == (1, 1, 2, 159, 209, 255)
    assert sum(found) == max(map(sum, tried))


def test_a_size_is_given_up_only_once_it_cannot_win():
    sample = Sample([np.full((210, 160), grey, np.uint8) for grey in range(128)], 0.125)
    # 64 cells for a target of 16 can score 1/2 at the most. All 128 score 1/sqrt(8).
    assert sample.quality(Resolution(1, 1, 256), to_beat=0.5) == pytest.approx(8**-0.5)
    assert sample.quality(Resolution(1, 1, 256), to_beat=0.51) == 0


def describe(features):
    cells = FeatureCells(lambda state: features)
    return cells.describe(cells.identify(None), None)


def test_equal_features_have_one_key_however_they_are_typed():
    assert (
        describe({"a": 1, "b": 2}).key == describe({"b": np.uint8(2), "a": True}).key != describe({"a": 2, "b": 1}).key
    )


@pytest.mark.parametrize("features", [(1, 2), {"x": [1]}, {"x": math.nan}, {"level": "one"}])
def test_unusable_features_are_named(features):
    with pytest.raises(GoExploreError, match="cell f"):
        describe(features)


def test_pitfall_is_over_once_its_clock_has_wrapped():
    ram = bytearray(Atari("pitfall").ram)
    assert (ram[pitfall.MINUTES_LEFT], pitfall.cell(SimpleNamespace(ram=ram))["room"]) == (0x20, 196)
    ram[pitfall.MINUTES_LEFT] = 0x99
    assert pitfall.cell(SimpleNamespace(ram=ram)) is DYING
