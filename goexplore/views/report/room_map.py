"""A game's rooms as it draws them, with the spots that hold cells and the best route."""

from collections import defaultdict
from collections.abc import Mapping
from math import dist
from typing import Any

import numpy as np

from goexplore.envs.simulator import Bytes
from goexplore.views.report.atlases import Atlas, Position
from goexplore.views.report.pictures import encode_picture

_SPOT_WIDTH, _SPOT_HEIGHT = 8, 16  # in RAM's units, as domain cells divide a room
_SCREENS_A_ROOM = 5  # their median shows the room without whatever moves in it
_LONGEST_STRIDE = 24  # pixels in a step. Further, and the player was put there, as after a death.

_Room = tuple[int | None, int]  # the level and the room
_Point = tuple[int, int]


class RoomMap:
    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._spots: dict[Position, int] = {}  # each one's number, by its x and y in spots
        self.spot_of: dict[int, int] = {}  # by cell id
        self._screens: defaultdict[_Room, list[Bytes]] = defaultdict(list)
        self._strokes: list[tuple[_Room, list[_Point]]] = []

    def add_domain_cell(self, cell_id: int, features: Mapping[str, Any]) -> None:
        self._place(cell_id, Position(features.get("level"), features["room"], features["x"], features["y"]))

    def add_pictured_cell(self, cell_id: int, ram: bytes, screen: Bytes) -> None:
        level, room, x, y = self._atlas.locate(ram)
        if cell_id not in self.spot_of:
            self._place(cell_id, Position(level, room, x // _SPOT_WIDTH, y // _SPOT_HEIGHT))
        if len(self._screens[level, room]) < _SCREENS_A_ROOM:
            left, top, width, height = self._atlas.window
            self._screens[level, room].append(screen[top : top + height, left : left + width].copy())

    def extend_route(self, ram: bytes, after_cut: bool) -> None:
        level, room, x, y = self._atlas.locate(ram)
        point = self._atlas.to_screen(x, y)
        if self._strokes:
            last_room, stroke = self._strokes[-1]
            if last_room == (level, room) and (after_cut or dist(stroke[-1], point) <= _LONGEST_STRIDE):
                if point != stroke[-1]:
                    stroke.append(point)
                return
        self._strokes.append(((level, room), [point]))

    def for_page(self) -> dict[str, Any]:
        atlas, reached, routes = self._atlas, defaultdict(set), defaultdict(list)
        for level, room, *_ in self._spots:
            reached[level].add(room)
        for place, stroke in self._strokes:
            routes[place].append(" ".join(f"{x},{y}" for x, y in stroke))
        rooms = [
            {"level": level, "room": room, "row": row, "column": column}
            | {"picture": self._backdrop((level, room)), "route": routes[level, room]}
            for level in sorted(reached, key=lambda level: level or 0)
            for room, (row, column) in atlas.lay_out(reached[level]).items()
        ]
        points = [(*place, *point) for place, stroke in self._strokes for point in stroke]
        ends = {points[-1]: "end", points[0]: "start"} if points else {}
        return {
            "window": atlas.window,
            "columns": atlas.columns,
            "rooms": rooms,
            "spots": [
                [
                    level,
                    room,
                    *atlas.to_screen(x * _SPOT_WIDTH + _SPOT_WIDTH // 2, y * _SPOT_HEIGHT + _SPOT_HEIGHT // 2),
                ]
                for level, room, x, y in self._spots
            ],
            "spotSize": (_SPOT_WIDTH, _SPOT_HEIGHT),
            "ends": [[name, *point] for point, name in ends.items()],
        }

    def _place(self, cell_id: int, spot: Position) -> None:
        self.spot_of[cell_id] = self._spots.setdefault(spot, len(self._spots))

    def _backdrop(self, room: _Room) -> str | None:
        screens = self._screens.get(room)
        if not screens:
            return None
        # Whole colours are ranked, as the median of each primary could be a colour that the game never drew.
        colours = np.sort(np.stack(screens) @ np.array([1 << 16, 1 << 8, 1], np.int32), axis=0)[len(screens) // 2]
        return encode_picture((colours[..., None] >> np.array([16, 8, 0])).astype(np.uint8))
