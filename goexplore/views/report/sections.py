"""Putting a report together from its jobs."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from archive.credentials import scrub
from archive.reader import JobRecord, Reader, can_meet_a_goal
from goexplore.errors import GoExploreError
from goexplore.limits import reached
from goexplore.policies.env import EvalConfig
from goexplore.views.diagnosis import find_cautions
from goexplore.views.facts import read_facts
from goexplore.views.history import read_stages
from goexplore.views.report.cells import describe_archive
from goexplore.views.report.charts import place_charts, write_charts
from goexplore.views.report.curves import curriculum_charts, progress_charts
from goexplore.views.report.failures import hardest_place
from goexplore.views.report.film import PageBudget, film_episode
from goexplore.views.report.page import REPORT, render
from goexplore.views.report.subject import Subject
from goexplore.views.summary import Facts, best_evaluation, figures
from goexplore.views.tables import counted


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
    REPORT.write_text(path, render("report.html", jobs=jobs, by_kind=by_kind, shared=shared, written=written))
    write_charts(placed)


def _read_section(subject: Subject) -> dict[str, Any]:
    """What `job.html` shows without running the environment."""
    reader = subject.reader
    facts = read_facts(reader)
    best = best_evaluation(facts)
    stages = read_stages(reader)
    return facts | {
        "subject": subject,
        "is_unfinished": _is_unfinished(reader, facts),
        "figures": {name: (value, remark) for name, value, remark in figures(facts)},
        "conditions": best and _conditions(reader.job, best),
        "cautions": find_cautions(subject.commands),
        "histories": stages,
        "charts": [],
        "curriculum_charts": list(curriculum_charts(reader, stages)),
    }


def _pictures(subject: Subject, job: dict[str, Any], budget: PageBudget) -> dict[str, Any]:
    """The rest of what `job.html` shows."""
    shown: dict[str, Any] = {"hardest": hardest_place(subject, job["histories"])}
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


def _conditions(job: JobRecord, evaluation: Facts) -> str:
    """Those under which a policy got its score."""
    config = EvalConfig(**job.counters["policy"]["eval_config"])
    episodes = job.counters.get("short_evaluations", {}).get(str(evaluation["frames"]), job.settings["eval_episodes"])
    words = f"{counted(episodes, 'episode')}, with {config.describe_noise()}"
    if config.env_spec.traits.seed_matters:
        words += ", on new seeds" if config.new_seeds else ", on the explored seed"
    return words
