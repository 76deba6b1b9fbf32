"""What the search needs from an environment."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from goexplore.envs.controls import Controls

Bytes = NDArray[np.uint8]


class GameState(Protocol):
    """What a cell function may look at. The arrays are reused: copy one to keep it."""

    @property
    def observation(self) -> Any:
        """What the environment's `step` or `reset` last returned."""

    @property
    def info(self) -> dict[str, Any]:
        """The dictionary that came with it."""

    @property
    def env(self) -> Any:
        """The environment itself, without its wrappers. Read it, and change nothing."""

    @property
    def ram(self) -> bytes:
        """Atari only: the console's 128 bytes."""

    @property
    def lives(self) -> int:
        """Lives left, or 0 in a game that has none."""

    @property
    def grey(self) -> Bytes:
        """Atari only: the screen, [height, width]."""

    @property
    def rgb(self) -> Bytes:
        """The screen, [height, width, 3]."""


class Simulator(GameState, Protocol):
    controls: Controls
    frames: int  # every frame emulated so far, whatever for

    @property
    def has_terminated(self) -> bool:
        """Whether the last step ended the episode, other than by a limit on its length."""

    def reset(self) -> None:
        """Go to the state that Gymnasium gives after the seeded reset."""

    def step(self, action: Any) -> tuple[float, bool]:
        """The reward, and whether the episode is over."""

    def capture(self) -> Any:
        """The present state, cheaply, for `pack` to finish if it turns out to be wanted."""

    def pack(self, captured: Any) -> bytes:
        """A snapshot: valid in any of the job's processes."""

    def snapshot(self) -> bytes: ...

    def is_intact(self, snapshot: bytes) -> bool:
        """Whether one that was stored can be restored."""

    def restore(self, snapshot: bytes) -> None: ...
