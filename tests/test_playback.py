import math

import gymnasium
import pytest
from gymnasium import spaces

from goexplore.envs.simulator import make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.playback import RESET, index_path, nearest_visit, play, play_all, without_loops


class Stairs(gymnasium.Env):
    """Each action climbs that many steps and pays as much. The top is at 4, and the second step masks action 2."""

    observation_space = spaces.Discrete(6)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height = 0
        return 0, {}

    def step(self, action):
        self.height += int(action)
        return self.height, float(action), self.height >= 4, False, {}

    def action_masks(self):
        return [True, True, self.height != 2]


@pytest.fixture
def stairs():
    return make_simulator(EnvSpec.of(Stairs))


def test_a_replay_stops_where_the_episode_ends(stairs):
    assert list(play(stairs, [1, 2, 1, 1])) == [(1, 1, 1, False), (2, 2, 3, False), (1, 1, 4, True)]


def test_a_replay_starts_from_the_present_state_a_snapshot_or_a_reset(stairs):
    play_all(stairs, [1])
    snapshot = stairs.snapshot()
    for start, height in [(None, 2), (None, 3), (snapshot, 2), (RESET, 1)]:
        assert (play_all(stairs, [1], start), stairs.observation) == (1, height)
    assert (play_all(stairs, [], RESET), stairs.observation) == (0, 0)


def test_a_masked_action_is_played_only_if_masks_need_not_be_obeyed(stairs):
    assert (play_all(stairs, [2, 2, 1], obey_masks=True), stairs.observation) == (-math.inf, 2)
    assert play_all(stairs, [2, 2, 1], RESET) == 4


def test_the_nearest_visit_within_the_look_ahead_counts_and_a_tie_goes_onwards():
    visits = index_path("abcba")["b"]
    assert [nearest_visit(visits, position) for position in (0, 2, 9)] == [1, 3, 3]
    assert [nearest_visit(visits, position, look_ahead=0) for position in (0, 2)] == [None, 1]


def test_a_loop_is_left_out_unless_it_wins_points():
    assert without_loops("abcbd", [0, -1, 0, 0]) == [0, 3, 4]
    assert without_loops("abcbd", [0, 1, 0, 0]) == [0, 1, 2, 3, 4]
