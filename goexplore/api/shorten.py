"""Finding a shorter way to where a trajectory ends."""

import os
from collections.abc import Callable, Iterator
from itertools import chain, count
from pathlib import Path

import numpy as np

from archive.memory import Counters
from archive.reader import open_reader
from archive.trajectories import Actions, as_actions
from goexplore import demonstrations
from goexplore.api.folders import Location, trust_servers
from goexplore.api.scope import using_code, watched
from goexplore.api.sources import is_demonstration, refuse_empty, trajectory_in
from goexplore.cells import catalogue
from goexplore.cells.base import Cells
from goexplore.cells.ram import find_position
from goexplore.demonstrations import Demonstration
from goexplore.envs.determinism import opening_steps
from goexplore.envs.simulator import Simulator, stock_simulator
from goexplore.errors import GoExploreError
from goexplore.playback import RESET, play_all
from goexplore.search import job as exploring
from goexplore.search.guides import key_at
from goexplore.search.shortening import cut_loops, find_shortcuts
from goexplore.settings import ExploreSettings
from goexplore.units import format_score, parse_count, scores_agree
from goexplore.views.progress import Progress

_STEPS_TRIED_A_STEP, _LEAST_FRAMES = 250, 100_000  # without a limit on frames
_POOR_PASSES = 3


def shorten(
    source: Location,
    out: Location,
    *,
    cell: int | None = None,
    best: str = "auto",
    frames: int | str | None = None,
    trust: bool = False,
    progress: bool = False,
) -> Path:
    """Write a demonstration that ends in the same cell as the run's or the file's, with no less score, in fewer steps.

    If none is found within `frames`, it is the same trajectory. After Ctrl-C, what has been found so far is written
    beside any earlier result and not over it. Returns the file's path.
    """
    wanted = None if frames is None else parse_count(frames, "frames")
    source, out = Path(source), Path(out)
    demonstrations.OUTPUT.check(out)
    trust_servers(trust, source)
    with using_code(trust, source), Progress(progress) as observer, watched(None, {}, {}):
        given = trajectory_in(source, best, cell, foremost=True)
        refuse_empty(given)
        demonstrations.check(given)
        simulator, cells, ends_anywhere = _tools(source, given, cell is not None, observer.warn)
        budget = wanted or max(_STEPS_TRIED_A_STEP * len(given.actions) * given.env_spec.frames_a_step, _LEAST_FRAMES)
        actions = given.actions
        simulator.frames = 0
        try:
            for actions in _ever_shorter(simulator, cells, given, ends_anywhere):
                observer.count(simulator.frames, budget, f"frames; {len(actions):,} steps")
                if simulator.frames >= budget:
                    break
        except KeyboardInterrupt:
            out = _beside_any_earlier(out)
            observer.say(f"Stopping with what has been found, which goes to {out}.")
        score = play_all(stock_simulator(given.env_spec), actions)
        if score < given.score and not scores_agree(score, given.score):
            raise GoExploreError(
                f"The shorter way scores only {format_score(score)} when it is played from reset, so this "
                f"environment was not restored exactly. Nothing was written."
            )
        demonstrations.write(given._replace(actions=actions, score=score), out)
        observer.say(
            f"{format_score(score)} points in {len(actions):,} steps, from {format_score(given.score)} in "
            f"{len(given.actions):,}. That took {simulator.frames:,} frames."
        )
    return out


def _beside_any_earlier(out: Path) -> Path:
    others = (out.with_stem(f"{out.stem}-{number}") for number in count(2))
    return next(path for path in chain([out], others) if not os.path.lexists(path))


def _tools(
    source: Path, given: Demonstration, needs_its_cell: bool, warn: Callable[[str], None]
) -> tuple[Simulator, Cells, bool]:
    """The run's own cells, or those that a run would have. The last says whether only the score must be matched."""
    env_spec = given.env_spec
    if is_demonstration(source):
        settings = exploring.resolve(ExploreSettings.parse_for(env_spec, {"reset_seed": given.seed}), env_spec)
        archive, settings = exploring.first_archive(env_spec, settings, warn)
        counters = archive.counters
    else:
        with open_reader(source) as reader:
            settings = ExploreSettings.of_stored(reader.job.settings)
            counters = Counters.of_stored(reader.job.counters)
    simulator = catalogue.simulator_for(settings.cells, exploring.restorable(env_spec, counters))
    if settings.cells == "downscale" and given.score > 0 and not needs_its_cell:
        # A whole screen hardly ever recurs at another time.
        position, _ = find_position(env_spec, given.actions, stage_steps=1)
        return simulator, position.cells() if position else catalogue.cells_to_count(env_spec, (), False), True
    cells = catalogue.make_cells(settings, catalogue.CellParams.of(counters), counters.parts, simulator)
    return simulator, cells, False


def _ever_shorter(simulator: Simulator, cells: Cells, given: Demonstration, ends_anywhere: bool) -> Iterator[Actions]:
    actions = given.actions
    opening = actions[: opening_steps(given.env_spec)]
    play_all(simulator, opening, RESET)
    rest = actions[len(opening) :]
    rng = np.random.default_rng(0)
    for found in find_shortcuts(
        simulator, cells, simulator.snapshot(), rest, rng, ends_anywhere=ends_anywhere, poor_passes=_POOR_PASSES
    ):
        if len(opening) + len(found) < len(actions):
            actions = as_actions([*opening, *found])
        yield actions
    # Coarse cells hide some loops. In a game whose clocks run on, no observation marks one.
    if not given.env_spec.rom:
        play_all(simulator, actions, RESET)
        ending = key_at(simulator, cells), simulator.has_terminated
        yield from cut_loops(
            simulator, given.seed, actions, lambda: (key_at(simulator, cells), simulator.has_terminated) == ending
        )
