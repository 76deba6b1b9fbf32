"""The Phase 1 job: checking its environment, storing its first cell, and going on from what is stored."""

import gc
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from archive.memory import Archive, Counters
from archive.persistence import load_archive, save_archive
from archive.trajectories import State
from archive.writer import refuse_existing
from goexplore import jobs, registry, watchdog
from goexplore.agents.catalogue import all_agents
from goexplore.cells import catalogue
from goexplore.cells.attributes import find_attributes
from goexplore.cells.ram import find_hidden_player, in_pixels, map_ram, spread, watch
from goexplore.cells.ram_map import RamMap
from goexplore.crashes import saving_crashes
from goexplore.envs.checks import Examination, examine
from goexplore.envs.determinism import find_opening, opening_steps, with_first_state
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Part
from goexplore.envs.simulator import make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.files import replacing
from goexplore.search.explorers import EXPLORERS, ExplorerLearner
from goexplore.search.heuristics.expansions import count_branches
from goexplore.search.local import LocalSearch, add_root
from goexplore.search.loop import ArchiveSearch
from goexplore.search.rebuild import rebuild_snapshots, replay_records
from goexplore.search.rollouts import RolloutWorker
from goexplore.search.selectors import SELECTORS
from goexplore.search.snapshots import SnapshotBudget
from goexplore.search.standing import Standing, set_goals
from goexplore.settings import ExploreSettings

# The shares of its limits by which a run may pass them.
_FRAMES_TO_END_A_BATCH = 0.02
_TIME_TO_CLOSE = 0.04

# Outside Atari, a search has run out of states once nothing has changed for so many frames, and so many times as long
# as it took to find all that it has.
_LEAST_IDLE_FRAMES, _IDLE_FACTOR = 50_000, 3

_STATES_PROBED, _WAYS_PROBED = 400, 8


def names_a_policy(explorer: str) -> bool:
    """A folder, or what can only be a path."""
    if explorer in EXPLORERS or explorer in all_agents():
        return False
    return Path(explorer).is_dir() or (
        ":" not in explorer and Path(explorer).name != explorer and not explorer.endswith(".py")
    )


def resolve(settings: ExploreSettings, env_spec: EnvSpec) -> ExploreSettings:
    """Check the names in the settings, and put them in the form that is stored."""
    registry.find("selector", settings.selector, SELECTORS)
    resolved = {name: registry.absolute_reference(getattr(settings, name)) for name in ("selector", "explorer")}
    if names_a_policy(settings.explorer):
        resolved["explorer"] = str(Path(settings.explorer).resolve())
    else:
        registry.find("explorer", settings.explorer, {**EXPLORERS, **all_agents()})
    resolved["cells"] = catalogue.resolve_cells(settings.cells, env_spec)
    game = catalogue.domain_of(env_spec, resolved["cells"] == "domain")
    if game and (wanted := game.HEURISTICS.get(settings.method)):
        resolved["heuristics"] = f"+{wanted},{settings.heuristics}"  # Of two switches for one name, the later holds.
    return ExploreSettings.parse(settings.model_dump() | resolved)


def create_run(
    new: jobs.NewJob,
    env_spec: EnvSpec,
    settings: ExploreSettings,
    extra: dict[str, Any],
    known: Sequence[State] = (),
    files: Mapping[str, bytes] | None = None,
) -> None:
    """Store a run that has its first cell, and those on the ways to the `known` states. `extra` joins its settings."""
    directory = new.directory
    observer = new.observer
    refuse_existing(directory)
    with saving_crashes(env_spec, directory):
        archive, settings = first_archive(env_spec, settings, observer.warn, observer.count)
        if ram_map := catalogue.CellParams.of(archive.counters).ram_map:
            observer.say(f"The bytes of RAM: {ram_map.describe()}.")
        set_goals(archive, settings, new.limits, observer.warn)
        if known:
            search = LocalSearch(archive, restorable(env_spec, archive.counters), settings)
            search.start_from(known, partial(observer.count, unit="steps replayed"))
    with new.store("explore", env_spec.id, settings.model_dump() | {"env": env_spec.kwargs} | extra, {}) as connection:
        save_archive(connection, archive)
        for name, content in (files or {}).items():
            (directory / name).parent.mkdir(exist_ok=True)
            with replacing(directory / name) as draft:
                draft.write_bytes(content)


def restorable(env_spec: EnvSpec, counters: Counters) -> EnvSpec:
    """With the way back to a state that its checks found."""
    return with_first_state(env_spec.but(restoring=counters.restoring or "own", remakes=counters.remakes))


class ExploreJob(jobs.Job):
    def __init__(self, context: jobs.Context, make_learner: Callable[[], ExplorerLearner] | None = None) -> None:
        self._context = context
        env_spec = self._env_spec = with_first_state(EnvSpec.of_job(context.record))
        settings = ExploreSettings.of_stored(context.record.settings)
        with _garbage_collection_paused():
            archive = context.writer.transact(load_archive)
        self._standing = Standing(context, archive, settings)
        if context.given:  # Whoever gives a new limit wants more to be tried.
            archive.counters.changed_at = archive.counters.frames
        began = time.monotonic()
        simulator = catalogue.simulator_for(settings.cells, env_spec)
        self._opening_seconds = time.monotonic() - began
        budget = SnapshotBudget.of(env_spec, settings)
        if rebuilt := rebuild_snapshots(archive, settings, simulator, budget):
            context.observer.say(f"Rebuilt {rebuilt} damaged or outdated snapshots by replay.")
        archive.counters.overhead_frames += simulator.frames
        learner = self._learner = make_learner() if make_learner else None
        make_actor = learner.make_actor if learner else None
        build = partial(RolloutWorker, env_spec, settings, archive.counters.parts, make_actor)
        pool = context.enter_context(context.start_workers(build, settings.worker_timeout))
        branches = count_branches(archive, settings, simulator)
        with _garbage_collection_paused():
            self._search = ArchiveSearch(archive, env_spec, settings, pool, branches, budget, learner)

    def advance(self) -> None:
        most_frames = self._context.limits.get("frames", math.inf) * (1 + _FRAMES_TO_END_A_BATCH)
        with saving_crashes(self._env_spec, self._context.directory):
            self._search.advance(self._standing.note_gain, most_frames, self._seconds_left)

    def has_run_out(self) -> bool:
        counters = self._search.archive.counters
        idle_frames = counters.frames - counters.changed_at
        is_idle = idle_frames >= max(_LEAST_IDLE_FRAMES, _IDLE_FACTOR * counters.changed_at)
        return is_idle and self._env_spec.traits.is_user_code and not counters.batch_left

    def _seconds_left(self) -> float:
        """One rollout is always played, so that each start gets somewhere and knows how long a step takes."""
        if not self._search.steps:
            return math.inf
        if watchdog.should_stop():
            return 0
        return self._context.limits.get("seconds", math.inf) - self._context.seconds - self.closing_seconds()

    def closing_seconds(self) -> float:
        """For the replays of the records, which the next rollout may make longer."""
        search = self._search
        step = search.seconds / max(search.steps, 1)
        ends = {(record.segment, record.length) for record in search.archive.records.values()}
        steps = sum(length for _, length in ends) + search.settings.rollout_steps
        replays = len(ends) * self._opening_seconds + steps * step
        return max(replays - _TIME_TO_CLOSE * self._context.limits.get("seconds", math.inf), 0)

    def status(self) -> jobs.Status:
        return self._standing.status(self._learner.measures() if self._learner else {})

    def finish(self) -> None:
        if fault := replay_records(self._search.archive, self._env_spec):
            self.save()
            raise GoExploreError(fault)

    def save(self) -> None:
        counters = self._search.archive.counters
        pool = self._search.pool
        if self._learner:
            self.save_period = self._learner.save(counters.frames)
        counters.redone_rollouts += pool.redone
        pool.redone = 0
        self._standing.commit()


open_job = ExploreJob  # Every kind of job is opened by this name.


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Opening a large archive makes millions of lasting objects. Scanning them again and again doubles its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # With the next line, this files them as old without a scan.
        gc.unfreeze()
        if was_enabled:
            gc.enable()


def first_archive(
    env_spec: EnvSpec,
    settings: ExploreSettings,
    warn: Callable[[str], None],
    count: Callable[[int, int, str], None] = lambda *_: None,
    found: Examination | None = None,
) -> tuple[Archive, ExploreSettings]:
    """Once the environment has passed its checks. In the settings, its cells are settled."""
    archive = Archive()
    counters = archive.counters
    _, counters.overhead_frames = find_opening(env_spec)
    if settings.attributes and settings.cells not in ("auto", "state"):
        raise GoExploreError("The setting attributes is only for state cells.")
    if env_spec.traits.is_user_code:
        observes = settings.cells in catalogue.OBSERVING
        found = found or examine(env_spec, warn, returns=True, reads_observations=observes)
        env_spec = found.env_spec
        counters.restoring = env_spec.restoring
        counters.remakes = env_spec.remakes
        counters.parts = [part.model_dump() for part in found.parts if observes]
        counters.overhead_frames += found.frames
        if settings.cells in ("auto", "state"):
            settings, frames = _with_attributes(settings, env_spec, found.parts)
            counters.overhead_frames += frames
    simulator = catalogue.simulator_for(settings.cells, env_spec)
    if settings.cells == "downscale":
        counters.resolution = [settings.width, settings.height, settings.levels]
        if settings.uses("hidden_player"):
            counters.player_axes = [list(axis) for axis in find_hidden_player(simulator) or ()]
    if settings.cells == "ram":
        ram_map, spent = _probe(env_spec, settings, warn, count)
        counters.ram_map = ram_map.model_dump()
        counters.frames = spent.frames
        counters.overhead_frames += spent.overhead_frames
    cells = catalogue.make_cells(settings, catalogue.CellParams.of(counters), counters.parts, simulator)
    add_root(archive, simulator, cells, opening_steps(env_spec))
    counters.overhead_frames += simulator.frames
    if found and settings.cells != "observation":  # The checks have vouched for observations only.
        del simulator  # Some environments can be open only once.
        rebuild_snapshots(archive, settings, catalogue.simulator_for(settings.cells, env_spec), None)
    return archive, settings


def _probe(
    env_spec: EnvSpec, settings: ExploreSettings, warn: Callable[[str], None], count: Callable[[int, int, str], None]
) -> tuple[RamMap, Counters]:
    """A short search of screens gives the states in which the bytes of RAM cells are found. Also returns its frames."""
    for_screens = ExploreSettings.parse({"cells": "downscale", "seed": settings.seed})
    archive, _ = first_archive(env_spec, for_screens, warn)
    counters = archive.counters
    search = LocalSearch(archive, env_spec, for_screens)
    while counters.frames < settings.probe_frames:
        search.advance()
        count(counters.frames, settings.probe_frames, "frames, to find the game's bytes")
    simulator = make_simulator(env_spec, shows=True)
    states = spread([cell.state for cell in archive.cells.values()], _STATES_PROBED)
    replayed = [*spread(states, _WAYS_PROBED), max(states, key=lambda state: state.merit)]
    ways = (watch(simulator, state.actions()) for state in replayed)
    ram_map = map_ram(simulator, [state.snapshot for state in states], [state.score for state in states], ways)
    if ram_map is None or ram_map.axes[0].byte == ram_map.axes[1].byte:
        raise GoExploreError(
            f"No bytes of {env_spec.short_name}'s RAM follow the joystick both across and down. Use --cells downscale."
        )
    counters.frames += simulator.frames
    return in_pixels(ram_map), counters


def _with_attributes(
    settings: ExploreSettings, env_spec: EnvSpec, parts: Sequence[Part]
) -> tuple[ExploreSettings, int]:
    """`auto` means state cells if different places look alike, but not by the paper's method. Also returns frames."""
    names = settings.attributes.replace(",", " ").split()
    frames = 0
    if names:
        env = GymSimulator(env_spec).env
        for name in (name for name in names if not hasattr(env, name.partition(".")[0])):
            raise GoExploreError(f"The environment has no attribute {name!r}.{registry.suggestion(name, vars(env))}")
    elif settings.cells == "state" or settings.method != "paper":
        found, are_needed, frames = find_attributes(env_spec, parts)
        names = found if are_needed or settings.cells == "state" else []
    kind = "state" if names or settings.cells == "state" else "observation"
    return settings.model_copy(update={"cells": kind, "attributes": ",".join(names)}), frames
