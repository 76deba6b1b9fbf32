"""What releases 1 and 2 stored as a job's settings and counters, and the secrets that they left in its files."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from archive.credentials import conceal_stored
from archive.upgrade.agents import agent_settings, policy_spec
from archive.upgrade.search import ram_maps, search_counters, search_settings
from archive.upgrade.training import phase_2_counters, phase_2_settings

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
    if "discount" in stored and "sure_probability" not in stored:
        settings |= _release_1_agent(stored)
    settings = agent_settings(settings)
    settings = phase_2_settings(settings)
    if "selector" in settings:
        settings = search_settings(settings)
    for table in ("agent", "search"):
        if isinstance(settings.get(table), dict):
            settings[table] = job_settings(settings[table])
    if plan := settings.get("robustify"):
        settings["robustify"] = plan | {"settings": job_settings(plan["settings"])}
    return settings


def job_counters(stored: Stored) -> Stored:
    if "policy" in stored:
        counters = _renamed(stored, {"bearings": "position"}) | {"policy": policy_spec(stored["policy"])}
    else:
        counters = search_counters(stored)
    return phase_2_counters(ram_maps(counters))


def files_without_secrets(directory: Path) -> Iterator[tuple[Path, bytes]]:
    """The policies and crashes in a job's folder that have secret arguments in clear, each with its new content.

    A damaged file is passed over. This needs no torch, as `copy` has none.
    """
    import numpy as np
    from safetensors import SafetensorError
    from safetensors.numpy import load, save

    for pattern in ("policy.safetensors", "latest.safetensors", "crash*.json"):
        for path in (*directory.glob(pattern), *directory.glob(f"explorer/{pattern}")):
            with suppress(SafetensorError, ValueError, LookupError, TypeError, RecursionError):
                if path.suffix != ".json":
                    tensors = load(path.read_bytes())
                    if notes := _concealed(tensors["notes"].tobytes()):
                        yield path, save(tensors | {"notes": np.frombuffer(notes, np.uint8)})
                elif text := _concealed(path.read_bytes()):
                    yield path, text + b"\n"


def _concealed(text: bytes) -> bytes | None:
    """None if there is nothing to conceal. A file with a checksum is from a release that already concealed them."""
    stored = json.loads(text)
    concealed = conceal_stored(stored)
    return None if "checksum" in stored or concealed == stored else json.dumps(concealed).encode()


def _release_1_agent(stored: Stored) -> Stored:
    """It had plain PPO, and its Phase 2 trained all stages at once."""
    return {"sure_probability": 1} | ({"frontier": 0} if "stage_steps" in stored else {})


def _renamed(stored: Stored, names: Mapping[str, str]) -> Stored:
    return {names.get(name, name): value for name, value in stored.items()}
