"""Learners that plan afresh from a tally of all their steps, with action values that are linear or looked up.

RLSVI is randomised least-squares value iteration (Osband et al., 2016), in its stationary form (Osband et al., 2019).
UCRL plans in the best plausible table (Jaksch et al., 2010), and PSRL in a drawn one (Osband et al., 2013).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from goexplore.agents.learners.base import ImitationLoss, Learner, Metrics
from goexplore.agents.learners.dqn import QNetwork
from goexplore.agents.learners.off_policy import MOST_BYTES
from goexplore.agents.learners.posteriors import covariance_root
from goexplore.agents.networks import ExplorationNoise, masked
from goexplore.agents.optimizer import State
from goexplore.agents.settings import AgentSettings, Design
from goexplore.agents.spaces import Array, Observation, RolloutBatch, Spaces, tree_map
from goexplore.errors import GoExploreError
from goexplore.registry import number_for

END = 0  # the state after a terminal step. Its row, which is all zeros, also serves an unknown observation.

_BYTES_A_FEATURE = 32  # of a step that RLSVI remembers, with the float64 copies that planning makes
_FAILURE_CHANCE = 0.05  # UCRL's δ
_PRIOR_COUNT = 0.1  # the steps that PSRL's prior about successors is worth
_UNTRIED = -1e30  # an action's value to the saved policy


class Plans(QNetwork):
    """An episode takes one of the exploring plans and keeps it to its end. The saved policy follows `best`.

    These have a row of action values for each feature of the observation.
    """

    is_small = True

    def __init__(self, spaces: Spaces, design: Design, rows: int = 0) -> None:
        super().__init__(spaces, design)
        self.best = nn.Parameter(torch.zeros(rows or self.width, spaces.action_count), requires_grad=False)
        self.exploring = nn.Parameter(torch.zeros(design.members, *self.best.shape), requires_grad=False)

    def draw(self, rng: np.random.Generator) -> Tensor:
        return self.exploring[rng.integers(len(self.exploring))].clone()

    def q_values(self, obs: Observation) -> Tensor:
        return self._read(self.best.expand(len(obs.frames), -1, -1), obs.frames[:, -1])[:, None]

    def _exploring_scores(self, obs: Observation, noise: ExplorationNoise) -> Tensor:
        """Ties are settled by chance, as every action ties where nothing is known."""
        values = masked(self._read(noise.draws[0], obs.frames[:, -1]), obs.action_mask)
        lots = torch.from_numpy(noise.rng.random(values.shape, np.float32))
        return lots.where(values == values.amax(dim=1, keepdim=True), -1)

    def _read(self, plans: Tensor, frames: Tensor) -> Tensor:
        """[envs, rows, actions] and [envs, size] -> [envs, actions]"""
        return frames[:, None].bmm(plans)[:, 0]


class TablePlans(Plans):
    """These have a row for each different observation. Such states are numbered from 1, as they are met."""

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design, 1 + design.table_size)
        self.hashes = nn.Buffer(torch.zeros(len(self.best), dtype=torch.int64))

    @property
    def state_count(self) -> int:
        return 1 + int(self.hashes.count_nonzero())

    def enrol(self, frames: Tensor) -> Tensor:
        """Their states, with a number given to each new one."""
        numbers = {key: number for number, key in enumerate(self.hashes[: self.state_count].tolist())}
        states = [numbers.setdefault(key, len(numbers)) for key in _hashes(frames)]
        if len(numbers) > len(self.hashes):
            raise GoExploreError(
                f"{self.design.learner} keeps a table, and has met more than {self.design.table_size:,} different "
                "observations. Start again with a larger table_size, or with an agent that generalises, such as dqn."
            )
        self.hashes[: len(numbers)] = torch.tensor(list(numbers))
        return torch.tensor(states, dtype=torch.int64)

    def _read(self, plans: Tensor, frames: Tensor) -> Tensor:
        states = (np.array(_hashes(frames))[:, None] == self.hashes.numpy()).argmax(axis=1)
        return plans[range(len(plans)), states]


def _hashes(frames: Tensor) -> list[int]:
    return [number_for(frame.tobytes()) for frame in frames.numpy()]


class Tallied(NamedTuple):
    rows: Tensor  # float32 [different steps, width]
    counts: Tensor
    rewards: Tensor  # summed, in the learner's unit and with their bonuses


class Tally(nn.Module):
    """Past `most` different steps, the oldest are forgotten.

    Rewards are kept in points and apart from bonuses, so that they can be read in whatever the unit then is.
    """

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most
        self._totals: dict[bytes, Array] = {}  # a step's count, rewards and bonuses

    def add(self, rows: Tensor, rewards: Tensor, bonuses: Tensor, counts: Tensor | float = 1) -> None:
        totals = np.column_stack(np.broadcast_arrays(counts, rewards, bonuses)).astype(float)
        for row, total in zip(rows.float().numpy(), totals, strict=True):
            key = row.tobytes()
            self._totals[key] = self._totals.get(key, 0) + total
        for key in list(self._totals)[: -self._most]:
            del self._totals[key]

    def read(self, unit: float) -> Tallied:
        state = self.get_extra_state()
        return Tallied(state["rows"], state["counts"], state["rewards"] / unit + state["bonuses"])

    def get_extra_state(self) -> State:
        rows = np.frombuffer(bytearray().join(self._totals), np.float32).reshape(len(self._totals) or 1, -1)
        totals = np.reshape([*self._totals.values()], (-1, 3))
        counts, rewards, bonuses = map(torch.tensor, totals.T)
        return {"rows": torch.from_numpy(rows[: len(counts)]), "counts": counts, "rewards": rewards, "bonuses": bonuses}

    def set_extra_state(self, state: State) -> None:
        self._totals = {}
        self.add(**state)


class LinearSteps(NamedTuple):
    """Different steps, each taken `counts` times. All are float64."""

    features: Tensor  # [steps, features]
    actions: Tensor
    next_features: Tensor  # zeros after a terminal step
    counts: Tensor
    rewards: Tensor  # summed
    next_action_masks: Tensor | None = None  # [steps, actions]


def rlsvi_plans(steps: LinearSteps, action_count: int, settings: AgentSettings, generator: torch.Generator) -> Tensor:
    """Weights [1 + members, features, actions]. The first are unperturbed. Each backs up its own values."""
    is_used = steps.features.any(dim=0)  # Of the other features, nothing is known beyond the prior.
    normal = partial(torch.randn, generator=generator, dtype=torch.float64)
    weights = pad(settings.prior_variance**0.5 * normal(action_count, len(is_used), settings.members), (1, 0))
    from_unused = steps.next_features[:, ~is_used] @ weights[:, ~is_used]  # [actions, steps, plans]
    if steps.next_action_masks is not None:
        from_unused[steps.next_action_masks.T == 0] = -torch.inf

    # Each action's weights are `gain` times its steps' summed targets, which is the posterior's mean, plus `offsets`.
    fits = []
    for action, priors in enumerate(weights[:, is_used, 1:]):
        rows = steps.actions == action
        features = steps.features[rows][:, is_used].T
        counts = steps.counts[rows]
        root = covariance_root(features * counts @ features.T, settings.prior_variance, settings.noise_variance)
        gain = root @ (root.T @ features) / settings.noise_variance
        if settings.perturb == "parameters":
            offsets = root @ normal(priors.shape)
        else:  # Every reward gets noise, and the fit is drawn towards a sample of the prior.
            noise = normal(len(counts), settings.members) * (counts[:, None] * settings.noise_variance).sqrt()
            offsets = gain @ noise + root @ (root.T @ priors) / settings.prior_variance
        fits.append((rows, gain, pad(offsets, (1, 0))))

    next_features = steps.next_features[:, is_used]
    fitted = torch.zeros_like(weights[:, is_used])
    for _ in range(settings.horizon):
        later = (next_features @ fitted + from_unused).amax(dim=0)
        sums = steps.rewards[:, None] + settings.gamma * steps.counts[:, None] * later
        before = fitted
        fitted = torch.stack([gain @ sums[rows] + offsets for rows, gain, offsets in fits])
        if fitted.allclose(before):
            break
    weights[:, is_used] = fitted
    return weights.permute(2, 1, 0)


class RLSVI(Learner):
    network: Plans

    def __init__(self, network: Plans, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.tally = Tally(min(settings.buffer_size, MOST_BYTES // (_BYTES_A_FEATURE * network.width)))

    def learn(self, batch: RolloutBatch, imitation: ImitationLoss, generator: torch.Generator) -> Metrics:
        network = self.network
        parts = [batch.obs.frames[:, :, -1], batch.actions[..., None], batch.next_frames * ~batch.terminated[..., None]]
        if network.spaces.has_masks:
            parts.append(batch.next_action_masks)
        self.tally.add(torch.cat(parts, dim=2).flatten(0, 1), batch.rewards.flatten(), batch.bonuses.flatten())

        rows, counts, rewards = self.tally.read(self.reward_unit)
        features, actions, next_features, *masks = rows.double().split([part.shape[2] for part in parts], dim=1)
        steps = LinearSteps(features, actions[:, 0], next_features, counts, rewards, *masks)
        weights = rlsvi_plans(steps, network.spaces.action_count, self._settings, generator).float()
        network.best.copy_(weights[0])
        network.exploring.copy_(weights[1:])
        return {"q_values": (features.float() @ weights[0]).amax(dim=1).mean()}


class TableModel(NamedTuple):
    """What has followed each action in each state. Pairs with fewer successors are padded with counts of 0."""

    successors: Array  # [states, actions, most successors]
    counts: Array  # the same shape
    rewards: Array  # summed, [states, actions]
    is_masked: Any = False  # [states, actions]

    @classmethod
    def of(cls, tallied: Tallied, states: int, actions: int) -> Self:
        before, action, after = tallied.rows.long().numpy().T
        pairs = before * actions + action
        order = np.argsort(pairs, kind="stable")
        places = np.empty_like(order)  # each step's number among those of its pair
        places[order] = np.arange(len(order)) - np.searchsorted(pairs[order], pairs[order])
        successors = np.zeros((states, actions, places.max() + 1), np.int64)
        successors[before, action, places] = after
        counts = np.zeros(successors.shape)
        counts[before, action, places] = tallied.counts.numpy()
        rewards = np.bincount(pairs, tallied.rewards.numpy(), states * actions)
        return cls(successors, counts, rewards.reshape(states, actions))

    @property
    def visits(self) -> Array:
        return self.counts.sum(axis=2)  # type: ignore[no-any-return]

    def averages(self) -> tuple[Array, Array]:
        """The mean rewards, and the shares of the successors."""
        visits = np.maximum(self.visits, 1)
        return self.rewards / visits, self.counts / visits[..., None]

    def iterate(self, rewards: Array, expected: Callable[[Array], Any], settings: AgentSettings) -> Array:
        """Value iteration. `expected` takes values [..., states] to those after each action, shaped as the rewards."""
        values = np.zeros(rewards.shape[:-1])
        for _ in range(settings.horizon):
            action_values: Array = rewards + settings.gamma * expected(values)
            action_values[..., self.is_masked] = _UNTRIED
            action_values[..., END, :] = 0
            values = action_values.max(axis=-1)
        return action_values


def likeliest_plan(model: TableModel, settings: AgentSettings) -> Array:
    """For the saved policy, which keeps to actions that have been tried."""
    rewards, shares = model.averages()
    is_tried = model.visits > 0
    rewards[~is_tried & is_tried.any(axis=1, keepdims=True)] = _UNTRIED
    return model.iterate(rewards, lambda values: (shares * values[model.successors]).sum(axis=-1), settings)


def interval_widths(visits: Array, states: int, scale: float) -> tuple[Array, Array]:
    """Of the mean reward, and of the successors' shares in the 1-norm."""
    widths = scale * np.sqrt(math.log(visits.sum() / _FAILURE_CHANCE) / np.maximum(visits, 1))
    return widths, math.sqrt(states) * widths


def best_expectation(shares: Array, values: Array, best: float, widths: Array) -> Array:
    """Half of the width in probability goes to the best of all states, from the worst successors [..., successors]."""
    moved = np.minimum(widths / 2, 1)
    shares = np.take_along_axis(shares, values.argsort(), axis=-1)
    left = np.clip(shares.cumsum(axis=-1) - moved[..., None], 0, shares)
    return (left * np.sort(values)).sum(axis=-1) + moved * best  # type: ignore[no-any-return]


def optimistic_plan(model: TableModel, settings: AgentSettings) -> Array:
    """An untried action is taken to pay 1, or the most yet seen, and to lead to the best state."""
    rewards, shares = model.averages()
    reward_widths, share_widths = interval_widths(model.visits, len(rewards), settings.optimism)
    is_untried = model.visits == 0
    rewards[is_untried] = max(rewards.max(), 1)
    share_widths[is_untried] = 2
    return model.iterate(
        rewards + reward_widths,
        lambda values: best_expectation(shares, values[model.successors], values.max(), share_widths),
        settings,
    )


def draw_models(model: TableModel, settings: AgentSettings, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Rewards, successors and their shares, each [members, states, actions, ...].

    A prior spread over all states would make a model dense. Its whole count goes to one state, drawn afresh.
    """
    shape = (settings.members, *model.rewards.shape)
    precisions = 1 / settings.prior_variance + model.visits / settings.noise_variance
    rewards = rng.normal(model.rewards / settings.noise_variance / precisions, precisions**-0.5, shape)
    seen = model.successors[None].repeat(settings.members, axis=0)
    successors = np.concatenate([seen, rng.integers(len(model.rewards), size=(*shape, 1))], axis=-1)
    counts = np.insert(model.counts, seen.shape[-1], _PRIOR_COUNT, axis=-1)
    shares = rng.gamma(counts, size=successors.shape)  # Once they sum to 1, these are a Dirichlet draw.
    shares[..., -1] += np.finfo(float).tiny  # A small count can give 0.
    return rewards, successors, shares / shares.sum(axis=-1, keepdims=True)


def drawn_plans(model: TableModel, settings: AgentSettings, rng: np.random.Generator) -> Array:
    rewards, successors, shares = draw_models(model, settings, rng)
    places = successors + len(model.rewards) * np.arange(settings.members)[:, None, None, None]
    return model.iterate(rewards, lambda values: np.einsum("...i,...i", shares, values.take(places)), settings)


class Tabular(Learner):
    """UCRL and PSRL."""

    network: TablePlans

    def __init__(self, network: TablePlans, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.tally = Tally(settings.buffer_size)
        if network.spaces.has_masks:
            # An action that is masked whenever its state is met is never tried, and would stay promising for ever.
            self.is_masked = nn.Buffer(torch.ones(network.best.shape, dtype=torch.bool))

    def learn(self, batch: RolloutBatch, imitation: ImitationLoss, generator: torch.Generator) -> Metrics:
        network = self.network
        settings = self._settings
        batch = tree_map(lambda field: field.flatten(0, 1), batch)
        before = network.enrol(batch.obs.frames[:, -1])
        after = torch.full_like(before, END)
        after[~batch.terminated] = network.enrol(batch.next_frames[~batch.terminated])
        self.tally.add(torch.stack([before, batch.actions, after], dim=1), batch.rewards, batch.bonuses)

        states = network.state_count
        model = TableModel.of(self.tally.read(self.reward_unit), states, network.spaces.action_count)
        if network.spaces.has_masks:
            rows, actions = torch.cat([batch.obs.action_mask, batch.next_action_masks]).nonzero().T
            self.is_masked[torch.cat([before, after])[rows], actions] = False
            model = model._replace(is_masked=self.is_masked[:states].numpy())
        rng = np.random.default_rng(generator.initial_seed())
        plans = drawn_plans(model, settings, rng) if settings.learner == "psrl" else optimistic_plan(model, settings)
        network.best[:states] = torch.from_numpy(likeliest_plan(model, settings)).float()
        network.exploring[:, :states] = torch.from_numpy(plans).float()
        return {"q_values": network.best[before].amax(dim=1).mean()}
