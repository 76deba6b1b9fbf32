"""Planning in a table: in the best plausible model (Jaksch et al., 2010), or in a drawn one (Osband et al., 2013)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from goexplore.agents.learners.base import ImitationLoss, Learner, Metrics
from goexplore.agents.learners.plans import END, TablePlans, Tallied, Tally
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Array, RolloutBatch

_FAILURE_CHANCE = 0.05  # UCRL's δ
_UNTRIED = -1e30  # an action's value to the saved policy


class Model(NamedTuple):
    """What has followed each action in each state. Pairs with fewer successors are padded with counts of 0."""

    successors: Array  # [states, actions, most successors]
    counts: Array  # the same shape
    rewards: Array  # summed, [states, actions]
    is_masked: Any = False  # [states, actions]

    @classmethod
    def of(cls, tallied: Tallied, states: int, actions: int) -> Self:
        before, action, after = tallied.rows.long().numpy().T
        order = np.argsort(pairs := before * actions + action, kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(order)) - np.searchsorted(pairs[order], pairs[order])
        successors = np.zeros((states, actions, places.max() + 1), np.int64)
        counts = np.zeros(successors.shape)
        successors[before, action, places], counts[before, action, places] = after, tallied.counts.numpy()
        rewards = np.bincount(pairs, tallied.rewards.numpy(), states * actions)
        return cls(successors, counts, rewards.reshape(states, actions))

    @property
    def visits(self) -> Array:
        return self.counts.sum(axis=2)  # type: ignore[no-any-return]

    def averages(self) -> tuple[Array, Array]:
        """The mean rewards, and the shares of the successors."""
        visits = np.maximum(self.visits, 1)
        return self.rewards / visits, self.counts / visits[..., None]


def iterate(back_up: Callable[[Array], Array], shape: tuple[int, ...], horizon: int, is_masked: Any = False) -> Array:
    """Value iteration. `back_up` goes from states' values, of that shape, to action values [..., states, actions]."""
    values = np.zeros(shape)
    for _ in range(horizon):
        action_values = back_up(values)
        action_values[..., is_masked] = _UNTRIED
        action_values[..., END, :] = 0
        values = action_values.max(axis=-1)
    return action_values


def likeliest_plan(model: Model, settings: AgentSettings) -> Array:
    """For the saved policy, which keeps to actions that have been tried."""
    (rewards, shares), is_tried = model.averages(), model.visits > 0
    rewards = np.where(is_tried | ~is_tried.any(axis=1, keepdims=True), rewards, _UNTRIED)

    def back_up(values: Array) -> Array:
        return rewards + settings.gamma * (shares * values[model.successors]).sum(axis=-1)  # type: ignore[no-any-return]

    return iterate(back_up, rewards.shape[:1], settings.horizon, model.is_masked)


def interval_widths(visits: Array, states: int, scale: float) -> tuple[Array, Array]:
    """Of the mean reward, and of the successors' shares in the 1-norm."""
    widths = scale * np.sqrt(math.log(visits.sum() / _FAILURE_CHANCE) / np.maximum(visits, 1))
    return widths, math.sqrt(states) * widths


def best_expectation(shares: Array, values: Array, best: float, widths: Array) -> Array:
    """Half of the width in probability goes to the best of all states, from the worst successors [..., successors]."""
    order, moved = values.argsort(axis=-1), np.minimum(widths / 2, 1)
    shares, values = (np.take_along_axis(each, order, axis=-1) for each in (shares, values))
    left = np.clip(shares.cumsum(axis=-1) - moved[..., None], 0, shares)
    return (left * values).sum(axis=-1) + moved * best  # type: ignore[no-any-return]


def optimistic_plan(model: Model, settings: AgentSettings) -> Array:
    """An untried action is taken to pay 1, or the most yet seen, and to lead to the best state."""
    (rewards, shares), visits = model.averages(), model.visits
    reward_widths, share_widths = interval_widths(visits, len(visits), settings.confidence_scale)
    rewards = np.where(visits > 0, rewards, max(rewards.max(), 1)) + reward_widths
    share_widths[visits == 0] = 2

    def back_up(values: Array) -> Array:
        later = best_expectation(shares, values[model.successors], values.max(), share_widths)
        return np.asarray(rewards + settings.gamma * later)

    return iterate(back_up, rewards.shape[:1], settings.horizon, model.is_masked)


def draw_models(model: Model, settings: AgentSettings, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Rewards, successors and their shares, each [members, states, actions, ...].

    A prior spread over all states would make a model dense. Its whole count goes to one state, drawn afresh.
    """
    shape = (settings.members, *model.rewards.shape)
    precisions = 1 / settings.prior_variance + model.visits / settings.noise_variance
    rewards = rng.normal(model.rewards / settings.noise_variance / precisions, precisions**-0.5, shape)
    seen = np.broadcast_to(model.successors, (*shape, model.successors.shape[-1]))
    successors = np.concatenate([seen, rng.integers(len(model.rewards), size=(*shape, 1))], axis=-1)
    counts = np.pad(model.counts, ((0, 0), (0, 0), (0, 1)), constant_values=settings.prior_count)
    shares = rng.gamma(counts, size=successors.shape)  # once they sum to 1, these are a Dirichlet draw
    shares[..., -1] += np.finfo(float).tiny  # a small count can give 0
    return rewards, successors, shares / shares.sum(axis=-1, keepdims=True)


def drawn_plans(model: Model, settings: AgentSettings, rng: np.random.Generator) -> Array:
    rewards, successors, shares = draw_models(model, settings, rng)
    places = successors + len(model.rewards) * np.arange(settings.members)[:, None, None, None]

    def back_up(values: Array) -> Array:
        return rewards + settings.gamma * np.einsum("...i,...i", shares, values.take(places))  # type: ignore[no-any-return]

    return iterate(back_up, rewards.shape[:2], settings.horizon, model.is_masked)


class Tabular(Learner):
    network: TablePlans
    is_masked: Tensor  # whenever its state was met

    def __init__(self, network: TablePlans, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.tally = Tally(settings.buffer_size)
        if network.spaces.has_masks:  # an action that is masked is never tried, and so would stay promising for ever
            self.register_buffer("is_masked", torch.ones_like(network.best, dtype=torch.bool))

    def learn(
        self, batch: RolloutBatch, bonuses: Tensor, imitation: ImitationLoss, generator: torch.Generator
    ) -> Metrics:
        network, settings = self.network, self._settings
        before, goes_on = network.enrol(batch.obs.frames[:, :, -1].flatten(0, 1)), ~batch.terminated.flatten()
        after = torch.full_like(before, END)
        after[goes_on] = network.enrol(batch.next_frames.flatten(0, 1)[goes_on])
        steps = torch.stack([before, batch.actions.flatten(), after], dim=1)
        self.tally.add(steps, batch.rewards.flatten(), bonuses.flatten())

        states = network.state_count
        model = Model.of(self.tally.read(self.reward_unit), states, network.spaces.action_count)
        if network.spaces.has_masks:
            allowed = torch.cat([batch.obs.action_mask.flatten(0, 1), batch.next_action_masks.flatten(0, 1)])
            rows, actions = allowed.nonzero(as_tuple=True)
            self.is_masked[torch.cat([before, after])[rows], actions] = False
            model = model._replace(is_masked=self.is_masked[:states].numpy())
        rng = np.random.default_rng(generator.initial_seed())
        plans = drawn_plans(model, settings, rng) if settings.learner == "psrl" else optimistic_plan(model, settings)
        network.best[:states] = torch.from_numpy(likeliest_plan(model, settings)).float()
        network.exploring[:, :states] = torch.from_numpy(plans).float()
        return {"q_values": network.best[before].amax(dim=1).mean()}
