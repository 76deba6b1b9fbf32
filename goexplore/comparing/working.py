"""A worker's part: taking one job to its end, and reading what it achieved."""

import os
from pathlib import Path
from typing import Any

from archive import database
from archive.errors import GoExploreError
from archive.reader import Reader, open_reader
from goexplore.api import running
from goexplore.api.folders import phase_2_of
from goexplore.comparing.plan import Job

Outcome = dict[str, Any]  # a job's figures and curves, or only its "error"

_FULL_MEAN_EPISODES = 100  # `train` does not count a mean of fewer as reaching its goal


class Runner:
    """Lives in a worker, and does job after job, as importing torch takes longer than a small one."""

    def __init__(self, device: str | None) -> None:
        self._device = device

    def do(self, job: Job) -> Outcome:
        os.environ["GOEXPLORE_JOB"] = str(job.folder)  # for a user's code that keeps its own records
        try:
            self._finish(job)
            with open_reader(job.folder) as reader:
                outcome = (_exploration if job.work.restores else _training)(reader, job.work.goal)
            return outcome | {"policy_scores": _evaluate(job)}
        except GoExploreError as error:
            return {"error": str(error)}
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}

    def _finish(self, job: Job) -> None:
        work = job.work
        common: dict[str, Any] = {"workers": 1, "device": self._device}
        if (job.folder / database.FILE_NAME).exists():
            running.resume(job.folder, trust=bool(work.code), **common)
            return
        until = None if work.goal is None else f"{'score' if work.restores else 'mean'}={work.goal}"
        common |= {"out": job.folder, "frames": work.frames, "time": work.seconds, "until": until}
        if work.restores:
            running.run(
                work.env, settings=work.settings_with(job.seed), robustify_frames=work.robustify_frames, **common
            )
        else:
            running.train(work.env, settings=work.settings_with(job.seed), **common)


def _exploration(reader: Reader, goal: float | None) -> Outcome:
    progress = reader.rows("SELECT frames, cells, best_score FROM progress ORDER BY frames")
    [(unmerged,)] = reader.query("SELECT count(*) FROM t_planned")[1]
    curves = {"trajectory": [(row["frames"], row["best_score"]) for row in progress]}
    if phase_2 := phase_2_of(reader.directory):
        curves["policy"] = _evaluations(phase_2)
    score = progress[-1]["best_score"]
    # Where steps only cost, the empty trajectory would meet any goal.
    is_result = score > 0 or bool(reader.rows("SELECT 1 FROM best WHERE name = 'finished'"))
    return _cost(reader) | {
        "episodes": reader.job.counters["rollouts"] - unmerged,
        "solved": None if goal is None else is_result and score >= goal,
        "cells": progress[-1]["cells"],
        "trajectory_score": score,
        "curves": curves,
    }


def _evaluations(directory: Path) -> list[tuple[Any, ...]]:
    with open_reader(directory) as reader:
        return reader.query("SELECT frames, mean FROM evaluations ORDER BY frames")[1]


def _training(reader: Reader, goal: float | None) -> Outcome:
    episodes, mean = (reader.job.counters[name] for name in ("episodes", "mean"))
    _, curve = reader.query("SELECT frames, value FROM measures WHERE name = 'score/mean' ORDER BY frames")
    return _cost(reader) | {
        "episodes": episodes,
        "solved": None if goal is None else episodes >= _FULL_MEAN_EPISODES and mean >= goal,
        "training_score": mean,
        "curves": {"training": curve},
    }


def _cost(reader: Reader) -> Outcome:
    return {"frames": reader.job.counters["frames"], "seconds": round(reader.job.seconds, 1)}


def _evaluate(job: Job) -> list[float]:
    """As `evaluate` does, but in this process. Outside Atari, Phase 2's own test would differ from an agent's."""
    if not job.evaluation_episodes:
        return []

    from goexplore.api.evaluating import read_policy  # these import torch
    from goexplore.policies.evaluation import Examiner

    saved, spec = read_policy(job.folder, latest=False, trust=bool(job.work.code))
    stock = spec.conditions and spec.conditions.model_copy(update={"noise": 0, "new_seeds": True})
    examiner = Examiner(saved, conditions=stock)
    return [examiner.examine(seed).score for seed in range(job.evaluation_episodes)]
