"""How the rooms of two games lie, and where on the screen their RAM puts the player."""

from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

from goexplore.cells import montezuma_revenge, pitfall

Layout = dict[int, tuple[int, int]]  # each room's row and column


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


_PYRAMID_ROWS = 4
_PITFALL_START, _PITFALL_COLUMNS = 196, 8


def _in_montezuma(ram: bytes) -> Position:
    game = montezuma_revenge
    return Position(ram[game.LEVEL] + 1, ram[game.ROOM], ram[game.X], ram[game.Y])


def _pyramid(reached: Collection[int]) -> Layout:
    """Rows of 3, 5, 7 and 9 rooms, numbered from the top left. Those below the deepest reached are left out."""
    places = [(row, _PYRAMID_ROWS + across) for row in range(_PYRAMID_ROWS) for across in range(-row - 1, row + 2)]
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
        2 * _PYRAMID_ROWS + 1,
        "The rooms lie as they do in the pyramid. Some are dark until the player brings a torch.",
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
