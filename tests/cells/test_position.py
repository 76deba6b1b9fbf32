import pytest

import goexplore
from archive.reader import open_reader
from goexplore.cells.downscale import ATOM_RESOLUTION, DownscaledCells
from goexplore.cells.ram import find_hidden_player
from goexplore.envs.atari import Atari

pytestmark = pytest.mark.usefixtures("workers_in_process")

VENTURE_X, VENTURE_Y, ROOM_X, ROOM_Y = 85, 26, 79, 20


def test_ventures_dot_is_found_in_ram():
    assert [axis.byte for axis in find_hidden_player(Atari("venture"))] == [VENTURE_X, VENTURE_Y]


def test_a_player_whom_the_screen_shows_is_left_to_it():
    assert find_hidden_player(Atari("berzerk")) is None


def test_a_game_without_four_directions_has_no_axes():
    assert find_hidden_player(Atari("freeway")) is None


def test_a_hidden_players_move_is_a_new_cell_and_a_new_atom():
    game = Atari("venture")
    axes = find_hidden_player(game)
    game.reset()
    for _ in range(60):
        game.step(0)
    start, seen = game.snapshot(), {(): [], axes: []}
    for direction in ("LEFT", "RIGHT"):
        game.restore(start)
        for _ in range(6):
            game.step(game.action_names.index(direction))
        for known, descriptions in seen.items():
            cells = DownscaledCells(ATOM_RESOLUTION, game.grey.shape, player_axes=known)
            descriptions.append(cells.describe(cells.identify(game), game))
    left, right = seen[()]
    assert left == right
    left, right = seen[axes]
    assert left.key != right.key
    assert (left.atoms ^ right.atoms).bit_count() == 2


@pytest.mark.slow
def test_a_search_of_venture_finds_the_position_in_a_room_too(tmp_path):
    run = goexplore.run("venture", out=tmp_path, frames="60k", workers=2, settings={"seed": 100})
    goexplore.resume(run, frames="110k", workers=1)
    with open_reader(run) as reader:
        assert [byte for byte, _ in reader.job.counters["player_axes"]] == [VENTURE_X, VENTURE_Y, ROOM_X, ROOM_Y]
    assert goexplore.inspect(run)["best_score"] >= 200
    assert goexplore.verify(run, sample=20)["mismatches"] == []
