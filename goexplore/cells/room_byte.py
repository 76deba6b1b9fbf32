"""Finding the byte of RAM that tells rooms apart, without knowing the game. Two dark rooms look the same.

It is the byte that differs between a rollout's two ends when the screen does, and only then.
"""

from typing import NamedTuple

import numpy as np

from archive.memory import RoomEvidence
from goexplore.cells.downscale import BOXES_THAT_MAY_DIFFER, boxes_changed

_LEAST_CUTS = 50
_LEAST_SHARE_OF_CUTS = 0.7  # a flash or a wipe changes the screen too
_MOST_SHARE_OF_OTHERS = 0.02


class Look(NamedTuple):
    details: int
    ram: bytes


class Ends(NamedTuple):
    """How a rollout's last state differs from its first."""

    is_cut: bool  # the screen shows another scene
    changed_bytes: list[int]


def compare_ends(first: Look, last: Look) -> Ends:
    changed = [byte for byte, (before, after) in enumerate(zip(first.ram, last.ram, strict=True)) if before != after]
    return Ends(boxes_changed(last.details, first.details) > BOXES_THAT_MAY_DIFFER, changed)


def weigh(evidence: RoomEvidence, ends: Ends) -> None:
    evidence["cuts" if ends.is_cut else "others"] += 1
    counts = evidence["changed_in_cuts" if ends.is_cut else "changed_in_others"]
    for byte in ends.changed_bytes:
        counts[byte] += 1


def room_byte(evidence: RoomEvidence) -> int | None:
    if min(evidence["cuts"], evidence["others"]) < _LEAST_CUTS:
        return None
    hits = np.array(evidence["changed_in_cuts"]) / evidence["cuts"]
    false_alarms = np.array(evidence["changed_in_others"]) / evidence["others"]
    fits = (hits >= _LEAST_SHARE_OF_CUTS) & (false_alarms <= _MOST_SHARE_OF_OTHERS)
    return int(np.argmax(hits * fits)) if fits.any() else None
