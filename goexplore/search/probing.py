"""The short search of screens with which a run of RAM cells begins, to have states in which to find their bytes."""

from collections.abc import Callable

from archive.memory import Archive
from goexplore.cells.ram import in_pixels, map_ram, spread, watch
from goexplore.cells.ram_map import RamMap
from goexplore.envs.simulator import make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.search.local import LocalSearch
from goexplore.settings import ExploreSettings

_STATES, _REPLAYS = 400, 8


def probe(
    archive: Archive, env_spec: EnvSpec, settings: ExploreSettings, count: Callable[[int, int, str], None]
) -> tuple[RamMap, int]:
    """Goes on from an archive of downscaled cells. Returns the frames used too."""
    search = LocalSearch(archive, env_spec, settings)
    while archive.counters.frames < settings.probe_frames:
        search.advance()
        count(archive.counters.frames, settings.probe_frames, "frames, to find the game's bytes")
    simulator = make_simulator(env_spec, shows=True)
    states = spread([cell.state for cell in archive.cells.values()], _STATES)
    replayed = [*spread(states, _REPLAYS), max(states, key=lambda state: state.merit)]
    ways = (watch(simulator, state.actions()) for state in replayed)
    ram_map = map_ram(simulator, [state.snapshot for state in states], [state.score for state in states], ways)
    if ram_map is None or ram_map.axes[0].byte == ram_map.axes[1].byte:
        raise GoExploreError(
            f"No bytes of {env_spec.short_name}'s RAM follow the joystick both across and down. Use --cells downscale."
        )
    return in_pixels(ram_map), archive.counters.frames + simulator.frames
