"""What DQN and SAC share: a replay buffer, demonstrations beside it, and a target network."""

import math
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from goexplore.agents.learners.base import ImitationLoss, Learner, Metrics
from goexplore.agents.networks import Network, as_tensors
from goexplore.agents.optimizer import Optimizer, State
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Array, Observation, RolloutBatch, Spaces, tree_map

MOST_BYTES = 500_000_000  # part of the checkpoint's format, as a ring's size decides where its steps lie

_DEMONSTRATED_SHARE = 1 / 16  # of a batch


class ReplaySamples(NamedTuple):
    obs: Observation
    actions: Any
    returns: Any  # of up to n steps, in the learner's unit and with their bonuses
    discounts: Any  # of the value after those: 0 past a terminal step
    next_obs: Observation  # after those
    masks: Any  # [batch, members]: which of an ensemble's members learn from the step


class ReplaySource(Protocol):
    def __len__(self) -> int: ...

    def sample(self, count: int, generator: torch.Generator, unit: float = 1) -> ReplaySamples: ...


def n_step_returns(rewards: Array, dones: Array, terminated: Array, gamma: float, most: int) -> tuple[Array, ...]:
    """For each step of a sequence that finishes with an end: its return, the discount after it, and its steps."""
    steps = np.arange(len(rewards))
    end_steps = np.flatnonzero(dones)
    spans = np.minimum(end_steps[np.searchsorted(end_steps, steps)] - steps + 1, most)
    ahead = np.arange(most)
    returns = (rewards.take(steps[:, None] + ahead, mode="clip") * (ahead < spans[:, None])) @ gamma**ahead
    return returns, gamma**spans * ~terminated[steps + spans - 1], spans


class ReplayBuffer(nn.Module):
    """A ring that holds each frame once, although several stacks show it.

    A step lies in the slot of the frame that it led to. A run of steps follows the frames of its first stack.
    Rewards are kept in points and apart from bonuses, so that they can be read in whatever the unit then is.
    """

    def __init__(self, spaces: Spaces, size: int, gamma: float, n_steps: int, members: int = 0) -> None:
        super().__init__()
        self._depth, *shape = spaces.stack_shape
        self._n_step_returns = partial(n_step_returns, gamma=gamma, most=n_steps)
        action = (np.float32, (spaces.action_count,)) if spaces.is_continuous else np.int64
        kinds: dict[str, Any] = {
            "frames": (np.float32 if spaces.obs == "vector" else np.uint8, tuple(shape)),
            "last_actions": action,
            "actions": action,
            "spans": np.int64,  # the steps in the return, or 0 where the slot holds no step
            "returns": np.float32,
            "discounts": np.float32,
        }
        if members:
            kinds["masks"] = bool, (members,)
        if spaces.has_masks:
            kinds["action_masks"] = bool, (spaces.action_count,)  # Each goes with the frame in its slot.
        self._size = min(size, MOST_BYTES // sum(np.dtype(each).itemsize for each in kinds.values()))
        kinds["bonuses"] = np.float32  # Checkpoints depend on the size, and it does not count this column.
        self._columns: dict[str, Array] = {name: np.zeros(self._size, each) for name, each in kinds.items()}
        self._written = 0
        self._index()

    def __len__(self) -> int:
        return len(self._slots)

    def add(self, batch: RolloutBatch, masks: Array | None = None) -> None:
        """Without masks [steps * envs, members], every member learns from every step."""
        dones = batch.dones.clone()
        dones[-1] = True
        steps = tree_map(lambda field: field.transpose(0, 1).flatten(0, 1).numpy(), batch._replace(dones=dones))
        is_first = np.roll(steps.dones, 1)
        places = self._written + np.cumsum(1 + self._depth * is_first) - 1
        self._written = int(places[-1]) + 1

        columns = self._columns
        openings = (places[is_first, None] + np.arange(-self._depth, 0)) % self._size
        columns["frames"][openings] = steps.obs.frames[is_first]
        columns["spans"][openings] = 0
        if "action_masks" in columns:
            columns["action_masks"][openings[:, -1]] = steps.obs.action_mask[is_first]

        returns, discounts, spans = self._n_step_returns(steps.rewards, steps.dones, steps.terminated)
        bonuses = np.zeros_like(returns) if steps.bonuses is None else steps.bonuses
        rows = {
            "frames": steps.next_frames,
            "last_actions": steps.obs.last_action,
            "actions": steps.actions,
            "spans": spans,
            "returns": returns,
            "discounts": discounts,
            "masks": np.ones((len(places), 1)) if masks is None else masks,
            "action_masks": steps.next_action_masks,
            "bonuses": self._n_step_returns(bonuses, steps.dones, steps.terminated)[0],
        }
        fits = places >= self._written - self._size  # A rollout may be larger than the ring.
        for name, column in columns.items():
            column[places[fits] % self._size] = rows[name][fits]
        self._index()

    def sample(self, count: int, generator: torch.Generator, unit: float = 1) -> ReplaySamples:
        return self.read(torch.randint(len(self), (count,), generator=generator), unit)

    def read(self, steps: Tensor, unit: float = 1) -> ReplaySamples:
        """The steps with these numbers, which are below its length."""
        columns = self._columns
        slots = self._slots[steps.numpy()]
        later = slots + columns["spans"][slots]
        samples = ReplaySamples(
            self._obs_before(slots, columns["last_actions"][slots]),
            columns["actions"][slots],
            columns["returns"][slots] / unit + columns["bonuses"][slots],
            columns["discounts"][slots],
            self._obs_before(later, self._around("actions", later - 1)),
            columns["masks"][slots] if "masks" in columns else np.ones((len(slots), 1), bool),
        )
        return as_tensors(samples)

    def get_extra_state(self) -> State:
        filled = {name: torch.from_numpy(column[: self._written]) for name, column in self._columns.items()}
        return filled | {"written": torch.tensor(self._written)}

    def set_extra_state(self, state: State) -> None:
        self._written = int(state["written"])
        for name, column in self._columns.items():
            column[: self._written] = state[name].numpy()
        self._index()

    def _obs_before(self, slots: Array, last_actions: Array) -> Observation:
        frames = self._around("frames", slots[:, None] + np.arange(-self._depth, 0))
        action_masks = self._around("action_masks", slots - 1) if "action_masks" in self._columns else None
        return Observation(frames, last_actions, action_masks)

    def _around(self, name: str, places: Array) -> Array:
        """A column at places that may lie past either end of the ring."""
        return self._columns[name].take(places, axis=0, mode="wrap")

    def _index(self) -> None:
        spans = self._columns["spans"]
        spans[(self._written + np.arange(self._depth)) % self._size] = 0  # Their stacks have been written over.
        self._slots = np.flatnonzero(spans)


class OffPolicyLearner(Learner):
    MAX_GRAD_NORM = 10.0

    def __init__(self, network: Network, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.target = deepcopy(network).requires_grad_(False)
        self.optimizer = Optimizer(network, settings.learning_rate, self.MAX_GRAD_NORM)
        self._members = settings.members if settings.entry.posterior == "ensemble" else 0
        self.replay = self._replay(settings.buffer_size)
        self._others: list[tuple[ReplaySource, float]] = []  # A list keeps it out of checkpoints.

    def keep_demonstration(self, batch: RolloutBatch) -> None:
        """Part of every minibatch then comes from it (Hester et al., 2018)."""
        replay = self._replay((1 + self.network.spaces.stack_shape[0]) * batch.dones.numel() + 100)
        replay.add(batch)
        self.replay_also(replay, _DEMONSTRATED_SHARE)

    def replay_also(self, source: ReplaySource, share: float) -> None:
        """That share of each batch then comes from it, in the place of any such source before."""
        self._others = [(source, share)]

    def learn(self, batch: RolloutBatch, imitation: ImitationLoss, generator: torch.Generator) -> Metrics:
        """The metrics are the last update's. A bonus is stored as it was paid, as computing it again is costly."""
        settings = self._settings
        count = batch.rewards.numel()
        if not len(self.replay):  # The network may have been prepared since the target was made.
            self.target.load_state_dict(self.network.state_dict())
        masks = torch.rand(count, self._members, generator=generator) < settings.entry.mask_share
        self.replay.add(batch, masks.numpy())
        for _ in range(math.ceil(count * settings.replay_ratio / settings.batch_size)):
            metrics = self._update(imitation, generator)
        return metrics

    def _update(self, imitation: ImitationLoss, generator: torch.Generator) -> Metrics:
        raise NotImplementedError

    def _replay(self, size: int) -> ReplayBuffer:
        return ReplayBuffer(self.network.spaces, size, self._settings.gamma, self._settings.n_steps, self._members)

    def _sample(self, generator: torch.Generator) -> ReplaySamples:
        size = self._settings.batch_size
        counts = [(source, int(size * share)) for source, share in self._others if source and size * share >= 1]
        samples = self.replay.sample(size - sum(count for _, count in counts), generator, self.reward_unit)
        for source, count in counts:
            examples = source.sample(count, generator, self.reward_unit)
            samples = tree_map(lambda *both: torch.cat(both), samples, examples)
        return as_tensors(samples, self.network.device)
