"""The one reading of a job's figures, which `inspect` returns, and which its summary and the report put into words."""

from archive.memory import replay_verdict
from archive.reader import Reader
from archive.upgrade.training import evaluation_counters
from goexplore.policies.success import SuccessRule
from goexplore.units import plain_number
from goexplore.views.summary import Facts

# By kind of job: the counters that it shows as they are, and its lists of rows.
_COUNTERS = {
    "explore": ("overhead_frames", "rollouts", "redone_rollouts", "resolution"),
    "robustify": ("steps_left", "success"),
    "solve": ("search_frames", "success"),
    "train": ("episodes", "mean"),
}
_LISTS = {
    "robustify": {
        "demonstrations": "SELECT * FROM demonstrations ORDER BY id",
        "stages": "SELECT stage, demonstration, first, goal, start, success_rate FROM curriculum "
        "WHERE frames = (SELECT max(frames) FROM curriculum) ORDER BY stage",
    },
    "solve": {"layouts": "SELECT * FROM layouts ORDER BY id"},
}
_JSON_FORMS = {"score": plain_number, "solved": bool}


def read_facts(reader: Reader) -> Facts:
    """The fingerprint is left as None, because it takes a reading of the whole archive."""
    job = reader.job
    facts: Facts = {
        "directory": str(reader.directory),
        "database": str(reader.database),
        "kind": job.kind,
        "env": job.env,
        "frames": job.counters["frames"],
        "seconds": round(job.seconds, 1),
    }
    facts |= dict.fromkeys(("cells", "best_score", "rooms", "level", "fingerprint"))
    facts |= {name: job.counters[name] for name in _COUNTERS[job.kind]}
    if job.kind == "explore":
        facts |= _of_search(reader)
    if job.kind in _LISTS:
        facts |= {name: list(map(for_json, reader.rows(sql))) for name, sql in _LISTS[job.kind].items()}
        facts |= _of_evaluations(reader)
    if job.kind == "solve":
        facts["replayed_frames"] = job.counters.get("replayed_frames", 0)
    return facts | {"created": job.created, "limits": job.limits, "settings": job.settings, "versions": job.versions}


def for_json(row: Facts) -> Facts:
    """SQL gives a score of 400 as 400.0, and true as 1."""
    return row | {name: form(row[name]) for name, form in _JSON_FORMS.items() if row.get(name) is not None}


def _of_search(reader: Reader) -> Facts:
    counters = reader.job.counters
    best = reader.best_record()
    replays = replay_verdict(counters, reader.records().values())
    latest = reader.rows("SELECT rooms, level FROM progress ORDER BY frames DESC LIMIT 1")
    return {
        "cells": reader.cell_count(),
        "best_score": None if replays is False else plain_number(best["score"]),
        "best_length": best["length"],
        "best_replays": replays,
        **(latest[0] if latest else {}),
        "replayed_frames": counters.get("replayed_frames", 0),
        "detail": counters.get("detail", 0),
        "restoring": counters["restoring"] or "own",
        "best_cell": reader.cell(counters["best_cell"]) if reader.job.returns_by_policy else None,
    }


def _of_evaluations(reader: Reader) -> Facts:
    evaluations = reader.rows("SELECT * FROM evaluations ORDER BY frames")
    counters = evaluation_counters(reader.job.counters, evaluations)
    return {
        "evaluations": evaluations,
        "best_evaluation": counters["best_evaluation"],
        "success_rule": SuccessRule(**counters["policy"].get("success", {})).describe(),
    }
