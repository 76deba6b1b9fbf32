"""What releases 1 and 2 stored of agents and policies. Each function leaves the present form as it is."""

from typing import Any

Stored = dict[str, Any]


def policy_spec(stored: Stored) -> Stored:
    """Every policy of those releases acts on its history. One for Atari had no `conditions`, as they never varied."""
    if "eval_config" in stored:
        return stored
    senses = stored["senses"]
    spec = stored | {"preprocessor": {"has_history": True} | senses}
    if conditions := stored.get("conditions"):
        eval_config = conditions | {"env_spec": conditions["recipe"]}
        return spec | {"eval_config": eval_config, "gym_eval_config": eval_config}
    spec["eval_config"] = {
        "env_spec": {
            "id": stored["env"],
            "kwargs": stored.get("flavour", {}),
            "max_pool": senses.get("max_pool", False),
        },
        "controls": {"low": [0], "high": [stored["action_count"] - 1]},
        "noise": 0.25,
        "opening": stored.get("opening", 0),
    }
    return spec | {"success": {"demonstrated": stored.get("target")}}
