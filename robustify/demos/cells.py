"""What training can tell about a state beyond its score. That is its place and, with domain cells, a coming death."""

from collections.abc import Hashable, Sequence
from typing import Any

from goexplore.cells.base import DYING, Dying, FeatureCells
from goexplore.cells.catalogue import DOMAINS
from goexplore.envs.simulator import GameState
from goexplore.envs.spec import find_game
from robustify.demos.position import Bearings

Place = Hashable | None


class Landmarks:
    def __init__(self, env: str, knowledge: bool = True, bearings: Bearings | None = None) -> None:
        source = (DOMAINS.get(find_game(env)) if knowledge else None) or bearings
        self._cells = FeatureCells(source.cell) if source else None

    def __bool__(self) -> bool:
        return self._cells is not None

    def read(self, state: GameState) -> Place | Dying:
        return self._cells.identify(state) if self._cells else None

    def area(self, place: Any, state: GameState) -> str:
        """Such as "level=1 room=5"."""
        return self._cells.describe(place, state).area if self._cells and place not in (None, DYING) else ""


def steps_to_go(places: Sequence[Place | Dying]) -> list[int]:
    """From each state of a route to its last, leaving out the loops and waits between two visits to one place."""
    known: dict[Place, int] = {}
    to_go = [0]
    for place in reversed(places[:-1]):
        onward = to_go[-1] + 1
        to_go.append(onward if place in (None, DYING) else known.setdefault(place, onward))
    return to_go[::-1]
