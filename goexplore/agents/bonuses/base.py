"""What an agent needs from a bonus, and frames as the bonuses' own models take them."""

import math
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from goexplore import registry
from goexplore.agents.catalogue import BONUSES
from goexplore.agents.layers import initialise
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces
from goexplore.errors import GoExploreError

SIDE = 42  # pixels
FEATURES = 288  # 32 channels of 3 by 3
LEARNING_RATE = 1e-3

_HIDDEN_UNITS = 256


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
        self.spaces = spaces
        self.settings = settings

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


def find_bonus(name: str) -> type[Bonus]:
    found = _load(name)
    is_bonus = isinstance(found, type) and issubclass(found, Bonus)
    if not is_bonus or (found.compute, found.visit) == (Bonus.compute, Bonus.visit):
        raise GoExploreError(f"The bonus {name} must be a subclass of Bonus with its own `visit` or `compute`.")
    return found  # type: ignore[no-any-return]


def _load(name: str) -> Any:
    if name in BONUSES:
        return resolve_name(f"goexplore.agents.bonuses.{BONUSES[name].home}")
    if registry.is_file_reference(name):
        return registry.load_reference(name)
    home = registry.installed("agents")[name]
    try:
        return home.load()
    except (ImportError, AttributeError) as error:
        raise GoExploreError(f"Cannot load the agent {name} from {home.value}: {error}") from error


def minibatches(steps: int, generator: torch.Generator, size: int = 256) -> Sequence[Tensor]:
    return torch.randperm(steps, generator=generator).chunk(math.ceil(steps / size))


def shrink(frames: Tensor) -> Tensor:
    """[batch, height, width] -> [batch, 1, 42, 42], still in bytes"""
    return interpolate(frames[:, None], (SIDE, SIDE), mode="bilinear", antialias=True)


class Inputs(nn.Module):
    """Small images, the bits of RAM, or vectors, less the mean of the first ones. So what changes stands out."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self._obs = spaces.obs
        length = spaces.stack_shape[1]
        self.shape = {"pixels": (1, SIDE, SIDE), "ram": (8 * length,), "vector": (length,)}[spaces.obs]
        self.size = math.prod(self.shape)
        self.usual = nn.Buffer(torch.zeros(self.shape))
        self.is_centred = nn.Buffer(torch.tensor(False))

    def forward(self, frames: Tensor) -> Tensor:
        if self._obs == "pixels":
            frames = shrink(frames) / 255
        elif self._obs == "ram":
            frames = (frames[..., None] >> torch.arange(8, dtype=torch.uint8) & 1).flatten(1).float()
        if not self.is_centred:
            self.usual.copy_(frames.mean(dim=0))
            self.is_centred.fill_(True)
        return frames - self.usual

    def encoder(self) -> nn.Sequential:
        """A new network from these inputs to `FEATURES` features."""
        layers = nn.Sequential(nn.Linear(self.size, FEATURES), nn.LeakyReLU())
        if self._obs == "pixels":
            layers = nn.Sequential(
                nn.Conv2d(1, 16, 5, 3, 1),  # 14 by 14
                nn.LeakyReLU(),
                nn.Conv2d(16, 16, 4, 2, 1),  # 7 by 7
                nn.LeakyReLU(),
                nn.Conv2d(16, 32, 3, 2),  # 3 by 3
                nn.LeakyReLU(),
                nn.Flatten(),
            )
        initialise(layers)
        return layers


def two_layers(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN_UNITS), nn.ReLU(), nn.Linear(_HIDDEN_UNITS, outputs))
