"""The demonstrations in data/ do what they claim, with nothing of goexplore involved."""

import json
from functools import cache
from pathlib import Path

import ale_py
import gymnasium
import numpy as np
import pytest

DEMONSTRATIONS = Path(__file__).parent.parent / "data/demonstrations"
MONTEZUMA_LEVEL, MONTEZUMA_ROOM, TREASURE_TIMER = 57, 3, 105  # bytes of RAM. Levels count from 0.
PITFALL_MINUTES = 88  # left, in decimal digits. By a bug they can wrap to 99.
BEGINNINGS = dict.fromkeys(
    ("montezuma_revenge_level_1_short", "montezuma_revenge_two_levels"), "montezuma_revenge_three_levels"
)

gymnasium.register_envs(ale_py)


@cache
def read(name):
    return json.loads((DEMONSTRATIONS / f"{name}.json").read_text())


@cache
def played(name):
    env = gymnasium.make(read(name)["env"], repeat_action_probability=0.0, obs_type="ram")
    env.reset(seed=0)
    rams, rewards, terminated, truncated, _ = zip(*map(env.step, read(name)["actions"]), strict=True)
    assert not any(terminated + truncated)
    return np.array(rams), np.array(rewards)


def play(name):
    """Its RAM and its reward at each step. One that is the beginning of another is played as part of that."""
    demonstration = read(name)
    whole = BEGINNINGS.get(name, name)
    steps = len(demonstration["actions"])
    assert read(whole)["env"] == demonstration["env"]
    assert read(whole)["actions"][:steps] == demonstration["actions"]
    rams, rewards = played(whole)
    assert rewards[:steps].sum() == demonstration["score"]
    return rams[:steps], rewards[:steps]


@pytest.mark.parametrize(
    ("name", "is_achieved"),
    [
        ("montezuma_revenge_level_1", lambda score, ram: ram[MONTEZUMA_LEVEL] == 1),
        ("montezuma_revenge_level_1_short", lambda score, ram: score == 20_500),
        ("montezuma_revenge_three_levels", lambda score, ram: score == 45_900 and ram[MONTEZUMA_LEVEL] == 2),
        ("montezuma_revenge_two_levels", lambda score, ram: score == 42_000 and ram[MONTEZUMA_LEVEL] == 2),
        ("montezuma_revenge_into_level_3", lambda score, ram: score == 46_700 and ram[MONTEZUMA_LEVEL] == 2),
        ("venture", lambda score, ram: score == 1_100),
        ("gravitar", lambda score, ram: score == 4_100),
        ("private_eye", lambda score, ram: score == 12_495),
        ("ms_pacman", lambda score, ram: score == 7_170),
        ("montezuma_revenge_general_level_1", lambda score, ram: score == 15_500),
        ("pitfall_seven_treasures", lambda score, ram: score == 26_364),
        ("montezuma_revenge_wandering", lambda score, ram: score == 400),
        ("montezuma_revenge_general", lambda score, ram: score == 29_500 and ram[MONTEZUMA_LEVEL] == 2),
        ("pitfall", lambda score, ram: score >= 70_000 and ram[PITFALL_MINUTES] <= 0x20),
    ],
)
def test_a_demonstration_plays_in_stock_gymnasium(name, is_achieved):
    rams, rewards = play(name)
    assert is_achieved(rewards.sum(), rams[-1])


def test_montezumas_best_finishes_fourteen_levels_without_the_treasure_room_bug():
    rams, rewards = play("montezuma_revenge")
    in_treasure_room = rams[:, MONTEZUMA_ROOM] == 15
    assert (in_treasure_room[:-1] & ~in_treasure_room[1:]).sum() >= 14
    assert not rewards[in_treasure_room & (rams[:, TREASURE_TIMER] == 255)].any()
    assert rewards.sum() >= 150_000
