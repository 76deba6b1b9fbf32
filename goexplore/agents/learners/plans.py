"""What RLSVI, UCRL and PSRL share: action values that are linear or looked up, and a tally of all steps."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from goexplore.agents.learners.dqn import QNetwork
from goexplore.agents.networks import Design, ExplorationNoise, masked
from goexplore.agents.optimizer import State
from goexplore.agents.spaces import Array, Observation, Spaces
from goexplore.errors import GoExploreError
from goexplore.registry import number_for

END = 0  # the state after a terminal step. Its row, which is all zeros, also serves an unknown observation.


class Plans(QNetwork):
    """An episode takes one of the exploring plans and keeps it to its end. The saved policy follows `best`."""

    is_small = True

    def __init__(self, spaces: Spaces, design: Design, rows: int) -> None:
        super().__init__(spaces, design)
        self.best = nn.Parameter(torch.zeros(rows, spaces.action_count), requires_grad=False)
        self.exploring = nn.Parameter(torch.zeros(design.members, *self.best.shape), requires_grad=False)

    def draw(self, rng: np.random.Generator) -> Array:
        return self.exploring[int(rng.integers(len(self.exploring)))].numpy().copy()

    def realise(self, draw: Array) -> list[Tensor]:
        return [torch.from_numpy(draw)]

    def mean_values(self, obs: Observation) -> Tensor:
        return self._read(self.best.expand(len(obs.frames), -1, -1), obs.frames[:, -1])

    def _exploring_scores(self, obs: Observation, noise: ExplorationNoise) -> Tensor:
        """Ties are settled by chance, as every action ties where nothing is known."""
        values = masked(self._read(noise.draws[0], obs.frames[:, -1]), obs.action_mask)
        lots = torch.from_numpy(noise.rng.random(tuple(values.shape), np.float32))
        return lots.where(values == values.amax(dim=1, keepdim=True), -1)

    def _read(self, plans: Tensor, frames: Tensor) -> Tensor:
        """[envs, rows, actions] and [envs, size] -> [envs, actions]"""
        raise NotImplementedError


class LinearPlans(Plans):
    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design, spaces.stack_shape[1])

    def _read(self, plans: Tensor, frames: Tensor) -> Tensor:
        return frames[:, None].bmm(plans)[:, 0]


class TablePlans(Plans):
    """Each different observation is a state. They are numbered from 1, in the order in which they were met."""

    hashes: Tensor

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design, 1 + design.table_size)
        self.register_buffer("hashes", torch.zeros(1 + design.table_size, dtype=torch.int64))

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
        return plans[torch.arange(len(plans)), torch.from_numpy(states)]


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
        self._totals: dict[bytes, tuple[float, float, float]] = {}  # a step's count, rewards and bonuses

    def add(self, rows: Tensor, rewards: Tensor, bonuses: Tensor) -> None:
        for row, reward, bonus in zip(rows.float().numpy(), rewards.tolist(), bonuses.tolist(), strict=True):
            count, summed_rewards, summed_bonuses = self._totals.get(key := row.tobytes(), (0, 0, 0))
            self._totals[key] = count + 1, summed_rewards + reward, summed_bonuses + bonus
        for key in list(self._totals)[: -self._most]:
            del self._totals[key]

    def read(self, unit: float) -> Tallied:
        state = self.get_extra_state()
        return Tallied(state["rows"], state["counts"], state["rewards"] / unit + state["bonuses"])

    def get_extra_state(self) -> State:
        rows = np.frombuffer(bytearray().join(self._totals), np.float32).reshape(len(self._totals) or 1, -1)
        totals = torch.from_numpy(np.array([*self._totals.values()], float).reshape(-1, 3))
        counts, rewards, bonuses = (column.clone() for column in totals.T)
        return {"rows": torch.from_numpy(rows[: len(counts)]), "counts": counts, "rewards": rewards, "bonuses": bonuses}

    def set_extra_state(self, state: State) -> None:
        bonuses = state.get("bonuses", torch.zeros_like(state["rewards"]))  # An older checkpoint's are in its rewards.
        totals = zip(state["counts"].tolist(), state["rewards"].tolist(), bonuses.tolist(), strict=True)
        self._totals = {row.tobytes(): total for row, total in zip(state["rows"].numpy(), totals, strict=True)}
