"""A number for each cell, for the bonus that counts them."""

from collections.abc import Sequence

from goexplore.cells.base import Cells
from goexplore.cells.catalogue import DOMAINS
from goexplore.cells.downscale import DETAIL_RESOLUTION, DownscaledCells, Resolution
from goexplore.cells.features import FeatureCells
from goexplore.cells.observation import ObservationCells
from goexplore.envs.games import find_game
from goexplore.envs.observations import Part
from goexplore.envs.simulator import GameState
from goexplore.hashing import number_for

_PAPERS_RESOLUTION = Resolution(11, 8, 8)


def cell_number(identity: object) -> int:
    return number_for(repr(identity).encode())


def cells_to_count(env: str, knowledge: bool, state: GameState) -> Cells:
    domain = DOMAINS.get(find_game(env)) if knowledge else None
    return FeatureCells(domain.cell) if domain else DownscaledCells(_PAPERS_RESOLUTION, state.grey.shape)


def observations_to_count(parts: Sequence[Part]) -> Cells:
    return ObservationCells(parts, 0, DETAIL_RESOLUTION)
