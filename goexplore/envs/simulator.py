"""What a cell function sees of an environment, and the one way to make a simulator."""

from typing import Any, Protocol

from goexplore.envs.atari import Atari
from goexplore.envs.gym import GymSimulator
from goexplore.envs.spec import Bytes, EnvSpec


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


class StockAtari(GymSimulator):
    """A game that is played through Gymnasium, and shows its cells just what `Atari` does, whatever its `obs_type`."""

    @property
    def observation(self) -> Any:
        return self.rgb if self.env_spec.kwargs.get("obs_type") == "ram" else super().observation

    @property
    def info(self) -> dict[str, Any]:
        return {"lives": self.lives}


# Both count every frame that they emulate in `frames`. `capture` takes the present state cheaply, for `pack` to make
# a snapshot of if it turns out to be wanted. A snapshot is valid in any of the job's processes, and `is_intact` says
# whether one that was stored can be restored. The `signature` is what tells two states apart when a replay is checked.
Simulator = Atari | GymSimulator


def make_simulator(env_spec: EnvSpec, *, shows: bool = False, stock: dict[str, Any] | None = None) -> Simulator:
    """One that `shows` has a true screen after every step and every restore.

    Atari's emulator is driven directly. With `stock` it is played through Gymnasium, which is given these options.
    """
    if env_spec.is_atari and stock is None:
        return Atari(env_spec.id, restores_screen=shows, max_pool=env_spec.max_pool, **env_spec.kwargs)
    if env_spec.is_atari and stock is not None:
        return StockAtari(env_spec.but(kwargs=env_spec.kwargs | stock), shows=shows)
    return GymSimulator(env_spec, shows=shows)


def stock_simulator(env_spec: EnvSpec, shows: bool = False, obs_type: str = "ram") -> GymSimulator:
    """Stock Gymnasium, without sticky actions. It is new, and has been reset once."""
    if env_spec.is_atari:
        return StockAtari(env_spec.but(kwargs=env_spec.replay_kwargs | {"obs_type": obs_type}), shows=shows)
    return GymSimulator(env_spec, shows=shows)
