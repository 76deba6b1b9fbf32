"""A worker's part: taking one job to its end, and reading what it achieved."""

import os
import warnings
from pathlib import Path
from typing import Any

from archive import database
from archive.credentials import scrub
from archive.reader import SCORE_CURVE, Reader, can_meet_a_goal, open_reader
from goexplore.api import run
from goexplore.api.folders import phase_2_of
from goexplore.api.scope import using_code
from goexplore.api.solve import solve
from goexplore.comparison.definition import GO_EXPLORE, SOLVE
from goexplore.comparison.plan import Job, folder_name
from goexplore.errors import GoExploreError, describe_users_error

Outcome = dict[str, Any]  # a job's figures and curves, or only its "error"

_FULL_MEAN_EPISODES = 100  # `train` does not count a mean of fewer as reaching its goal


class Runner:
    """Lives in a worker, and does job after job, as importing torch takes longer than a small one."""

    def __init__(self, device: str | None, workers: int = 1) -> None:
        self._device, self._workers = device, workers

    def do(self, job: Job) -> Outcome:
        os.environ["GOEXPLORE_JOB"] = str(job.folder)  # for a user's code that keeps its own records
        try:
            _refuse_edited_code(job)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="goexplore")  # the comparison has given these notices
                self._finish(job)
            with open_reader(job.folder) as reader:
                outcome = {"explore": _exploration, "solve": _solving, "train": _training}[reader.job.kind](
                    reader, job.work.goal
                )
            outcome["policy_scores"] = _evaluate(job)
            _refuse_edited_code(job)
            return outcome
        except GoExploreError as error:
            return {"error": scrub(str(error))}
        except Exception as error:
            return {"error": scrub(describe_users_error(error) or f"{type(error).__name__}: {error}")}
        finally:
            del os.environ["GOEXPLORE_JOB"]

    def _finish(self, job: Job) -> None:
        work = job.work
        common: dict[str, Any] = {"workers": self._workers if work.restores else 0, "device": self._device}
        if database.holds_job(job.folder):
            _refuse_other_limits(job)
            run.resume(job.folder, trust=bool(work.code), **common)
            return
        until = None if work.goal is None else f"{_goal_name(job)}={work.goal}"
        common |= {"out": job.folder, "frames": work.frames, "time": work.seconds, "until": until}
        if work.use == SOLVE:
            solve(work.env, settings=work.settings_with(job.seed), **common)
        elif work.restores:
            run.run(work.env, settings=work.settings_with(job.seed), robustify_frames=work.robustify_frames, **common)
        else:
            run.train(work.env, settings=work.settings_with(job.seed), **common)


def _goal_name(job: Job) -> str:
    return "score" if job.work.use == GO_EXPLORE else "mean"


def _refuse_edited_code(job: Job) -> None:
    """Or the new code's result would be kept under the old code's name."""
    if folder_name(job.work) != job.folder.parent.name:
        raise GoExploreError("A Python file that it uses was edited during the comparison.")


def _refuse_other_limits(job: Job) -> None:
    """`resume` may have given it a larger budget than its rivals'."""
    work = job.work
    planned = {job.folder: {"frames": work.frames, "seconds": work.seconds, _goal_name(job): work.goal}}
    if phase_2 := phase_2_of(job.folder):
        planned[phase_2] = {"frames": work.robustify_frames}
    for folder, limits in planned.items():
        with open_reader(folder) as reader:
            if reader.job.limits != {name: limit for name, limit in limits.items() if limit is not None}:
                raise GoExploreError(f"{folder} was given other limits. Move it away, and it is made again.")


def _exploration(reader: Reader, goal: float | None) -> Outcome:
    [(unmerged,)] = reader.query("SELECT count(*) FROM t_planned")[1]
    curves = {"trajectory": reader.query(f"{SCORE_CURVE} ORDER BY frames")[1]}
    if phase_2 := phase_2_of(reader.directory):
        curves["policy"] = _evaluations(phase_2)
    score = curves["trajectory"][-1][1] if curves["trajectory"] else None
    return _common_figures(reader) | {
        "episodes": reader.job.counters["rollouts"] - unmerged,
        "solved": None if goal is None else score is not None and can_meet_a_goal(reader) and score >= goal,
        "cells": reader.cell_count(),
        "trajectory_score": score,
        "curves": curves,
    }


def _evaluations(directory: Path) -> list[tuple[Any, ...]]:
    with open_reader(directory) as reader:
        return reader.query("SELECT frames, mean FROM evaluations ORDER BY frames")[1]


def _solving(reader: Reader, goal: float | None) -> Outcome:
    episodes, mean = (reader.job.counters[name] for name in ("episodes", "mean"))
    return _common_figures(reader) | {
        "episodes": episodes,
        "solved": None if goal is None else mean is not None and mean >= goal,
        "curves": {"unseen": _evaluations(reader.directory)},
    }


def _training(reader: Reader, goal: float | None) -> Outcome:
    episodes, mean = (reader.job.counters[name] for name in ("episodes", "mean"))
    _, curve = reader.query("SELECT frames, value FROM measures WHERE name = 'score/mean' ORDER BY frames")
    return _common_figures(reader) | {
        "episodes": episodes,
        "solved": None if goal is None else episodes >= _FULL_MEAN_EPISODES and mean >= goal,
        "training_score": mean,
        "curves": {"training": curve},
    }


def _common_figures(reader: Reader) -> Outcome:
    job = reader.job
    return {"version": job.versions["goexplore"], "frames": job.counters["frames"], "seconds": round(job.seconds, 1)}


def _evaluate(job: Job) -> list[float]:
    """As `evaluate` does, but in this process. Outside Atari, Phase 2's own test would differ from an agent's."""
    if not job.evaluation_episodes:
        return []

    from goexplore.api.evaluate import read_policy  # these import torch
    from goexplore.policies.evaluation import Evaluator, episode_seeds

    with using_code(True, job.folder):
        saved, spec = read_policy(job.folder, latest=False)
        stock = spec.eval_config.model_copy(update={"noise": 0, "new_seeds": True} if spec.gym_eval_config else {})
        evaluator = Evaluator(saved, eval_config=stock)
        return [evaluator.evaluate(seed).score for seed in episode_seeds(0, job.evaluation_episodes, stock)]
