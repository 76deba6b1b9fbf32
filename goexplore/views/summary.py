"""What `check`, `inspect` and `evaluate` found, in words. The report shows a job's figures in the same words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from goexplore.envs.traits import traits_of
from goexplore.units import format_count, format_duration, format_score
from goexplore.views.tables import counted, printable

Facts = dict[str, Any]  # This is what a public function returns, and its command prints with --json.
Figure = tuple[str, str, str]  # This is a name, a value, and a remark that follows the value.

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


def of_job(job: Facts) -> str:
    settings = job["settings"]
    lines = {"Folder": job["directory"], "Environment": job["env"]}
    traits = traits_of(job["env"])
    if job["kind"] == "explore":
        selector = "" if job["best_cell"] else f"{settings['selector']} selector, "
        lines["Search"] = (
            f"{settings['cells']} cells, {selector}{settings['explorer']} explorer, seed {settings['seed']}"
        )
        if job["best_cell"] or not traits.stores_snapshots:
            lines["Returning"] = _RETURNING[job["restoring"]]
    else:
        # The examination of a user's environment decides `obs`, whose "ram" then means any discrete values.
        seeing = "" if traits.is_user_code else f" on {settings['obs']}"
        lines["Policy"] = f"{settings['agent']}{seeing}, seed {settings['seed']}"
    lines |= {name: f"{value} {remark}" for name, value, remark in figures(job)}
    lines["Fingerprint"] = job["fingerprint"]
    lines["Made with"] = ", ".join(f"{name} {version}" for name, version in job["versions"].items())
    return _aligned(lines) + (f"\n\n{of_job(job['robustify'])}" if job.get("robustify") else "")


def figures(job: Facts) -> Iterator[Figure]:
    effort = f"in {format_duration(job['seconds'])}"
    if job["kind"] == "explore":
        yield "Reliable cell" if job["best_cell"] else "Best score", *_of_best(job)
        detail = job["detail"]
        tuned = f", made {2 ** abs(detail)} times as {'fine' if detail > 0 else 'coarse'} on the way" if detail else ""
        yield "Cells", f"{job['cells']:,}", f"from {counted(job['rollouts'], 'rollout')}{tuned}"
        if job["rooms"] is not None:
            yield "Rooms", f"{job['rooms']:,}", "reached"
        if job["level"] is not None:
            yield "Level", format_score(job["level"]), "is the highest reached"
        if not job["best_cell"]:
            effort += f", and {job['overhead_frames']:,} for checks and replays"
    elif job["kind"] == "train":
        mean = "none yet" if job["mean"] is None else format_score(job["mean"])
        yield "Mean score", mean, "in the last 100 episodes of training"
        yield "Episodes", f"{job['episodes']:,}", "finished"
    elif job["kind"] == "solve":
        yield from _of_evaluations(job)
        solved = sum(each["solved"] for each in job["layouts"])
        yield "Layouts", f"{solved:,}", f"solved, of {len(job['layouts']):,} searched"
        effort += f", of which {job['search_frames']:,} were for searching"
    else:
        yield from _of_evaluations(job)
        aims = [f"{format_score(each['score'])} in {each['length']:,} steps" for each in job["demonstrations"]]
        score, _, remark = ", ".join(aims).partition(" ")
        yield "Aiming at", score, remark
        if job["steps_left"] is None:
            yield "Steps left", "not known", "while the demonstrations are being prepared"
        else:
            yield "Steps left", f"{job['steps_left']:,}", f"to move back, in {counted(len(job['stages']), 'stage')}"
    yield "Frames", f"{job['frames']:,}", effort
    if replayed := job.get("replayed_frames"):
        yield "Replayed", f"{replayed:,}", f"of those frames ({replayed / job['frames']:.0%}), to return to states"


def _of_best(job: Facts) -> tuple[str, str]:
    if job["best_score"] is None:
        return "none", "(the best trajectory does not replay)"
    if cell := job["best_cell"]:
        remark = f"cell {cell['id']}, {_of_returns(cell)}"
    else:
        remark = "one trajectory, without sticky actions" + ("" if job["best_replays"] else "; not yet replayed")
    return format_score(job["best_score"]), f"in {counted(job['best_length'], 'step')} ({remark})"


def _of_returns(cell: Facts) -> str:
    if not cell["times_chosen"]:
        return "not yet returned to"
    in_all = f"{cell['times_reached']:,} of {cell['times_chosen']:,} returns"
    return f"reached in {in_all}, and in {cell['rate']:.0%} of recent returns"


def _of_evaluations(job: Facts) -> Iterator[Figure]:
    rule = job["success_rule"]
    best = best_evaluation(job)
    if best:
        for name, each in ("Best policy", best), ("Latest", job["evaluations"][-1]):
            success = f"; {each['success']:.0%} succeed" if rule and each["success"] is not None else ""
            yield name, format_score(each["mean"]), f"on average, at {format_count(each['frames'])} frames{success}"
    else:
        yield "Best policy", "none yet", "(evaluations begin once episodes start from reset)"
    if rule:
        share = "not known" if best.get("success") is None else f"{best['success']:.0%}"
        yield "Success", share, f"for the best policy. An episode succeeds if it {rule}."


def best_evaluation(job: Facts) -> Facts:
    """It is empty if there is none."""
    return next((each for each in job.get("evaluations", ()) if each["frames"] == job["best_evaluation"]), {})


def of_check(found: Facts) -> str:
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
            **{f"Not by {way}": why for way, why in found["rejected"].items()},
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


def of_cell(cell: Facts) -> str:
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


def of_evaluation(result: Facts) -> str:
    scores = result["scores"]
    counts = sorted(Counter[float](scores).items(), reverse=True)
    spread = f"from {format_score(min(scores))} to {format_score(max(scores))}"
    if len(counts) <= _MOST_SCORES_LISTED:
        spread = ", ".join(f"{format_score(score)} ({counted(count, 'episode')})" for score, count in counts)
    lines: Facts = {"Environment": f"{result['env']}, {result['noise']}"}
    if traits_of(result["env"]).seed_matters:
        lines["Seeds"] = "new ones" if result["seeds"] == "new" else "the one that was explored"
    else:
        lines["Environment"] += ", 0 to 30 frames of no-ops, all lives"
    lines["Episodes"] = len(scores)
    lines["Mean score"] = format_score(result["mean"])
    lines["Median score"] = format_score(result["median"])
    lines["Scores"] = spread
    if rule := result["success_rule"]:
        lines["Success"] = f"{result['reached_target']} of {len(scores)}. An episode succeeds if it {rule}."
    if result["arrived"] is not None:
        lines["Route"] = f"followed to its end in {result['arrived']} of {len(scores)}"
    if won := list(filter(None, result["bug_points"])):
        lines["Left out"] = (
            f"{format_score(sum(won))} points that {len(won)} of the episodes won by {result['bug']}. "
            f"With them the mean is {format_score(result['mean'] + sum(won) / len(scores))}."
        )
    from goexplore.envs.spec import MAX_EPISODE_STEPS  # This loads Gymnasium, which --help must not.

    if result["stall_steps"]:
        lines["Cut short"] = f"{result['stalled']}, after {result['stall_steps']:,} steps without reward"
    elif cut := result["lengths"].count(MAX_EPISODE_STEPS):
        lines["Cut short"] = f"{cut}, after {MAX_EPISODE_STEPS:,} steps, the most that an episode may have"
    return _aligned(lines)


def _aligned(lines: Facts) -> str:
    return "\n".join(f"{name:<14}{printable(str(value))}" for name, value in lines.items() if value is not None)
