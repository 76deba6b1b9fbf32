import json
import random
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import goexplore
from goexplore.envs.atari import Atari
from goexplore.envs.gym import GymSimulator
from goexplore.policies.evaluation import Evaluator

pytestmark = pytest.mark.usefixtures("workers_in_process")

VAULT = f"{Path(__file__).parents[2]}/examples/slippery_vault.py:make_env"


class Outdoors(gymnasium.Env):
    """A corridor with a wind. It ignores its seed, and cannot be copied."""

    action_space, observation_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Box(0, 12, (1,), np.int64)

    def __init__(self):
        self.wind = random.SystemRandom()

    def __reduce_ex__(self, protocol):
        raise AssertionError("It was copied.")

    def reset(self, *, seed=None, options=None):
        self.x = self.steps = 0
        return np.array([0]), {}

    def step(self, action):
        forward = self.x * 5 % 7 % 3  # another action on each tile
        self.x = max(self.x + (1 if action == forward and self.wind.random() < 0.9 else -1), 0)
        self.steps += 1
        return np.array([self.x]), float(self.x == 12), self.x == 12, self.steps == 60, {}


def forbid(*arguments):
    raise AssertionError("A state was saved or restored.")


@pytest.fixture(scope="session")
def vault(made_once, seed):
    settings = {"env.length": 8, "seed": seed}
    return made_once(
        f"slippery{seed}",
        lambda out: goexplore.run(VAULT, out=out, returning="policy", frames="25k", settings=settings),
    )


@pytest.mark.parametrize("learns", [True, False])
def test_it_only_resets_and_steps_and_needs_to_learn(learns, seed, tmp_path, monkeypatch):
    for name in ("snapshot", "restore", "_take", "_put", "reseed"):
        monkeypatch.setattr(GymSimulator, name, forbid)
    settings = {"seed": seed, "learning_rate": 1e-3 if learns else 1e-9}
    run = goexplore.run(Outdoors, out=tmp_path, returning="policy", frames="40k", settings=settings)
    mean = goexplore.evaluate(run, workers=0)["mean"]
    assert mean > 0.7 if learns else mean < 0.1


def test_the_refusal_to_restore_suggests_the_flag(command, tmp_path):
    assert "--return policy" in command("run", VAULT, "--out", tmp_path / "run").stderr


def test_the_policy_follows_the_saved_route_in_evaluate_and_in_predict(vault, seed):
    result = goexplore.evaluate(vault, trust=True, workers=0)
    assert result["arrived"] == sum(result["scores"]) >= 80

    policy = goexplore.load_policy(vault)
    with goexplore.api.scope.using_code(True):
        env, wins = policy.spec.eval_config.env_spec.make(), 0
    for _ in range(30):
        (observation, _), state, ended = env.reset(), None, [False]
        while not any(ended):
            action, state = policy.predict(observation, state)
            observation, reward, *ended, _ = env.step(action)
        wins += reward
    assert wins >= 18


def test_an_episode_has_arrived_only_with_its_routes_points(vault, seed):
    policy = goexplore.load_policy(vault)
    policy.spec = policy.spec.model_copy(update={"route": policy.spec.route.model_copy(update={"gain": 2})})
    with goexplore.api.scope.using_code(True):
        results = Evaluator(policy.to_bytes()).evaluate_together(range(10))
    assert any(each.score == 1 for each in results) and not any(each.arrived for each in results)


def test_inspect_query_and_report_show_how_often_cells_are_reached(vault, command, tmp_path, seed):
    best = goexplore.inspect(vault)["best_cell"]
    assert (best["score"], best["features"]["finished"]) == (1, 1)
    _, [row] = goexplore.query(
        vault, f"SELECT times_chosen, times_reached, rate FROM returns WHERE cell = {best['id']}"
    )
    assert row == (best["times_chosen"], best["times_reached"], best["rate"])
    counts = f"reached in {row[1]} of {row[0]} returns"
    assert counts in command("inspect", vault).stdout
    assert counts in command("inspect", vault, "--cell", best["id"]).stdout
    page = goexplore.report(vault, out=tmp_path / "page.html", trust=True).read_text()
    assert f"in {best['rate']:.0%} of recent returns" in page
    assert "returning=policy" in page
    assert goexplore.replay(vault, tmp_path / "policy.gif", policy=True, trust=True).stat().st_size


def test_resuming_keeps_the_archive_and_the_policy(vault, tmp_path, seed):
    run, before = shutil.copytree(vault, tmp_path / "run"), goexplore.inspect(vault)
    after = goexplore.inspect(goexplore.resume(run, frames=before["frames"] + 2000, trust=True))
    assert after["frames"] > before["frames"]
    assert after["cells"] >= before["cells"]
    assert after["best_cell"]["times_reached"] >= before["best_cell"]["times_reached"]
    assert goexplore.evaluate(run, trust=True, workers=0)["mean"] >= 0.7


@pytest.mark.parametrize("line", ["replay -o", "export -o", "shorten -o", "verify", "robustify --out"])
def test_what_needs_exact_actions_says_why_it_cannot(line, vault, refusal, tmp_path, seed):
    name, *flags = line.split()
    assert "no actions that would replay" in refusal(name, vault, "--trust", *flags, *[tmp_path / "a.gif"] * len(flags))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("pong", "downscale cells"),
        ("pitfall --cells ram", "found by restoring"),
        ("pitfall --selector paper", "for a search that restores"),
        ("pitfall --explorer rnd", "varied, random"),
        ("pitfall --set agent=dqn", "PPO"),
        ("pitfall --frames 1 --robustify", "nothing to robustify"),
        ("pitfall --from run", "--from"),
    ],
)
def test_what_does_not_fit_is_refused(flags, cause, refusal, tmp_path):
    assert cause in refusal("run", *flags.split(), "--return", "policy", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_game_is_explored_without_a_restore(tmp_path, monkeypatch):
    goexplore.check("montezuma_revenge")  # a process checks each game once, by restoring
    monkeypatch.setattr(Atari, "restore", forbid)
    settings = {"num_envs": 4, "return": "Policy"}
    run = goexplore.run("montezuma_revenge", out=tmp_path, frames="12k", workers=0, settings=settings)
    _, rows = goexplore.query(run, "SELECT features FROM cells")
    assert len({json.loads(features)["x"] for (features,) in rows}) >= 3
    assert len(goexplore.evaluate(run, episodes=1, workers=0)["scores"]) == 1


class Lottery(Outdoors):
    """Any action leads on, and one episode in ten is paid on the way."""

    def step(self, action):
        self.x += 1
        return np.array([self.x]), float(self.x == 2 and self.wind.random() < 0.1), False, self.x == 4, {}


def test_a_cell_that_is_always_reached_is_not_reliable_if_its_points_were_luck(tmp_path):
    run = goexplore.run(Lottery, out=tmp_path, returning="policy", frames="6k")
    _, [(chosen, reached)] = goexplore.query(
        run, "SELECT sum(returns.times_chosen), sum(times_reached) FROM returns JOIN cells ON id = cell WHERE score = 1"
    )
    assert 0 < reached < chosen / 4
    assert goexplore.inspect(run)["best_cell"]["score"] == 0
