"""What DQN and SAC share: a replay buffer, demonstrations beside it, and a target network."""

import math
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from goexplore.agents.learners.base import ImitationLoss, Learner, Metrics
from goexplore.agents.networks import Network, as_tensors
from goexplore.agents.optimizer import State
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Observation, RolloutBatch, Spaces, tree_map

MOST_BYTES = 500_000_000  # part of the checkpoint's format, as a ring's size decides where its steps lie

_DEMONSTRATED_SHARE = 1 / 16  # of a batch


class ReplaySamples(NamedTuple):
    obs: Observation
    actions: Tensor
    returns: Tensor  # of up to n steps, in the learner's unit and with their bonuses
    discounts: Tensor  # of the value after those: 0 past a terminal step
    next_obs: Observation  # after those
    masks: Tensor  # [batch, members]: which of an ensemble's members learn from the step


def n_step_returns(
    rewards: NDArray[Any], dones: NDArray[np.bool_], terminated: NDArray[np.bool_], gamma: float, most: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """For each step of a sequence that finishes with an end: its return, the discount after it, and its steps."""
    steps, end_steps = np.arange(len(rewards)), np.flatnonzero(dones)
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
        (self._depth, *shape), self._gamma, self._n_steps = spaces.stack_shape, gamma, n_steps
        kind = np.dtype(np.float32 if spaces.obs == "vector" else np.uint8)
        action = (np.float32, (spaces.action_count,)) if spaces.is_continuous else (np.int64, ())
        kinds: dict[str, Any] = {"last_actions": action, "actions": action, "spans": np.int64}
        # The columns' names are part of the checkpoint's format. "glances" are the frames.
        kinds |= {"returns": np.float32, "discounts": np.float32, "glances": (kind, tuple(shape))}
        kinds |= {"masks": (np.bool_, (members,))} if members else {}
        kinds |= {"action_masks": (np.bool_, (spaces.action_count,))} if spaces.has_masks else {}  # each with its frame
        self._size = min(size, MOST_BYTES // sum(np.dtype(each).itemsize for each in kinds.values()))
        kinds["bonuses"] = np.float32  # It is left out of the size, which must stay that of a stored ring without it.
        self._columns: dict[str, NDArray[Any]] = {name: np.zeros(self._size, each) for name, each in kinds.items()}
        self._written = 0
        self._steps = np.zeros(0, np.int64)  # the slots that hold one

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, batch: RolloutBatch, masks: NDArray[np.bool_] | None = None, bonuses: Tensor | None = None) -> None:
        """Without masks [steps * envs, members], every member learns from every step."""
        dones = batch.dones.clone()
        dones[-1] = True
        obs, actions, rewards, next_frames, is_end, terminated, *_, next_action_masks = tree_map(
            lambda field: field.transpose(0, 1).flatten(0, 1).numpy(), batch._replace(dones=dones)
        )
        is_first = np.roll(is_end, 1)
        places = self._written + np.cumsum(1 + self._depth * is_first) - 1
        returns, discounts, spans = n_step_returns(rewards, is_end, terminated, self._gamma, self._n_steps)
        paid = np.zeros_like(rewards) if bonuses is None else bonuses.T.flatten().numpy()
        bonus_returns, _, _ = n_step_returns(paid, is_end, terminated, self._gamma, self._n_steps)
        self._written = int(places[-1]) + 1

        openings = (places[is_first, None] + np.arange(-self._depth, 0)) % self._size
        self._columns["glances"][openings], self._columns["spans"][openings] = obs.frames[is_first], 0
        fits = places >= self._written - self._size  # a rollout may be larger than the ring
        rows = {"glances": next_frames, "last_actions": obs.last_action, "actions": actions, "spans": spans}
        if "action_masks" in self._columns:
            self._columns["action_masks"][openings[:, -1]] = obs.action_mask[is_first]
            rows["action_masks"] = next_action_masks
        for name, values in (rows | {"returns": returns, "bonuses": bonus_returns, "discounts": discounts}).items():
            self._columns[name][places[fits] % self._size] = values[fits]
        if "masks" in self._columns:
            self._columns["masks"][places[fits] % self._size] = True if masks is None else masks[fits]
        self._index()

    def sample(self, count: int, generator: torch.Generator, unit: float = 1) -> ReplaySamples:
        return self._batch(torch.randint(len(self), (count,), generator=generator), unit)

    def distinct(
        self, most: int, batch_size: int, generator: torch.Generator, unit: float = 1
    ) -> Iterator[ReplaySamples]:
        """No step comes twice."""
        chosen = torch.randperm(len(self), generator=generator)[:most]
        return (self._batch(steps, unit) for steps in chosen.split(batch_size))

    def get_extra_state(self) -> State:
        filled = {name: torch.from_numpy(column[: self._written]) for name, column in self._columns.items()}
        return filled | {"written": torch.tensor(self._written)}

    def set_extra_state(self, state: State) -> None:
        self._written = int(state["written"])
        state = {"bonuses": torch.zeros(())} | state  # An older checkpoint has them within its returns.
        for name, column in self._columns.items():
            column[: self._written] = state[name].numpy()
        self._index()

    def _batch(self, steps: Tensor, unit: float) -> ReplaySamples:
        columns, slots = self._columns, self._steps[steps.numpy()]
        later = slots + columns["spans"][slots]
        samples = ReplaySamples(
            Observation(self._stacks_before(slots), columns["last_actions"][slots], self._mask_before(slots)),
            columns["actions"][slots],
            columns["returns"][slots] / unit + columns["bonuses"][slots],
            columns["discounts"][slots],
            Observation(
                self._stacks_before(later),
                columns["actions"].take(later - 1, axis=0, mode="wrap"),
                self._mask_before(later),
            ),
            columns["masks"][slots] if "masks" in columns else np.ones((len(slots), 1), bool),  # type: ignore[arg-type]
        )
        return as_tensors(samples)

    def _stacks_before(self, slots: NDArray[np.int64]) -> NDArray[Any]:
        return self._columns["glances"].take(slots[:, None] + np.arange(-self._depth, 0), axis=0, mode="wrap")

    def _mask_before(self, slots: NDArray[np.int64]) -> NDArray[Any] | None:
        column = self._columns.get("action_masks")
        return None if column is None else column.take(slots - 1, axis=0, mode="wrap")

    def _index(self) -> None:
        spans = self._columns["spans"]
        spans[(self._written + np.arange(self._depth)) % self._size] = 0  # their stacks have been written over
        self._steps = np.flatnonzero(spans)


class OffPolicyLearner(Learner):
    def __init__(self, network: Network, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.target = deepcopy(network).requires_grad_(False)
        self._masks = settings.members if settings.posterior == "ensemble" else 0
        self.replay = self._replay(settings.buffer_size)
        self._demonstrated: list[ReplayBuffer] = []  # in a list, which keeps it out of checkpoints

    def keep_demonstration(self, batch: RolloutBatch) -> None:
        """Part of every minibatch then comes from it (Hester et al., 2018)."""
        replay = self._replay((1 + self.network.spaces.stack_shape[0]) * batch.dones.numel() + 100)
        replay.add(batch)
        self._demonstrated = [replay]

    def learn(
        self, batch: RolloutBatch, bonuses: Tensor, imitation: ImitationLoss, generator: torch.Generator
    ) -> Metrics:
        """The metrics are the last update's. A bonus is stored as it was paid, as computing it again is costly."""
        settings = self._settings
        if not len(self.replay):  # the network may have been prepared since the target was made
            self.target.load_state_dict(self.network.state_dict())
        masks = torch.rand(bonuses.numel(), self._masks, generator=generator) < settings.mask_share
        self.replay.add(batch, masks.numpy(), bonuses)
        for _ in range(math.ceil(bonuses.numel() * settings.replay_ratio / settings.batch_size)):
            metrics = self._update(imitation, generator)
        return metrics

    def _update(self, imitation: ImitationLoss, generator: torch.Generator) -> Metrics:
        raise NotImplementedError

    def _replay(self, size: int) -> ReplayBuffer:
        return ReplayBuffer(self.network.spaces, size, self._settings.gamma, self._settings.n_steps, self._masks)

    def _sample(self, generator: torch.Generator) -> ReplaySamples:
        size = self._settings.batch_size
        demonstrated = int(size * _DEMONSTRATED_SHARE) * len(self._demonstrated)
        samples = self.replay.sample(size - demonstrated, generator, self.reward_unit)
        for replay in self._demonstrated:
            examples = replay.sample(demonstrated, generator, self.reward_unit)
            samples = tree_map(lambda *both: torch.cat(both), samples, examples)
        return as_tensors(samples, self.network.device)
