"""Cells of place and inventory for any game with a player who walks, from the bytes of RAM that `ram.py` finds."""

from typing import Any

from pydantic import BaseModel

from goexplore.cells.base import FeatureCells, Features
from goexplore.cells.downscale import Axis
from goexplore.envs.simulator import GameState

Axes = tuple[Axis, Axis]  # across and down

_ITEM_WORTH = 1 / 8  # of one that is still held, so that a whole byte of them stays within a tier


class RamMap(BaseModel, frozen=True):
    """Where a game keeps the player in RAM."""

    axes: Axes  # Both have the same byte if the player only moves across.
    room: int | None = None
    items: int | None = None  # with a bit for each
    grounded: tuple[tuple[int, int], ...] = ()  # bytes, each with its value unless the player jumps or falls
    room_axes: tuple[tuple[int, Axes], ...] = ()  # If there are any, only these rooms have cells, each by its own axes.

    def cells(self) -> FeatureCells:
        x, y = self.axes
        return FeatureCells(self._cell, (x.byte, y.byte), None if self.items is None else _remember)

    def describe(self) -> str:
        named = {"x": self.axes[0].byte, "y": self.axes[1].byte, "the room": self.room, "the items": self.items}
        found = [f"{name} in {byte}" for name, byte in named.items() if byte is not None]
        return ", ".join(found + [f"mid-air in {byte}" for byte, _ in self.grounded])

    def _cell(self, state: GameState) -> Features | None:
        ram = state.ram
        for byte, value in self.grounded:
            if ram[byte] != value:
                return None
        room = 0 if self.room is None else ram[self.room]
        axes = dict(self.room_axes).get(room) if self.room_axes else self.axes
        if axes is None:
            return None
        x, y = axes
        place = {"room": room, "x": ram[x.byte] // x.stride, "y": ram[y.byte] // y.stride}
        if self.items is None:
            return place
        return {**place, "items": ram[self.items], "progress": ram[self.items].bit_count() * _ITEM_WORTH}


def _remember(before: Any, now: Any, state: GameState) -> Features:
    """Progress is the items found. Points would be a trap, as a key that is wasted pays too."""
    rooms = before.get("key_rooms", "").split()
    if now["items"].bit_count() > before["items"].bit_count():
        rooms = sorted([*rooms, str(now["room"])], key=int)
    return {**now, "progress": now["progress"] + len(rooms), "key_rooms": " ".join(rooms)} if rooms else now
