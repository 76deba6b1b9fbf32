from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import goexplore
from archive.schema import StoredActions
from archive.trajectories import as_actions, checksum
from goexplore import GoExploreError
from goexplore.cells.catalogue import observation_cells
from goexplore.cells.downscale import Resolution
from goexplore.cells.observation import ObservationCells
from goexplore.envs.checks import what_seeds_change
from goexplore.envs.controls import Controls
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Part, Survey, automatic_bins
from goexplore.envs.spec import EnvSpec
from goexplore.policies.preprocessing import Preprocessor


def parts_of(space):
    class Random(gymnasium.Env):
        observation_space, action_space = space, spaces.Discrete(2)

        def reset(self, seed=None, options=None):
            space.seed(0)
            return space.sample(), {}

        def step(self, action):
            return space.sample(), 0, False, False, {}

    return Survey(GymSimulator(EnvSpec.of(Random))).parts


def features(parts, observation, bins=4):
    cells, state = ObservationCells(parts, bins, Resolution(4, 4, 2)), SimpleNamespace(observation=observation)
    return cells.describe(cells.identify(state), state)


def test_several_discrete_parts_count_as_their_combinations():
    controls = Controls.of_space(spaces.MultiDiscrete([2, 3], start=[0, -1]))
    assert (controls.size, controls.to_env(5).tolist(), controls.from_env([1, -1])) == (6, [1, 1], 3)
    assert Controls.of_space(spaces.Discrete(3, start=-1)).to_env(0) == -1
    for wrong in ([2, 0], [0], [0.5, 0], "up"):
        with pytest.raises(ValueError):
            controls.from_env(wrong)


def test_continuous_actions_span_their_range():
    controls = Controls.of_space(spaces.Box(np.float32([0, -np.inf]), np.float32([10, np.inf])))
    assert controls.from_agent(np.array([-0.5, 7])) == (2.5, 1)
    assert controls.to_agent((2.5, 1)).tolist() == [-0.5, 1]


@pytest.mark.parametrize("actions", [[], [0, 254], [255, 1], [1, 70_000], [(0.1, -2.0), (1.0, 3.5)]])
def test_actions_are_stored_whole_and_their_checksum_ignores_cuts(actions):
    column = StoredActions()
    assert list(column.process_result_value(column.process_bind_param(as_actions(actions), None), None)) == actions
    assert checksum(as_actions(actions[1:]), checksum(as_actions(actions[:1]), 0)) == checksum(as_actions(actions), 0)


def test_bounded_numbers_fall_in_equal_bins():
    parts = parts_of(spaces.Box(np.float32([0, -8]), np.float32([1, 8])))
    assert [features(parts, each).features for each in ([0, 8], [0.3, -0.1])] == [
        '{"obs0":0,"obs1":3}',
        '{"obs0":1,"obs1":1}',
    ]
    assert [automatic_bins([Part(kind="numbers", shape=(size,))]) for size in (1, 4, 6, 100)] == [24, 8, 4, 3]


def test_bins_of_unbounded_numbers_widen_with_distance():
    [measured] = parts_of(spaces.Box(-np.inf, np.inf, (1,)))  # its samples are standard normal
    assert (measured.centre, measured.scale) == (pytest.approx([0], abs=0.1), pytest.approx([1], abs=0.1))
    part = measured.model_copy(update={"centre": (0,), "scale": (1,)})
    bins = [features([part], [x]).features for x in (-2, 0.1, 2, 1e3, 1e6)]  # 2 + asinh x, rounded down
    assert bins == [f'{{"obs":{number}}}' for number in (0, 2, 3, 9, 16)]
    with pytest.raises(GoExploreError, match="not finite"):
        features([part], [np.nan])


def test_a_dictionary_names_its_features_and_all_of_it_decides_the_cell():
    image = spaces.Box(0, 255, (32, 32, 3), np.uint8)
    parts = parts_of(spaces.Dict(door=spaces.Discrete(3), eye=image, note=spaces.Text(5), pack=spaces.MultiBinary(2)))
    dark = {"door": 2, "eye": np.zeros(image.shape, np.uint8), "note": "hi", "pack": [1, 0]}
    assert features(parts, dark).features == '{"door":2,"note":"hi","pack0":1,"pack1":0}'
    same, other = (features(parts, dark | {"eye": dark["eye"] + grey}).key for grey in (100, 200))
    assert features(parts, dark).key == same != other


@pytest.mark.parametrize(
    ("space", "obs", "stack_shape"),
    [
        (spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))]), "vector", (1, 5)),
        (spaces.Dict(grid=spaces.Box(0, 255, (3, 3), np.uint8), way=spaces.Discrete(4)), "ram", (2, 10)),
        (spaces.Dict(eye=spaces.Box(0, 255, (30, 40), np.uint8), note=spaces.Text(3)), "ram", (1, 32 * 40 + 256)),
        (spaces.Dict(eye=spaces.Box(0, 255, (30, 40), np.uint8), way=spaces.Discrete(4)), "ram", (1, 32 * 40 + 1)),
    ],
)
def test_a_policy_sees_one_observation_as_it_sees_a_batch(space, obs, stack_shape):
    preprocessor, one = Preprocessor.of_parts(parts_of(space)), space.sample()
    batch = gymnasium.vector.utils.concatenate(space, [one] * 2, gymnasium.vector.utils.create_empty_array(space, 2))
    ([given], is_batch), (batched, are_batch) = preprocessor.unbatch(one), preprocessor.unbatch(batch)
    single, both = preprocessor.frame(given), list(map(preprocessor.frame, batched))
    assert (preprocessor.obs, preprocessor.observe(single, 0).frames.shape, is_batch, are_batch) == (
        obs,
        stack_shape,
        False,
        True,
    )
    assert np.array_equal(both, [single] * 2)


@pytest.mark.parametrize(
    ("shape", "grid"), [((5, 6), (0, 5, 6, 1)), ((10, 10, 7), (0, 10, 10, 7)), ((4, 6, 2), None), ((30,), None)]
)
def test_five_rows_and_columns_of_symbols_are_a_grid_whatever_its_channels(shape, grid):
    assert Preprocessor.of_parts(parts_of(spaces.Box(0, 1, shape, bool))).grid == grid


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_whole_numbers_are_exact_in_any_box(dtype):
    class Tiles(gymnasium.Env):
        observation_space, action_space = spaces.Box(-20, 20, (12,), dtype), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.step(0)[0], {}

        def step(self, action):
            return self.np_random.integers(-20, 21, 12).astype(dtype), 0, False, False, {}

    simulator = GymSimulator(EnvSpec.of(Tiles))
    [part] = Survey(simulator).parts
    cells = observation_cells([part])
    seen = {cells.identify(SimpleNamespace(observation=np.full(12, value))) for value in (0, 1, 2, 0.5, 0.6)}
    assert (len(seen), part.is_binned(0), what_seeds_change(simulator, (part,))) == (4, False, "layout")
    assert part.is_binned(3)  # whoever asks for bins gets them


def test_small_points_for_staying_in_place_do_not_hide_the_best_way(tmp_path):
    run = goexplore.run("goexplore/Chain-4-v0", out=tmp_path, until="score=10", frames="2k", workers=0)
    assert goexplore.inspect(run)["best_score"] == 10
