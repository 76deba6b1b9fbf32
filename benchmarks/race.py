"""Seconds until a policy reaches a task's `reward_threshold`, or 95% success: `solve` against Stable-Baselines3's PPO.

Run it on a quiet machine. The time of `solve` has its checks and its evaluations in it. The peer's `seconds` have
neither, and its `seconds_with_proof` have the one evaluation that it passed.
"""

import time
from functools import partial
from itertools import product
from statistics import fmean
from typing import Any

import gymnasium
from stable_baselines3 import PPO

import goexplore
from benchmarks import zoo
from benchmarks.harness import Bench, Result, command
from benchmarks.solving import SEEDS, TASKS
from goexplore.training.device import torch_threads

# These have a threshold or a success, and in the suite both methods come close to it.
NAMES = ("cart-pole", "acrobot", "inverted-pendulum", "continuous-car", "small-lake", "mooring")
MOST_SECONDS = 45
SUCCESS = 0.95
EPISODES, FIRST_EPISODES = 50, 10  # The peer plays them all only if the first few come close.
_VALIDATION_SEEDS = 10**9
_SCHEDULE_STEPS = 100_000  # over which the zoo's learning rate for CartPole falls to 0
_GROWTH, _LEAST_STEPS = 0.1, 2000  # between two of the peer's evaluations


def threshold_of(env_id: str) -> float | None:
    spec = gymnasium.make(env_id).spec
    return spec.reward_threshold if spec else None


def ours(env_id: str, seed: int, bench: Bench) -> Result:
    threshold = threshold_of(env_id)
    goal, least = ("success", SUCCESS) if threshold is None else ("mean", threshold)
    began = time.monotonic()
    seconds = bench.shrink(MOST_SECONDS, to=0.5)
    goexplore.solve(env_id, out=bench.folder, seed=seed, until=f"{goal}={least}", time=seconds, workers=bench.workers)
    elapsed = time.monotonic() - began
    summary = goexplore.inspect(bench.folder)
    has_arrived = elapsed < seconds and summary["evaluations"][-1][goal] >= least
    return {"seconds": round(elapsed, 1) if has_arrived else None, "frames": summary["frames"]}


@torch_threads(1)
def theirs(env_id: str, seed: int, bench: Bench) -> Result:
    """One thread is its quicker choice, with networks as small as these."""
    threshold = threshold_of(env_id)
    began = time.monotonic()
    model = zoo.make_ppo(env_id, 1000 * (seed + 1))
    due = _LEAST_STEPS
    has_arrived = False
    evaluation_seconds = 0.0

    def goes_on(*_: Any) -> bool:
        nonlocal began, due, has_arrived, evaluation_seconds
        if model.num_timesteps >= due:
            paused = time.monotonic()
            due += max(round(_GROWTH * due), _LEAST_STEPS)
            has_arrived = _is_good_enough(model, env_id, threshold)
            evaluation_seconds = time.monotonic() - paused
            began += evaluation_seconds
        return not has_arrived and time.monotonic() - began < bench.shrink(MOST_SECONDS, to=0.5)

    model.learn(_SCHEDULE_STEPS if "CartPole" in env_id else 10**9, goes_on)
    elapsed = time.monotonic() - began
    times = {"seconds": elapsed, "seconds_with_proof": elapsed + evaluation_seconds}
    rounded = {name: round(each, 1) if has_arrived else None for name, each in times.items()}
    return rounded | {"frames": model.num_timesteps}


def _is_good_enough(model: PPO, env_id: str, threshold: float | None) -> bool:
    """With its likeliest actions. Where nothing is reported, only the goal pays."""
    policy = zoo.policy_of(model, model.get_vec_normalize_env(), is_deterministic=True)
    least = SUCCESS if threshold is None else threshold
    for episodes, slack in (FIRST_EPISODES, 0.3), (EPISODES, 0):
        scores, reports = zoo.play(env_id, policy, range(_VALIDATION_SEEDS, _VALIDATION_SEEDS + episodes))
        successes = [score > 0 if report is None else report for score, report in zip(scores, reports, strict=True)]
        if fmean(successes if threshold is None else scores) < least - slack * abs(least):
            return False
    return True


METHODS = {"solve": ours, "sb3": theirs}
TRIALS = {
    f"{name}/{method}-seed{seed}": partial(METHODS[method], TASKS[name].env, seed)
    for name, method, seed in product(NAMES, METHODS, SEEDS)
}

main = command(__doc__, "race", TRIALS)

if __name__ == "__main__":
    main()
