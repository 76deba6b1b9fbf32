"""Running a comparison's jobs. A worker takes one to its end, reads what it achieved, and is given the next."""

import math
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

from archive.credentials import scrub
from archive.database import holds_job
from archive.reader import SCORE_CURVE, can_meet_a_goal, open_reader
from goexplore.api.folders import phase_2_of
from goexplore.api.run import resume
from goexplore.api.runner import JobRunner
from goexplore.api.scope import using_code
from goexplore.comparison.definition import GO_EXPLORE, SOLVE, restores
from goexplore.comparison.plan import PlannedJob, code_of, folder_name
from goexplore.errors import GoExploreError, describe_users_error
from goexplore.limits import Limits
from goexplore.views.history import EVALUATED_MEAN, TRAINING_MEAN, read_curve
from goexplore.views.progress import Progress
from goexplore.workers.pool import ATTEMPTS, StartWorkers, Task, TaskError

Outcome = dict[str, Any]  # This holds a job's figures and curves, or only its "error".

_FULL_MEAN_EPISODES = 100  # `train` does not count a mean of fewer as reaching its goal.


def spread(
    jobs: Sequence[PlannedJob],
    workers: int,
    start_one: StartWorkers,
    device: str | None,
    record: Callable[[PlannedJob, Outcome], None],
    show_progress: Callable[[], None],
) -> None:
    """An exception ends the workers, and their jobs stay as they were last saved.

    One job may take a hundred times as long as another, and a pool hands out its tasks early. So each worker is a pool
    of its own, with a thread that waits for it.
    """
    if not workers:
        for job in jobs:
            record(job, Runner(device, workers=0).do(job))
            show_progress()
        return
    waiting = deque(jobs)
    tasks: list[Task] = []
    lock = threading.Lock()

    def keep_busy() -> None:
        with start_one(partial(Runner, device), math.inf) as pool:
            while True:
                with lock:
                    if not waiting:
                        return
                    job = waiting.popleft()
                    task = pool.submit("do", job)
                    tasks.append(task)
                try:
                    outcome = pool.result(task)
                except TaskError as error:
                    outcome = {"error": f"It was tried {ATTEMPTS} times: {scrub(str(error.cause))}"}
                if outcome:  # A task that was given up has none.
                    with lock:
                        record(job, outcome)

    with ThreadPoolExecutor(workers) as threads:
        try:
            busy = {threads.submit(keep_busy) for _ in jobs[:workers]}
            while busy:
                ended, busy = wait(busy, timeout=0.5)
                for thread in ended:
                    thread.result()  # This raises whatever the thread did.
                show_progress()
        finally:
            with lock:
                waiting.clear()
                for task in tasks:
                    task.done = True  # This ends the wait for it.


class Runner:
    """It lives in a worker and does job after job, as importing torch takes longer than a small one."""

    def __init__(self, device: str | None, workers: int = 1) -> None:
        self._device = device
        self._workers = workers

    def do(self, job: PlannedJob) -> Outcome:
        os.environ["GOEXPLORE_JOB"] = str(job.folder)  # A user's code may keep its own records there.
        try:
            _refuse_edited_code(job)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="goexplore")  # The comparison has given these notices.
                self._finish(job)
            outcome = _read_outcome(job) | {"policy_scores": _evaluate(job)}
            _refuse_edited_code(job)
            return outcome
        except GoExploreError as error:
            return {"error": scrub(str(error))}
        except Exception as error:
            return {"error": scrub(describe_users_error(error) or f"{type(error).__name__}: {error}")}
        finally:
            del os.environ["GOEXPLORE_JOB"]

    def _finish(self, job: PlannedJob) -> None:
        request = job.request(Progress(shown=False), self._device)
        workers = self._workers if restores(job.work.use) else 0
        if not holds_job(job.folder):
            with using_code(True):
                JobRunner(workers, self._device, progress=False).start(request, job.folder, None)
            return
        _require_limits(job.folder, request.limits)
        if phase_2 := phase_2_of(job.folder):
            _require_limits(phase_2, request.phase_2_limits)
        resume(job.folder, trust=bool(code_of(job.work)), workers=workers, device=self._device)


def _refuse_edited_code(job: PlannedJob) -> None:
    """Otherwise the new code's result would be kept under the old code's name."""
    if folder_name(job.work) != job.folder.parent.name:
        raise GoExploreError("A Python file that it uses was edited during the comparison.")


def _require_limits(folder: Path, planned: Limits) -> None:
    """`resume` may have given a job a larger budget than its rivals have."""
    with open_reader(folder) as reader:
        if reader.job.limits != planned:
            raise GoExploreError(f"{folder} was given other limits. Move it away, and it is made again.")


def _read_outcome(job: PlannedJob) -> Outcome:
    with open_reader(job.folder) as reader:
        counters = reader.job.counters
        if job.work.use == GO_EXPLORE:
            [(unmerged,)] = reader.query("SELECT count(*) FROM t_planned")[1]
            curve = read_curve(reader, SCORE_CURVE)
            score = curve[-1][1] if curve else None
            may_be_solved = can_meet_a_goal(reader)
            outcome = {"episodes": counters["rollouts"] - unmerged, "cells": reader.cell_count()}
            outcome |= {"trajectory_score": score, "curves": {"trajectory": curve}}
        else:
            score = counters["mean"]
            may_be_solved = job.work.use == SOLVE or counters["episodes"] >= _FULL_MEAN_EPISODES
            outcome = {"episodes": counters["episodes"]}
            if job.work.use == SOLVE:
                outcome["curves"] = {"unseen": read_curve(reader, EVALUATED_MEAN)}
            else:
                outcome |= {"training_score": score, "curves": {"training": read_curve(reader, TRAINING_MEAN)}}
    if phase_2 := phase_2_of(job.folder):
        with open_reader(phase_2) as training:
            outcome["curves"]["policy"] = read_curve(training, EVALUATED_MEAN)
    goal = job.work.goal
    return outcome | {
        "version": reader.job.versions["goexplore"],
        "frames": counters["frames"],
        "seconds": round(reader.job.seconds, 1),
        "solved": None if goal is None else may_be_solved and score is not None and score >= goal,
    }


def _evaluate(job: PlannedJob) -> list[float]:
    """As `evaluate` does, but in this process. Outside Atari, Phase 2's own test would differ from an agent's."""
    if not job.evaluation_episodes:
        return []

    from goexplore.api.evaluate import read_policy  # These import torch.
    from goexplore.policies.evaluation import Evaluator, episode_seeds

    with using_code(True, job.folder):
        saved, spec = read_policy(job.folder, latest=False)
        config = spec.eval_config
        if config.env_spec.traits.seed_matters:
            config = config.model_copy(update={"noise": 0, "new_seeds": True})
        evaluator = Evaluator(saved, eval_config=config)
        return [evaluator.evaluate(seed).score for seed in episode_seeds(0, job.evaluation_episodes, config)]
