from goexplore.cells.downscale import DETAIL_RESOLUTION, DownscaledCells
from goexplore.cells.steering import find_hidden_player
from goexplore.envs.atari import Atari

VENTURE_X, VENTURE_Y = 85, 26


def test_ventures_dot_is_found_in_ram():
    assert [axis.byte for axis in find_hidden_player(Atari("venture"))] == [VENTURE_X, VENTURE_Y]


def test_a_player_whom_the_screen_shows_is_left_to_it():
    assert find_hidden_player(Atari("berzerk")) is None


def test_a_game_without_four_directions_has_no_axes():
    assert find_hidden_player(Atari("freeway")) is None


def test_a_hidden_players_move_is_a_new_cell_and_a_new_detail():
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
            cells = DownscaledCells(DETAIL_RESOLUTION, game.grey.shape, player_axes=known)
            descriptions.append(cells.describe(cells.identify(game), game))
    left, right = seen[()]
    assert left == right
    left, right = seen[axes]
    assert left.key != right.key
    assert (left.details ^ right.details).bit_count() == 2
