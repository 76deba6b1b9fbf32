"""The kinds of cell, by name."""

from typing import Any, NamedTuple

from archive.errors import GoExploreError
from archive.memory import Counters
from goexplore import names
from goexplore.cells import montezuma_revenge, pitfall
from goexplore.cells.base import Cells
from goexplore.cells.downscale import DownscaledCells, Resolution
from goexplore.cells.features import FeatureCells
from goexplore.cells.observation import ObservationCells
from goexplore.cells.steering import Axis
from goexplore.envs.atari import Atari
from goexplore.envs.games import find_game
from goexplore.envs.general import General
from goexplore.envs.observations import Part
from goexplore.envs.recipes import Recipe
from goexplore.envs.simulator import GameState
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
    names.find("cells", name, KINDS)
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
    return names.absolute_reference(name)


def simulator_for(name: str, recipe: Recipe) -> Atari | General:
    """One that restores whatever these cells look at."""
    return Atari(recipe.id, restores_screen=name != "domain") if recipe.is_atari else General(recipe)


class Lens(NamedTuple):
    """What a run has settled about its downscaled cells so far. Other cells have none of it."""

    resolution: Resolution | None
    room_byte: int | None
    player_axes: tuple[Axis, ...]

    @classmethod
    def of(cls, counters: Counters) -> "Lens":
        resolution = Resolution(*counters.resolution) if counters.resolution else None
        return cls(resolution, counters.room_byte, tuple(Axis(*axis) for axis in counters.player_axes))


def make_cells(settings: ExploreSettings, env: str, lens: Lens, parts: list[dict[str, Any]], state: GameState) -> Cells:
    if lens.resolution is not None:
        return DownscaledCells(lens.resolution, state.grey.shape, lens.room_byte, lens.player_axes)
    if settings.cells == "observation":
        resolution = Resolution(settings.width, settings.height, settings.levels)
        return ObservationCells([Part.model_validate(part) for part in parts], settings.bins, resolution)
    if settings.cells == "domain":
        return FeatureCells(DOMAINS[find_game(env)].cell)
    return FeatureCells(names.find("cells", settings.cells, {}))
