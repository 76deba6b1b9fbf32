"""Mistakes in environments. `check` and the jobs say the same of each, in a line or two."""

import json
import subprocess
import sys

import pytest

import goexplore
from goexplore import registry
from goexplore.envs.checks import examine, what_seeds_change
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Survey
from goexplore.envs.spec import EnvSpec
from goexplore.errors import is_users_file

pytestmark = pytest.mark.usefixtures("workers_in_process", "short_checks")


def seeing(space, observation):
    return f"def make(): return gymnasium.wrappers.TransformObservation(Lane(), lambda x: {observation}, {space})"


def stepping(result):
    return f"class make(Lane):\n def step(self, a):\n  x, reward, done, late, info = super().step(a)\n  return {result}"


MISTAKES = {
    stepping("x, reward, done, info"): "five values",
    stepping("x, reward, done, info")
    + "\nold = make\nmake = lambda: gymnasium.wrappers.TimeLimit(old(), 9)": "five values",
    stepping("x, None, done, late, info"): "one number as its reward",
    stepping("x, np.ones(2), done, late, info"): "one number as its reward",
    stepping("x, 1e308, done, late, info"): "Keep each reward within",
    stepping("sys.exit(0)"): "called sys.exit(0), at ",
    "class make(Lane):\n def reset(self): return 0": "seed=None",
    "class make(Lane):\n def reset(self, seed=None, options=None): return 0": "(observation, info)",
    "class make(Lane):\n def reset(self, seed=None, options=None): return np.zeros(2)": "(observation, info)",
    "class make(Lane):\n action_space = 2": "needs an action_space",
    "class make(Lane):\n action_space = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)])": "all discrete or all",
    "class Env: __module__ = 'gym.core'\nclass make(Env): pass": "old `gym` package",
    "class make:\n step = reset = print": "may follow the old Gym API",
    "import gym": "old `gym` package",
    "def make(): return gymnasium.make_vec('CartPole-v1', 2)": "a single one",
    "def make(): return gymnasium.wrappers.NormalizeObservation(gymnasium.make('Acrobot-v1'))": "NormalizeObservation",
    "def make(): return gymnasium.wrappers.NormalizeReward(Lane())": "NormalizeReward remembers",
    "def mak(): pass": "Choose from Lane, Maze, mak",
    "import archive": "own module `archive`",
    seeing("spaces.Discrete(9)", "x / 2"): "holds 0.5, but its space is of whole numbers",
    seeing("spaces.Box(-9, 999, (1,), np.int64)", "[x / 2]"): "holds 0.5",
    seeing("spaces.Box(0, 9, (2,))", "np.float32([x])"): "has shape (1,), and its space (2,)",
    seeing("spaces.Box(0, 255, (3, 30, 40), np.uint8)", "np.zeros((30, 40, 3))"): "has shape (30, 40, 3)",
    seeing("spaces.Dict(x=spaces.Discrete(9))", "{'y': x}"): "has the keys ['y']",
    seeing("spaces.Dict(x=spaces.Discrete(9))", "x"): "has a part ['x']",
    seeing("spaces.Discrete(9)", "{'x': x}"): "should hold numbers",
    seeing("spaces.Discrete(9)", "np.random.default_rng().integers(9)"): "no seed controls",
    """
class make(Lane):
    def reset(self, **options):
        self.dice = np.random.default_rng()
        return super().reset(**options)

    def step(self, action):
        return super().step(self.dice.integers(2))
""": "the generator in self.dice",
}


@pytest.mark.parametrize(("code", "cause"), MISTAKES.items(), ids=MISTAKES.values())
def test_a_mistake_is_named(code, cause, source, command, refusal, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gym", None)  # as if it were not installed
    env = f"{source(code)}:make"
    (tmp_path / "archive.py").touch()
    message = refusal("run", env, "--frames", 1, "--out", tmp_path / "run")
    assert cause in message and not (tmp_path / "run").exists()
    checked = command("check", env, "--json")
    assert (checked.exit_code, cause in json.loads(checked.stdout)["problem"]) == (1, True)


NOTICES = {
    seeing("spaces.Box(0, 2, (1,))", "np.float32([x])"): "holds 3, outside",
    seeing("spaces.Dict(x=spaces.Discrete(9))", "{'x': x, 'y': 0}"): "the key 'y'",
    stepping("x, reward, done, late, {'action_mask': [1, 1, 1]}"): "does not fit 2 actions",
    "class make(Lane):\n action_space = spaces.Box(-np.inf, np.inf)": "only from -1 to 1",
}


@pytest.mark.parametrize(("code", "notice"), NOTICES.items(), ids=NOTICES.values())
def test_what_can_be_worked_with_gets_a_notice(code, notice, source, tmp_path):
    with pytest.warns(UserWarning, match=notice):
        goexplore.run(f"{source(code)}:make", out=tmp_path / "run", frames=1)


def test_cells_of_ones_own_need_no_true_space_but_a_policy_does(source, refusal, tmp_path):
    env = f"{source(seeing('spaces.Discrete(9)', 'x / 2'))}:make"
    with pytest.warns(UserWarning, match="No policy can be trained"):
        goexplore.run(env, cells=lambda state: {"x": state.env.x}, out=tmp_path / "run", frames=1)
    assert "whole numbers" in refusal("train", env, "--out", tmp_path / "alone")


def test_an_observation_that_goes_wrong_late_is_refused_too(source, tmp_path):
    file = source(
        "class make(Maze):\n def step(self, a):\n  x, *rest = super().step(a)\n  return x + (x > 20) / 2, *rest"
    )
    with pytest.raises(goexplore.GoExploreError, match=r"holds 21\.5"):
        goexplore.run(f"{file}:make", out=tmp_path / "run", frames="50k")


def test_a_value_that_leaves_its_space_late_gets_a_warning(source, tmp_path):
    with pytest.warns(UserWarning, match="leaves its space"):
        goexplore.run(
            f"{source('class make(Maze): observation_space = spaces.Discrete(20)')}:make",
            out=tmp_path / "run",
            until="score=1",
        )


def test_check_says_what_a_job_would_meet(command):
    found = goexplore.check("MiniGrid-DoorKey-5x5-v0", cells=lambda state: {"x": state.env.agent_pos[0]})
    facts = "problem", "repeats", "restoring", "seeds_change", "features", "refusals"
    assert [found[name] for name in facts] == [None, True, "copy", "layout", {"x": 1}, {}]
    assert found["notices"] == []
    assert min(found[name] for name in ("snapshot_bytes", "snapshot_seconds", "steps_per_second", "cells_seen")) > 0
    assert [goexplore.check(env)["seeds_change"] for env in ("CartPole-v1", "FrozenLake-v1")] == ["numbers", "nothing"]
    assert "room=1" in command("check", "montezuma_revenge").stdout


@pytest.mark.parametrize(("typed", "stored"), [("no", False), ("Off", False), ("YES", True), ("False", False)])
def test_an_argument_takes_the_type_of_its_default(typed, stored, command, tmp_path):
    settings = "--set", f"env.is_slippery={typed}", "--set", "env.max_episode_steps=1k"
    command("run", "FrozenLake-v1", *settings, "--frames", 1, "--out", tmp_path)
    assert goexplore.inspect(tmp_path)["settings"]["env"] == {"is_slippery": stored, "max_episode_steps": 1000}


def test_a_bad_argument_is_named(source, refusal):
    assert "takes true or false" in refusal("run", "FrozenLake-v1", "--set", "env.is_slippery=flase")
    assert "with env.map_name='9x9'" in refusal("run", "FrozenLake-v1", "--set", "env.map_name=9x9")
    assert "env.colour='red'" in refusal("run", "MiniGrid-Empty-5x5-v0", "--set", "env.colour=red")
    found = goexplore.check(f"{source('def make(**options): return Lane()')}:make", settings={"env.wet": "no"})
    assert "takes as true" in found["notices"][0]


def test_an_older_id_of_a_game_is_pointed_to_v5(refusal):
    assert "Use ALE/Pong-v5" in refusal("run", "PongDeterministic-v4")
    assert "Use ALE/Pong-v5" in refusal("run", "ALE/Pong-v4")
    notices = []
    examine(EnvSpec.of("PongNoFrameskip-v4"), notices.append, returns=False)
    assert "Use ALE/Pong-v5" in notices[-1]


def test_a_scripts_own_archive_py_is_named(tmp_path):
    (tmp_path / "archive.py").touch()
    line = [sys.executable, "-c", "import goexplore; goexplore.run('pong')"]
    assert (
        "own module `archive`. Rename it" in subprocess.run(line, cwd=tmp_path, capture_output=True, text=True).stderr
    )


def test_what_a_users_code_prints_stays_out_of_the_results(source, spawn):
    noisy = "print('at import')\nclass make(Lane):\n def close(self): os.write(1, b'from C'); os.system('echo child')"
    results, errors = spawn("check", f"{source(noisy)}:make", "--json").communicate()
    assert json.loads(results)["repeats"] and all(text in errors for text in ("at import", "from C", "child"))


AVERAGING = """
    class Centred(gymnasium.RewardWrapper):
        mean = 0

        def reward(self, reward):
            self.mean += (reward + 1 - self.mean) / 100
            return reward - self.mean

    def make():
        return gymnasium.wrappers.RecordEpisodeStatistics(Centred(Lane()))
"""
INSIDE = """
    class make(Lane):
        def __init__(self):
            self.inner = gymnasium.wrappers.NormalizeReward(Lane())
"""


@pytest.mark.parametrize("flags", [("train",), ("run", "--return", "policy"), ("solve",)], ids=" ".join)
@pytest.mark.parametrize(
    ("code", "wrapper"),
    [
        ("def make(): return gymnasium.wrappers.NormalizeReward(Lane())", "NormalizeReward"),
        ("def make(): return gymnasium.wrappers.NormalizeObservation(gymnasium.make('Acrobot-v1'))", "NormalizeObs"),
        (AVERAGING, "Centred"),
        (INSIDE, "NormalizeReward"),
    ],
    ids=["rewards", "observations", "a user's own", "in an attribute"],
)
def test_nothing_trains_under_a_wrapper_that_remembers(code, wrapper, flags, source, refusal, tmp_path):
    message = refusal(flags[0], f"{source(code)}:make", *flags[1:], "--frames", 1, "--out", tmp_path / "job")
    assert f"cannot be used: {wrapper}" in message and "Remove it" in message


def test_a_wrapper_that_only_adds_noise_is_not_taken_for_one(source):
    code = "def make(): return gymnasium.wrappers.TransformReward(Lane(), lambda r: r + time.perf_counter())"
    with registry.trusting(True):
        assert examine(EnvSpec.of(f"{source(code)}:make"), print, returns=False).controls.size == 2


@pytest.mark.parametrize("draw", ["random.randrange(4)", "np.random.randint(4)", "self.action_space.sample()"])
def test_a_layout_is_one_whichever_generator_draws_it(draw, source):
    code = f"""
        class make(Lane):
            def reset(self, **options):
                super().reset(**options)
                self.x = int({draw})
                return self.x, {{}}
    """
    with registry.trusting(True):
        simulator = GymSimulator(EnvSpec.of(f"{source(code)}:make"))
    explored, parts = simulator.observation, Survey(simulator).parts
    assert what_seeds_change(simulator, parts) == "layout"
    for chance in range(20):  # as in training on the explored seed
        simulator.reset(chance=chance)
        assert simulator.observation == explored


def test_a_package_in_another_folder_is_not_the_users(tmp_path, monkeypatch):
    (tmp_path / "lib-1.dist-info").mkdir()
    (tmp_path / "lib-1.dist-info" / "RECORD").write_text("lib/core.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert [is_users_file(str(tmp_path / name)) for name in ("lib/core.py", "mine.py")] == [False, True]


ONLY_ONCE = """
    class make(Lane):
        is_open = False

        def __init__(self):
            assert not make.is_open
            make.is_open = True

        def close(self):
            make.is_open = False
"""
TRAINERS = {"solve", "train", "robustify", "run --return policy"}


@pytest.mark.parametrize(
    ("code", "commands", "cause"),
    [
        ("make = Lane", set(), ""),
        ("class make(Lane):\n action_space = spaces.Discrete(10_001)", TRAINERS, "10,001 actions"),
        (seeing("spaces.Text(9)", "str(x)"), set(), ""),
        (ONLY_ONCE, {"run --return policy"}, "num_envs=1"),
        (AVERAGING, TRAINERS, "Centred remembers"),
        (seeing("spaces.Box(0, 9)", "[time.perf_counter() % 9]"), {"run", "solve", "robustify"}, "no seed controls"),
    ],
    ids=["sound", "many actions", "text", "only once", "remembering", "inexact"],
)
def test_check_names_each_command_that_would_refuse(code, commands, cause, source):
    refusals = goexplore.check(f"{source(code)}:make")["refusals"]
    assert set(refusals) == commands and all(cause in why for why in refusals.values())
