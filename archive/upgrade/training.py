"""What releases 1 and 2 stored of training jobs."""

from collections.abc import Sequence
from typing import Any

Stored = dict[str, Any]

_WHOLE_SPAN = 1000  # This many updates give an average of weights its whole span.
_ONE_STAGE = {"stage_steps": 27_000, "retry_share": 0, "recovery_share": 0, "stage_reward": 0, "failure_penalty": 0}


def phase_2_settings(stored: Stored) -> Stored:
    """`move_steps` was 0 outside Atari. Release 1, which had no `reward_scale`, ignored some settings there."""
    if "stage_steps" not in stored or "start_points" in stored:
        return stored
    settings = stored | {"start_points": 0 if stored["move_steps"] else 48}
    settings["backward_share"] = 1 - stored.get("reset_share", 0)
    return settings if stored["move_steps"] or "reward_scale" in stored else settings | _ONE_STAGE


def phase_2_counters(stored: Stored) -> Stored:
    """Release 1 shortened demonstrations before it stored a job, and kept no findings."""
    if "steps_left" not in stored or "findings" in stored:
        return stored
    return stored | {"findings": {"frames": stored["frames"], "is_shortened": True}}


def checkpoint_notes(stored: Stored) -> Stored:
    """A run that returned by policy noted only its policy. The best evaluation was chosen anew at each save."""
    if "policy" in stored:
        return {"frames": 0, "updates": _WHOLE_SPAN}
    names = {"rounds": "updates", "trials": "validations"}
    notes = {names.get(name, name): value for name, value in stored.items()}
    if notes.get("is_lucky"):  # Luck was judged once, for all solutions.
        notes["earnings"] = {"found": 1, "repeated": 0}
    if "stages" in notes:
        notes["stages"] = [{"demo": stage.get("course")} | stage for stage in notes["stages"]]
    validations = notes.get("validations", {})
    if validations.get("done") and "best_frames" not in validations:
        best = max(reversed(validations["done"]), key=lambda each: (not each.get("is_partial"), each["mean"]))
        notes["validations"] = validations | {"best_frames": best["frames"]}
    return notes


def evaluation_counters(stored: Stored, evaluations: Sequence[Stored]) -> Stored:
    """They kept the policy of the latest evaluation with the highest mean, and preferred one that was not cut short."""
    cut_short = stored.get("short_evaluations", {})
    best = max(
        evaluations, key=lambda row: (str(row["frames"]) not in cut_short, row["mean"], row["frames"]), default={}
    )
    return {"best_evaluation": best.get("frames")} | stored
