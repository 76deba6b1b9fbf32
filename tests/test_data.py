"""The demonstrations in data/ do what they claim, with nothing of goexplore involved."""

import json
from pathlib import Path

import ale_py
import gymnasium
import pytest

DEMONSTRATIONS = Path(__file__).parent.parent / "data/demonstrations"
MONTEZUMA_LEVEL = 57  # a byte of RAM, from 0

gymnasium.register_envs(ale_py)


@pytest.mark.parametrize(
    ("name", "is_achieved"),
    [
        ("montezuma_revenge_level_1", lambda score, ram: ram[MONTEZUMA_LEVEL] == 1),
        ("montezuma_revenge_wandering", lambda score, ram: score == 400),
        ("pitfall", lambda score, ram: score >= 20_000),
    ],
)
def test_a_demonstration_plays_in_stock_gymnasium(name, is_achieved):
    demonstration = json.loads((DEMONSTRATIONS / f"{name}.json").read_text())
    env = gymnasium.make(demonstration["env"], repeat_action_probability=0.0, obs_type="ram")
    env.reset(seed=0)
    rams, rewards, terminated, truncated, _ = zip(*map(env.step, demonstration["actions"]), strict=True)
    assert not any(terminated + truncated)
    assert sum(rewards) == demonstration["score"]
    assert is_achieved(sum(rewards), rams[-1])
