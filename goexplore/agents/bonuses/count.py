"""Bonuses that pay 1/√n for a state's nth visit.

A state is a cell (Strehl and Littman, 2008), or a hash of the observation or of its learnt code (Tang et al., 2017).
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from goexplore.agents.bonuses.base import FEATURES, LEARNING_RATE, Bonus, Inputs, Transitions, minibatches, two_layers
from goexplore.agents.optimizer import Optimizer, State
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces
from goexplore.registry import number_for

_CODE_BITS = 256
_NOISE = 0.3  # It is added to the code, so that only bits near 0 or 1 get through.
_BINARY_WEIGHT = 10
_POOL = 1024  # recent observations, on which the autoencoder trains
_JOINING_AN_UPDATE = 64
_UPDATES_A_TRAINING = 3  # In between, codes stay as they are.


class Counts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self._visits: Counter[int] = Counter()

    def __getitem__(self, key: int) -> int:
        return self._visits[key]

    def add(self, keys: Iterable[int]) -> None:
        self._visits.update(keys)

    def get_extra_state(self) -> State:
        return {"visits": torch.tensor(list(self._visits.items()), dtype=torch.int64)}

    def set_extra_state(self, state: State) -> None:
        self._visits = Counter(dict(state["visits"].tolist()))


class Count(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.counts = Counts()

    def compute(self, transitions: Transitions) -> Tensor:
        in_batch = Counter[int]()
        counts = []
        for cell in transitions.cells.tolist():
            in_batch[cell] += 1
            counts.append(self.counts[cell] + in_batch[cell])
        return torch.tensor(counts).rsqrt()

    def update(self, transitions: Transitions, generator: torch.Generator) -> None:
        self.counts.add(transitions.cells.tolist())


class HashedCounts(Counts):
    """A vector's key is the signs of its random projection."""

    def __init__(self, size: int, bits: int) -> None:
        super().__init__()
        self.projection = nn.Buffer(torch.randn(size, bits))

    def keys(self, vectors: Tensor) -> list[int]:
        codes = np.packbits((vectors.flatten(1) @ self.projection > 0).numpy(), axis=1)
        return [number_for(code.tobytes()) for code in codes]

    def bonuses(self, vectors: Tensor) -> Tensor:
        """1/√n, where n includes the whole batch, as Tang et al. count it before they pay."""
        keys = self.keys(vectors)
        in_batch = Counter(keys)
        return torch.tensor([self[key] + in_batch[key] for key in keys]).rsqrt()


class SimHash(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.inputs = Inputs(spaces)
        self.counts = HashedCounts(self.inputs.size, settings.hash_bits)

    def compute(self, transitions: Transitions) -> Tensor:
        return self.counts.bonuses(self.inputs(transitions.after))

    def update(self, transitions: Transitions, generator: torch.Generator) -> None:
        self.counts.add(self.counts.keys(self.inputs(transitions.after)))


def indecision(codes: Tensor) -> Tensor:
    """How far the codes [batch, bits] are from binary."""
    return torch.minimum(codes, 1 - codes).square().mean()


class LearnedHash(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.inputs = Inputs(spaces)
        # Without the normalisation, the push towards binary codes gives every state the same one.
        spread = nn.BatchNorm1d(_CODE_BITS, momentum=0.5, affine=False)
        self.encoder = nn.Sequential(self.inputs.encoder(), nn.Linear(FEATURES, _CODE_BITS), spread, nn.Sigmoid())
        self.decoder = two_layers(_CODE_BITS, self.inputs.size)
        self.optimizer = Optimizer(self, LEARNING_RATE)
        self.counts = HashedCounts(_CODE_BITS, settings.hash_bits)
        self.pool: Tensor = nn.Buffer(torch.zeros(_POOL, *self.inputs.shape))  # newest first
        self.rounds: Tensor = nn.Buffer(torch.tensor(0))

    def compute(self, transitions: Transitions) -> Tensor:
        return self.counts.bonuses(self._codes(self.inputs(transitions.after)))

    def update(self, transitions: Transitions, generator: torch.Generator) -> None:
        seen = self.inputs(transitions.after)
        joining = seen[torch.randint(len(seen), (_JOINING_AN_UPDATE,), generator=generator)]
        self.pool = torch.cat([joining, self.pool[:-_JOINING_AN_UPDATE]])
        self.rounds += 1
        if self.rounds % _UPDATES_A_TRAINING == 1:
            self.encoder.train()
            for rows in minibatches(min(int(self.rounds) * _JOINING_AN_UPDATE, _POOL), generator):
                self.optimizer.step(self._loss(self.pool[rows], generator))
        self.counts.add(self.counts.keys(self._codes(seen)))  # under the codes by which the next batch is paid

    @torch.no_grad()
    def _codes(self, seen: Tensor) -> Tensor:
        return self.encoder.eval()(seen).round() - 0.5  # type: ignore[no-any-return]

    def _loss(self, seen: Tensor, generator: torch.Generator) -> Tensor:
        codes = self.encoder(seen)
        noise = _NOISE * (2 * torch.rand(codes.shape, generator=generator) - 1)
        error: Tensor = (self.decoder(codes - 0.5 + noise) - seen.flatten(1)).square().sum(dim=1).mean()
        return error + _BINARY_WEIGHT * indecision(codes)
