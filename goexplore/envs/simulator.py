"""What a cell function sees of an environment, and the one way to make a simulator."""

from typing import Any, Protocol

import ale_py
import numpy as np

from goexplore.envs.atari import Atari, Console, unwrap_reward
from goexplore.envs.controls import Action
from goexplore.envs.gym import GymSimulator, History
from goexplore.envs.spec import Bytes, EnvSpec


class GameState(Protocol):
    """What a cell function may look at. An environment may reuse its arrays: copy one to keep it."""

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


class StockAtari(Console, GymSimulator):
    """A game that is played through Gymnasium, and shows its cells just what `Atari` does, whatever its `obs_type`."""

    def __init__(self, env_spec: EnvSpec, shows: bool, **options: Any) -> None:
        super().__init__(env_spec.but(kwargs=env_spec.replay_kwargs | options), shows=shows)
        self._ale = self.env.ale
        self._first_ram = self.ram

    @property
    def observation(self) -> Any:
        return self.rgb if self.env_spec.kwargs.get("obs_type") == "ram" else super().observation

    def step(self, action: Action) -> tuple[float, bool]:
        reward, is_over = super().step(action)
        return unwrap_reward(reward), is_over

    def restart(self) -> bool:
        """In most games, a reset without a seed gives the same RAM as a seeded one, which would reload the ROM."""
        self._begin(History(0, 0, []), None)
        return self.ram == self._first_ram

    def wait_a_frame(self) -> float:
        """One frame of NOOP, which is less than Gymnasium's step."""
        before = self.rgb
        points = self._ale.act(ale_py.Action.NOOP)
        self.frames += 1
        self._observation = np.maximum(before, self.rgb) if self.env_spec.max_pool else self.rgb
        return unwrap_reward(float(points))


# Both count every frame that they emulate in `frames`. `capture` takes the present state cheaply, for `pack` to make
# a snapshot of if it turns out to be wanted. A snapshot is valid in any of the job's processes, and `is_intact` says
# whether one that was stored can be restored. The `signature` is what tells two states apart when a replay is checked.
Simulator = Atari | GymSimulator


def make_simulator(env_spec: EnvSpec, *, shows: bool = False, stock: dict[str, Any] | None = None) -> Simulator:
    """One that `shows` has a true screen after every step and every restore.

    Atari's emulator is driven directly. With `stock` it is played through Gymnasium, which is given these options.
    """
    if not env_spec.is_atari:
        return GymSimulator(env_spec, shows=shows)
    if stock is not None:
        return StockAtari(env_spec, shows, **stock)
    return Atari(env_spec.id, restores_screen=shows, max_pool=env_spec.max_pool, **env_spec.kwargs)


def stock_simulator(env_spec: EnvSpec, shows: bool = False, obs_type: str = "ram") -> GymSimulator:
    """Stock Gymnasium, without sticky actions. It is new, and has been reset once."""
    return StockAtari(env_spec, shows, obs_type=obs_type) if env_spec.is_atari else GymSimulator(env_spec, shows=shows)
