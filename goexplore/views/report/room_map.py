"""A game's rooms as it draws them, with the spots that hold cells and the best route."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from math import dist
from typing import Any, NamedTuple

import numpy as np

from goexplore.cells import montezuma_revenge, pitfall
from goexplore.envs.spec import Bytes
from goexplore.views.report.film import encode_picture

RoomGrid = dict[int, tuple[int, int]]  # This gives each room's row and column.
_Room = tuple[int | None, int]  # This is a level, from 1, and a room. In a game without levels, the level is None.
_Place = tuple[_Room, int, int]  # This is a room, and the player's x and y as the game's RAM has them.
_Pixel = tuple[int, int]

_SPOT_WIDTH, _SPOT_HEIGHT = 8, 16  # Domain cells divide a room into spots of this size, in the units of RAM.
_SCREENS_A_ROOM = 5  # Their median shows the room without whatever moves in it.
_LONGEST_STRIDE = 24  # A player who moves by more pixels in one step was put there, as after a death.
_PYRAMID_MIDDLE = max(column for _, column in montezuma_revenge.PYRAMID)
_PITFALL_START = 196
_PITFALL_ROOMS = 255
_PITFALL_COLUMNS = 8


class Atlas(NamedTuple):
    locate: Callable[[bytes], _Place]
    to_screen: Callable[[int, int], _Pixel]  # It turns RAM's x and y into the pixel at the player's middle.
    window: tuple[int, int, int, int]  # This is the room without the score: left, top, width and height.
    lay_out: Callable[[Collection[int]], RoomGrid]  # It is given the rooms reached, and may add others around them.
    columns: int
    caption: str
    last_level: int | None = None  # Later levels repeat it.


def _in_montezuma(ram: bytes) -> _Place:
    game = montezuma_revenge
    return (ram[game.LEVEL] + 1, ram[game.ROOM]), ram[game.X], ram[game.Y]


def _pyramid(reached: Collection[int]) -> RoomGrid:
    """The rows below the deepest reached are left out."""
    places = dict(enumerate(montezuma_revenge.PYRAMID))
    deepest = max((row for room, (row, _) in places.items() if room in reached), default=0)
    return {room: (row, _PYRAMID_MIDDLE + column) for room, (row, column) in places.items() if row <= deepest}


def _stretch_of_jungle(reached: Collection[int]) -> RoomGrid:
    """The shortest stretch of Pitfall's ring of rooms that holds every room reached, in rows."""
    ring = [_PITFALL_START]
    while len(ring) < _PITFALL_ROOMS:  # A shift register makes each room's code from that of the room to its left.
        ring.append((ring[-1] << 1 & 0xFF) | (ring[-1] & 0b10111000).bit_count() % 2)
    known = [at for at, code in enumerate(ring) if code in reached] or [0]
    gap_before = {at: (at - known[number - 1] - 1) % _PITFALL_ROOMS for number, at in enumerate(known)}
    first = max(gap_before, key=gap_before.__getitem__)
    stretch = (ring[first:] + ring[:first])[: _PITFALL_ROOMS - gap_before[first]]
    return {room: divmod(at, _PITFALL_COLUMNS) for at, room in enumerate(stretch)}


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
        lambda ram: ((None, ram[pitfall.ROOM]), ram[pitfall.X], ram[pitfall.Y]),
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
        self._spots: dict[tuple[_Room, _Pixel], int] = {}  # This numbers the spots, each known by its middle.
        self.spot_of: dict[int, int] = {}  # The keys are cell ids.
        self._screens = defaultdict[_Room, list[Bytes]](list)
        self._strokes = defaultdict[_Room, list[list[_Pixel]]](list)
        self._route_ends: dict[str, tuple[_Room, _Pixel]] = {}

    def add_domain_cell(self, cell_id: int, features: Mapping[str, Any]) -> None:
        level = self._atlas.last_level and min(features["level"], self._atlas.last_level)
        self._place(cell_id, (level, features["room"]), features["x"], features["y"])

    def add_pictured_cell(self, cell_id: int, ram: bytes, screen: Bytes) -> None:
        room, x, y = self._atlas.locate(ram)
        if cell_id not in self.spot_of:
            self._place(cell_id, room, x // _SPOT_WIDTH, y // _SPOT_HEIGHT)
        if len(self._screens[room]) < _SCREENS_A_ROOM:
            left, top, width, height = self._atlas.window
            self._screens[room].append(screen[top : top + height, left : left + width].copy())

    def extend_route(self, ram: bytes, after_cut: bool) -> None:
        room, x, y = self._atlas.locate(ram)
        pixel = self._atlas.to_screen(x, y)
        last_room, last_pixel = self._route_ends.get("end", (None, pixel))
        if room != last_room or (dist(last_pixel, pixel) > _LONGEST_STRIDE and not after_cut):
            self._strokes[room].append([pixel])
        elif pixel != last_pixel:
            self._strokes[room][-1].append(pixel)
        self._route_ends.setdefault("start", (room, pixel))
        self._route_ends["end"] = room, pixel

    def for_page(self) -> dict[str, Any]:
        """What `room_map.js` draws."""
        reached = defaultdict(set)
        for (level, room), _ in self._spots:
            reached[level].add(room)
        rooms = [
            (level, room, row, column, self._backdrop((level, room)), self._strokes[level, room])
            for level in sorted(reached, key=lambda level: level or 0)
            for room, (row, column) in self._atlas.lay_out(reached[level]).items()
        ]
        return {
            "caption": self._atlas.caption,
            "window": self._atlas.window,
            "columns": self._atlas.columns,
            "rooms": rooms,
            "spots": list(self._spots),
            "spotSize": (_SPOT_WIDTH, _SPOT_HEIGHT),
            "ends": self._route_ends,
        }

    def _place(self, cell_id: int, room: _Room, column: int, row: int) -> None:
        middle = self._atlas.to_screen(int((column + 0.5) * _SPOT_WIDTH), int((row + 0.5) * _SPOT_HEIGHT))
        self.spot_of[cell_id] = self._spots.setdefault((room, middle), len(self._spots))

    def _backdrop(self, room: _Room) -> str | None:
        if not (screens := self._screens[room]):
            return None
        # Colours are ranked whole, as three bytes. The median of each primary could be one that the game never drew.
        ranked = np.sort(np.stack(screens).view("S3"), axis=0)
        return encode_picture(ranked[len(screens) // 2].view(np.uint8))
