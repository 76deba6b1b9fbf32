"""What the search needs from a kind of cell, and the kind that a function makes by naming a state's features."""

import copy
import enum
import hashlib
import json
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Protocol

from archive.memory import KEY_BYTES
from goexplore.envs.simulator import GameState
from goexplore.errors import GoExploreError


class Dying(enum.Enum):
    DYING = enum.auto()


DYING: Literal[Dying.DYING] = Dying.DYING
"""What a cell function returns once a life is as good as lost."""


class Description(NamedTuple):
    key: bytes
    features: str | None  # a JSON object
    area: str
    progress: float | None  # None: measure it by the points won
    atoms: int = 0  # of a screen, which then decide its area
    x: float | None = None
    key_rooms: str = ""


class Cells(Protocol):
    def identify(self, state: GameState) -> Hashable | Dying | None:
        """Runs at every step, so it must be quick. None: not a place to return to."""

    def describe(self, identity: Any, state: GameState) -> Description:
        """Runs straight after `identify`, when a rollout enters a cell."""


class CellsWithAtoms(Cells, Protocol):
    """All kinds but downscaled cells, whose atoms are in their descriptions."""

    def atoms(self, identity: Any) -> Iterable[Hashable]:
        """The single facts of which a cell is made."""


def cell_at(state: GameState, cells: Cells) -> Description | None:
    """None where there is no place to return to."""
    identity = cells.identify(state)
    return None if identity is None or identity is DYING else cells.describe(identity, state)


def digest(identity: bytes) -> bytes:
    return hashlib.blake2b(identity, digest_size=KEY_BYTES).digest()


Features = Mapping[str, int | float | str]
CellFunction = Callable[[GameState], Features | Dying | None]
Memory = Callable[[Features, Features, GameState], Features]  # from the last cell's features, and a state's own
_Identity = tuple[tuple[str, Any], ...]

_AREA = ("level", "room", "floor")
_POSITION = ("x", "y", "z")
_NUMBERS = ("level", "progress", "x")
_TWIN_HEIGHT = 4  # pixels


class FeatureCells:
    def __init__(
        self, function: CellFunction, position: tuple[int, int] | None = None, remember: Memory | None = None
    ) -> None:
        """`position` has the bytes of RAM that hold the player's x and y."""
        self._function = function
        self._position = position
        self._remember = remember
        self.last: Features = {}  # of the last cell on the way. While it is empty, nothing is remembered.

    def identify(self, state: GameState) -> _Identity | Dying | None:
        features = self._function(state)
        if features is None or features is DYING:
            return features
        if self._remember and self.last:
            features = self.last = self._remember(self.last, features, state)
        try:
            identity = tuple(features.items())
            hash(identity)
        except (AttributeError, TypeError):
            raise GoExploreError(
                f"A cell function returns a dict of numbers or text, None or DYING, not {features!r:.80}."
            ) from None
        return identity

    def describe(self, identity: _Identity, state: GameState) -> Description:
        return _describe(identity)

    def atoms(self, identity: _Identity | Dying | None) -> Iterable[Hashable]:
        return identity if isinstance(identity, tuple) else ()

    def refine(self, state: GameState) -> bytes:
        """It tells apart the states of one cell, where the search is stuck."""
        if self._position is None:
            return b""
        x, y = self._position
        return bytes([state.ram[x], state.ram[y] // _TWIN_HEIGHT])


def after(cells: Cells, features: str | None) -> Cells:
    """The same cells, for one way on from a cell with these features."""
    if isinstance(cells, FeatureCells):
        cells = copy.copy(cells)
        cells.last = read_features(features)
    return cells


@lru_cache(maxsize=50_000)
def read_features(text: str | None) -> Mapping[str, Any]:
    return json.loads(text or "{}")  # type: ignore[no-any-return]


@lru_cache(maxsize=50_000)
def _describe(identity: _Identity) -> Description:
    features = {str(name): _plain(name, value) for name, value in identity}
    text = json.dumps(features, separators=(",", ":"), sort_keys=True)
    area = " ".join(f"{name}={features[name]}" for name in _AREA if name in features)
    return Description(
        digest(text.encode()),
        text,
        area,
        features.get("progress"),
        x=features.get("x"),
        key_rooms=str(features.get("key_rooms", "")),
    )


def _plain(name: str, value: Any) -> Any:
    """Values that compare equal, such as True, 1 and 1.0, must be written alike to get the same key."""
    if isinstance(value, str) and name not in _NUMBERS:
        return value
    number = value.item() if hasattr(value, "item") else value  # NumPy's scalars
    if isinstance(number, Integral) or (isinstance(number, Real) and abs(float(number)) < float("inf")):
        return int(float(number)) if isinstance(number, float | bool) and number % 1 == 0 else number
    raise GoExploreError(f"The cell feature {name!r} must be a finite number, not {value!r:.80}.")


@lru_cache(maxsize=50_000)
def place_of(text: str | None) -> str:
    """Where a cell with these features is, whatever the level and the inventory: "room=1/3 9". Empty if unknown."""
    features = read_features(text)
    spot = " ".join(str(features[name]) for name in _POSITION if name in features)
    return spot and " ".join(f"{name}={features[name]}" for name in _AREA[1:] if name in features) + f"/{spot}"


@lru_cache(maxsize=10_000)
def room_of(area: str) -> str:
    """The same without its level."""
    return " ".join(word for word in area.split(" ") if not word.startswith("level="))


def level_of(area: str) -> str:
    return area.removesuffix(room_of(area))
