"""The kinds of cell, by name."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

from archive.memory import Counters
from goexplore import registry
from goexplore.cells import montezuma_revenge, pitfall
from goexplore.cells.attributes import StateCells
from goexplore.cells.base import Cells, FeatureCells
from goexplore.cells.downscale import ATOM_RESOLUTION, Axis, DownscaledCells, Resolution
from goexplore.cells.observation import ObservationCells
from goexplore.cells.ram_map import RamMap
from goexplore.envs.games import screen_shape
from goexplore.envs.observations import Part
from goexplore.envs.simulator import Simulator, make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.registry import number_for
from goexplore.settings import ExploreSettings

DOMAINS = {"montezuma_revenge": montezuma_revenge, "pitfall": pitfall}

KINDS = {
    "auto": "domain where the game has it, downscale for other games, and state or observation outside Atari",
    "domain": f"place and inventory from RAM, for {' and '.join(DOMAINS)}",
    "downscale": "the shrunken screen, for any game: at a fixed resolution, or with --set retune=true",
    "ram": "place and inventory from bytes of RAM that a short search finds, for games with a player who walks",
    "observation": "outside Atari: the observation, with its numbers binned and its images shrunken",
    "state": "outside Atari: that and the environment's attributes, for where different places look alike",
}
OBSERVING = ("auto", "observation", "state")  # outside Atari, the kinds that read the observation
READING_RAM = ("domain", "ram")  # they never look at the screen, so their snapshots leave it stale

_PAPERS_RESOLUTION = Resolution(11, 8, 8)
# So many that real numbers match only on a demonstration itself. Coarse bins would pay for swinging through them.
_FINEST_BINS = 1_000_000


def resolve_cells(name: str, env_spec: EnvSpec) -> str:
    """A name that fits the environment. Outside Atari `auto` stays, until the environment has been examined."""
    registry.find("cells", name, KINDS)
    fitting = ["downscale", "ram"] if env_spec.is_atari else ["observation", "state"]
    if domain_of(env_spec):
        fitting.insert(0, "domain")
    if name == "auto":
        return fitting[0] if env_spec.is_atari else name
    if name in KINDS and name not in fitting:
        served = {"domain": " and ".join(DOMAINS), "downscale": "Atari", "ram": "Atari"}
        raise GoExploreError(
            f"There are {name} cells only for {served.get(name, 'environments other than Atari')}. "
            f"Use --cells {fitting[0]}, or your own with --cells FILE.py:NAME."
        )
    return registry.absolute_reference(name)


def domain_of(env_spec: EnvSpec, knowledge: bool = True) -> ModuleType | None:
    """What is known about a game.

    Each module has `cell`, `X`, `Y` and `remember` for `FeatureCells`, `beside` and `HEURISTICS` for the search, and
    `POLICY_INPUTS` for training.
    """
    return DOMAINS.get(env_spec.rom or "") if knowledge else None


def feature_cells(env_spec: EnvSpec, knowledge: bool, name: str = "auto") -> FeatureCells | None:
    """A user's own, or else the game's domain cells, if it has any."""
    if name not in KINDS:
        return FeatureCells(registry.find("cells", name, {}))
    domain = domain_of(env_spec, knowledge)
    return FeatureCells(domain.cell, (domain.X, domain.Y), domain.remember) if domain else None


def simulator_for(name: str, env_spec: EnvSpec) -> Simulator:
    """One that restores whatever these cells look at."""
    return make_simulator(env_spec, shows=env_spec.traits.screen_lags and name not in READING_RAM)


class CellParams(NamedTuple):
    """What a run has settled about its built-in cells so far."""

    resolution: Resolution | None
    room_byte: int | None
    player_axes: tuple[Axis, ...]
    ram_map: RamMap | None = None
    detail: int = 0  # of observation and state cells

    @classmethod
    def of(cls, counters: Counters) -> "CellParams":
        resolution = Resolution(*counters.resolution) if counters.resolution else None
        ram_map = RamMap(**counters.ram_map) if counters.ram_map else None
        player_axes = tuple(Axis(*axis) for axis in counters.player_axes)
        return cls(resolution, counters.room_byte, player_axes, ram_map, counters.detail)


def make_cells(
    settings: ExploreSettings, params: CellParams, parts: list[dict[str, Any]], simulator: Simulator
) -> Cells:
    if params.resolution is not None:
        return DownscaledCells(params.resolution, simulator.grey.shape, params.room_byte, params.player_axes)
    if params.ram_map is not None:
        return params.ram_map.cells()
    if settings.cells in OBSERVING:
        resolution = Resolution(settings.width, settings.height, settings.levels)
        seen = ObservationCells([Part.model_validate(part) for part in parts], settings.bins, resolution, params.detail)
        return StateCells(seen, settings.attributes.replace(",", " ").split()) if settings.cells == "state" else seen
    cells = feature_cells(simulator.env_spec, True, settings.cells)
    assert cells is not None, "`resolve_cells` has refused domain cells for a game without any"
    return cells


def observation_cells(parts: Sequence[Part], bins: int = 0) -> ObservationCells:
    return ObservationCells(parts, bins, ATOM_RESOLUTION)


def cells_to_count(env_spec: EnvSpec, parts: Sequence[Part], knowledge: bool, name: str = "auto") -> Cells:
    """For the bonuses that count them, where there is no archive."""
    if cells := feature_cells(env_spec, knowledge, name):
        return cells
    if env_spec.is_atari:
        return DownscaledCells(_PAPERS_RESOLUTION, screen_shape(env_spec.id))
    return observation_cells(parts)


def progress_cells(
    env_spec: EnvSpec, parts: Sequence[Part], knowledge: bool, name: str, position: RamMap | None
) -> Cells | None:
    """Those that tell how far along a demonstration an episode is.

    They are the user's, or else the game's, or the player's `position` as found in RAM, or the observation's `parts`.
    """
    if cells := feature_cells(env_spec, knowledge, name):
        return cells
    if position:
        return position.cells()
    return observation_cells(parts, _FINEST_BINS) if parts else None


def cell_number(identity: object) -> int:
    return number_for(repr(identity).encode())
