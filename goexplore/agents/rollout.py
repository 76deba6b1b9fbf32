"""What passes between those who play and the agent that learns."""

from typing import Any, NamedTuple

from numpy.typing import NDArray
from torch import Tensor


class ActorParams(NamedTuple):
    """How to play the next round."""

    weights: dict[str, NDArray[Any]]
    epsilon: float  # the share of random actions
    noise_seed: int


class Experience(NamedTuple):
    """What happened. Every field is [steps, games, ...]."""

    views: Tensor
    last_actions: Tensor
    actions: Tensor
    rewards: Tensor
    next_frames: Tensor  # what the step led to, even if its episode ended there
    cells: Tensor  # a number for the cell that it led to, if the bonus counts those
    ends: Tensor  # the next step belongs to another episode
    terminals: Tensor  # and nothing could have followed this one


class Estimates(NamedTuple):
    """What the network made of it at the time."""

    log_probabilities: Tensor  # [steps, games]
    values: Tensor  # [steps, games, heads]
    next_values: Tensor  # the same shape. After a terminal step, they are those of the next episode's start.


class RolloutBatch(NamedTuple):
    experience: Experience
    estimates: Estimates
    noise_seed: int
