"""How seldom the policy's episodes show each atom, which is a single fact of a cell. Rare ones earn a larger bonus."""

import math
from collections import Counter, deque
from collections.abc import Collection, Hashable, Iterable

_EPISODES = 100


class Rarity:
    """It counts the latest episodes from reset. A worker's environments share one, and it is not stored."""

    def __init__(self) -> None:
        self._episodes = deque[Collection[Hashable]]()
        self._counts = Counter[Hashable]()

    def add(self, atoms: Collection[Hashable]) -> None:
        """Those of one episode."""
        self._episodes.append(atoms)
        self._counts.update(atoms)
        if len(self._episodes) > _EPISODES:
            self._counts -= Counter(self._episodes.popleft())

    def surprise(self, atoms: Iterable[Hashable]) -> float:
        """In nats. Atoms that come together mostly have one cause, so their surprises add only in squares."""
        odds = sorted((1 + len(self._episodes)) / (1 + self._counts[atom]) for atom in atoms)  # Sets have no order.
        return math.hypot(*map(math.log, odds))
