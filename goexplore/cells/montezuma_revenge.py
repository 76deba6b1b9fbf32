"""Montezuma's Revenge: what its RAM says about a state."""

from collections.abc import Mapping
from typing import Any

from goexplore.cells.base import DYING, Dying
from goexplore.envs.simulator import GameState

ROOM, X, Y, LEVEL = 3, 42, 43, 57
ITEMS, OBJECTS_LEFT_IN_ROOM = 65, 66
OBJECTS_LEFT_BY_DOORS = (67, 69, 75)  # one byte for each room that has doors
PHASE, DEATH_TIMER, JUMP_PHASE, FALL_HEIGHT = 2, 55, 86, 88
OBJECTS_LEFT_BY_ROOM = range(67, 79)  # four bits for each
CLOCK, FACING, OBJECT_X, OBJECT_Y, ENEMY_Y, ENEMY_X = 0, 52, 44, 45, 46, 47

KEY_BITS, DOOR_BITS = 0x1E, 0x0C
NOT_JUMPING = 255
FROZEN = 6  # a value of PHASE: while an item is taken, and until a frame after a death
TREASURE_ROOM, TREASURE_TIMER, TIME_IS_UP = 15, 105, 255
BUG = "the treasure-room bug"
# On the way out of a room, its number changes a frame before the position does.
INSIDE_X, INSIDE_Y = range(6, 149), range(136, 253)
_CELL_WIDTH = 8
_LEVEL_WORTH = 100  # in progress

# Each room's row, and its column counted from the middle: rows of 3, 5, 7 and 9, numbered from the top left.
PYRAMID = [(row, column) for row in range(4) for column in range(-row - 1, row + 2)]

# What these cells switch on in the search, by method. With any other cells, the paper plays on after a death.
HEURISTICS = {"default": "last_room", "paper": "stopping"}

POLICY_INPUTS = {
    "ram_bytes": (
        *(ROOM, X, Y, ITEMS, JUMP_PHASE, FALL_HEIGHT, FACING),
        *(CLOCK, OBJECT_X, OBJECT_Y, ENEMY_X, ENEMY_Y),  # the clock drives the lasers and the floors that vanish
        *(OBJECTS_LEFT_IN_ROOM, *OBJECTS_LEFT_BY_ROOM),
    ),
    "ram_gaps": ((ENEMY_X, X), (OBJECT_X, X)),
}


def is_in_bug(state: GameState) -> bool:
    """By a bug, one can stay in the treasure room after its time is up, and collect for ever."""
    ram = state.ram
    return ram[ROOM] == TREASURE_ROOM and ram[TREASURE_TIMER] == TIME_IS_UP


def cell(state: GameState) -> dict[str, float] | Dying | None:
    ram = state.ram
    if ram[DEATH_TIMER]:  # No fall is fatal before it ends, as a rope may catch it.
        return DYING
    if ram[JUMP_PHASE] != NOT_JUMPING or ram[FALL_HEIGHT] or ram[PHASE] == FROZEN:
        return None
    if ram[X] not in INSIDE_X or ram[Y] not in INSIDE_Y or is_in_bug(state):
        return None
    level = ram[LEVEL] + 1
    keys = (ram[ITEMS] & KEY_BITS).bit_count()
    doors = sum((~ram[byte] & DOOR_BITS).bit_count() for byte in OBJECTS_LEFT_BY_DOORS)
    return {
        "level": level,
        "room": ram[ROOM],
        "x": ram[X] // _CELL_WIDTH,
        "y": ram[Y] // 16,
        "keys": keys,
        "doors": doors,
        "progress": _LEVEL_WORTH * level + keys + doors + keys / 8,  # keys found, then keys not yet spent
    }


def remember(before: Mapping[str, Any], now: Mapping[str, Any], state: GameState) -> dict[str, Any]:
    """RAM stops counting levels at the third."""
    level = max(now["level"], before["level"] + (before["room"] == TREASURE_ROOM != now["room"]))
    features = {**now, "level": level, "progress": now["progress"] + _LEVEL_WORTH * (level - now["level"])}
    # Without the time left, a state that won one jewel late would displace another with time for several.
    # A way through the room that was stored without this feature goes on without it, so that its keys still hold.
    if now["room"] == TREASURE_ROOM and (before["room"] != TREASURE_ROOM or "time_left" in before):
        features["time_left"] = state.ram[TREASURE_TIMER] // 8
    return features


def beside(room: int, x: int, step: int) -> tuple[int, int]:
    """The room and x of the cell one `step` to the right. Past the pyramid's side is an x that no cell has."""
    first, last = INSIDE_X[0] // _CELL_WIDTH, INSIDE_X[-1] // _CELL_WIDTH
    row, column = PYRAMID[room]
    if first <= x + step <= last or (row, column + step) not in PYRAMID:
        return room, x + step
    return room + step, first if step > 0 else last
