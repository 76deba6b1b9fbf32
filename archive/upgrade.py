"""All that is known of what earlier releases stored as JSON. The rest of the code sees only the present form.

Each function is given what any release stored, and leaves the present form as it is.
"""

from collections.abc import Mapping
from typing import Any

Stored = dict[str, Any]

# The name under which releases 1 and 2 stored a setting, and the one that it has now.
RENAMED_SETTINGS = {
    "discount": "gamma",
    "games": "num_envs",
    "steps": "num_steps",
    "epochs": "n_epochs",
    "minibatches": "num_minibatches",
    "clip": "clip_range",
    "entropy_weight": "ent_coef",
    "value_weight": "vf_coef",
    "replay_size": "buffer_size",
    "target_share": "tau",
    "headway_reward": "progress_reward",
    "trial_episodes": "eval_episodes",
    "trial_frames": "eval_frames",
}
EARLIER_NAMES = {name: earlier for earlier, name in RENAMED_SETTINGS.items()}  # A comparison's folders hash these.


def job_settings(stored: Stored) -> Stored:
    """A run may also have tables for its explorer and for its planned Phase 2."""
    settings = _renamed(stored, RENAMED_SETTINGS)
    if isinstance(settings.get("agent"), dict):
        settings["agent"] = _renamed(settings["agent"], RENAMED_SETTINGS)
    if plan := settings.get("robustify"):
        settings["robustify"] = plan | {"settings": job_settings(plan["settings"])}
    return settings


def job_counters(stored: Stored) -> Stored:
    counters = _renamed(stored, {"bearings": "position"}) if "policy" in stored else stored
    if "policy" in counters:
        counters["policy"] = policy_spec(counters["policy"])
    return counters


def policy_spec(stored: Stored) -> Stored:
    spec = _renamed(stored, {"senses": "preprocessor", "conditions": "gym_eval_config"})
    if spec.get("gym_eval_config"):
        spec["gym_eval_config"] = _renamed(spec["gym_eval_config"], {"recipe": "env_spec"})
    return spec


def checkpoint_notes(stored: Stored) -> Stored:
    notes = _renamed(stored, {"rounds": "updates", "trials": "validations"})
    if "stages" in notes:
        notes["stages"] = [_renamed(stage, {"course": "demo"}) for stage in notes["stages"]]
    if "policy" in notes:
        notes["policy"] = policy_spec(notes["policy"])
    return notes


def _renamed(stored: Stored, names: Mapping[str, str]) -> Stored:
    return {names.get(name, name): value for name, value in stored.items()}
