"""What an agent needs from a bonus."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from goexplore import registry
from goexplore.agents.catalogue import BONUSES
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces
from goexplore.errors import GoExploreError

_MINIBATCH = 256


class Transitions(NamedTuple):
    """Every field is [steps, ...], oldest first. No step spans a reset or a restore."""

    before: Tensor  # frames
    actions: Tensor
    after: Tensor
    cells: Tensor


class Bonus(nn.Module):
    """Whatever is in its `state_dict` is saved. It runs on the CPU, and only in training."""

    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__()
        self.spaces, self.settings = spaces, settings

    def compute(self, transitions: Transitions) -> Tensor:
        """How new each step is, [steps], to a bonus that has yet to learn from them."""
        raise NotImplementedError

    def update(self, transitions: Transitions, generator: torch.Generator) -> None:
        """Learn from these steps, so that they are less new next time."""

    def visit(self, transitions: Transitions, generator: torch.Generator) -> Tensor:
        """What an agent calls. A bonus that is defined by what it learns, as a prediction gain is, overrides this."""
        with torch.no_grad():
            bonuses = self.compute(transitions)
        self.update(transitions, generator)
        return bonuses


def minibatches(steps: int, generator: torch.Generator, size: int = _MINIBATCH) -> Iterator[Tensor]:
    yield from torch.randperm(steps, generator=generator).chunk(-(-steps // size))


def find_bonus(name: str) -> type[Bonus]:
    found = _load(name)
    is_bonus = isinstance(found, type) and issubclass(found, Bonus)
    if not is_bonus or (found.compute, found.visit) == (Bonus.compute, Bonus.visit):
        raise GoExploreError(f"The bonus {name} must be a subclass of Bonus with its own `visit` or `compute`.")
    return found  # type: ignore[no-any-return]


def _load(name: str) -> Any:
    if name in BONUSES:
        module, kind = BONUSES[name].home.split(".")
        return getattr(import_module(f"goexplore.agents.bonuses.{module}"), kind)
    if registry.is_file_reference(name):
        return registry.load_reference(name)
    home = registry.installed("agents")[name]
    try:
        return home.load()
    except (ImportError, AttributeError) as error:
        raise GoExploreError(f"Cannot load the agent {name} from {home.value}: {error}") from error
