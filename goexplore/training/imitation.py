"""The one loss for imitating recorded actions. Sources of episodes differ in what they draw, and how they weigh it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from goexplore.agents.networks import Network, as_tensors, one_hot
from goexplore.agents.spaces import Array, Observation, concatenate

SAMPLES = 64  # that a sampler draws for one gradient step

_VALUE_SHARE = 0.1  # In self-imitation, the value's shortfall has this weight beside the actions.


class WeightedExamples(NamedTuple):
    obs: Observation
    actions: Any  # as an agent gives them, or [steps, actions] with the probability of each right one
    weights: Array  # [steps]
    returns: Any = None  # [steps], for self-imitation

    @classmethod
    def alike(cls, obs: Observation, actions: Array, weight: float) -> Self:
        """The steps share the weight equally."""
        return cls(obs, actions, np.full(len(actions), weight / len(actions), np.float32))


Sampler = Callable[[np.random.Generator], WeightedExamples]


def imitation_loss(network: Network, samplers: Sequence[Sampler], rng: np.random.Generator) -> Tensor:
    """Behaviour cloning, or self-imitation where the examples have returns."""
    examples = concatenate([draw(rng) for draw in samplers])
    if examples.returns is None:
        examples = examples._replace(obs=_with_shuffled_actions(examples.obs, rng))
    obs, targets, weights, returns = as_tensors(examples, network.device)
    if not targets.is_floating_point() and not network.spaces.is_continuous:
        targets = one_hot(targets, network.spaces)
    losses, values = network.imitate(obs, targets.float())
    if returns is not None:
        losses = self_imitation(losses, values[:, 0], returns)
    loss: Tensor = (weights * losses).sum()
    return loss


def self_imitation(surprises: Tensor, values: Tensor, returns: Tensor) -> Tensor:
    """An action is imitated as far as the demonstration went on to do better than the policy expects to."""
    shortfalls = (returns - values).relu()
    return surprises * shortfalls.detach() + _VALUE_SHARE * shortfalls.square() / 2


def _with_shuffled_actions(obs: Observation, rng: np.random.Generator) -> Observation:
    """Actions are held for long, so a policy that always saw the true last one would only learn to repeat it."""
    rows = np.arange(len(obs.frames))
    shuffled = np.where(rng.random(len(rows)) < 0.5, rows, rng.permutation(rows))
    return obs._replace(last_action=obs.last_action[shuffled])
