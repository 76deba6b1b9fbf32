"""Cells for ViZDoom's maze: goexplore run goexplore/MyWayHome-Sparse-v0 --cells examples/my_way_home.py:cell"""

from goexplore import GameState

SIDE = 32  # of a cell, in the map's units. A room is about 160 across.


def cell(state: GameState) -> dict[str, float]:
    return {"x": state.info["x"] // SIDE, "y": state.info["y"] // SIDE}
