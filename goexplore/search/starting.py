"""A new archive: checking the environment, and finding the first cell."""

from archive.actions import as_actions
from archive.errors import GoExploreError
from archive.memory import Archive
from archive.trajectories import Segment, State
from goexplore.cells import catalogue
from goexplore.cells.base import DYING, Cells
from goexplore.cells.steering import find_hidden_player
from goexplore.envs.atari import MAX_EPISODE_STEPS, Atari
from goexplore.envs.exactness import find_opening
from goexplore.envs.observations import find_parts
from goexplore.envs.recipes import Recipe
from goexplore.envs.returning import with_restoring
from goexplore.envs.simulator import Simulator
from goexplore.search.regions import find_region
from goexplore.settings import ExploreSettings


def first_archive(recipe: Recipe, settings: ExploreSettings) -> Archive:
    archive = Archive()
    counters, simulator = archive.counters, catalogue.simulator_for(settings.cells, recipe)
    if isinstance(simulator, Atari):
        if settings.cells == "downscale":
            counters.resolution = [settings.width, settings.height, settings.levels]
            if settings.find_player:
                counters.player_axes = [list(axis) for axis in find_hidden_player(simulator) or ()]
        noops, frames_checked = find_opening(recipe.id)
        least_steps = noops + 1  # one more, for a screen that can be restored
    else:
        checked, frames_checked = with_restoring(recipe)
        counters.restoring, least_steps = checked.restoring, 0
        if settings.cells == "observation":
            counters.parts = [part.model_dump() for part in find_parts(simulator)]
    cells = catalogue.make_cells(settings, recipe.id, catalogue.Lens.of(counters), counters.parts, simulator)
    _add_root(archive, simulator, cells, least_steps)
    counters.overhead_frames = frames_checked + simulator.frames
    return archive


def _add_root(archive: Archive, simulator: Simulator, cells: Cells, least_steps: int) -> None:
    """The first cell is the first state of a player who waits that is a place to return to."""
    simulator.reset()
    wait, score = simulator.controls.from_agent(simulator.controls.at_rest), 0.0
    for length in range(MAX_EPISODE_STEPS):
        identity = cells.identify(simulator) if length >= least_steps else None
        if identity is not None and identity is not DYING:
            root = State(Segment(0, None, 0, as_actions([wait] * length)), length, score, 0.0, simulator.snapshot())
            cell = cells.describe(identity, simulator)
            archive.add_cell(cell.key, cell.features, find_region(archive, cell, 0.0), root)
            archive.offer_record("score", State(root.segment, length, score))
            return
        reward, ended = simulator.step(wait)
        score += reward
        if ended:
            break
    raise GoExploreError("The cell function names no cell for a player who waits at the start of the game.")
