import pytest

import goexplore
from goexplore.agents import settings as agent_settings
from goexplore.agents.settings import TrainSettings
from robustify.settings import RobustifySettings
from robustify.solving.settings import SolveSettings

CHAIN = "goexplore/Chain-4-v0"


def test_other_libraries_names_are_the_same_settings(command, refusal, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text("gamma = 0.1\nn_envs = 2\nent_coef = 0.3")
    usual = ("--set", "gamma=0.5", "--set", "num_steps=3", "--set", "clip_coef=0.4")
    command("train", CHAIN, "--frames", 1, "--config", config, *usual, "--out", tmp_path / "job")
    stored = {"gamma": 0.5, "num_envs": 2, "num_steps": 3, "ent_coef": 0.3, "clip_range": 0.4}
    assert goexplore.inspect(tmp_path / "job")["settings"].items() >= stored.items()
    assert "twice" in refusal("train", CHAIN, "--set", "num_envs=5", "--set", "n_envs=6")
    assert "Unknown setting 'discount'" in refusal("train", CHAIN, "--set", "discount=0.6")
    assert "gamma cannot be 2" in refusal("train", CHAIN, "--set", "gamma=2")
    assert "Did you mean ent_coef" in refusal("train", CHAIN, "--set", "ent_coeff=2")


@pytest.mark.parametrize(
    ("values", "ignored"),
    [
        ({"agent": "ppo", "epsilon": 0.5, "gamma": 0.9, "clip_range": 0.1}, ["epsilon"]),
        ({"agent": "dqn", "epsilon": 0.5, "ent_coef": 0, "members": 2}, ["ent_coef", "members"]),
        ({"agent": "bootstrapped-dqn", "members": 2, "bonus_weight": 1}, ["bonus_weight"]),
        ({"agent": "sac", "optimism": 1, "tau": 0.1}, ["optimism"]),
        ({"agent": "oac", "optimism": 1}, []),
        ({"agent": "count", "hash_bits": 8, "bonus_weight": 1}, ["hash_bits"]),
        ({"agent": "simhash", "bonus": "rnd", "hash_bits": 8}, ["hash_bits"]),
        ({"agent": "rnd", "bonus": "none", "bonus_weight": 1}, ["bonus_weight"]),
        ({"agent": "ucrl", "optimism": 1, "epsilon_steps": 1}, ["epsilon_steps"]),
    ],
)
def test_a_setting_that_the_agent_ignores_is_named(values, ignored):
    notices = TrainSettings.parse(values).notices(values)
    assert [each.partition(". ")[0] for each in notices] == [
        f"{values['agent']} ignores the setting {x}" for x in ignored
    ]


def test_the_notice_reaches_the_terminal_and_python(command, tmp_path):
    result = command("train", CHAIN, "--set", "epsilon=0.5", "--frames", 1, "--out", tmp_path / "a")
    assert (result.exit_code, result.stderr.count("ppo ignores the setting epsilon")) == (0, 1)
    with pytest.warns(UserWarning, match="count ignores the setting tau"):
        goexplore.run(CHAIN, explorer="count", frames=1, workers=0, settings={"agent.tau": 1}, out=tmp_path / "b")


def test_notices_are_for_settings_that_exist():
    assert set(" ".join(agent_settings._READ_BY).split()) <= {
        *RobustifySettings.model_fields,
        *SolveSettings.model_fields,
    }
