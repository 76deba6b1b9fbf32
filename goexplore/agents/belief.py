"""A memory for what Phase 2 tells a policy in training, and play does not: the clock's phase, and the route's leg."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from goexplore.agents.encoders import SparseTable
from goexplore.agents.spaces import Array, Observation
from goexplore.agents.sparse import FEATURE_BYTES, FRAME_BYTES, HASH_BITS, LEG, LEGS, OPENINGS, PHASE, PHASES, set_bits

BELIEF_SIZE = PHASES + LEGS

_WIDTH = 16
# In nats. Where a player stands hints at the phase and the leg, and that hint may be wrong for many steps on end.
_DEEPEST_DOUBT = 80  # how far a phase may fall behind the best, so that a clock that is reset is found again
_MERE_HINT, _MOST_EVIDENCE, _HINT_WEIGHT = 1, 3, 0.01
_HYSTERESIS, _WEAR = 4, 0.05  # by how much a screen must favour another leg, and how much less for each that has


def update(beliefs: Array, evidence: Array) -> Array:
    """One step, for each of [batch, BELIEF_SIZE]. Evidence about the phase adds up, as it moves on by one each step.

    That evidence is the logarithm of a phase's probability over that of a guess. A policy goes where its phase tells it
    to, so its place would confirm a wrong one. Only what speaks strongly against a phase therefore counts in full.
    """
    ratios = evidence[:, :PHASES]
    counted = np.clip(ratios + _MERE_HINT, -_MOST_EVIDENCE, 0) + _HINT_WEIGHT * ratios
    phases = np.roll(beliefs[:, :PHASES], 1, axis=1) + counted
    phases = np.maximum(phases - phases.max(axis=1, keepdims=True), -_DEEPEST_DOUBT)
    legs = (beliefs[:, PHASES:] + evidence[:, PHASES:]).argmax(axis=1, keepdims=True)
    is_doubted = legs != evidence[:, PHASES:].argmax(axis=1, keepdims=True)
    margins = np.where(
        is_doubted, np.maximum(beliefs[:, PHASES:].max(axis=1, keepdims=True) - _WEAR, _WEAR), _HYSTERESIS
    )
    return np.concatenate([phases, margins * (np.arange(LEGS) == legs)], axis=1, dtype=np.float32)


def _fill_openings(belief: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Release 2 saved only eight. Repeating them changes no belief."""
    if (openings := state.get(f"{prefix}openings")) is not None:
        state[f"{prefix}openings"] = openings[torch.arange(OPENINGS) % len(openings)]


class BeliefFilter(nn.Module):
    """It learns what one screen says about each, and in play adds that up over time."""

    openings: Tensor  # the frames with which an episode may begin, each with its true phase

    def __init__(self) -> None:
        super().__init__()
        self.table, self.logits = SparseTable(2**HASH_BITS, _WIDTH), nn.Linear(_WIDTH, BELIEF_SIZE)
        self.register_buffer("openings", torch.zeros(OPENINGS, FRAME_BYTES, dtype=torch.uint8))
        self.register_load_state_dict_pre_hook(_fill_openings)  # type: ignore[no-untyped-call]

    def first(self, frames: Array) -> Array:
        """Beliefs just before these first frames: the first leg, and the phases of any openings that match."""
        openings, beliefs = self.openings.numpy(), np.zeros((len(frames), BELIEF_SIZE), np.float32)
        for belief, frame in zip(beliefs, frames, strict=True):
            matching = openings[(openings[:, :FEATURE_BYTES] == frame[:FEATURE_BYTES]).all(axis=1), PHASE]
            belief[:PHASES] = -_DEEPEST_DOUBT * ~np.isin((np.arange(PHASES) + 1) % PHASES, matching)
        beliefs[:, :PHASES] -= beliefs[:, :PHASES].max(axis=1, keepdims=True)
        beliefs[:, PHASES] = _HYSTERESIS
        return beliefs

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
        latest = obs.frames[:, -1]
        phases, legs = self(latest).split([PHASES, LEGS], dim=1)
        evidence = torch.cat([phases.log_softmax(dim=1) + math.log(PHASES), legs], dim=1).numpy()
        beliefs = update(self.first(latest) if obs.state is None else obs.state, evidence)
        frames = obs.frames.copy()
        frames[:, -1, PHASE], frames[:, -1, LEG] = (
            beliefs[:, :PHASES].argmax(axis=1),
            beliefs[:, PHASES:].argmax(axis=1),
        )
        return obs._replace(frames=frames, state=None), beliefs
