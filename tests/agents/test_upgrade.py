"""What releases 1 and 2 stored of agents and policies."""

import pytest
import torch
from torch import nn

from archive.upgrade.agents import agent_settings, named_tensors, policy_spec
from goexplore import GoExploreError
from goexplore.agents.settings import AgentSettings
from goexplore.policies.policy import PolicySpec
from goexplore.training import checkpoint

STORED = {
    "learner": "ppo",
    "posterior": "none",
    "dueling": False,
    "two_heads": False,
    "normalise_bonus": False,
    "shift": 0,
    "optimism": 4.66,
    "confidence_scale": 0.02,
    "random_steps": 7,
    "epsilon_steps": 50_000,
}


@pytest.mark.parametrize(
    ("stored", "present"),
    [
        ({"agent": "noisy-a2c"}, {"agent": "noisy-a2c"}),
        ({"agent": "rnd", "bonus": "rnd", "learner": "dqn"}, {"agent": "dqn", "bonus": "rnd"}),
        ({"agent": "dqn", "learner": "ppo"}, {"agent": "ppo"}),
        ({"agent": "dqn", "learner": "dqn", "dueling": True}, {"agent": "dueling-dqn"}),
        ({"agent": "noisy-dueling", "learner": "dqn", "dueling": True}, {"agent": "noisy-dueling"}),
        ({"agent": "dqn", "learner": "dqn", "posterior": "flow"}, {"agent": "mnf-dqn", "epsilon_steps": 50_000}),
        ({"agent": "count", "two_heads": True}, {"agent": "count", "normalise_bonus": True}),
        ({"agent": "rnd", "normalise_bonus": True}, {"normalise_bonus": False}),  # Its network has one value.
        ({"agent": "ucrl", "learner": "ucrl"}, {"agent": "ucrl", "optimism": 0.02}),
        ({"agent": "sac", "learner": "sac", "shift": 5}, {"agent": "oac", "epsilon_steps": 7, "optimism": 4.66}),
    ],
)
def test_settings_that_have_gone_choose_the_agent_or_another_setting(stored, present):
    upgraded = agent_settings(STORED | stored)
    assert AgentSettings.of_stored(upgraded).model_dump().items() >= present.items()
    assert agent_settings(upgraded) == upgraded


def test_an_atari_policy_gets_the_published_protocol_and_its_demonstrations_score():
    senses = {"obs": "pixels", "max_pool": True}
    stored = {"env": "ALE/Venture-v5", "senses": senses, "action_count": 18, "target": 400, "flavour": {"mode": 0}}
    spec = PolicySpec.model_validate(
        policy_spec(stored | {"opening": 1, "design": {"learner": "ppo", "value_heads": 2}})
    )
    config = spec.eval_config
    assert (config.env_spec.id, config.env_spec.kwargs, config.env_spec.max_pool) == (stored["env"], {"mode": 0}, True)
    assert (config.controls.size, config.noise, config.opening) == (18, 0.25, 1)
    assert spec.success.demonstrated == 400
    assert spec.needs_state and spec.design.normalise_bonus
    assert policy_spec(spec.model_dump()) == spec.model_dump()


def test_a_belief_filters_eight_openings_are_repeated():
    tensors = named_tensors({"belief.openings": torch.arange(8)[:, None]})
    assert tensors["belief.openings"].flatten().tolist() == [number % 8 for number in range(31)]


def test_a_checkpoint_restores_the_parts_that_it_has_but_must_have_the_agent(tmp_path):
    saved, loaded = (nn.ModuleDict({name: nn.Linear(1, 1) for name in ("agent", other)}) for other in ("old", "new"))
    checkpoint.save(tmp_path, saved)
    checkpoint.Checkpoint(tmp_path).restore(loaded)
    assert loaded.agent.weight == saved.agent.weight
    del saved["agent"]
    checkpoint.save(tmp_path, saved)
    with pytest.raises(GoExploreError, match="does not fit"):
        checkpoint.Checkpoint(tmp_path).restore(loaded)
