"""A priority queue whose items' costs keep rising."""

import heapq
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar


class _Numbered(Protocol):
    @property
    def id(self) -> int: ...


T = TypeVar("T", bound=_Numbered)


class Cheapest(Generic[T]):
    """Finds the item of least cost, and of those the highest id. A cost may rise unannounced, but not fall.

    A cost of None means that the item has left.
    """

    def __init__(self, cost: Callable[[T], float | None]) -> None:
        self._cost: Callable[[T], float | None] = cost
        self._heap: list[tuple[float, int, T]] = []
        self._filed: dict[T, float] = {}

    def offer(self, item: T) -> None:
        cost = self._cost(item)
        if cost is not None and cost < self._filed.get(item, float("inf")):
            self._filed[item] = cost
            heapq.heappush(self._heap, (cost, -item.id, item))

    def offer_all_again(self) -> None:
        for item in list(self._filed):
            self.offer(item)

    def least_cost(self) -> float | None:
        return None if self.first() is None else self._heap[0][0]

    def first(self) -> T | None:
        while self._heap:
            filed, _, item = self._heap[0]
            if self._filed.get(item) == filed == self._cost(item):
                return item
            heapq.heappop(self._heap)
            if self._filed.get(item) == filed:
                del self._filed[item]
                self.offer(item)
        return None
