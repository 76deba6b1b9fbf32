"""A memory for what Phase 2 tells a policy in training, and play does not: the clock's phase, and the route's leg."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from goexplore.agents.encoders import SparseTable
from goexplore.agents.spaces import Array, Observation
from goexplore.agents.sparse import FEATURE_BYTES, HASH_BITS, LEG, LEGS, PHASE, PHASES, set_bits

BELIEF_SIZE = PHASES + LEGS

_WIDTH = 16
# In nats. Where a player stands hints at the phase and the leg, and that hint may be wrong for many steps on end.
_DEEPEST_DOUBT = 80  # how far a phase may fall behind the best, so that a clock that is reset is found again
_HYSTERESIS = 4  # by how much one screen must favour another leg


def first_beliefs(count: int) -> Array:
    """An episode begins in the first leg, at any phase."""
    return np.tile(_HYSTERESIS * (np.arange(BELIEF_SIZE) == PHASES), (count, 1)).astype(np.float32)


def update(beliefs: Array, logits: Array) -> Array:
    """One step, for each of [batch, BELIEF_SIZE]. Evidence about the phase adds up, as it moves on by one each step."""
    phases = np.roll(beliefs[:, :PHASES], 1, axis=1) + logits[:, :PHASES]
    phases = np.maximum(phases - phases.max(axis=1, keepdims=True), -_DEEPEST_DOUBT)
    legs = (beliefs[:, PHASES:] + logits[:, PHASES:]).argmax(axis=1, keepdims=True)
    return np.concatenate([phases, _HYSTERESIS * (np.arange(LEGS) == legs)], axis=1, dtype=np.float32)


class BeliefFilter(nn.Module):
    """It learns what one screen says about each, and in play adds that up over time."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.logits = SparseTable(2**HASH_BITS, _WIDTH), nn.Linear(_WIDTH, BELIEF_SIZE)

    def forward(self, frames: Array) -> Tensor:
        """[batch, FRAME_BYTES] -> logits [batch, BELIEF_SIZE]"""
        bits = set_bits(frames[:, :FEATURE_BYTES])
        starts = bits.searchsorted(np.arange(len(frames)) << HASH_BITS)
        return self.logits(self.table(bits % 2**HASH_BITS, starts))  # type: ignore[no-any-return]

    def loss(self, frames: Array) -> Tensor:
        """For frames that hold the true values."""
        phases, legs = self(frames).split([PHASES, LEGS], dim=1)
        true = torch.as_tensor(frames[:, [PHASE, LEG]], dtype=torch.long, device=legs.device)
        return cross_entropy(phases, true[:, 0]) + cross_entropy(legs, true[:, 1])

    def fill(self, obs: Observation) -> tuple[Observation, Array]:
        """A batch with the likeliest values in its latest frames, and the `state` for its next step."""
        logits = self(obs.frames[:, -1]).numpy()
        beliefs = update(first_beliefs(len(logits)) if obs.state is None else obs.state, logits)
        frames = obs.frames.copy()
        frames[:, -1, PHASE], frames[:, -1, LEG] = (
            beliefs[:, :PHASES].argmax(axis=1),
            beliefs[:, PHASES:].argmax(axis=1),
        )
        return obs._replace(frames=frames, state=None), beliefs
