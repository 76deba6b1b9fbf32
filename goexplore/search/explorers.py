"""Explorers choose the actions after a return. The protocol is provisional."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from archive.trajectories import Action
from goexplore.envs.simulator import Simulator
from goexplore.settings import ExploreSettings

Explorer = Callable[[Simulator, ExploreSettings, np.random.Generator], Iterator[Action]]

# The range of the mean steps for which `varied` holds an action. Where a turn or a pick-up may be wanted just once, the
# third of rollouts that draw less than 1 hold nothing.
_MEAN_HOLDS = (0.25, 16)
# Where a single step changes too little, the range is this for a rollout of 80 steps, and in proportion for others.
_LONG_MEAN_HOLDS, _USUAL_STEPS = (2, 16), 80


class ExplorerActor(Protocol):
    """The half of a learning explorer that lives in a worker."""

    def actions(
        self, params: Any, simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator
    ) -> Iterator[Action]: ...

    def note(self, reward: float, identity: object, is_lost: bool) -> None:
        """What the last action led to."""

    def rollout(self) -> Any:
        """The rollout, for the learner."""


class ExplorerLearner(Protocol):
    """The half that learns, beside the archive."""

    @property
    def make_actor(self) -> Callable[[], ExplorerActor]: ...

    def actor_params(self) -> Any: ...

    def learn(self, rollouts: Sequence[Any], frames: int) -> None: ...

    def measures(self) -> dict[str, float]: ...

    def save(self, frames: int) -> float:
        """Returns the seconds until it should next be saved."""


def random(simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator) -> Iterator[Action]:
    """The paper's: a random action, repeated with probability 0.95."""
    return held_actions(simulator, 1 - settings.repeat_probability, settings.rollout_steps, rng)


def varied(simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator) -> Iterator[Action]:
    """Random actions, held briefly in some rollouts and long in others."""
    return held_actions(simulator, varied_change(simulator, settings, rng), settings.rollout_steps, rng)


def varied_change(simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator) -> float:
    """The chance, at each step of one rollout, that a new action is chosen."""
    holds_long = simulator.env_spec.traits.holds_actions
    mean_hold = np.exp(rng.uniform(*np.log(_LONG_MEAN_HOLDS if holds_long else _MEAN_HOLDS)))
    scale = settings.rollout_steps / _USUAL_STEPS if holds_long else 1
    return float(1 / (mean_hold * scale))


def held_actions(simulator: Simulator, change: float, steps: int, rng: np.random.Generator) -> Iterator[Action]:
    choices = simulator.controls.random(steps + 1, rng)
    return map(choices.__getitem__, np.cumsum(rng.random(steps) < change).tolist())


EXPLORERS: dict[str, Explorer] = {"varied": varied, "random": random}
