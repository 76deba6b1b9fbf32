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
# In nats: how far a value may fall behind the best. A clock is seldom reset, but any step may begin a new leg.
_FLOORS = np.repeat(np.array([-20, -3], np.float32), [PHASES, LEGS])


def update(beliefs: Array, log_likelihoods: Array) -> Array:
    """One step of a hidden Markov model's filter, for each of [batch, BELIEF_SIZE]. The phase moves on by one."""
    moved = np.concatenate([beliefs[:, PHASES - 1 : PHASES], beliefs[:, : PHASES - 1], beliefs[:, PHASES:]], axis=1)
    moved += log_likelihoods
    for scores in (moved[:, :PHASES], moved[:, PHASES:]):
        scores -= scores.max(axis=1, keepdims=True)
    return np.asarray(np.maximum(moved, _FLOORS))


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
        beliefs, frames = update(np.zeros_like(logits) if obs.state is None else obs.state, logits), obs.frames.copy()
        frames[:, -1, PHASE], frames[:, -1, LEG] = (
            beliefs[:, :PHASES].argmax(axis=1),
            beliefs[:, PHASES:].argmax(axis=1),
        )
        return obs._replace(frames=frames, state=None), beliefs
