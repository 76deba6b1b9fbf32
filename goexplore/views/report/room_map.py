"""A game's rooms as it draws them, with the spots that hold cells and the best route."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache
from math import dist
from typing import Any, NamedTuple

import numpy as np

from goexplore.cells import montezuma_revenge, pitfall
from goexplore.envs.spec import Bytes
from goexplore.views.report.pictures import encode_picture

Layout = dict[int, tuple[int, int]]  # each room's row and column

_SPOT_WIDTH, _SPOT_HEIGHT = 8, 16  # in RAM's units, as domain cells divide a room
_SCREENS_A_ROOM = 5  # their median shows the room without whatever moves in it
_LONGEST_STRIDE = 24  # pixels in a step. Further, and the player was put there, as after a death.

_Room = tuple[int | None, int]  # the level and the room
_Point = tuple[int, int]


class Position(NamedTuple):
    """As in RAM, except that levels count from 1. A game without levels has None."""

    level: int | None
    room: int
    x: int
    y: int


class Atlas(NamedTuple):
    locate: Callable[[bytes], Position]
    to_screen: Callable[[int, int], tuple[int, int]]  # from RAM's x and y to the pixel at the player's middle
    window: tuple[int, int, int, int]  # the room without the score: left, top, width, height
    lay_out: Callable[[Collection[int]], Layout]  # given the rooms reached, it may add others around them
    columns: int
    reading: str
    last_level: int | None = None  # later ones repeat it


_PYRAMID_MIDDLE = max(column for _, column in montezuma_revenge.PYRAMID)
_PITFALL_START, _PITFALL_COLUMNS = 196, 8


def _in_montezuma(ram: bytes) -> Position:
    game = montezuma_revenge
    return Position(ram[game.LEVEL] + 1, ram[game.ROOM], ram[game.X], ram[game.Y])


def _pyramid(reached: Collection[int]) -> Layout:
    """The rows below the deepest reached are left out."""
    places = [(row, _PYRAMID_MIDDLE + column) for row, column in montezuma_revenge.PYRAMID]
    deepest = max((row for room, (row, _) in enumerate(places) if room in reached), default=0)
    return {room: place for room, place in enumerate(places) if place[0] <= deepest}


def _in_pitfall(ram: bytes) -> Position:
    return Position(None, ram[pitfall.ROOM], ram[pitfall.X], ram[pitfall.Y])


@cache
def _jungle() -> list[int]:
    """Pitfall's ring of 255 rooms, rightwards from the start. A shift register makes each code from the last."""
    codes = [_PITFALL_START]
    while len(codes) < 255:
        codes.append((codes[-1] << 1 & 0xFF) | (codes[-1] & 0b10111000).bit_count() % 2)
    return codes


def _stretch_of_jungle(reached: Collection[int]) -> Layout:
    """The shortest stretch of the ring that holds every room reached, in rows."""
    ring = _jungle()
    known = [at for at, code in enumerate(ring) if code in reached] or [0]
    gaps = {at: (at - known[number - 1] - 1) % len(ring) for number, at in enumerate(known)}
    first = max(gaps, key=gaps.__getitem__)
    return {ring[(first + at) % len(ring)]: divmod(at, _PITFALL_COLUMNS) for at in range(len(ring) - gaps[first])}


ATLASES = {
    "ALE/MontezumaRevenge-v5": Atlas(
        _in_montezuma,
        lambda x, y: (x + 4, 320 - y),
        (0, 47, 160, 149),
        _pyramid,
        2 * _PYRAMID_MIDDLE + 1,
        "The rooms lie as they do in the pyramid. Some are dark until the player brings a torch. "
        "Levels past the third repeat it, and share its map.",
        last_level=3,
    ),
    "ALE/Pitfall-v5": Atlas(
        _in_pitfall,
        lambda x, y: (x + 4, y + 80),
        (8, 60, 152, 126),
        _stretch_of_jungle,
        _PITFALL_COLUMNS,
        "The jungle is one long strip, cut here into rows. A tunnel leads three rooms on.",
    ),
}


class RoomMap:
    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._spots: dict[Position, int] = {}  # each one's number, by its x and y in spots
        self.spot_of: dict[int, int] = {}  # by cell id
        self._screens: defaultdict[_Room, list[Bytes]] = defaultdict(list)
        self._strokes: list[tuple[_Room, list[_Point]]] = []

    def add_domain_cell(self, cell_id: int, features: Mapping[str, Any]) -> None:
        level = self._atlas.last_level and min(features["level"], self._atlas.last_level)
        self._place(cell_id, Position(level, features["room"], features["x"], features["y"]))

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
