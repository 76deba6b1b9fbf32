"""Counts of the signs of a random projection (Tang et al., 2017)."""

import numpy as np
import torch
from torch import Tensor

from goexplore.agents.bonuses.base import Bonus, Transitions
from goexplore.agents.bonuses.count import Counts
from goexplore.agents.bonuses.inputs import Inputs
from goexplore.agents.networks import Spaces
from goexplore.agents.settings import AgentSettings
from goexplore.hashing import number_for


class HashedCounts(Counts):
    projection: Tensor

    def __init__(self, size: int, bits: int) -> None:
        super().__init__()
        self.register_buffer("projection", torch.randn(size, bits))

    def forward(self, vectors: Tensor) -> Tensor:
        codes = np.packbits((vectors.flatten(1) @ self.projection > 0).numpy(), axis=1)
        return self.visit(number_for(code.tobytes()) for code in codes)


class SimHash(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.inputs = Inputs(spaces)
        self.counts = HashedCounts(self.inputs.size, settings.hash_bits)

    def visit(self, transitions: Transitions, generator: torch.Generator) -> Tensor:
        return self.counts(self.inputs(transitions.after))  # type: ignore[no-any-return]
