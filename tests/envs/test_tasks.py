import subprocess
import sys
from itertools import product

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import goexplore  # noqa: F401 (it registers the tasks)


def play(env, actions):
    env.reset(seed=0)
    steps = [env.step(action) for action in actions]
    assert [terminated or truncated for _, _, terminated, truncated, _ in steps] == [False] * (len(steps) - 1) + [True]
    return sum(step[1] for step in steps)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["DeepSea-2", "DeepSea-12", "Chain-2", "Chain-256", "Maze-1", "NoisyMaze-9", "TwoArms"]
)
def test_gymnasiums_checker_passes(name):
    check_env(gymnasium.make(f"goexplore/{name}-v0", render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("imports", ["goexplore, gymnasium", "gymnasium, goexplore"])
def test_the_order_of_imports_does_not_matter(imports):
    code = f"import {imports}; print(gymnasium.make('goexplore/Chain-7-v0').observation_space.shape)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(7,)\n"


def test_one_way_through_the_deep_sea_pays_and_it_is_not_one_action_held():
    env = gymnasium.make("goexplore/DeepSea-6-v0")
    scores = {actions: play(env, actions) for actions in product((0, 1), repeat=6)}
    [(best, score)] = [each for each in scores.items() if each[1] > 0]
    assert score == pytest.approx(0.99)
    assert set(best) == {0, 1}
    assert min(scores.values()) == pytest.approx(-0.01 * 5 / 6)


def test_the_chain_pays_ten_at_its_far_end():
    env = gymnasium.make("goexplore/Chain-20-v0")
    assert (play(env, [1] * 29), play(env, [0] * 29)) == (10, pytest.approx(0.029))


@pytest.mark.parametrize("layout", range(1, 10))
def test_a_mazes_goal_is_twenty_steps_away(layout):
    env, ways = gymnasium.make(f"goexplore/Maze-{layout}-v0").unwrapped, {(0, 0): []}
    env.reset()
    queue = [(0, 0)]
    for tile, action in ((tile, action) for tile in queue for action in range(4)):
        env.position = tile
        env.step(action)
        if env.position not in ways:
            ways[env.position] = [*ways[tile], action]
            queue.append(env.position)
    assert (len(ways), len(ways[env.goal]), play(env, ways[env.goal])) == (55, 20, 1)


def test_noise_covers_two_fifths_of_the_image_and_none_of_the_maze():
    plain, noisy = (gymnasium.make(f"goexplore/{name}-1-v0") for name in ("Maze", "NoisyMaze"))
    clean = plain.reset()[0]
    differs = np.any([noisy.reset(seed=seed)[0] != clean for seed in range(3)], axis=0)
    assert differs.mean() == pytest.approx(0.4, abs=0.01)
    assert not clean[differs].any()


def test_the_two_arms_meet_only_at_the_start_and_pay_nothing():
    env = gymnasium.make("goexplore/TwoArms-v0").unwrapped
    assert sorted(env.depths.values()) == list(range(-71, 72))
    assert (play(env, [1] * 120), env.depths[env.position]) == (0, 11)
    for tile, depth in env.depths.items():
        reached = set()
        for action in range(4):
            env.position = tile
            assert env.step(action)[1] == 0
            reached.add(env.depths[env.position])
        assert reached == {max(depth - 1, -71), depth, min(depth + 1, 71)}
