"""Putting a report together from its jobs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from archive.credentials import scrub
from archive.reader import JobRecord, Reader, can_meet_a_goal
from goexplore.errors import GoExploreError
from goexplore.limits import reached
from goexplore.policies.env import EvalConfig
from goexplore.units import format_count, format_duration, format_score
from goexplore.views.facts import Facts, evaluation_at, read_facts
from goexplore.views.report import diagnosis
from goexplore.views.report.cells import describe_archive
from goexplore.views.report.charts import place_charts, write_charts
from goexplore.views.report.curves import curriculum_charts, progress_charts, read_stages
from goexplore.views.report.film import PageBudget, film_episode
from goexplore.views.report.page import REPORT, render, write_text
from goexplore.views.report.subject import Subject
from goexplore.views.tables import counted

_Figure = tuple[str, str, str]  # A card at the top of a job's section has a name, a value and a remark.


def write_report(path: Path, subjects: Sequence[Subject], budget: PageBudget) -> None:
    """Several jobs of one kind share their curves, and a table of their figures."""
    jobs = list(map(_read_section, subjects))
    by_kind = defaultdict(list)
    for job in jobs:
        by_kind[job["kind"]].append(job)
    shared = {}
    for kind, alike in by_kind.items():
        charts = list(progress_charts([job["subject"].reader for job in alike]))
        if len(alike) > 1:
            shared[kind] = charts
        else:
            alike[0]["charts"] = charts
    own = [(Path(job["directory"]).name, job["charts"] + job["curriculum_charts"]) for job in jobs]
    placed = place_charts(path, [*shared.items(), *own])  # This may refuse, so it comes before the slow pictures.
    budget = budget.lasting(1)
    for number, (subject, job) in enumerate(zip(subjects, jobs, strict=True)):
        job["number"] = number + 1
        with subject.using_code():
            job |= _pictures(subject, job, budget.for_job(number, len(jobs)))
    written = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    write_text(path, REPORT, render("report.html", jobs=jobs, by_kind=by_kind, shared=shared, written=written))
    write_charts(placed)


def _read_section(subject: Subject) -> dict[str, Any]:
    """What `job.html` shows without running the environment."""
    reader = subject.reader
    facts = read_facts(reader)
    stages = read_stages(reader)
    cautions = diagnosis.of_search(subject) if facts["kind"] == "explore" else diagnosis.of_curriculum(subject, stages)
    return facts | {
        "subject": subject,
        "is_unfinished": _is_unfinished(reader, facts),
        "figures": {name: (value, remark) for name, value, remark in _figures(reader.job, facts)},
        "cautions": list(cautions),
        "histories": stages,
        "charts": [],
        "curriculum_charts": list(curriculum_charts(reader, stages)),
    }


def _pictures(subject: Subject, job: dict[str, Any], budget: PageBudget) -> dict[str, Any]:
    """The rest of what `job.html` shows."""
    shown: dict[str, Any] = {"hardest": diagnosis.hardest_place(subject, job["histories"])}
    if job["kind"] == "explore":
        shown["archive"] = describe_archive(subject, budget)
    if job["kind"] != "explore" or subject.reader.job.returns_by_policy:
        try:
            shown["episode"] = film_episode(subject.play_policy(), budget)
        except GoExploreError as error:
            shown["why_no_episode"] = scrub(str(error))
    return shown


def _is_unfinished(reader: Reader, facts: Facts) -> bool:
    """Whether it has yet to reach a limit. To ask its lock whether it is running could keep a writer out."""
    job = reader.job
    standing = job.counters | facts | {"seconds": job.seconds}
    if can_meet_a_goal(reader):
        standing["score"] = facts["best_score"]
    if "goal" in reader.records():
        standing |= dict.fromkeys(job.counters["goals"], 1)
    return not reached(job.limits, standing)


def _figures(job: JobRecord, facts: Facts) -> Iterator[_Figure]:
    if job.kind == "explore":
        yield from _search_figures(facts)
    elif job.kind == "train":
        mean = "none yet" if facts["mean"] is None else format_score(facts["mean"])
        yield "Mean score", mean, "of the last 100 training episodes"
        yield "Episodes", f"{facts['episodes']:,}", "finished"
    else:
        yield from _policy_figures(job, facts)
    if job.kind == "solve":
        solved = sum(layout["solved"] for layout in facts["layouts"])
        searching = format_count(facts["search_frames"])
        yield "Layouts", f"{solved:,}", f"solved of {len(facts['layouts']):,} searched, in {searching} frames"
    if job.kind == "robustify":
        aim = max(facts["demonstrations"], key=lambda each: each["score"])
        yield "Demonstration", format_score(aim["score"]), f"points in {counted(aim['length'], 'step')}"
        left = "not known" if facts["steps_left"] is None else f"{facts['steps_left']:,}"
        yield "Steps left", left, "for the start points to move back"
    yield "Frames", format_count(facts["frames"]), f"in {format_duration(job.seconds)}"


def _search_figures(facts: Facts) -> Iterator[_Figure]:
    score = facts["best_score"]
    remark = f"points in {counted(facts['best_length'], 'step')}"
    if score is None:
        yield "Best trajectory", "none", "as it does not replay"
    elif cell := facts["best_cell"]:
        yield "Best reliable cell", format_score(score), f"{remark}, reached in {cell['rate']:.0%} of recent returns"
    else:
        yield "Best trajectory", format_score(score), remark if facts["best_replays"] else f"{remark}, not yet replayed"
    yield "Cells", f"{facts['cells']:,}", f"from {facts['rollouts']:,} rollouts"
    if facts["rooms"] is not None:
        yield "Rooms", f"{facts['rooms']:,}", "reached"
    if facts["level"] is not None:
        yield "Level", format_score(facts["level"]), "the highest reached"


def _policy_figures(job: JobRecord, facts: Facts) -> Iterator[_Figure]:
    best = evaluation_at(facts, facts["best_evaluation"])
    if not best:
        yield "Best policy", "none yet", "no evaluation has finished"
        return
    config = EvalConfig(**job.counters["policy"]["eval_config"])
    remark = f"mean score, with {config.describe_noise()}"
    if config.env_spec.traits.seed_matters:
        remark += ", on new seeds" if config.new_seeds else ", on the explored seed"
    yield "Best policy", format_score(best["mean"]), remark
    if facts["success_rule"] and best["success"] is not None:
        episodes = job.counters.get("short_evaluations", {}).get(str(best["frames"]), job.settings["eval_episodes"])
        count = f"{round(best['success'] * episodes):,} of {counted(episodes, 'episode')}"
        yield "Success", f"{best['success']:.0%}", f"{count}. A success {facts['success_rule']}."
