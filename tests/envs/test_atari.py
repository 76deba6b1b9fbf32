import random
from contextlib import nullcontext

import pytest

from goexplore import GoExploreError
from goexplore.envs.atari import Atari, unwrap_reward
from goexplore.envs.determinism import find_opening
from goexplore.envs.games import MULTIPLAYER_ONLY, find_game, games, make_stock
from goexplore.envs.spec import EnvSpec

SUSPECTS = ("miniature_golf", "tic_tac_toe_3d")


@pytest.mark.parametrize(
    "name", ["montezuma_revenge", "MontezumaRevenge", "ALE/MontezumaRevenge-v5", "Montezuma's Revenge"]
)
def test_names_of_a_game(name):
    assert find_game(name) == "montezuma_revenge"


@pytest.mark.parametrize("game", sorted(MULTIPLAYER_ONLY))
def test_games_that_would_end_the_process_are_refused(game):
    with pytest.raises(GoExploreError, match="needs two players"):
        Atari(game)


@pytest.mark.parametrize("game", sorted(set(games()) - set(SUSPECTS)))
def test_every_other_game_restores_exactly(game):
    assert find_opening(EnvSpec.of(game))[0] <= (game in ("qbert", "tetris"))  # some releases of ALE need a step first


@pytest.mark.parametrize("game", SUSPECTS)
def test_a_game_is_refused_just_if_this_ale_restores_it_inexactly(game):
    original, copy, rng = Atari(game), Atari(game), random.Random(0)
    steps = []
    for _ in range(1500):
        action = rng.randrange(original.controls.size)
        steps.append((original.snapshot(), action, original.step(action), original.ram))

    def differs(snapshot, action, outcome, ram):
        copy.restore(snapshot)
        return (copy.step(action), copy.ram) != (outcome, ram)

    is_inexact = any(differs(*step) for step in reversed(steps))
    with pytest.raises(GoExploreError, match="trajectories would not replay") if is_inexact else nullcontext():
        find_opening(EnvSpec.of(game))


def test_steps_match_stock_gymnasium():
    simulator, rng = Atari("ms_pacman"), random.Random(1)
    stock = make_stock("ms_pacman", repeat_action_probability=0.0)
    stock.reset(seed=0)
    for _ in range(200):
        action = rng.randrange(simulator.controls.size)
        screen, reward, *_ = stock.step(action)
        assert simulator.step(action)[0] == reward
        assert (simulator.rgb == screen).all()


def test_a_snapshot_brings_back_the_screen_in_another_emulator():
    original, copy = (Atari("montezuma_revenge", restores_screen=True) for _ in range(2))
    for _ in range(9):
        original.step(5)
    copy.restore(original.snapshot())
    assert (copy.grey == original.grey).all()
    assert len(original.snapshot()) < 400


def test_a_snapshot_of_another_game_is_not_restored():
    with pytest.raises(GoExploreError, match="damaged"):
        Atari("pong").restore(Atari("freeway").snapshot())


def test_a_score_counter_that_rolls_over_is_a_gain():
    assert [unwrap_reward(r) for r in (-999_000, -99_900, -100, 3000)] == [1000, 100, -100, 3000]
