"""What `check`, `inspect` and `evaluate` found, in words."""

from collections import Counter
from typing import Any

from goexplore.envs import is_atari
from goexplore.units import format_count, format_duration, format_score
from goexplore.views.tables import printable

_MOST_SCORES_LISTED = 8
_RETURNING = {
    "own": "by the environment's own snapshots",
    "family": "by its family's known state",
    "copy": "by a copy",
    "replay": "by replay from reset, whose frames count",
    "policy": "by a policy, which follows each cell's route from reset",
}
_SEEDS_CHANGE = {
    "nothing": "do not change the first observation",
    "numbers": "shift real numbers, so Phase 2 trains on new seeds",
    "layout": "change the layout, so `robustify` keeps to the explored seed, and `solve` is for all",
}
_SEEDS = {"new": "new ones", "explored": "the one that was explored"}


def of_job(job: dict[str, Any]) -> str:
    settings = job["settings"]
    lines = {
        "Folder": job["directory"],
        "Game": job["env"],
        "Frames": f"{job['frames']:,} in {format_duration(job['seconds'])}",
        "Policy": None if job["kind"] == "explore" else "{agent} on {obs}, seed {seed}".format(**settings),
    }
    if job["kind"] == "explore":
        restores = not job["best_cell"]
        lines["Frames"] += f", and {job['overhead_frames']:,} for checks and replays" * restores
        selector = f"{settings['selector']} selector, " * restores
        lines |= {
            "Search": f"{settings['cells']} cells, {selector}{settings['explorer']} explorer, seed {settings['seed']}",
            "Returning": None if is_atari(job["env"]) and restores else _RETURNING[job["restoring"]],
            "Cells": f"{job['cells']:,}",
            "Rooms": job["rooms"],
            "Level": job["level"],
            "Best score": _of_best(job),
            "Fingerprint": job["fingerprint"],
        }
    elif job["kind"] == "train":
        lines["Episodes"] = f"{job['episodes']:,}"
        if job["mean"] is not None:
            lines["Mean score"] = f"{format_score(job['mean'])} lately, while training"
    elif job["kind"] == "solve":
        layouts = job["layouts"]
        lines["Frames"] += f", of which {job['search_frames']:,} were for searching"
        lines["Layouts"] = f"{len(layouts):,} searched, {sum(each['solved'] for each in layouts):,} of them solved"
        lines |= _of_validations(job)
    else:
        lines |= {
            "Aiming at": ", ".join(
                f"{format_score(each['score'])} in {each['length']:,} steps" for each in job["demonstrations"]
            ),
            "Stages": "none yet, as the demonstrations are still being prepared"
            if job["steps_left"] is None
            else f"{len(job['stages'])}, with {job['steps_left']:,} steps still to move back",
        }
        lines |= _of_validations(job)
    lines["Made with"] = ", ".join(f"{name} {version}" for name, version in job["versions"].items())
    return _aligned(lines) + (f"\n\n{of_job(job['robustify'])}" if job.get("robustify") else "")


def _of_best(job: dict[str, Any]) -> str:
    if job["best_replays"] is False:
        return "none, as the best trajectory does not replay"
    steps = f"{job['best_length']:,} {'step' if job['best_length'] == 1 else 'steps'}"
    if cell := job["best_cell"]:
        return f"{format_score(job['best_score'])} in {steps}, at cell {cell['id']} ({_of_returns(cell)})"
    unchecked = "" if job["best_replays"] else "; not yet replayed"
    return f"{format_score(job['best_score'])} in {steps} (one trajectory, without sticky actions{unchecked})"


def _of_returns(cell: dict[str, Any]) -> str:
    if not cell["times_chosen"]:
        return "not yet returned to"
    return f"reached in {cell['times_reached']:,} of {cell['times_chosen']:,} returns, and {cell['rate']:.0%} of late"


def of_check(found: dict[str, Any]) -> str:
    """Without its problem."""
    lines = {}
    if found["follows_api"]:
        repeats = "yes, in a new instance each time" if found["remakes"] else "yes" if found["repeats"] else "no"
        lines = {"Environment": found["env"], "API": "followed", "Repeats": repeats}
    if found["cells"]:
        example = " ".join(f"{name}={value}" for name, value in (found["features"] or {}).items())
        lines |= {
            "Actions": found["actions"] + (", with a mask" if found["has_masks"] else ""),
            "Observations": found["observations"],
            "Returning": _RETURNING[found["restoring"]],
            "Snapshot": f"{found['snapshot_bytes']:,} bytes, {1000 * found['snapshot_seconds']:.2f} ms to take "
            f"and {1000 * found['restore_seconds']:.2f} ms to restore",
            "Speed": f"{found['steps_per_second']:,} steps a second, on one core",
            "Cells": f"{found['cells']}: {found['cells_seen']:,} in {found['steps']:,} random steps",
            "First cell": example or None,
            "Seeds": _SEEDS_CHANGE.get(found["seeds_change"]),
        }
    refusals = [f"by {command}: {why}" for command, why in found["refusals"].items() if why != found["problem"]]
    others = [{"Refused": each} for each in refusals] + [{"Notice": each} for each in found["notices"]]
    return "\n".join(filter(None, map(_aligned, [lines, *others])))


def _of_validations(job: dict[str, Any]) -> dict[str, str | None]:
    evaluations = {each["frames"]: each for each in job["evaluations"]}
    shown = {"Best policy": job["best_evaluation"], "Latest": max(evaluations, default=None)}
    lines: dict[str, str | None] = {}
    for name, each in ((name, evaluations[frames]) for name, frames in shown.items() if frames is not None):
        success = f"; {each['success']:.0%} succeed" if each["success"] is not None and job["success_rule"] else ""
        lines[name] = f"a mean of {format_score(each['mean'])} at {format_count(each['frames'])} frames{success}"
    return lines | {"Success": job["success_rule"] and f"if an episode {job['success_rule']}"}


def of_cell(cell: dict[str, Any]) -> str:
    return _aligned(
        {
            "Cell": cell["id"],
            "Features": " ".join(f"{name}={value}" for name, value in cell["features"].items()) or None,
            "Score": "none, as the run does not replay" if cell["score"] is None else format_score(cell["score"]),
            "Steps": f"{cell['length']:,}",
            "Found at": f"frame {cell['found_at']:,}",
            "Times chosen": cell["times_chosen"],
            "Times seen": cell["times_seen"],
            **({"Returns": _of_returns(cell)} if "rate" in cell else {"Safe": "yes" if cell["safe"] else "not known"}),
            "Region": cell["region"],
        }
    )


def of_evaluation(result: dict[str, Any]) -> str:
    scores = result["scores"]
    in_atari = is_atari(result["env"])
    counts = sorted(Counter(scores).items(), reverse=True)
    spread = f"from {format_score(min(scores))} to {format_score(max(scores))}"
    if len(counts) <= _MOST_SCORES_LISTED:
        spread = ", ".join(f"{format_score(score)} in {count}" for score, count in counts)
    return _aligned(
        {
            "Game": f"{result['env']}, {result['noise']}{', 0 to 30 frames of no-ops, all lives' if in_atari else ''}",
            "Seeds": None if in_atari else _SEEDS[result["seeds"]],
            "Episodes": len(scores),
            "Mean score": format_score(result["mean"]),
            "Median score": format_score(result["median"]),
            "Scores": spread,
            "Success": result["success_rule"]
            and f"{result['reached_target']} of {len(scores)}. An episode succeeds if it {result['success_rule']}.",
            "Route": None
            if result["arrived"] is None
            else f"followed to its end in {result['arrived']} of {len(scores)}",
            "Left out": _of_bug(result),
            "Cut short": _of_cuts(result),
        }
    )


def _of_bug(result: dict[str, Any]) -> str | None:
    episodes, points = sum(map(bool, result["bug_points"])), sum(result["bug_points"])
    if not episodes:
        return None
    mean = result["mean"] + points / len(result["scores"])
    return (
        f"{format_score(points)} points that {episodes} of the episodes won by {result['bug']}. "
        f"With them the mean is {format_score(mean)}."
    )


def _of_cuts(result: dict[str, Any]) -> str | None:
    if result["stall_steps"]:
        return f"{result['stalled']}, after {result['stall_steps']:,} steps without reward"
    from goexplore.envs.spec import MAX_EPISODE_STEPS  # loads Gymnasium, which --help must not

    cut = result["lengths"].count(MAX_EPISODE_STEPS)
    return f"{cut}, after {MAX_EPISODE_STEPS:,} steps, the most that an episode may have" if cut else None


def _aligned(lines: dict[str, Any]) -> str:
    return "\n".join(f"{name:<14}{printable(str(value))}" for name, value in lines.items() if value is not None)
