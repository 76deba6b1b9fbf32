"""Finding the bytes of RAM that hold the player's position, without knowing the game.

Opposite directions are held from the same state. A position is a byte whose two values then go on drawing apart.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from goexplore.envs.atari import Atari
from goexplore.envs.simulator import Bytes

_OPPOSITES = (("LEFT", "RIGHT"), ("UP", "DOWN"))
_HELD_STEPS = 2  # before each of two readings
_LEAST_SHARE = 0.25  # of the states. In the others a wall may be in the way.
_OPENING_STATES, _STEPS_APART = 16, 10
_FEWEST_PIXELS = 16  # that show in a downscaled screen


class Axis(NamedTuple):
    byte: int
    stride: int  # how far it changes in four steps


Axes = tuple[Axis, Axis]


def find_axes(simulator: Atari, snapshots: Sequence[bytes]) -> Axes | None:
    """None unless the player moves both across and down."""
    across, down = (_find_axis(simulator, snapshots, directions) for directions in _OPPOSITES)
    return (across, down) if across and down and across.byte != down.byte else None


def find_hidden_player(simulator: Atari) -> Axes | None:
    """The axes of a player who moves while the screen stays all but the same.

    It may be a dot. Or a game may draw its sprites in turns, so that a step of four frames always ends on another's.
    """
    rng, snapshots = np.random.default_rng(0), []
    simulator.reset()
    for action in rng.integers(simulator.action_count, size=_OPENING_STATES).tolist():
        for _ in range(_STEPS_APART):
            simulator.step(action)
        snapshots.append(simulator.snapshot())
    axes = find_axes(simulator, snapshots)
    if axes is None:
        return None
    is_hidden = []
    for snapshot in snapshots:
        left, right = (_hold(simulator, snapshot, direction)[-1] for direction in _OPPOSITES[0])
        if left.ram[axes[0].byte] != right.ram[axes[0].byte]:
            is_hidden.append(np.count_nonzero(left.screen != right.screen) < _FEWEST_PIXELS)
    return axes if np.mean(is_hidden) > 0.5 else None


class _Reading(NamedTuple):
    ram: bytes
    screen: Bytes


def _find_axis(simulator: Atari, snapshots: Sequence[bytes], directions: tuple[str, str]) -> Axis | None:
    if not set(directions) <= set(simulator.action_names):
        return None
    one, other = (
        np.array([[list(reading.ram) for reading in _hold(simulator, snapshot, direction)] for snapshot in snapshots])
        for direction in directions
    )
    early, late = (other - one).astype(np.int8).swapaxes(0, 1).astype(int)  # each [states, bytes]
    growth = (late - early) * ((late - early) * early > 0)
    agreement = np.sign(growth).mean(axis=0)
    byte = int(np.lexsort([agreement, abs(agreement)])[-1])  # a tie goes to one that grows rightwards or downwards
    if abs(agreement[byte]) < _LEAST_SHARE:
        return None
    return Axis(byte, int(np.median(np.abs(growth[growth[:, byte] != 0, byte]))))


def _hold(simulator: Atari, snapshot: bytes, direction: str) -> list[_Reading]:
    simulator.restore(snapshot)
    readings = []
    for _ in range(2):
        for _ in range(_HELD_STEPS):
            simulator.step(simulator.action_names.index(direction))
        readings.append(_Reading(simulator.ram, simulator.grey.copy()))
    return readings
