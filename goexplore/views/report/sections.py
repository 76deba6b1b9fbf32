"""Putting a report together from its jobs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from archive.memory import replay_verdict
from archive.reader import Reader, can_meet_a_goal
from goexplore.envs.simulator import Simulator
from goexplore.limits import reached
from goexplore.policies.env import EvalConfig
from goexplore.units import format_count, format_duration, format_score
from goexplore.views.policies import best_evaluation, success_rule
from goexplore.views.report import diagnosis
from goexplore.views.report.charts import Chart, place_charts, write_charts
from goexplore.views.report.commands import Commands
from goexplore.views.report.curves import StageHistory, curriculum_charts, progress_charts, read_stages
from goexplore.views.report.exploration import describe_archive
from goexplore.views.report.page import Budget, Stopwatch, counted, write_page
from goexplore.views.report.training import film_policy, hardest_place
from goexplore.views.video import Shot

_KINDS = {
    "explore": "Exploration (Phase 1)",
    "robustify": "Robustifying (Phase 2)",
    "solve": "Both phases, on many layouts",
    "train": "An agent alone",
}


class Subject(NamedTuple):
    """A job to report on."""

    reader: Reader
    commands: Commands
    using_code: Callable[[], AbstractContextManager[None]]  # Two jobs may each have their own copy of one file.
    make_simulator: Callable[[], Simulator]  # one that can draw. If it refuses, the page says why.
    play_policy: Callable[[], Iterator[Shot]] | None  # if the job has one


def write_report(path: Path, subjects: Sequence[Subject], budget: Budget) -> None:
    by_kind = {kind: [each.reader for each in subjects if each.reader.job.kind == kind] for kind in _KINDS}
    overlaid = {kind: readers for kind, readers in by_kind.items() if len(readers) > 1}
    shared = {kind: _curves_of(readers) for kind, readers in overlaid.items()}
    own = [_own_charts(each.reader, has_curves=each.reader.job.kind not in overlaid) for each in subjects]
    in_sections = [(kind, chart) for kind, charts in shared.items() for chart in charts]
    for subject, charts in zip(subjects, own, strict=True):
        in_sections += [(subject.reader.directory.name, chart) for chart in chain(*charts.values())]
    placed = place_charts(path, in_sections)  # before the pictures, which take the time
    jobs: list[dict[str, Any]] = []
    watch = Stopwatch(budget.seconds)
    share = budget.shared_by(len(subjects))
    for number, subject in enumerate(subjects):
        # What one job leaves of the time, the next may use.
        share = share._replace(seconds=watch.seconds_left / (len(subjects) - number))
        with subject.using_code():
            jobs.append(_section(subject, share) | own[number] | {"anchor": f"job-{number + 1}"})
    comparisons: list[dict[str, Any]] = [
        {
            "heading": _KINDS[kind],
            "rows": _job_rows([job for job in jobs if job["kind"] == kind]),
            "charts": charts,
        }
        for kind, charts in shared.items()
    ]
    write_page(
        path,
        "report.html",
        title=", ".join(dict.fromkeys(job["env"] for job in jobs)),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        jobs=jobs,
        comparisons=comparisons,
    )
    write_charts(placed)


def _curves_of(readers: Sequence[Reader]) -> list[Chart]:
    return progress_charts({str(reader.directory): reader for reader in readers})


def _own_charts(reader: Reader, has_curves: bool) -> dict[str, list[Chart]]:
    return {
        "charts": _curves_of([reader]) if has_curves else [],
        "curriculum_charts": curriculum_charts(reader, read_stages(reader)),
    }


def _section(subject: Subject, budget: Budget) -> dict[str, Any]:
    reader, job, commands = subject.reader, subject.reader.job, subject.commands
    is_search, stages = job.kind == "explore", read_stages(reader)
    layouts = reader.rows("SELECT * FROM layouts ORDER BY id") if job.kind == "solve" else []
    cautions = diagnosis.of_search(reader, commands) if is_search else diagnosis.of_phase_2(job, stages, commands)
    return {
        "name": str(reader.directory),
        "kind": job.kind,
        "heading": _KINDS[job.kind],
        "env": job.env,
        "versions": job.versions,
        "is_unfinished": is_unfinished(reader),
        "figures": figures(reader),
        "command": commands.reproducing(),
        "given_from_python": commands.given_from_python(),
        "is_repeatable": is_search and "agent" not in job.settings,
        "cautions": list(cautions),
        "archive": describe_archive(reader, commands, subject.make_simulator, budget) if is_search else None,
        "policy": subject.play_policy and film_policy(subject.play_policy, commands, budget),
        "stages": list(map(_stage_row, stages)),
        "hardest": hardest_place(reader, stages, commands, subject.make_simulator),
        "layouts": list(map(_layout_row, layouts)),
        "evaluate": commands.on_job("evaluate"),
    }


def _job_rows(jobs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    blanks = {figure.name: "" for job in jobs for figure in job["figures"]}
    return [
        {"Job": Markup('<a href="#{anchor}">{name}</a>').format(**job)}
        | blanks
        | {figure.name: figure.value for figure in job["figures"]}
        | {"Warnings": len(job["cautions"]) or "none"}
        for job in jobs
    ]


def _stage_row(stage: StageHistory) -> dict[str, Any]:
    start, rate = stage.starts[-1], stage.success_rates[-1]
    return {
        "Stage": stage.number,
        "Demonstration": stage.demonstration,
        "First step": f"{stage.first:,}",
        "Start point": "home" if start == stage.first else f"{start:,}",
        "Goal": f"{stage.goal:,}",
        "Episodes that succeed": "not known yet" if rate is None else f"{rate:.0%}",
    }


def _layout_row(layout: dict[str, Any]) -> dict[str, Any]:
    start = layout["start"]
    return {
        "Seed": layout["seed"],
        "Search ended at frame": f"{layout['found_at']:,}",
        "Its frames": f"{layout['frames']:,}",
        "Cells": f"{layout['cells']:,}",
        "Score": f"{layout['score']:.4g}",
        "Steps": f"{layout['length']:,}",
        "Start point": "not solved" if not layout["solved"] else "mastered" if start < 0 else f"{start:,}",
    }


class Figure(NamedTuple):
    name: str
    value: str
    remark: str


def figures(reader: Reader) -> list[Figure]:
    job = reader.job
    effort = Figure("Frames", format_count(job.counters["frames"]), f"in {format_duration(job.seconds)}")
    describe = {"explore": _of_search, "robustify": _of_phase_2, "solve": _of_solving, "train": _of_agent}[job.kind]
    return [*describe(reader), effort]


def is_unfinished(reader: Reader) -> bool:
    """Whether it has yet to reach a limit. To ask its lock whether it is running could keep a writer out."""
    job = reader.job
    standing = job.counters | {"seconds": job.seconds}
    for latest in reader.rows("SELECT best_score, rooms, level FROM progress ORDER BY frames DESC LIMIT 1"):
        standing |= latest | {"score": latest["best_score"] if can_meet_a_goal(reader) else None}
    if reader.rows("SELECT 1 FROM best WHERE name = 'goal'"):
        standing |= dict.fromkeys(job.counters["goals"], 1)
    return not reached(job.limits, standing)


def _of_search(reader: Reader) -> list[Figure]:
    best = reader.best_record()
    verdict = replay_verdict(reader.job.counters, reader.records().values())
    remark = f"points in {counted(best['length'], 'step')}{'' if verdict else ', not yet replayed'}"
    shown = [
        Figure(
            "Best trajectory",
            *(("none", "as it does not replay") if verdict is False else (format_score(best["score"]), remark)),
        ),
        Figure("Cells", f"{reader.cell_count():,}", f"from {reader.job.counters['rollouts']:,} rollouts"),
    ]
    if reader.job.returns_by_policy:
        rate = reader.cell(reader.job.counters["best_cell"])["rate"]
        remark = f"points in {counted(best['length'], 'step')}, reached in {rate:.0%} of recent returns"
        shown[0] = Figure("Best reliable cell", format_score(best["score"]), remark)
    for latest in reader.rows("SELECT rooms, level FROM progress ORDER BY frames DESC LIMIT 1"):
        if latest["rooms"] is not None:
            shown.append(Figure("Rooms", f"{latest['rooms']:,}", "reached"))
        if latest["level"] is not None:
            shown.append(Figure("Level", format_score(latest["level"]), "the highest reached"))
    return shown


def _of_phase_2(reader: Reader) -> list[Figure]:
    left = reader.job.counters["steps_left"]
    [aim] = reader.rows("SELECT score, length FROM demonstrations ORDER BY score DESC LIMIT 1")
    shown = [Figure("Best policy", "none yet", "evaluations begin once episodes start from reset")]
    if best := best_evaluation(reader):
        shown = [
            Figure("Best policy", format_score(best["mean"]), f"mean score, {_eval_config(reader)}"),
            *_success(reader, best),
        ]
    return [
        *shown,
        Figure("Demonstration", format_score(aim["score"]), f"points in {counted(aim['length'], 'step')}"),
        Figure("Steps left", "not known" if left is None else f"{left:,}", "for the start points to move back"),
    ]


def _of_solving(reader: Reader) -> list[Figure]:
    [layouts] = reader.rows("SELECT count(*) AS searched, coalesce(sum(solved), 0) AS solved FROM layouts")
    shown = [Figure("Best policy", "none yet", "no evaluation has finished")]
    if best := best_evaluation(reader):
        shown = [
            Figure("Best policy", format_score(best["mean"]), "mean score, on seeds that training never sees"),
            *_success(reader, best),
        ]
    searching = format_count(reader.job.counters["search_frames"])
    return [
        *shown,
        Figure(
            "Layouts", f"{layouts['solved']:,}", f"solved of {layouts['searched']:,} searched, in {searching} frames"
        ),
    ]


def _success(reader: Reader, evaluation: dict[str, Any]) -> list[Figure]:
    goal = success_rule(reader.job)
    if goal is None or evaluation["success"] is None:
        return []
    cut_short = reader.job.counters.get("short_evaluations", {})
    episodes = cut_short.get(str(evaluation["frames"]), reader.job.settings["eval_episodes"])
    count = f"{round(evaluation['success'] * episodes):,} of {counted(episodes, 'episode')}"
    return [Figure("Success", f"{evaluation['success']:.0%}", f"{count}. A success {goal}.")]


def _eval_config(reader: Reader) -> str:
    stored = reader.job.counters["policy"].get("gym_eval_config")
    if not stored:
        return "with sticky actions"
    eval_config = EvalConfig.model_validate(stored)
    return f"with {eval_config.describe_noise()}, on {'new seeds' if eval_config.new_seeds else 'the explored seed'}"


def _of_agent(reader: Reader) -> list[Figure]:
    mean, episodes = (reader.job.counters[name] for name in ("mean", "episodes"))
    return [
        Figure("Mean score", "none yet" if mean is None else format_score(mean), "of the last 100 training episodes"),
        Figure("Episodes", f"{episodes:,}", "finished"),
    ]
