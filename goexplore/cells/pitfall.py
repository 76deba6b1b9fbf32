"""Pitfall: what its RAM says about a state."""

from goexplore.cells.base import DYING, Dying
from goexplore.envs.simulator import GameState

ROOM = 1  # a shift-register code: neighbouring rooms do not have neighbouring numbers
X, Y = 97, 105
DEATH_TUNE, JUMP_PHASE, TREASURES_LEFT = 30, 103, 113
MINUTES_LEFT, FULL_CLOCK = 88, 0x20  # in decimal digits

TREASURES = 31
TUNNEL_Y = 64

HEURISTICS = {"default": "tours"}  # what these cells switch on in the search, by method

POLICY_INPUTS: dict[str, object] = {}  # a policy sees all of RAM


def cell(state: GameState) -> dict[str, int] | Dying | None:
    ram = state.ram
    if ram[DEATH_TUNE] or ram[MINUTES_LEFT] > FULL_CLOCK:  # by a bug, a death at the last second wraps the clock to 99
        return DYING
    if ram[JUMP_PHASE]:
        return None
    return {
        "room": ram[ROOM],
        "floor": int(ram[Y] >= TUNNEL_Y),
        "x": ram[X] // 8,
        "y": ram[Y] // 16,
        "progress": TREASURES - ram[TREASURES_LEFT],
    }


remember = None  # RAM holds all that a cell needs.
beside = None  # No table says which room is next to which.
