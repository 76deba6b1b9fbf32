import json
import shutil

import av
import gymnasium
import numpy as np
import pytest

import goexplore

pytestmark = pytest.mark.usefixtures("workers_in_process")

CHAIN = "goexplore/Chain-4-v0"


@pytest.fixture(scope="module")
def on_the_chain(tmp_path_factory, seed):
    return goexplore.train(CHAIN, out=tmp_path_factory.mktemp("chain"), frames="30k", until="mean=9.5", seed=seed)


def test_a_trained_agent_is_inspected_evaluated_and_filmed(on_the_chain, command, tmp_path, seed):
    assert goexplore.inspect(on_the_chain)["mean"] >= 9.5
    assert "Mean score" in command("inspect", on_the_chain).stdout
    result = json.loads(command("evaluate", on_the_chain, "--episodes", 5, "--workers", 1, "--json").stdout)
    assert (result["mean"] > 9, result["lengths"], result["target"]) == (True, [13] * 5, None)
    for name in ("chain.mp4", "chain.gif"):
        command("replay", on_the_chain, "--policy", "-o", tmp_path / name)
        with av.open(str(tmp_path / name)) as video:
            assert len(list(video.decode())) == 13


def test_fine_tuning_starts_from_the_other_jobs_skill(on_the_chain, command, refusal, tmp_path, seed):
    for name, flags in {"tuned": ("--start-from", on_the_chain), "fresh": ()}.items():
        command("train", CHAIN, "--agent", "rnd", "--frames", 1024, "--out", tmp_path / name, *flags)
    assert goexplore.inspect(tmp_path / "tuned")["mean"] > 9 > 4 > goexplore.inspect(tmp_path / "fresh")["mean"]
    start = ("--start-from", on_the_chain, "--out", tmp_path / "none")
    assert "other observations" in refusal("train", "goexplore/Chain-5-v0", *start)
    assert "the same learner" in refusal("train", CHAIN, "--agent", "dqn", *start)


def test_without_extrinsic_rewards_they_are_shown_but_not_sought(command, tmp_path, seed):
    errors = command(
        "train", CHAIN, "--seed", seed, "--agent", "count", "--no-extrinsic", "--frames", "20k", "--out", tmp_path
    ).stderr
    assert "mean score" in errors and "bonus" in errors
    assert 0 < goexplore.inspect(tmp_path)["mean"] < 8  # An agent that seeks them gets 9.5.


@pytest.mark.parametrize("env", ["CartPole-v1", "FrozenLake-v1", "goexplore/NoisyMaze-2-v0"])
def test_a_policy_takes_raw_observations_singly_or_in_a_batch(env, tmp_path):
    policy = goexplore.load_policy(
        goexplore.train(env, out=tmp_path, frames=1, settings={"agent": "dqn", "num_envs": 2})
    )
    observation, _ = gymnasium.make(env).reset(seed=0)
    assert policy.predict([observation] * 3)[0].tolist() == [policy.predict(observation)[0]] * 3
    with pytest.raises(goexplore.GoExploreError, match="needs observations of shape"):
        policy.predict(np.zeros((2, 5)))


def test_an_atari_episode_goes_on_from_rollout_to_rollout(tmp_path):
    settings = {"agent": "noisy-dqn", "num_envs": 1, "num_steps": 700, "replay_ratio": 0.1}
    goexplore.train("freeway", out=tmp_path, frames=8300, workers=1, settings=settings)
    summary = goexplore.inspect(tmp_path)
    assert (summary["env"], summary["episodes"]) == ("ALE/Freeway-v5", 1)  # a game lasts 8,192 frames


def test_an_explorer_that_learns_finds_cells_that_verify(command, tmp_path):
    command(
        "run",
        "montezuma_revenge",
        "--explorer",
        "dqn",
        "--set",
        "agent.bonus=rnd",
        "--frames",
        "3k",
        "--workers",
        1,
        "--out",
        tmp_path,
    )
    assert goexplore.inspect(tmp_path)["cells"] > 5
    assert goexplore.load_policy(tmp_path / "explorer").spec.design.learner == "dqn"
    assert not goexplore.verify(tmp_path, sample=5)["mismatches"]


def test_a_bonus_of_ones_own_is_one_file_and_needs_trust_to_resume(command, refusal, tmp_path):
    bonus = shutil.copy("examples/first_visit.py", tmp_path)
    out = tmp_path / "job"
    command("train", CHAIN, "--set", f"bonus={bonus}:FirstVisit", "--frames", 1024, "--out", out)
    [[paid]] = goexplore.query(out, "SELECT value FROM measures WHERE name = 'return/intrinsic'")[1]
    assert paid == pytest.approx(4 * 0.1 / 64)  # four states, over 64 episodes
    assert "--trust" in refusal("resume", out, "--frames", "2k")
    assert command("resume", out, "--frames", "2k", "--trust").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("train", CHAIN, "--agent", "cts"), "cannot learn from vector observations"),
        (("train", CHAIN, "--obs", "ram"), "has vector observations"),
        (("train", CHAIN, "--agent", "noisy-dnq"), "Did you mean noisy-dqn"),
        (("train", CHAIN, "--set", "bonus=rdn"), "Unknown bonus"),
        (("train", CHAIN, "--set", "bonus=missing.py:Bonus"), "does not exist"),
        (("train", CHAIN, "--no-extrinsic"), "none to learn from"),
        (("train", CHAIN, "--until", "rooms=2"), "mean=N"),
        (("train", "goexplore/Chain-1-v0"), "from 2 to 256"),
        (("train", "CartPol-v1"), "CartPole-v1"),
        (("train", "os:Thing-v0"), "Unknown environment"),
        (("train", "Pendulum-v1", "--agent", "dqn"), "needs discrete"),
        (("train", "pong", "--set", "obs=vector"), "ram or pixels"),
        (("run", "pong", "--explorer", "pixelcnn", "--set", "agent.obs=ram"), "cannot learn from ram"),
        (("run", "pong", "--frames", 1, "--robustify", "--set", "robustify.bonus=no.py:Bonus"), "does not exist"),
        (("run", "pong", "--set", "agent.n_epochs=2"), "varied does not"),
    ],
)
def test_what_does_not_fit_is_refused_before_anything_is_made(arguments, cause, refusal, tmp_path):
    assert cause in refusal(*arguments, "--out", tmp_path / "job")
    assert not (tmp_path / "job").exists()


def test_a_job_trained_alone_has_no_stages_or_cells(on_the_chain, refusal, tmp_path):
    assert "no stages" in refusal("replay", on_the_chain, "--stage", 1, "-o", tmp_path / "a.mp4")
    assert "no cells" in refusal("export", on_the_chain, "-o", tmp_path / "a.json")
