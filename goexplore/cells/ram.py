"""Finding the bytes of RAM that tell rooms apart, and those that hold the player's position, in any game.

Two dark rooms look the same. A room byte is one that differs between a rollout's two ends when the screen does, and
seldom changes otherwise. For a position, opposite directions are held from the same state: its two values then go on
drawing apart.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archive.memory import RoomEvidence
from goexplore.cells.downscale import BOXES_THAT_MAY_DIFFER, Axis, boxes_changed
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import Bytes

_LEAST_CUTS = 50
_LEAST_SHARE_OF_CUTS = 0.7  # a flash or a wipe changes the screen too
_MOST_SHARE_OF_OTHERS = 1 / 3  # neighbouring rooms may look alike, but a clock changes in nearly all
_SHARE_OF_THE_BEST_HITS, _MULTIPLE_OF_THE_FEWEST_CHANGES = 0.9, 2

OPPOSITES = (("LEFT", "RIGHT"), ("UP", "DOWN"))
_HELD_STEPS = 2  # before each of two readings
_LEAST_SHARE = 0.25  # of the states. In the others a wall may be in the way.
_LEAST_SHARE_OF_VALUES = 0.25
_OPENING_STATES, _STEPS_APART = 16, 10
_FEWEST_PIXELS = 16  # that show in a downscaled screen


class Ends(NamedTuple):
    """How a rollout's last state differs from its first."""

    is_cut: bool  # the screen shows another scene
    changed_bytes: list[int]
    changes: list[int]  # of each byte, on the way
    last_ram: bytes


def compare_ends(first_atoms: int, last_atoms: int, rams: Sequence[bytes]) -> Ends:
    way = np.frombuffer(b"".join(rams), np.uint8).reshape(len(rams), -1)
    is_cut = boxes_changed(last_atoms, first_atoms) > BOXES_THAT_MAY_DIFFER
    changes = np.count_nonzero(np.diff(way, axis=0), axis=0)
    return Ends(is_cut, np.flatnonzero(way[0] != way[-1]).tolist(), changes.tolist(), rams[-1])


def weigh(evidence: RoomEvidence, ends: Ends) -> None:
    evidence["cuts" if ends.is_cut else "others"] += 1
    counts = evidence["changed_in_cuts" if ends.is_cut else "changed_in_others"]
    for byte in ends.changed_bytes:
        counts[byte] += 1
    evidence["changes"] = np.add(evidence["changes"], ends.changes).tolist()
    evidence["values"] = [seen | 1 << value for seen, value in zip(evidence["values"], ends.last_ram, strict=True)]


def room_byte(evidence: RoomEvidence, present: int | None = None, chosen_at_cuts: int = 0) -> int | None:
    """Rooms share their shapes and colours, so of the bytes that fit, it has the most values.

    The first few rooms fit many bytes. But a change is costly, so one that still fits stands for twice the evidence.
    """
    fitting = _steady_with_the_scene(evidence)
    if present in fitting and evidence["cuts"] < 2 * chosen_at_cuts:
        return present
    values, hits = evidence["values"], evidence["changed_in_cuts"]
    return max(fitting, key=lambda byte: (values[byte].bit_count(), byte == present, hits[byte]), default=present)


def _steady_with_the_scene(evidence: RoomEvidence) -> list[int]:
    if min(evidence["cuts"], evidence["others"]) < _LEAST_CUTS:
        return []
    hits = np.array(evidence["changed_in_cuts"]) / evidence["cuts"]
    false_alarms = np.array(evidence["changed_in_others"]) / evidence["others"]
    changes = np.array(evidence["changes"])
    fits = (hits >= _LEAST_SHARE_OF_CUTS) & (false_alarms <= _MOST_SHARE_OF_OTHERS)
    if fits.any():
        fits &= hits >= _SHARE_OF_THE_BEST_HITS * hits[fits].max()
        fits &= changes <= _MULTIPLE_OF_THE_FEWEST_CHANGES * changes[fits].min()
    return np.flatnonzero(fits).tolist()


Axes = tuple[Axis, Axis]


def find_axes(simulator: Simulator, snapshots: Sequence[bytes]) -> Axes | None:
    """None unless the player moves both across and down."""
    across, down = (find_axis(simulator, snapshots, directions) for directions in OPPOSITES)
    return (across, down) if across and down and across.byte != down.byte else None


def find_hidden_player(simulator: Simulator) -> Axes | None:
    """The axes of a player who moves while the screen stays all but the same.

    It may be a dot. Or a game may draw its sprites in turns, so that a step of four frames always ends on another's.
    """
    rng, snapshots = np.random.default_rng(0), []
    simulator.reset()
    for action in rng.integers(simulator.controls.size, size=_OPENING_STATES).tolist():
        for _ in range(_STEPS_APART):
            simulator.step(action)
        snapshots.append(simulator.snapshot())
    axes = find_axes(simulator, snapshots)
    if axes is None:
        return None
    is_hidden = []
    for snapshot in snapshots:
        left, right = (_hold(simulator, snapshot, direction)[-1] for direction in OPPOSITES[0])
        if left.ram[axes[0].byte] != right.ram[axes[0].byte]:
            is_hidden.append(np.count_nonzero(left.screen != right.screen) < _FEWEST_PIXELS)
    return axes if np.mean(is_hidden) > 0.5 else None


class _Reading(NamedTuple):
    ram: bytes
    screen: Bytes


def find_axis(
    simulator: Simulator, snapshots: Sequence[bytes], directions: tuple[str, str], least_share: float = _LEAST_SHARE
) -> Axis | None:
    if not set(directions) <= set(simulator.action_names):
        return None
    one, other = (
        np.array([[list(reading.ram) for reading in _hold(simulator, snapshot, direction)] for snapshot in snapshots])
        for direction in directions
    )
    early, late = (other - one).astype(np.int8).swapaxes(0, 1).astype(int)  # each [states, bytes]
    growth = (late - early) * ((late - early) * early > 0)
    agreement = np.sign(growth).mean(axis=0)
    # The player's speed follows the joystick as well, but it has few values.
    values = np.count_nonzero(np.diff(np.sort(one[:, 0], axis=0), axis=0), axis=0)
    is_rival = abs(agreement) >= abs(agreement).max() / 2
    agreement *= values >= _LEAST_SHARE_OF_VALUES * values[is_rival].max()
    byte = int(np.lexsort([agreement, abs(agreement)])[-1])  # a tie goes to one that grows rightwards or downwards
    if abs(agreement[byte]) < least_share:
        return None
    return Axis(byte, int(np.median(np.abs(growth[growth[:, byte] != 0, byte]))))


def _hold(simulator: Simulator, snapshot: bytes, direction: str) -> list[_Reading]:
    simulator.restore(snapshot)
    readings = []
    for _ in range(2):
        for _ in range(_HELD_STEPS):
            simulator.step(simulator.action_names.index(direction))
        readings.append(_Reading(simulator.ram, simulator.grey.copy()))
    return readings
