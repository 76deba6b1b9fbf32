"""From the jobs' outcomes to a comparison's table and curves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

from goexplore.comparison.definition import restores
from goexplore.comparison.plan import PlannedJob
from goexplore.comparison.statistics import estimate, normalise
from goexplore.comparison.worker import Outcome
from goexplore.units import plain_number

Row = dict[str, Any]

ALL_GAMES = "All Atari games"
ESTIMATE = ("", "_low", "_high")  # Each score has three columns, with these endings.
_NORMALISED = ("trajectory_normalised", "policy_normalised")
_SCORES = ("trajectory_score", "policy_score", "training_score", *_NORMALISED)
_COLUMNS = (
    *("environment", "method", "restores", "seeds", "failed", "goal", "solved", "frames_to_goal", "episodes_to_goal"),
    *(score + ending for score in _SCORES for ending in ESTIMATE),
    *("frames_to_goal_least", "frames_to_goal_most"),
)
_FIGURES = ("frames", "episodes", "seconds", "solved", "cells", "trajectory_score", "training_score")
_CURVE_POINTS = 60
_CURVE_RESAMPLES = 1000
_MOST_CHANGES = 400  # A search's curve has a point at each change of its score, unless there are more than this.


def sum_up(jobs: Sequence[PlannedJob], outcomes: Mapping[Path, Outcome], directory: Path) -> dict[str, list[Row]]:
    results: dict[str, list[Row]] = {"table": [], "jobs": [], "curves": [], "definitions": []}
    for (environment, method), group in groupby(jobs, lambda job: (job.environment, job.method)):
        seeds = list(group)
        work = seeds[0].work
        names: Row = {"environment": environment, "method": method}
        results["definitions"].append(names | work._asdict() | {"evaluation_episodes": seeds[0].evaluation_episodes})
        names["restores"] = restores(work.use)
        rows = [names | _job_row(job, outcomes[job.folder], directory) for job in seeds]
        results["jobs"] += rows
        results["table"].append(_table_row(rows, _SCORES) | _towards(work.goal, rows))
        results["curves"] += (names | curve for curve in _curves([outcomes[job.folder] for job in seeds]))
    results["table"] += _across_games(results["jobs"])
    return results


def _job_row(job: PlannedJob, outcome: Outcome, directory: Path) -> Row:
    played = outcome.get("policy_scores", [])[: job.evaluation_episodes]
    policy_score = fmean(played) if played else None
    return {
        "seed": job.seed,
        **{name: outcome.get(name) for name in _FIGURES},
        "policy_score": policy_score,
        "trajectory_normalised": normalise(job.work.env, outcome.get("trajectory_score")),
        "policy_normalised": normalise(job.work.env, policy_score),
        "folder": job.folder.relative_to(directory).as_posix(),
        "version": outcome.get("version"),
        "error": outcome.get("error"),
    }


def _table_row(jobs: list[Row], scores: Sequence[str]) -> Row:
    """The jobs are of one method. A finished one without a score is likely the worst, and so the method gets none."""
    failed = sum(job["error"] is not None for job in jobs)
    row = dict.fromkeys(_COLUMNS) | {name: jobs[0][name] for name in ("environment", "method", "restores")}
    row |= {"seeds": len(jobs) - failed, "failed": failed}
    for score in scores:
        by_environment = groupby(jobs, lambda job: job["environment"])
        strata = [[job[score] for job in group if job["error"] is None] for _, group in by_environment]
        if all(stratum and None not in stratum for stratum in strata):
            row |= zip((score + ending for ending in ESTIMATE), estimate(*strata), strict=True)
    return row


def _towards(goal: float | None, jobs: list[Row]) -> Row:
    if goal is None:
        return {}
    solved = [job for job in jobs if job["solved"]]
    row = {"goal": plain_number(goal), "solved": len(solved)}
    if frames := [job["frames"] for job in solved]:
        row["frames_to_goal"] = plain_number(median(frames))
        row["episodes_to_goal"] = plain_number(median(job["episodes"] for job in solved))
        row |= {"frames_to_goal_least": min(frames), "frames_to_goal_most": max(frames)}
    return row


def _across_games(jobs: list[Row]) -> list[Row]:
    """A method that lacks a game's score gets none, or it would be judged on other games than the rest."""
    games = {job["environment"] for job in jobs for score in _NORMALISED if job[score] is not None}
    by_method = defaultdict(list)
    for job in jobs:
        if len(games) > 1 and job["environment"] in games:
            by_method[job["method"]].append(job)
    return [_table_row(rows, _NORMALISED) | {"environment": ALL_GAMES} for rows in by_method.values()]


def _curves(outcomes: list[Outcome]) -> Iterator[Row]:
    """Each seed holds its last known score, also once it has stopped. A curve begins when every seed has one."""
    for kind in ("trajectory", "policy", "both_phases", "unseen", "training"):
        recorded = [_curve_of(each, kind) for each in outcomes if "error" not in each]
        if not (recorded and all(recorded)):
            continue
        seeds = [np.array(points).T for points in recorded]
        first = max(frames[0] for frames, _ in seeds)
        last = max(frames[-1] for frames, _ in seeds)
        changes = {at for frames, scores in seeds for at in frames[1:][np.diff(scores) != 0] if at > first}
        is_exact = kind == "trajectory" and len(changes) <= _MOST_CHANGES
        grid = np.unique(np.round([first, *changes, last] if is_exact else np.linspace(first, last, _CURVE_POINTS)))
        held = [scores[np.searchsorted(frames, grid, side="right") - 1] for frames, scores in seeds]
        estimates = [estimate(scores, resamples=_CURVE_RESAMPLES) for scores in np.transpose(held)]
        score, low, high = map(list, zip(*estimates, strict=True))
        yield {"kind": kind, "frames": grid.astype(int).tolist(), "score": score, "low": low, "high": high}


def _curve_of(outcome: Outcome, kind: str) -> Any:
    curves = outcome.get("curves", {})
    if kind == "both_phases":
        return [(outcome["frames"] + frames, score) for frames, score in curves.get("policy", ())]
    return curves.get(kind)
