import shlex
import shutil
import signal
from html import unescape
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import goexplore
from examples.heist import make_env
from goexplore.envs.checks import has_many_layouts
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Survey
from goexplore.envs.spec import EnvSpec
from robustify.solving.job import FoundDemos
from tests.waiting import frames_in, wait_for

pytestmark = pytest.mark.usefixtures("workers_in_process")

HEIST = f"{Path(__file__).parents[2]}/examples/heist.py:make_env"
SMALL = {"env.rooms": 2, "eval_episodes": 5}


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    return goexplore.solve(HEIST, out=tmp_path_factory.mktemp("begun"), frames="20k", workers=0, settings=SMALL)


def test_new_layouts_are_solved_where_ppo_with_as_many_frames_solves_none(tmp_path, seed):
    common = {"seed": seed, "workers": 0, "settings": {"env.rooms": 5}}
    solved = goexplore.solve(HEIST, out=tmp_path / "solve", until="success=0.9", frames="120k", **common)
    frames = goexplore.inspect(solved)["frames"]
    control = goexplore.train(HEIST, out=tmp_path / "ppo", frames=frames, **common)
    ours, theirs = (goexplore.evaluate(each, episodes=30, trust=True, workers=0) for each in (solved, control))
    assert (ours["noise"], ours["seeds"]) == ("no noise", "new")
    assert ours["reached_target"] >= 20
    assert theirs["mean"] <= 0.2


def test_every_step_counts_and_evaluate_has_seeds_of_its_own(tmp_path, monkeypatch):
    steps, seeds, step, reset = [], set(), GymSimulator.step, GymSimulator.reset
    monkeypatch.setattr(GymSimulator, "step", lambda self, action: steps.append(1) or step(self, action))
    monkeypatch.setattr(
        GymSimulator, "reset", lambda self, seed=None, chance=None: seeds.add(seed) or reset(self, seed, chance)
    )
    job = goexplore.solve(HEIST, out=tmp_path, frames="9k", workers=0, settings=SMALL)
    assert goexplore.inspect(job)["frames"] == len(steps)
    goexplore.resume(job, frames="11k", workers=0, trust=True)
    assert goexplore.inspect(job)["frames"] == len(steps)
    before, seeds = seeds, set()
    goexplore.evaluate(job, episodes=10, trust=True, workers=0)
    assert seeds - {None} == set(range(1, 11))
    assert min(before - {None, 0, 1}) == 10**9  # the checks reset with 1, but play only 0


def test_only_the_newest_unmastered_solutions_keep_their_states(tmp_path, monkeypatch):
    kept, plan = [], FoundDemos.plan
    monkeypatch.setattr("robustify.solving.job._MOST_DEMOS", 2)
    monkeypatch.setattr(
        FoundDemos, "plan", lambda self, *a, **k: kept.append(list(self._starts)) or plan(self, *a, **k)
    )
    settings = SMALL | {"backward_share": 0}  # so that none is mastered
    summary = goexplore.inspect(goexplore.solve(HEIST, out=tmp_path, frames="20k", workers=0, settings=settings))
    solved = [each["id"] for each in summary["layouts"] if each["solved"]]
    assert len(solved) > 2 and kept[-1] == solved[-2:]


def test_each_solution_replays_in_stock_gymnasium(begun):
    layouts = goexplore.query(begun, "SELECT seed, actions FROM t_layouts WHERE is_solved")[1]
    assert len({seed for seed, _ in layouts}) >= 3
    for seed, actions in layouts:
        env = make_env(rooms=2)
        env.reset(seed=seed)
        assert [env.step(action)[1] for action in actions] == [0] * (len(actions) - 1) + [1]


def test_it_is_shown_and_its_report_gives_a_command_that_makes_it_again(begun, command, tmp_path):
    searched = len(goexplore.inspect(begun)["layouts"])
    assert f"{searched} searched" in command("inspect", begun).stdout
    page = goexplore.report(begun, out=tmp_path / "page.html").read_text()
    assert "Success on unseen seeds" in page
    assert all(f'"Seed">{each["seed"]}</td>' in page for each in goexplore.inspect(begun)["layouts"])
    line = shlex.split(unescape(page.partition('reproduce">')[2].partition("</code>")[0]))
    assert command(*line[1:], "--frames", 1, "--out", tmp_path / "again").exit_code == 0
    assert goexplore.inspect(tmp_path / "again")["settings"] == goexplore.inspect(begun)["settings"]


def test_noise_can_be_switched_on_and_off(begun, trained):
    assert goexplore.evaluate(begun, episodes=1, noise=True, trust=True)["noise"] == "sticky actions 0.25"
    assert goexplore.evaluate(trained, episodes=1, noise=False)["noise"] == "no noise"


def test_it_resumes_after_a_kill(spawn, tmp_path):
    process = spawn("solve", HEIST, "--set", "env.rooms=2", "--out", tmp_path, "--workers", 2)
    wait_for(lambda: frames_in(tmp_path) > 0 and goexplore.inspect(tmp_path)["layouts"], seconds=120)
    process.send_signal(signal.SIGKILL)
    process.wait()
    before = goexplore.inspect(tmp_path)
    after = goexplore.inspect(goexplore.resume(tmp_path, frames=before["frames"] + 8000, trust=True, workers=0))
    assert after["frames"] >= before["frames"] + 8000
    assert after["layouts"]


def test_it_goes_on_from_its_checkpoint_even_if_the_database_is_ahead(begun, tmp_path):
    job, before = goexplore.copy(begun, tmp_path / "job"), goexplore.inspect(begun)
    ahead = goexplore.inspect(goexplore.resume(job, frames="24k", trust=True, workers=0))
    assert len(ahead["evaluations"]) > len(before["evaluations"])
    shutil.copy(begun / "checkpoint.safetensors", job)
    again = goexplore.inspect(goexplore.resume(job, frames="20k", trust=True, workers=0))
    assert [each["seed"] for each in again["layouts"]] == [each["seed"] for each in before["layouts"]]
    assert again["evaluations"] == before["evaluations"]


def test_a_job_whose_environment_was_edited_is_refused(spawn, tmp_path):
    source = Path(shutil.copy(HEIST.rpartition(":")[0], tmp_path))
    job = goexplore.solve(f"{source}:make_env", out=tmp_path / "job", frames="14k", workers=0, settings=SMALL)
    source.write_text(source.read_text().replace("float(is_open)", "2.0 * is_open"))
    errors = spawn("resume", job, "--frames", "16k", "--trust", "--workers", 0).communicate()[1]
    assert "no longer replays" in errors


def test_lucky_solutions_are_not_imitated(tmp_path):
    job = goexplore.solve("FrozenLake8x8-v1", out=tmp_path, frames="12k", workers=0, settings={"eval_episodes": 1})
    names = {name for (name,) in goexplore.query(job, "SELECT name FROM measures")[1]}
    assert "losses/policy_loss" in names
    assert "losses/imitation_loss" not in names


def test_costs_that_show_the_way_need_no_win(tmp_path):
    settings = {"env.max_episode_steps": 30, "search_frames": 2000, "eval_episodes": 1}
    job = goexplore.solve("Pendulum-v1", out=tmp_path, frames="40k", workers=0, settings=settings)
    summary = goexplore.inspect(job)
    assert summary["layouts"][0]["solved"]
    assert summary["evaluations"]


def test_saving_costs_does_not_starve_the_search_where_a_success_takes_points(tmp_path):
    """The car's policy soon learns to burn less fuel, which brings it no nearer to the flag."""
    settings = {"log_std_init": -3, "eval_episodes": 1, "search_frames": 2000}
    job = goexplore.solve("MountainCarContinuous-v0", out=tmp_path, frames="20k", workers=0, settings=settings)
    assert goexplore.inspect(job)["search_frames"] > 3000


def test_a_deal_that_cannot_be_won_is_soon_given_up(tmp_path):
    settings = {"env.desc": ["SH", "HG"], "search_share": 0.9, "eval_episodes": 1}
    job = goexplore.solve("FrozenLake-v1", out=tmp_path, frames="24k", workers=0, settings=settings)
    layouts = goexplore.inspect(job)["layouts"]
    assert len(layouts) >= 3
    assert not any(each["solved"] for each in layouts)


def test_in_atari_it_is_both_phases_in_turn(tmp_path):
    settings = {"robustify.warm_up": 1, "robustify.num_envs": 2, "robustify.eval_episodes": 1, "batch_size": 2}
    summary = goexplore.inspect(goexplore.solve("ms_pacman", out=tmp_path, frames="10k", workers=0, settings=settings))
    assert (summary["limits"], summary["robustify"]["limits"]) == ({"frames": 1000}, {"frames": 9000})
    assert summary["robustify"]["frames"] >= 9000


def test_compare_takes_it_as_a_method(tmp_path):
    results = goexplore.compare(
        environments=[HEIST], methods=["solve eval_episodes=2"], frames="8k", seeds=1, out=tmp_path, workers=0,
        settings={"env.rooms": 1},
    )  # fmt: skip
    [job], [curve] = results["jobs"], results["curves"]
    assert (job["error"], job["restores"], curve["kind"]) == (None, True, "unseen")
    assert job["frames"] >= 8000
    assert job["policy_score"] is not None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set", "explorer=rnd"], "its own policy"),
        (["--set", "serch_share=1"], "search_share"),
        (["--until", "score=1"], "success=N"),
    ],
)
def test_mistakes_are_refused_before_a_folder_is_made(words, message, refusal, tmp_path):
    assert message in refusal("solve", "FrozenLake-v1", "--out", tmp_path / "job", *words)
    assert not (tmp_path / "job").exists()


class Target(gymnasium.Env):
    """A place and a goal, as real numbers."""

    observation_space, action_space = gymnasium.spaces.Box(-9, 9, (2,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.array([0, self.np_random.uniform(3, 5)], np.float32)
        return self.place, {}

    def step(self, action):
        self.place = np.clip(self.place + np.array([action - 0.5, 0], np.float32), -9, 9)
        is_there = bool(self.place[0] >= self.place[1])
        return self.place, float(is_there), is_there, False, {}


def test_robustify_warns_of_one_layout_among_many_also_in_real_numbers(tmp_path):
    run = goexplore.run(
        lambda: gymnasium.wrappers.TimeLimit(Target(), 30), out=tmp_path / "run", until="score=1", workers=0
    )
    with pytest.warns(UserWarning, match="goexplore solve"):
        goexplore.robustify(run, out=tmp_path / "policy", frames=1, workers=0)
    car = GymSimulator(EnvSpec.of("MountainCar-v0"))
    assert not has_many_layouts(car, Survey(car).parts)
