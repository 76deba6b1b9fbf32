"""A job's main figures."""

from typing import NamedTuple

from archive.memory import best_record
from archive.reader import Reader
from goexplore.limits import reached
from goexplore.policies.conditions import Conditions
from goexplore.units import format_count, format_duration, format_score
from goexplore.views.report.page import counted
from goexplore.views.scores import can_meet_a_goal


class Figure(NamedTuple):
    name: str
    value: str
    remark: str = ""


def figures(reader: Reader) -> list[Figure]:
    job = reader.job
    effort = Figure("Frames", format_count(job.counters["frames"]), f"in {format_duration(job.seconds)}")
    return [*{"explore": _of_search, "robustify": _of_phase_2, "train": _of_agent}[job.kind](reader), effort]


def is_unfinished(reader: Reader) -> bool:
    """Whether it has yet to reach a limit. To ask its lock whether it is running could keep a writer out."""
    job = reader.job
    standing = job.counters | {"seconds": job.seconds}
    for latest in reader.rows("SELECT best_score, rooms, level FROM progress ORDER BY frames DESC LIMIT 1"):
        standing |= latest | {"score": latest["best_score"] if can_meet_a_goal(reader) else None}
    return not reached(job.limits, standing)


def _of_search(reader: Reader) -> list[Figure]:
    records = {row["name"]: row for row in reader.rows("SELECT * FROM best")}
    best = records[best_record({name: row["score"] for name, row in records.items()})]
    shown = [
        Figure("Best trajectory", format_score(best["score"]), f"points in {counted(best['length'], 'step')}"),
        Figure("Cells", f"{reader.cell_count():,}", f"from {reader.job.counters['rollouts']:,} rollouts"),
    ]
    for latest in reader.rows("SELECT rooms, level FROM progress ORDER BY frames DESC LIMIT 1"):
        if latest["rooms"] is not None:
            shown.append(Figure("Rooms", f"{latest['rooms']:,}", "reached"))
        if latest["level"] is not None:
            shown.append(Figure("Level", format_score(latest["level"]), "the highest reached"))
    return shown


def _of_phase_2(reader: Reader) -> list[Figure]:
    [aim] = reader.rows("SELECT score, length FROM demonstrations ORDER BY score DESC LIMIT 1")
    shown = [Figure("Best policy", "none yet", "evaluations begin once the first stage is home")]
    for best in reader.rows("SELECT * FROM evaluations ORDER BY mean DESC, frames DESC LIMIT 1"):
        shown = [
            Figure("Best policy", format_score(best["mean"]), f"mean score, {_conditions(reader)}"),
            Figure("Success", f"{best['success']:.0%}", "of those games match the demonstration"),
        ]
    return [
        *shown,
        Figure("Demonstration", format_score(aim["score"]), f"points in {counted(aim['length'], 'step')}"),
        Figure("Steps left", f"{reader.job.counters['steps_left']:,}", "for the start points to move back"),
    ]


def _conditions(reader: Reader) -> str:
    stored = reader.job.counters["policy"].get("conditions")
    if not stored:
        return "with sticky actions"
    conditions = Conditions.model_validate(stored)
    return f"with {conditions.describe_noise()}, on {'new seeds' if conditions.new_seeds else 'the explored seed'}"


def _of_agent(reader: Reader) -> list[Figure]:
    mean, episodes = (reader.job.counters[name] for name in ("mean", "episodes"))
    return [
        Figure("Mean score", "none yet" if mean is None else format_score(mean), "of the last 100 training episodes"),
        Figure("Episodes", f"{episodes:,}", "finished"),
    ]
