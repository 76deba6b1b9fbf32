"""What releases 1 and 2 stored of agents and policies."""

from typing import Any

Stored = dict[str, Any]

# What each agent is, unless it is PPO. Where a job's settings changed that, it takes the first name of its kind.
_KINDS = {
    "dqn": "dqn",
    "noisy-dqn": "dqn",
    "dueling-dqn": "dueling",
    "noisy-dueling": "dueling",
    "bootstrapped-dqn": "ensemble",
    "randomized-prior": "ensemble",
    "bayesian-dqn": "regression",
    "bbq": "gaussian",
    "mnf-dqn": "flow",
} | {name: name for name in ("ppo", "rlsvi", "ucrl", "psrl", "sac", "oac")}
_OPENINGS = 31


def agent_settings(stored: Stored) -> Stored:
    """For a table of an agent's settings, or a policy's `design`."""
    if "learner" not in stored:
        return stored
    settings = dict(stored)
    kind = settings.pop("learner")
    if kind == "ppo":
        settings["normalise_bonus"] = stored.get("two_heads", stored.get("value_heads") == 2)
    elif kind == "ucrl":
        settings["optimism"] = stored.get("confidence_scale", 0)
    elif kind == "sac":
        settings["epsilon_steps"] = stored.get("random_steps")
        kind = "oac" if stored["shift"] else kind
    elif kind == "dqn" and stored["posterior"] != "none":
        kind = stored["posterior"]
    elif kind == "dqn" and stored["dueling"]:
        kind = "dueling"
    if _KINDS.get(stored.get("agent", ""), "ppo") != kind:
        settings["agent"] = next(name for name in _KINDS if _KINDS[name] == kind)
    return settings


def policy_spec(stored: Stored) -> Stored:
    """Every policy of those releases acts on its history. One for Atari had no `conditions`, as they never varied."""
    if "eval_config" in stored:
        return stored
    senses = stored["senses"]
    spec = stored | {"preprocessor": {"has_history": True} | senses, "design": agent_settings(stored.get("design", {}))}
    if conditions := stored.get("conditions"):
        return spec | {"eval_config": conditions | {"env_spec": conditions["recipe"]}}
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


def looks_whole(tensors: Stored) -> bool:
    """Those releases wrote no checksum, but damage to many numbers leaves some of them NaN."""
    return not any(each.isnan().any() for each in tensors.values())


def named_tensors(stored: Stored) -> Stored:
    """Those of a policy or a checkpoint."""
    prefix = "agent." if "is_adapted" in stored else ""  # Some checkpoints held the agent alone.
    tensors: Stored = {}
    for old_name, tensor in stored.items():
        name = prefix + old_name.replace("descent._extra", "optimizer._extra").replace("/glances", "/frames")
        if name.endswith("belief.openings"):  # There were eight. Repeating them changes no belief.
            tensor = tensor.repeat(_OPENINGS, 1)[:_OPENINGS]
        elif name.endswith(
            ("replay._extra_state/returns", "tally._extra_state/rewards")
        ):  # These held the bonuses too.
            tensors.setdefault(f"{name.partition('/')[0]}/bonuses", 0 * tensor)
        elif name == "agent.steps":  # Only an agent that normalised its bonus had statistics for that.
            for part in ("_extra_state/sums", "moments.count", "moments.mean", "moments.variance"):
                tensors.setdefault(f"agent.bonus_scale.{part}", 0 * tensor)
        tensors[name] = tensor
    return tensors
