"""What `solve`, `robustify` and `evaluate` call a success, on tasks that invite the wrong answer."""

import json

import pytest

import goexplore
from tests.corridors import CORRIDOR, JUMP, RIGHT, arguments

QUICK = {"eval_episodes": 20, "eval_frames": 2000}


def solve(folder, env, **keywords):
    return goexplore.solve(CORRIDOR, out=folder, workers=0, settings=arguments(**env) | QUICK, **keywords)


def evaluate(job, **keywords):
    return goexplore.evaluate(job, episodes=20, workers=0, trust=True, **keywords)


@pytest.mark.parametrize(
    ("env", "source"),
    [
        ({"pit": 0.1}, "inferred"),
        ({"cost": 0.1, "timeout_ends": True}, "inferred"),
        ({"cost": 0.01, "pit": -0.01, "reports": "at the end"}, "reported"),
    ],
    ids=["a paid death", "running out of time", "a reported failure"],
)
def test_only_reaching_the_prize_is_a_success(env, source, seed, tmp_path):
    settings = arguments(**env) | {"eval_frames": 2000}
    limits = {"until": "success=1", "frames": "60k"}
    result = evaluate(goexplore.solve(CORRIDOR, out=tmp_path, seed=seed, workers=0, settings=settings, **limits))
    assert result["target_source"] == source
    assert result["reached_target"] == sum(score > 5 for score in result["scores"]) >= 15


def test_a_short_evaluation_that_meets_the_goal_is_soon_followed_by_a_whole_one(tmp_path):
    settings = arguments(length=3, ends=False) | {"eval_episodes": 50}
    job = goexplore.solve(CORRIDOR, out=tmp_path, until="mean=370", frames="40k", workers=0, settings=settings)
    short, whole = goexplore.inspect(job)["evaluations"][-2:]
    assert min(short["mean"], whole["mean"]) >= 370
    assert 50 * 40 <= whole["frames"] - short["frames"] < 5000


def test_an_episode_goes_on_after_arriving_where_staying_pays(seed, tmp_path):
    env = {"prize": 0, "cost": 1, "ends": False, "reports": "always", "limit": 30}
    result = evaluate(solve(tmp_path, env, frames="20k", seed=seed))
    assert (result["target"], result["lengths"]) == (None, [30] * 20)
    assert result["reached_target"] >= 15
    assert result["mean"] > -15  # The best is -7, and random play loses about 29.


@pytest.fixture(scope="module")
def paid_by_the_step(tmp_path_factory):
    """The far end pays at every step, so there is no prize for finishing."""
    job = tmp_path_factory.mktemp("paid")
    with pytest.raises(goexplore.GoExploreError, match="--success SCORE"):
        solve(job, {"prize": 1, "ends": False}, until="success=0.9", frames="60k")
    return job


def test_an_agent_that_finds_no_unit_is_given_that_of_the_first_solution(tmp_path):
    """So were all of release 2, whose critics would be wrong in another."""
    settings = arguments(prize=1000, length=25) | {"normalise_rewards": False, "eval_episodes": 1}
    job = goexplore.solve(CORRIDOR, out=tmp_path, frames="16k", workers=0, settings=settings)
    goexplore.resume(job, frames="19k", workers=0, trust=True)
    sql = "SELECT value FROM measures WHERE name = 'return/extrinsic' ORDER BY frames DESC LIMIT 1"
    assert 0.1 < goexplore.query(job, sql)[1][0][0] <= 1


def test_without_a_rule_there_is_a_mean_and_no_share(paid_by_the_step, command):
    result = evaluate(paid_by_the_step)
    assert (result["target"], result["reached_target"], result["success_rule"]) == (None, None, None)
    for shown in (command("inspect", paid_by_the_step), command("evaluate", paid_by_the_step, "--trust")):
        assert "ucce" not in shown.stdout


def test_the_user_can_say_what_a_success_is(paid_by_the_step, tmp_path):
    result = evaluate(paid_by_the_step, success=3)
    assert (result["target"], result["reached_target"]) == (3, sum(score >= 3 for score in result["scores"]))
    job = goexplore.copy(paid_by_the_step, tmp_path / "job")
    goexplore.resume(job, until="success=0.5", success="2.5", frames="60k", workers=0, trust=True)
    assert goexplore.inspect(job)["success"] >= 0.5
    assert evaluate(job)["target"] == 2.5


def test_training_waits_for_no_solution_and_a_search_in_vain_is_named(tmp_path):
    with pytest.warns(UserWarning, match="ran out of new cells"):
        summary = goexplore.inspect(solve(tmp_path, {"prize": 0}, frames="60k"))
    assert not any(each["solved"] for each in summary["layouts"])
    assert summary["search_frames"] < 0.45 * summary["frames"]
    assert goexplore.query(tmp_path, "SELECT count(*) FROM measures WHERE name = 'losses/policy_loss'")[1][0][0] > 10


def test_an_agent_alone_is_judged_by_the_environments_threshold_and_never_by_a_guess(tmp_path):
    pole = goexplore.train("CartPole-v1", out=tmp_path / "pole", frames=1)
    assert (evaluate(pole)["target"], evaluate(pole)["reached_target"]) == (475, 0)
    pit = goexplore.train(CORRIDOR, out=tmp_path / "pit", frames=1, settings=arguments(pit=0.1))
    assert evaluate(pit)["reached_target"] is None


def demonstration(folder, actions, score, **env):
    path = folder / "demo.json"
    path.write_text(json.dumps({"env": CORRIDOR, "env_kwargs": env, "actions": actions, "score": score}))
    return path


def test_robustify_believes_the_environment_over_its_demonstration(tmp_path):
    demo = demonstration(tmp_path, [JUMP], 0.1, pit=0.1, reports="always", length=30)
    job = goexplore.robustify(demo, out=tmp_path / "job", frames="3k", workers=0, trust=True)
    result = evaluate(job)
    assert (result["scores"], result["reached_target"]) == ([0.1] * 20, 0)
    assert goexplore.inspect(job)["success"] == 0


def test_robustify_asks_for_a_score_where_nothing_defines_a_success(refusal, tmp_path):
    demo = demonstration(tmp_path, [RIGHT] * 40, 33, prize=1, ends=False)
    assert "--success SCORE" in refusal("robustify", demo, "--until", "success=0.9", "--trust", "--out", tmp_path / "j")
    assert not (tmp_path / "j").exists()


def test_a_reward_at_the_end_of_a_long_episode_is_waited_for(tmp_path):
    env = arguments(length=6000, limit=4600, timeout_ends=True, cost=0)
    job = goexplore.train(CORRIDOR, out=tmp_path, frames=1, settings=env | {"env.seen": "vector"})
    result = goexplore.evaluate(job, episodes=1, workers=0, trust=True)
    assert (result["lengths"], result["stalled"]) == ([4600], 0)
