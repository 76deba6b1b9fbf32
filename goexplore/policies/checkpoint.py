"""Everything that training needs to go on, in one file that is replaced whole."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from archive.errors import GoExploreError
from goexplore.agents.ppo import PPO
from goexplore.files import replacing
from goexplore.policies.policy import load_tensors, pack_tensors

FILE_NAME = "checkpoint.safetensors"


def save(directory: Path, networks: dict[str, nn.Module], learner: PPO, notes: dict[str, Any]) -> None:
    tensors: dict[str, Tensor] = {}
    for role, network in networks.items():
        tensors |= {f"{role}/{name}": weights for name, weights in network.state_dict().items()}
    for parameter, moments in learner.optimiser.state_dict()["state"].items():
        tensors |= {f"{parameter}/{name}": moment for name, moment in moments.items()}
    with replacing(directory / FILE_NAME) as draft:
        draft.write_bytes(pack_tensors(tensors, notes))


def load(directory: Path, networks: dict[str, nn.Module], learner: PPO) -> dict[str, Any]:
    """Restores the networks and the optimiser, and returns the notes."""
    path = directory / FILE_NAME
    if not path.is_file():
        raise GoExploreError(f"Training cannot go on without {path}. Restore it from a copy.")
    tensors, notes = load_tensors(path.read_bytes(), str(path))
    groups: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups[group][name] = tensor
    for role, network in networks.items():
        network.load_state_dict(groups.pop(role))
    moments = {int(parameter): values for parameter, values in groups.items()}
    learner.optimiser.load_state_dict(learner.optimiser.state_dict() | {"state": moments})
    return notes
