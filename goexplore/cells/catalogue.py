"""The kinds of cell, by name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from archive.memory import Counters
from goexplore import registry
from goexplore.cells import montezuma_revenge, pitfall
from goexplore.cells.base import Cells, FeatureCells
from goexplore.cells.downscale import DETAIL_RESOLUTION, DownscaledCells, Resolution
from goexplore.cells.observation import ObservationCells
from goexplore.cells.position_bytes import Axis
from goexplore.envs.atari import Atari
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Part
from goexplore.envs.simulator import GameState
from goexplore.envs.spec import Recipe, find_game
from goexplore.errors import GoExploreError
from goexplore.registry import number_for
from goexplore.settings import ExploreSettings

DOMAINS = {"montezuma_revenge": montezuma_revenge, "pitfall": pitfall}

KINDS = {
    "auto": "domain where the game has it, downscale for other games, and observation outside Atari",
    "domain": f"place and inventory from RAM, for {' and '.join(DOMAINS)}",
    "downscale": "the shrunken screen, for any game: at a fixed resolution, or with --set retune=true",
    "observation": "outside Atari: the observation, with its numbers binned and its images shrunken",
}


def resolve_cells(name: str, recipe: Recipe) -> str:
    """The name to store: never `auto`, and known to fit the environment."""
    registry.find("cells", name, KINDS)
    fitting = ["downscale"] if recipe.is_atari else ["observation"]
    if recipe.is_atari and find_game(recipe.id) in DOMAINS:
        fitting.insert(0, "domain")
    if name == "auto":
        return fitting[0]
    if name in KINDS and name not in fitting:
        served = {"domain": " and ".join(DOMAINS), "downscale": "Atari", "observation": "environments other than Atari"}
        raise GoExploreError(
            f"There are {name} cells only for {served[name]}. "
            f"Use --cells {fitting[0]}, or your own with --cells FILE.py:NAME."
        )
    return registry.absolute_reference(name)


def simulator_for(name: str, recipe: Recipe) -> Atari | GymSimulator:
    """One that restores whatever these cells look at."""
    return Atari(recipe.id, restores_screen=name != "domain") if recipe.is_atari else GymSimulator(recipe)


class CellParams(NamedTuple):
    """What a run has settled about its downscaled cells so far. Other cells have none of it."""

    resolution: Resolution | None
    room_byte: int | None
    player_axes: tuple[Axis, ...]

    @classmethod
    def of(cls, counters: Counters) -> "CellParams":
        resolution = Resolution(*counters.resolution) if counters.resolution else None
        return cls(resolution, counters.room_byte, tuple(Axis(*axis) for axis in counters.player_axes))


def make_cells(
    settings: ExploreSettings, env: str, cell_params: CellParams, parts: list[dict[str, Any]], state: GameState
) -> Cells:
    if cell_params.resolution is not None:
        return DownscaledCells(cell_params.resolution, state.grey.shape, cell_params.room_byte, cell_params.player_axes)
    if settings.cells == "observation":
        resolution = Resolution(settings.width, settings.height, settings.levels)
        return ObservationCells([Part.model_validate(part) for part in parts], settings.bins, resolution)
    if settings.cells == "domain":
        return FeatureCells(DOMAINS[find_game(env)].cell)
    return FeatureCells(registry.find("cells", settings.cells, {}))


_PAPERS_RESOLUTION = Resolution(11, 8, 8)


def cell_number(identity: object) -> int:
    return number_for(repr(identity).encode())


def cells_to_count(env: str, knowledge: bool, state: GameState) -> Cells:
    domain = DOMAINS.get(find_game(env)) if knowledge else None
    return FeatureCells(domain.cell) if domain else DownscaledCells(_PAPERS_RESOLUTION, state.grey.shape)


def observations_to_count(parts: Sequence[Part]) -> Cells:
    return ObservationCells(parts, 0, DETAIL_RESOLUTION)
