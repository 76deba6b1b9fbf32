"""Environments that are right, but not plain."""

import json
import shutil
import subprocess
import sys
from itertools import repeat

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import goexplore
from goexplore import registry
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Survey
from goexplore.envs.spec import EnvSpec

pytestmark = pytest.mark.usefixtures("workers_in_process", "short_checks")

UP = 1  # in Freeway
QUICK = {"robustify.warm_up": 0, "robustify.num_envs": 1, "robustify.eval_episodes": 1}

SOLVABLE = {
    "a tuple of actions": """
        class make(Lane):
            action_space = spaces.Tuple([spaces.Discrete(2, start=4), spaces.MultiBinary(2)])
            def step(self, action):
                assert isinstance(action, tuple) and action in self.action_space
                return super().step(action[0] == 5 and action[1][1])
    """,
    "a dictionary of actions": """
        class make(Lane):
            action_space = spaces.Dict(push=spaces.Box(-1, 1), turn=spaces.Box(2, 3, (2,)))
            def step(self, action):
                assert action in self.action_space
                return super().step(action["push"][0] > 0)
    """,
    "arrays of one": """
        class make(Lane):
            def step(self, action):
                x, reward, done, late, info = super().step(action)
                return x, np.float32([reward]), np.array([done]), late, info
    """,
    "clipped actions": """
        class Heavy(Lane):
            action_space = spaces.Box(0, 5)
            def step(self, action):
                return super().step(action[0] > 2)
        def make(): return gymnasium.wrappers.ClipAction(Heavy())
    """,
    "loose bounds": """
        def make():
            return gymnasium.wrappers.TransformObservation(Maze(), lambda x: np.float32([x]), spaces.Box(-5e3, 5e3))
    """,
    "a memory of other episodes": """
        class make(Lane):
            wear = 0
            def step(self, action):
                self.wear += 1e-6
                x, reward, *rest = super().step(action)
                return x, reward * (1 + self.wear), *rest
    """,
    "a window": """
        class make(Lane):
            render_mode = "human"
            def step(self, action):
                assert self.render_mode != "human"
                return super().step(action)
    """,
}


@pytest.mark.parametrize("kind", SOLVABLE)
def test_it_goes_through_both_phases_and_a_demonstration(kind, source, tmp_path):
    env, run = f"{source(SOLVABLE[kind])}:make", tmp_path / "run"
    goexplore.run(env, out=run, until="score=1", frames="60k", robustify_frames=1, settings=QUICK)
    assert goexplore.inspect(run)["best_score"] >= 1
    assert goexplore.verify(run, trust=True)["mismatches"] == []
    demo = goexplore.export(run, tmp_path / "demo.json", trust=True)
    assert goexplore.export(demo, tmp_path / "again.json", trust=True).read_text() == demo.read_text()
    with registry.trusting(True):
        stock = EnvSpec.of(env).make()
    assert goexplore.load_policy(run).predict(stock.reset(seed=0)[0])[0] in stock.action_space


class Block(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 255, (40, 48, 3), np.uint8), spaces.Discrete(2)

    def look(self):
        image = np.zeros((40, 48, 3), np.uint8)
        image[8:30, 8 * self.x : 8 * self.x + 8] = 200, 250, 90
        return image

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return self.look(), {}

    def step(self, action):
        self.x = min(max(self.x + 2 * action - 1, 0), 5)
        return self.look(), 0, False, False, {}


def reshaped(env, change, high=255):
    shown = change(env.observation_space.sample())
    return wrappers.TransformObservation(env, change, spaces.Box(0, high, shown.shape, shown.dtype))


IMAGES = {
    "plain": Block,
    "stacked": lambda: wrappers.FrameStackObservation(Block(), 4),
    "grey and stacked": lambda: wrappers.FrameStackObservation(wrappers.GrayscaleObservation(Block()), 4),
    "three greys": lambda: wrappers.FrameStackObservation(wrappers.GrayscaleObservation(Block()), 3),
    "channels first": lambda: reshaped(Block(), lambda image: image.transpose(2, 0, 1)),
    "stacked last": lambda: reshaped(wrappers.FrameStackObservation(Block(), 4), np.dstack),
    "floats, channels first": lambda: reshaped(Block(), lambda image: image.T.astype(np.float32) / 255, high=1),
}


@pytest.mark.parametrize("kind", IMAGES)
def test_an_image_has_a_cell_for_each_place_however_it_is_laid_out(kind, tmp_path):
    assert goexplore.check(IMAGES[kind])["cells_seen"] == 6
    job = goexplore.train(IMAGES[kind], out=tmp_path, frames=1, settings={"num_envs": 1, "num_steps": 4})
    assert goexplore.inspect(job)["settings"]["obs"] == "pixels"
    assert goexplore.load_policy(job).predict(IMAGES[kind]().reset()[0])[0] in (0, 1)


def test_only_bounds_that_play_leaves_nearly_unused_are_loose(monkeypatch):
    monkeypatch.undo()  # this takes the whole survey

    def bounded(env):
        return Survey(GymSimulator(EnvSpec.of(env))).parts[0].is_bounded

    assert bounded("MountainCar-v0") == (True,)
    pytest.importorskip("Box2D")
    assert bounded("LunarLander-v3")[:4] == (False,) * 4 and bounded("LunarLander-v3")[6:] == (True, True)  # its legs


@pytest.mark.parametrize("picture", ["np.full((4, 4, 3), 0.8)", "np.full((4, 4), 204.0)", "np.full((4, 4, 4), 204)"])
def test_any_usual_render_becomes_bytes(picture, source):
    file = source(f"class make(Lane):\n render_mode = 'rgb_array'\n def render(self): return {picture}")
    with registry.trusting(True):
        assert np.array_equal(
            GymSimulator(EnvSpec.of(f"{file}:make"), shows=True).rgb, np.full((4, 4, 3), 204, np.uint8)
        )


def test_a_file_may_register_an_id_or_be_part_of_a_package(source, tmp_path):
    file = source("gymnasium.register('mine/Short-v0', Lane, max_episode_steps=3)")
    run = goexplore.run(f"{file}:mine/Short-v0", out=tmp_path / "short", frames=200)
    assert goexplore.query(run, "SELECT max(length) FROM best")[1] == [(3,)]
    source(name="lanes_of_mine/base.py").with_name("__init__.py").touch()
    file = source("from .base import Lane as Mine", name="lanes_of_mine/env.py")
    assert goexplore.inspect(goexplore.run(f"{file}:Mine", out=tmp_path / "run", until="score=1"))["best_score"] == 1


def test_a_games_mode_and_difficulty_reach_everything(tmp_path):
    training = QUICK | {"robustify.shortening": 0, "robustify.imitation_weight": 0}
    settings = training | {"env.mode": 4, "env.difficulty": 1, "batch_size": 1}
    options = {"explorer": lambda *_: repeat(UP), "until": "score=1", "robustify_frames": 1, "settings": settings}
    run = goexplore.run("freeway", out=tmp_path / "run", frames="10k", **options)
    assert goexplore.inspect(run)["settings"]["cells"] == "downscale"
    assert goexplore.verify(run, sample=5)["mismatches"] == []
    demo = json.loads(goexplore.export(run, tmp_path / "demo.json").read_text())
    assert demo["env_kwargs"] == {"mode": 4, "difficulty": 1, "repeat_action_probability": 0}

    def replayed(**kwargs):
        env = gymnasium.make(demo["env"], **kwargs)
        env.reset(seed=0)
        return sum(env.step(action)[1] for action in demo["actions"]), env.unwrapped.ale.getRAM().tobytes()

    assert replayed(**demo["env_kwargs"])[0] == demo["score"]
    assert replayed(**demo["env_kwargs"]) != replayed(repeat_action_probability=0)
    job = goexplore.robustify(tmp_path / "demo.json", out=tmp_path / "policy", frames=1, settings=training)
    for folder in (run, job):
        assert goexplore.load_policy(folder).spec.eval_config.env_spec.kwargs == {"mode": 4, "difficulty": 1}


def test_a_moved_project_uses_its_runs_and_demonstrations(source, command, tmp_path):
    file = source("def cell(state): return {'x': state.env.x}", name="old/src/env.py")
    run = tmp_path / "old/runs/first"
    goexplore.run(f"{file}:Lane", cells=f"{file}:cell", out=run, until="score=1", robustify_frames=1, settings=QUICK)
    demo = goexplore.export(run, tmp_path / "old/demo.json", trust=True)
    assert json.loads(demo.read_text())["env"] == "src/env.py:Lane" and str(tmp_path) not in demo.read_text()
    project = shutil.move(tmp_path / "old", tmp_path / "new")
    run, second = project / "runs/first", project / "runs/second"
    goexplore.run(f"{project}/src/env.py:Lane", out=second, until="score=1")
    sources = run, second, project / "demo.json"
    for line in [
        ("resume", run, "--phase", "explore", "--frames", "3k"),
        ("resume", run, "--frames", "1k"),
        ("verify", run),
        ("evaluate", run, "--episodes", 1),
        ("robustify", *sources, "--frames", 1, "--set", "warm_up=0", "--out", tmp_path / "all"),
    ]:
        assert command(*line, "--trust").exit_code == 0, line


def test_two_runs_of_one_callable_are_robustified_together(tmp_path):
    def make():
        return gymnasium.make("goexplore/Chain-4-v0")

    runs = [goexplore.run(make, out=tmp_path / str(seed), seed=seed, until="score=1") for seed in range(2)]
    job = goexplore.robustify(*runs, out=tmp_path / "policy", frames=1, settings={"warm_up": 0, "num_envs": 1})
    assert len(goexplore.inspect(job)["demonstrations"]) == 2
    other = goexplore.run(lambda: gymnasium.make("goexplore/Chain-5-v0"), out=tmp_path / "other", until="score=1")
    with pytest.raises(goexplore.GoExploreError, match="One policy plays one game"):
        goexplore.robustify(runs[0], other, out=tmp_path / "mixed")


def test_workers_import_from_the_working_folder_as_a_notebook_does(source, tmp_path):
    source(name="my_lanes.py")
    script = (
        "import goexplore, my_lanes; print(goexplore.inspect(goexplore.run(my_lanes.Lane, frames=500))['best_score'])"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout == "1\n"
