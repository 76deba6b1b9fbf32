"""Landmarks for a game without domain cells: the room and the player's position, as found in RAM."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel

from goexplore.cells.downscale import BOXES_THAT_MAY_DIFFER, DETAIL_RESOLUTION, DownscaledCells, boxes_changed
from goexplore.cells.position_bytes import Axes, find_axes
from goexplore.demonstrations import Demonstration
from goexplore.envs.atari import Atari
from goexplore.envs.simulator import GameState

_STATES_COMPARED, _STATES_PROBED = 200, 16  # in all; in each room
_LEAST_AGREEMENT = 0.9

_Item = TypeVar("_Item")


class Bearings(BaseModel):
    room_byte: int
    axes: dict[int, Axes]  # by room: a game may keep the position elsewhere on its map than in a room

    def cell(self, state: GameState) -> dict[str, int] | None:
        ram = state.ram
        room = ram[self.room_byte]
        if room not in self.axes:
            return None
        x, y = (ram[byte] // stride for byte, stride in self.axes[room])
        return {"room": room, "x": x, "y": y}


class _State(NamedTuple):
    ram: bytes
    details: int
    snapshot: bytes


def take_bearings(demonstrations: Sequence[Demonstration], stage_steps: int) -> tuple[Bearings | None, int]:
    """None where points come often enough to mark the way themselves. Also returns the frames used."""
    env, actions, *_ = max(demonstrations, key=lambda each: len(each.actions))
    simulator = Atari(env)
    cells = DownscaledCells(DETAIL_RESOLUTION, simulator.grey.shape)
    states, wins = [], 0
    for action in actions:
        wins += simulator.step(action)[0] > 0
        details = cells.describe(cells.identify(simulator), simulator).details
        states.append(_State(simulator.ram, details, simulator.snapshot()))
    room_byte = _room_byte(_spread(states, _STATES_COMPARED))
    if room_byte is None or not 0 < wins * stage_steps < len(actions):
        return None, simulator.frames

    rooms = defaultdict(list)
    for state in states:
        rooms[state.ram[room_byte]].append(state.snapshot)
    axes = {
        room: found for room, each in rooms.items() if (found := find_axes(simulator, _spread(each, _STATES_PROBED)))
    }
    return Bearings(room_byte=room_byte, axes=axes) if axes else None, simulator.frames


def _room_byte(states: Sequence[_State]) -> int | None:
    """The byte that two states share when they show the same scene, and only then."""
    look_alike = np.array(
        [[boxes_changed(a.details, b.details) <= BOXES_THAT_MAY_DIFFER for a in states] for b in states]
    )
    rams = np.array([list(state.ram) for state in states])
    agreement = ((rams[:, None] == rams) == look_alike[..., None]).mean(axis=(0, 1))
    return int(agreement.argmax()) if agreement.max() >= _LEAST_AGREEMENT else None


def _spread(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    return items[:: -(-len(items) // most)]
