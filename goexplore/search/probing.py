"""The short search of screens with which a run of RAM cells begins, to have states in which to find their bytes."""

from collections.abc import Callable
from functools import partial

from archive.memory import Archive
from goexplore.cells.ram_map import RamMap, find_ram_map
from goexplore.envs.simulator import make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.search.loop import Search
from goexplore.search.rollouts import RolloutWorker
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import InProcessPool

_STATES = 400


def probe(
    archive: Archive, env_spec: EnvSpec, settings: ExploreSettings, count: Callable[[int, int, str], None]
) -> tuple[RamMap, int]:
    """Goes on from an archive of downscaled cells. Returns the frames used too."""
    simulator, counters = make_simulator(env_spec, shows=True), archive.counters
    with InProcessPool(partial(RolloutWorker, env_spec, settings, [])) as pool:
        search = Search(archive, settings, pool)
        while counters.frames < settings.probe_frames:
            search.advance()
            count(counters.frames, settings.probe_frames, "frames, to find the game's bytes")
    states = [cell.state for cell in archive.cells.values()]
    ram_map = find_ram_map(simulator, states[:: -(-len(states) // _STATES)])
    if ram_map is None:
        raise GoExploreError(
            f"No bytes of {env_spec.short_name}'s RAM follow the joystick both across and down. Use --cells downscale."
        )
    return ram_map, counters.frames + simulator.frames
