"""The kinds of cell, by name."""

from typing import NamedTuple

from archive.errors import GoExploreError
from archive.memory import Counters
from goexplore import names
from goexplore.cells import montezuma_revenge, pitfall
from goexplore.cells.base import Cells
from goexplore.cells.downscale import DownscaledCells, Resolution
from goexplore.cells.features import FeatureCells
from goexplore.cells.steering import Axis
from goexplore.envs.games import find_game

DOMAINS = {"montezuma_revenge": montezuma_revenge, "pitfall": pitfall}

KINDS = {
    "auto": "domain where the game has it, otherwise downscale",
    "domain": f"place and inventory from RAM, for {' and '.join(DOMAINS)}",
    "downscale": "the shrunken screen, for any game: at a fixed resolution, or with --set retune=true",
}


def resolve_cells(name: str, env: str) -> str:
    """The name to store: never `auto`, and known to fit the game."""
    names.find("cells", name, KINDS)
    has_domain = find_game(env) in DOMAINS
    if name == "auto":
        return "domain" if has_domain else "downscale"
    if name == "domain" and not has_domain:
        raise GoExploreError(
            f"There are domain cells only for {' and '.join(DOMAINS)}. "
            "Use --cells downscale, or your own with --cells FILE.py:NAME."
        )
    return names.absolute_reference(name)


def needs_screen(name: str) -> bool:
    return name != "domain"


class Lens(NamedTuple):
    """What a run has settled about its downscaled cells so far. Other cells have none of it."""

    resolution: Resolution | None
    room_byte: int | None
    player_axes: tuple[Axis, ...]

    @classmethod
    def of(cls, counters: Counters) -> "Lens":
        resolution = Resolution(*counters.resolution) if counters.resolution else None
        return cls(resolution, counters.room_byte, tuple(Axis(*axis) for axis in counters.player_axes))


def make_cells(name: str, env: str, lens: Lens, screen_shape: tuple[int, ...]) -> Cells:
    if lens.resolution is not None:
        return DownscaledCells(lens.resolution, screen_shape, lens.room_byte, lens.player_axes)
    return FeatureCells(DOMAINS[find_game(env)].cell if name == "domain" else names.load_reference(name))
