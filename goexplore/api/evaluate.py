"""Using a trained policy."""

import math
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

from archive import database
from goexplore.api.folders import PHASE_2, Location
from goexplore.api.scope import using_code
from goexplore.cells.catalogue import domain_of
from goexplore.envs.pace import gains_from_workers
from goexplore.errors import GoExploreError
from goexplore.limits import parse_score
from goexplore.policies.env import EvalConfig
from goexplore.policies.evaluation import MOST_TOGETHER, STALL_STEPS, Evaluator, episode_seeds, play_episodes
from goexplore.policies.policy import BEST_FILE, LATEST_FILE, Policy, PolicySpec
from goexplore.policies.tensor_files import read_policy_file
from goexplore.settings import Settings
from goexplore.training import saving
from goexplore.training.device import torch_threads
from goexplore.units import parse_count, plain_number
from goexplore.views.progress import Progress
from goexplore.workers.pool import open_pool, worker_count

_MOST_EPISODES = 100_000
_LEAST_TASKS, _MOST_GAMES_TOGETHER = 12, 10  # A task's episodes share each pass of the network.
_USUAL_STEPS = 200  # of an episode
_TASK_TIMEOUT = 3600  # seconds


def load_policy(directory: Location, *, latest: bool = False) -> Policy:
    """The job's best policy. Its `predict` takes stock Gymnasium's observations, as Stable-Baselines3's does."""
    return saving.read_policy(find_policy(Path(directory), latest))


def evaluate(
    directory: Location,
    *,
    episodes: int | str = 100,
    seed: int = 0,
    seeds: str | None = None,
    noise: bool | None = None,
    success: float | str | None = None,
    latest: bool = False,
    trust: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Play whole episodes in stock Gymnasium. The keys are those of `goexplore evaluate --json`.

    `noise` switches sticky actions, or noise in continuous ones, on or off. By default it is as in training.
    `success` is the least score of a success, in place of what the job or the environment says.
    """
    count = parse_count(episodes, "episodes")
    if count > _MOST_EPISODES:
        raise GoExploreError(f"episodes must be at most {_MOST_EPISODES:,}, not {count:,}.")
    first = check_seed(seed)
    given = parse_score(success, "success")
    with using_code(trust, directory), Progress(progress) as observer:
        saved, spec = read_policy(Path(directory), latest)
        if not spec.is_trained:
            raise GoExploreError(
                f"The policy in {directory} has not been trained yet. Give `goexplore resume` a higher limit."
            )
        eval_config = _changed(spec.eval_config, seeds, noise)
        traits = eval_config.env_spec.traits
        rule = spec.success if given is None else spec.success.model_copy(update={"given": given})
        if workers is None and not gains_from_workers(eval_config.env_spec, count * _USUAL_STEPS):
            workers = 0
        together = min(math.ceil(count / _LEAST_TASKS), _MOST_GAMES_TOGETHER)
        if traits.is_user_code:
            together = min(math.ceil(count / (worker_count(workers) or 1)), MOST_TOGETHER)
        build = partial(Evaluator, saved, eval_config=eval_config)
        results = []
        with open_pool(build, min(worker_count(workers), count), _TASK_TIMEOUT) as pool, torch_threads(1):
            due = episode_seeds(first, count, eval_config)
            for result in play_episodes(pool, ("evaluate_together",), due, together):
                results.append(result)
                observer.count(len(results), count, "episodes played")
            if traits.is_user_code:
                rule = pool.result(pool.submit("in_environment", rule))
    rule = rule.after(result.ending for result in results)
    scores = [plain_number(result.score) for result in results]
    return {
        "env": spec.env,
        "scores": scores,
        "mean": fmean(scores),
        "median": plain_number(median(scores)),
        "lengths": [result.steps for result in results],
        "target": None if rule.mark is None else plain_number(rule.mark),
        "reached_target": sum(rule.is_met(result.ending) for result in results) if rule.source else None,
        "target_source": rule.source,
        "success_rule": rule.describe(),
        "arrived": sum(result.arrived for result in results) if spec.route else None,
        "bug": getattr(domain_of(eval_config.env_spec), "BUG", None),
        "bug_points": [plain_number(result.bug_points) for result in results],
        "stalled": sum(result.stalled for result in results),
        "stall_steps": STALL_STEPS if traits.pays_in_points else None,
        "temperature": spec.temperature,
        "seed": seed,
        "seeds": "new" if eval_config.new_seeds else "explored",
        "noise": eval_config.describe_noise(),
    }


def _changed(eval_config: EvalConfig, seeds: str | None, noise: bool | None) -> EvalConfig:
    if seeds is not None:
        if not eval_config.env_spec.traits.seed_matters or seeds not in ("explored", "new"):
            raise GoExploreError("seeds is explored or new, and only outside Atari, where seeds decide the start.")
        eval_config = eval_config.model_copy(update={"new_seeds": seeds == "new"})
    return eval_config if noise is None else eval_config.with_noise(noise)


def read_policy(directory: Path, latest: bool) -> tuple[bytes, PolicySpec]:
    """One that is about to be played. It is read once, as training may be replacing the file."""
    path = find_policy(directory, latest)
    saved = read_policy_file(path)
    spec = Policy.load(saved, str(path)).spec
    spec.eval_config.env_spec.check()
    return saved, spec


def check_seed(seed: int) -> int:
    return Settings.parse({"seed": seed}).seed


def find_policy(directory: Path, latest: bool) -> Path:
    name = LATEST_FILE if latest else BEST_FILE
    for path in (directory / name, directory / PHASE_2 / name):
        if path.is_file():
            return path
    if (directory / BEST_FILE).is_file():
        raise GoExploreError(f"{directory} has only its best policy, and none from the end of training.")
    database.locate(directory)
    raise GoExploreError(f"{directory} has no policy yet. Train one with `goexplore robustify`.")
