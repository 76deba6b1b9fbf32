"""A memory for what Phase 2 tells a policy in training, and play does not: the clock's phase, and the route's leg."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from goexplore.agents.encoders import SparseTable
from goexplore.agents.spaces import Array, Observation
from goexplore.agents.sparse import FEATURE_COUNT, FRAME_BYTES, LEG, LEGS, OPENINGS, PHASE, PHASES, bags_of_bits

BELIEF_SIZE = PHASES + LEGS

_WIDTH = 16

# These are in nats. Where a player stands hints at the phase and the leg, but may mislead for many steps on end.
_DEEPEST_DOUBT = 80  # how far a phase may fall behind the best, so that a clock that is reset is found again
_MERE_HINT = 1  # Evidence against a phase counts in full only beyond this,
_HINT_WEIGHT = 0.01  # and otherwise by this share.
_MOST_EVIDENCE = 3  # from one screen
_HYSTERESIS = 4  # A screen must favour another leg by this margin to change the belief.
_WEAR = 0.05  # That margin falls by so much for each screen in a row that favours another leg.


def update(beliefs: Array, evidence: Array) -> Array:
    """One step, for each of [batch, BELIEF_SIZE]. Evidence about the phase adds up, as it moves on by one each step.

    That evidence is the logarithm of a phase's probability over that of a guess. A policy goes where its phase tells it
    to, so its place would confirm a wrong one. Only what speaks strongly against a phase therefore counts in full.
    """
    ratios = evidence[:, :PHASES]
    counted = np.clip(ratios + _MERE_HINT, -_MOST_EVIDENCE, 0) + _HINT_WEIGHT * ratios
    phases = np.roll(beliefs[:, :PHASES], 1, axis=1) + counted
    phases = np.maximum(phases - phases.max(axis=1, keepdims=True), -_DEEPEST_DOUBT)

    margins = beliefs[:, PHASES:]  # Only the last step's leg has one.
    logits = evidence[:, PHASES:]
    legs = (margins + logits).argmax(axis=1, keepdims=True)
    worn = np.maximum(margins.max(axis=1, keepdims=True) - _WEAR, _WEAR)
    margins = np.where(legs == logits.argmax(axis=1, keepdims=True), _HYSTERESIS, worn)
    return np.concatenate([phases, margins * (np.arange(LEGS) == legs)], axis=1, dtype=np.float32)


class BeliefFilter(nn.Module):
    """It learns what one screen says about the phase and the leg, and in play adds that up over time."""

    def __init__(self) -> None:
        super().__init__()
        self.table = SparseTable(FEATURE_COUNT, _WIDTH)
        self.logits = nn.Linear(_WIDTH, BELIEF_SIZE)
        # These are the frames with which an episode may begin, each with its true phase.
        self.openings = nn.Buffer(torch.zeros(OPENINGS, FRAME_BYTES, dtype=torch.uint8))

    def first(self, frames: Array) -> Array:
        """Beliefs just before these first frames: the first leg, and the phases of any openings that match."""
        openings = self.openings.numpy()
        beliefs = np.zeros((len(frames), BELIEF_SIZE), np.float32)
        for belief, frame in zip(beliefs, frames, strict=True):
            phases = openings[(openings[:, :PHASE] == frame[:PHASE]).all(axis=1), PHASE]
            if len(phases):
                belief[:PHASES] = -_DEEPEST_DOUBT
                belief[(phases - 1) % PHASES] = 0
        beliefs[:, PHASES] = _HYSTERESIS
        return beliefs

    def forward(self, frames: Array) -> list[Tensor]:
        """[batch, FRAME_BYTES] -> the logits of the phases, and those of the legs"""
        return self.logits(self.table(*bags_of_bits(frames[:, :PHASE]))).split([PHASES, LEGS], dim=1)  # type: ignore[no-any-return]

    def loss(self, frames: Array) -> Tensor:
        """For frames that hold the true values."""
        phases, legs = self(frames)
        true = torch.as_tensor(frames[:, PHASE:], device=legs.device).long()
        return cross_entropy(phases, true[:, 0]) + cross_entropy(legs, true[:, 1])

    def fill(self, obs: Observation) -> tuple[Observation, Array]:
        """A batch with the likeliest values in its latest frames, and the `state` for its next step."""
        frames = obs.frames.copy()
        latest = frames[:, -1]
        phases, legs = self(latest)
        evidence = torch.cat([phases.log_softmax(dim=1) + math.log(PHASES), legs], dim=1).numpy()
        beliefs = update(self.first(latest) if obs.state is None else obs.state, evidence)
        latest[:, PHASE] = beliefs[:, :PHASES].argmax(axis=1)
        latest[:, LEG] = beliefs[:, PHASES:].argmax(axis=1)
        return obs._replace(frames=frames, state=None), beliefs
