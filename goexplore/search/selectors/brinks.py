"""How far a cell is from where its region has yet to be crossed. Only cells that have an x can tell."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from archive.memory import Cell, Region
from goexplore.cells.features import read_features

FAR = 7  # in units of x. A region that has been crossed, or has no positions, is this far from any brink.
_WALL = 0.12  # of the screen's width: a region that ends this near to the edge has reached it


class Brinks(NamedTuple):
    """The screen's edges are taken to be the least and the greatest x of any region."""

    left: float = math.inf
    right: float = -math.inf

    def widened(self, regions: Iterable[Region]) -> "Brinks":
        left, right = self
        for region in regions:
            if region.left is not None and region.right is not None:
                left, right = min(left, region.left), max(right, region.right)
        return Brinks(left, right)

    def of(self, region: Region) -> tuple[float | None, float | None]:
        """The region's left and right ends, where they fall short of the edge."""
        if region.left is None or region.right is None:
            return None, None
        margin = _WALL * (self.right - self.left)
        return (
            region.left if region.left > self.left + margin else None,
            region.right if region.right < self.right - margin else None,
        )

    def distance(self, cell: Cell) -> float:
        """It may only rise as the region widens, so it starts at 0, before any of the region's cells is safe."""
        left, right = self.of(cell.region)
        if left is None and right is None and cell.region.left is not None:
            return FAR
        x: float | None = read_features(cell.features).get("x")
        if x is None:
            return FAR
        if left is None and right is None:
            return 0
        nearest = min(FAR if left is None else x - left, FAR if right is None else right - x, FAR)
        return nearest if nearest > 0 else 0
