"""Cells of place and inventory for any game with a player who walks, from bytes of RAM that are found by trying."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archive.trajectories import Action, State
from goexplore.cells.base import FeatureCells, Features
from goexplore.cells.ram import OPPOSITES, find_axis
from goexplore.envs.atari import NOOP
from goexplore.envs.simulator import GameState, Simulator

_CELL_WIDTH, _CELL_HEIGHT, _TWIN_HEIGHT = 8, 16, 4  # games tend to count in pixels
_ITEM_WORTH = 1 / 8  # of one that is still held, so that a whole byte of them stays within a tier

_LEAST_SHARE_THAT_CLIMB = 0.02  # of the states, as a player may move up and down only on ladders
_COASTING_STEPS, _REPLAYS = 3, 8
_LONGEST_STRIDE = 64  # in a step. Further, and the player has been put there.
_LEAST_HITS, _MOST_FALSE_ALARMS, _LEAST_SHARE_EXPLAINED = 0.7, 0.03, 0.05
_LEAST_CONSTANCY, _LEAST_STATES = 0.9, 4
_SCORE_DIGITS = 6

_Rams = NDArray[np.int64]  # [states, 128]


class RamMap(NamedTuple):
    """Where a game keeps these in RAM."""

    x: int
    y: int  # the same as x, if the player only moves across
    room: int | None
    items: int | None  # a bit for each
    grounded: tuple[tuple[int, int], ...]  # bytes, each with the value that it has unless the player jumps or falls

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "RamMap":
        return cls(**stored)._replace(grounded=tuple(map(tuple, stored["grounded"])))

    def cells(self) -> FeatureCells:
        return FeatureCells(self._cell, self._refine, None if self.items is None else _remember)

    def describe(self) -> str:
        named = {"x": self.x, "y": self.y, "the room": self.room, "the items": self.items}
        found = [f"{name} in {byte}" for name, byte in named.items() if byte is not None]
        return ", ".join(found + [f"mid-air in {byte}" for byte, _ in self.grounded])

    def _cell(self, state: GameState) -> Features | None:
        ram = state.ram
        for byte, value in self.grounded:
            if ram[byte] != value:
                return None
        room = 0 if self.room is None else ram[self.room]
        place = {"room": room, "x": ram[self.x] // _CELL_WIDTH, "y": ram[self.y] // _CELL_HEIGHT}
        if self.items is None:
            return place
        return {**place, "items": ram[self.items], "progress": ram[self.items].bit_count() * _ITEM_WORTH}

    def _refine(self, state: GameState) -> bytes:
        return bytes([state.ram[self.x], state.ram[self.y] // _TWIN_HEIGHT])


def _remember(before: Any, now: Any, state: GameState) -> Features:
    """Progress is the items found. Points would be a trap, as a key that is wasted pays too."""
    rooms = before.get("key_rooms", "").split()
    if now["items"].bit_count() > before["items"].bit_count():
        rooms = sorted([*rooms, str(now["room"])], key=int)
    return {**now, "progress": now["progress"] + len(rooms), "key_rooms": " ".join(rooms)} if rooms else now


def find_ram_map(simulator: Simulator, states: Sequence[State]) -> RamMap | None:
    """From states that a search has reached."""
    replayed = [*states[:: -(-len(states) // _REPLAYS)], max(states, key=lambda state: state.merit)]
    snapshots, scores = [state.snapshot for state in states], [state.score for state in states]
    return map_ram(simulator, snapshots, scores, (state.actions() for state in replayed))


def map_ram(
    simulator: Simulator,
    snapshots: Sequence[bytes],
    scores: Sequence[float],
    trajectories: Iterable[Iterable[Action]],
    must_climb: bool = True,
) -> RamMap | None:
    """None if no byte follows the joystick across, or if the player `must_climb` and no other follows it down."""
    across, down = (find_axis(simulator, snapshots, directions, _LEAST_SHARE_THAT_CLIMB) for directions in OPPOSITES)
    if across is None:
        return None
    x, y = across.byte, (down or across).byte
    if must_climb and y == x:
        return None
    coasts = np.array([_play(simulator, snapshot, [NOOP] * _COASTING_STEPS) for snapshot in snapshots])
    rams, ways = coasts[:, 0], [_play(simulator, None, actions) for actions in trajectories]
    grounded = tuple(grounded_values(rams, (np.ptp(coasts[..., y], axis=1) > 0) & (y != x)).items())
    return RamMap(x, y, room_byte(ways, rams, x, y), items_byte(rams, np.round(scores).astype(int)), grounded)


def _play(simulator: Simulator, start: bytes | None, actions: Iterable[Action]) -> _Rams:
    """RAM at the start, which may be reset, and after each step."""
    simulator.restore(start) if start else simulator.reset()
    rams = [list(simulator.ram)]
    for action in actions:
        simulator.step(action)
        rams.append(list(simulator.ram))
    return np.array(rams)


def room_byte(ways: Sequence[_Rams], rams: _Rams, x: int, y: int) -> int | None:
    """It changes as the player leaves at one side and is at the other, and stays the same in between.

    So do the bytes of a room's shapes and colours, but rooms share those: it has the most values in `rams`.
    """
    strays, hits = [], []
    for way in ways:
        leaves = (np.abs(np.diff(way[:, [x, y]], axis=0)) > _LONGEST_STRIDE).any(axis=1)
        stays = np.split(way, np.flatnonzero(leaves) + 1)
        strays += [stay != _modes(stay) for stay in stays]
        hits += [before != after for before, after in pairwise(map(_modes, stays))]
    if not hits:
        return None
    fits = (np.concatenate(strays).mean(axis=0) <= _MOST_FALSE_ALARMS) & (np.mean(hits, axis=0) >= _LEAST_HITS)
    values = fits * np.array([(np.bincount(each) >= _LEAST_STATES).sum() for each in rams.T])
    return int(values.argmax()) if values.any() else None


def grounded_values(rams: _Rams, in_the_air: NDArray[np.bool_]) -> dict[int, int]:
    """Takes, one at a time, the byte that rests on the ground and marks most of the states in the air that are left."""
    if in_the_air.all():
        return {}
    usual, found, left = _modes(rams[~in_the_air]), {}, in_the_air
    marks = (rams != usual) & ((rams[~in_the_air] != usual).mean(axis=0) <= _MOST_FALSE_ALARMS)
    while marks[left, byte := int(marks[left].sum(axis=0).argmax())].sum() > _LEAST_SHARE_EXPLAINED * in_the_air.sum():
        found[byte], left = int(usual[byte]), left & ~marks[:, byte]
    return found


def items_byte(rams: _Rams, scores: NDArray[np.int64]) -> int | None:
    """It changes only with the score, and goes back to an earlier value as an item is spent."""
    groups = [rams[scores == score] for score in np.unique(scores) if (scores == score).sum() >= _LEAST_STATES]
    if not groups:
        return None
    constancy = np.concatenate([group == _modes(group) for group in groups]).mean(axis=0)
    digits = [scores // 10**place % 10 for place in range(_SCORE_DIGITS)]
    histories = defaultdict[int, list[int]](list)
    for group in groups:
        for byte, value in enumerate(_modes(group).tolist()):
            histories[byte] += [] if histories[byte][-1:] == [value] else [value]

    def fits(byte: int) -> bool:
        halves = rams[:, byte] % 16, rams[:, byte] // 16
        is_the_score = any(
            digit.any() and (half == digit)[digit > 0].mean() >= _LEAST_CONSTANCY for half in halves for digit in digits
        )
        return len(set(histories[byte])) < len(histories[byte]) and not is_the_score

    def bits_a_change(byte: int) -> float:
        return fmean((before ^ after).bit_count() for before, after in pairwise(histories[byte]))

    # Other bytes hold the items' pictures.
    return min(filter(fits, np.flatnonzero(constancy >= _LEAST_CONSTANCY).tolist()), key=bits_a_change, default=None)


def _modes(rams: _Rams) -> NDArray[np.int64]:
    return np.array([np.bincount(values).argmax() for values in rams.T])
