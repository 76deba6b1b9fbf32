"""What a policy sees. Training and `predict` both make it from stock Gymnasium's raw observations."""

from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field

from goexplore.envs.simulator import Bytes, GameState

RAM_SIZE = 128

_SCREEN_SIZE = (80, 105)  # width, height: half of the usual screen
_STACKED_SCREENS, _STACKED_RAMS = 4, 2


_Address = Annotated[int, Field(ge=0, lt=RAM_SIZE)]


class Senses(BaseModel, frozen=True):
    """A glance is one reduced observation. A view is the latest glances, oldest first."""

    obs: Literal["ram", "pixels"]
    ram_bytes: tuple[_Address, ...] = Field(tuple(range(RAM_SIZE)), min_length=1, max_length=RAM_SIZE)
    ram_gaps: tuple[tuple[_Address, _Address], ...] = Field((), max_length=RAM_SIZE)  # one byte less another

    @property
    def view_shape(self) -> tuple[int, ...]:
        if self.obs == "ram":
            return _STACKED_RAMS, len(self.ram_bytes) + len(self.ram_gaps)
        return _STACKED_SCREENS, *_SCREEN_SIZE[::-1]

    @property
    def obs_type(self) -> str:
        """Gymnasium's name for the raw observation."""
        return "ram" if self.obs == "ram" else "rgb"

    def glance(self, observation: Bytes) -> Bytes:
        if self.obs == "ram":
            ram = observation.tobytes()
            gaps = [(ram[one] - ram[other]) % 256 for one, other in self.ram_gaps]
            return np.frombuffer(bytes([ram[address] for address in self.ram_bytes] + gaps), np.uint8)
        grey = cv2.cvtColor(observation, cv2.COLOR_RGB2GRAY)
        return np.asarray(cv2.resize(grey, _SCREEN_SIZE, interpolation=cv2.INTER_AREA), np.uint8)

    def glance_at(self, state: GameState) -> Bytes:
        return self.glance(np.frombuffer(state.ram, np.uint8) if self.obs == "ram" else state.rgb)

    def first_view(self, glance: Bytes) -> Bytes:
        return np.repeat(glance[None], self.view_shape[0], axis=0)

    def next_view(self, view: Bytes, glance: Bytes) -> Bytes:
        return np.concatenate([view[1:], glance[None]])
