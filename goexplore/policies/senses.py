"""What a policy sees. Training and `predict` both make it from stock Gymnasium's raw observations."""

import math
from typing import Annotated, Any, Literal, Self

import cv2
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from archive.errors import GoExploreError
from goexplore.cells.catalogue import DOMAINS
from goexplore.envs.games import find_game
from goexplore.envs.simulator import GameState

RAM_SIZE = 128

_HALF_SCREEN = (105, 80)  # height, width
# Pixels a side. The convolutions would miss the edge of an image between these sizes, so it is shrunk to one.
_SMALLEST_IMAGE, _LARGEST_IMAGE, _STRIDE = 20, 84, 8
_LONGEST_VECTOR = 100_000
_STACKED_SCREENS, _STACKED_RAMS = 4, 2

Array = NDArray[Any]
_Address = Annotated[int, Field(ge=0, lt=RAM_SIZE)]


class Senses(BaseModel, frozen=True):
    """A glance is one reduced observation. A view is the latest glances, oldest first."""

    obs: Literal["ram", "pixels", "vector"]
    ram_bytes: tuple[_Address, ...] = Field(default=tuple(range(RAM_SIZE)), min_length=1, max_length=RAM_SIZE)
    ram_gaps: tuple[tuple[_Address, _Address], ...] = Field(default=(), max_length=RAM_SIZE)  # one byte less another
    shape: tuple[Annotated[int, Field(ge=1)], ...] | None = None  # outside Atari: that of a raw observation
    categories: int = Field(default=0, ge=0)  # of a discrete observation

    @classmethod
    def of_game(cls, env: str, obs: str, knowledge: bool) -> Self:
        if obs == "vector":
            raise GoExploreError("An Atari game shows ram or pixels, not a vector.")
        domain = DOMAINS.get(find_game(env)) if knowledge else None
        return cls(obs=obs, **(domain.POLICY_SENSES if domain else {}))  # type: ignore[arg-type]

    @classmethod
    def of_space(cls, space: Box | Discrete[Any]) -> Self:
        if isinstance(space, Discrete):
            senses = cls(obs="vector", shape=(), categories=int(space.n))
        else:
            is_image = space.dtype == np.uint8 and len(space.shape) > 1 and space.shape[2:] in ((), (1,), (3,))
            is_large = is_image and min(space.shape[:2]) >= _SMALLEST_IMAGE
            senses = cls(obs="pixels" if is_large else "vector", shape=space.shape)
        if (size := math.prod(senses.view_shape)) > _LONGEST_VECTOR:
            raise GoExploreError(f"An observation of {size:,} numbers is past the limit of {_LONGEST_VECTOR:,}.")
        return senses

    @property
    def is_atari(self) -> bool:
        return self.shape is None

    @property
    def view_shape(self) -> tuple[int, ...]:
        if self.obs == "ram":
            return _STACKED_RAMS, len(self.ram_bytes) + len(self.ram_gaps)
        if self.obs == "vector":
            return 1, self.categories or math.prod(self.shape or ())
        if self.shape is None:
            return _STACKED_SCREENS, *_HALF_SCREEN
        sides = (min(side, _LARGEST_IMAGE) for side in self.shape[:2])
        return _STACKED_SCREENS, *(side - (side - _SMALLEST_IMAGE) % _STRIDE for side in sides)

    @property
    def obs_type(self) -> str:
        """Gymnasium's name for an Atari game's raw observation."""
        return "ram" if self.obs == "ram" else "rgb"

    def is_batch(self, observations: Array) -> bool:
        """Refuses an array that is neither one raw observation nor a batch of them."""
        ending = self.shape if self.shape is not None else (RAM_SIZE,) if self.obs == "ram" else (3,)
        extra = observations.ndim - (3 if self.is_atari and self.obs == "pixels" else len(ending))
        if extra not in (0, 1) or observations.shape[observations.ndim - len(ending) :] != ending:
            wanted = f"from obs_type={self.obs_type!r}" if self.is_atari else f"of shape {self.shape}"
            raise GoExploreError(
                f"This policy needs observations {wanted}, not an array of shape {observations.shape}."
            )
        return bool(extra)

    def glance(self, observation: Array) -> Array:
        if self.obs == "ram":
            ram = observation.tobytes()
            gaps = [(ram[one] - ram[other]) % 256 for one, other in self.ram_gaps]
            return np.frombuffer(bytes([ram[address] for address in self.ram_bytes] + gaps), np.uint8)
        if self.obs == "vector":
            values = np.arange(self.categories) == observation if self.categories else observation
            return np.array(values, np.float32).ravel()
        grey = cv2.cvtColor(observation, cv2.COLOR_RGB2GRAY) if observation.shape[2:] == (3,) else observation
        return cv2.resize(grey, self.view_shape[:0:-1], interpolation=cv2.INTER_AREA)

    def glance_at(self, state: GameState) -> Array:
        return self.glance(np.frombuffer(state.ram, np.uint8) if self.obs == "ram" else state.rgb)

    def first_view(self, glance: Array) -> Array:
        return np.repeat(glance[None], self.view_shape[0], axis=0)

    def next_view(self, view: Array, glance: Array) -> Array:
        return np.concatenate([view[1:], glance[None]])
