import json
from importlib.metadata import EntryPoint

import pytest

import goexplore
from goexplore import GoExploreError, registry
from goexplore.agents.agent import check_fit
from goexplore.agents.catalogue import is_agent
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces

VECTORS = Spaces("vector", (1, 4), 2)


@pytest.mark.parametrize(
    ("values", "spaces", "role", "cause"),
    [
        ({"agent": "oac"}, VECTORS, "alone", "oac needs continuous actions"),
        ({"agent": "bbq"}, VECTORS._replace(is_continuous=True), "alone", "bbq needs discrete actions"),
        ({"agent": "sac", "bonus": "rnd"}, VECTORS, "explorer", "sac needs continuous"),
        ({"agent": "psrl"}, VECTORS, "robustifier", "cannot be the robustifier"),
        ({"agent": "rlsvi"}, Spaces("ram", (2, 128), 18), "explorer", "needs vector observations"),
        ({"agent": "rlsvi"}, Spaces("vector", (1, 5000), 2), "alone", "at most 4,096 features"),
        ({"agent": "ucrl", "table_size": 3}, VECTORS._replace(categories=4), "alone", "has 4 states"),
        ({"agent": "bbq", "learner": "ppo"}, VECTORS, "alone", "Unknown setting 'learner'"),
        ({"agent": "bootstrapped-dqn", "noise": "factorised"}, VECTORS, "alone", "without a posterior"),
    ],
)
def test_a_misfit_is_explained(values, spaces, role, cause):
    with pytest.raises(GoExploreError, match=cause):
        check_fit(AgentSettings.parse(values), spaces, role)


def test_the_list_shows_roles_and_spaces(command):
    rows = json.loads(command("list", "agents", "--json").stdout)
    fits = {row["name"]: (row["roles"], row["actions"], row["observations"]) for row in rows}
    assert fits["psrl"] == ("explorer, alone", "discrete", "vector")
    assert fits["cts"] == ("explorer, robustifier, alone", "discrete, continuous", "pixels")


@pytest.mark.parametrize(("home", "cause"), [("json:loads", "subclass of Bonus"), ("json:Missing", "Cannot load")])
def test_another_packages_agent_must_load_to_a_bonus(home, cause, monkeypatch):
    assert not is_agent("My_Own")
    monkeypatch.setattr(registry, "installed", lambda kind: {"My_Own": EntryPoint("My_Own", home, kind)})
    assert is_agent("My_Own")
    with pytest.raises(GoExploreError, match=cause):
        check_fit(AgentSettings.parse({"agent": "My_Own"}), VECTORS, "alone")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def Own(): pass", "subclass of Bonus"),
        ("class Own(Bonus): pass", "its own `visit`"),
        ("class Own(Bonus): visit = lambda *_: [1, 1]", "tensor of 2 finite numbers"),
        ("class Own(Bonus): visit = lambda *_: torch.ones(3)", "tensor of 2 finite numbers"),
        ("class Own(Bonus): visit = lambda *_: torch.ones(2) / 0", "tensor of 2 finite numbers"),
        ("class Own(Bonus): compute = lambda *_: torch.ones(3)", "tensor of 2 finite numbers"),
    ],
)
def test_a_faulty_bonus_in_a_file_is_explained(source, cause, tmp_path):
    file = tmp_path / "own.py"
    file.write_text(f"import torch\nfrom goexplore.agents.bonuses.base import Bonus\n{source}")
    settings = {"bonus": f"{file}:Own", "num_envs": 1, "num_steps": 2}
    with pytest.raises(GoExploreError, match=cause):
        goexplore.train("goexplore/Chain-4-v0", out=tmp_path / "job", frames=1, workers=0, settings=settings)
