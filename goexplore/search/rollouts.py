"""The workers' half of the search: return to a state, explore from it, and report the cells on the way."""

import zlib
from collections.abc import Callable, Hashable, Iterator
from enum import IntEnum
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from archive.trajectories import Action, Actions, as_actions
from goexplore import registry
from goexplore.cells import catalogue
from goexplore.cells.base import DYING, Cells, Description
from goexplore.cells.catalogue import CellParams
from goexplore.cells.downscale import BOXES_THAT_MAY_DIFFER, boxes_changed
from goexplore.cells.ram import Axes, Ends, Look, compare_ends, find_axes
from goexplore.envs.generators import with_own_globals
from goexplore.envs.spec import Recipe
from goexplore.search.explorers import EXPLORERS, ExplorerActor
from goexplore.search.snapshots import SnapshotTaker, Start
from goexplore.settings import ExploreSettings

LONGEST_TRANSITION = 2  # steps. A game that flickers for longer must still have cells.


class Stream(IntEnum):
    SELECTING = 0
    EXPLORING = 1
    TUNING = 2


def generator(seed: int, stream: Stream, count: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, count)))


class Screener:
    def __init__(self, start: Description) -> None:
        self._last = start
        self._cuts_in_a_row = 0
        self._shown = 0  # atoms, since the last reward

    def rewarded(self) -> None:
        self._shown = 0

    def admits(self, screen: Description) -> bool:
        """Between two rooms the screen may be blank, or lag behind RAM. That would look like an area of its own."""
        last, self._last = self._last, screen
        is_cut = screen.area != last.area or boxes_changed(screen.atoms, last.atoms) > BOXES_THAT_MAY_DIFFER
        self._cuts_in_a_row = self._cuts_in_a_row + 1 if is_cut else 0
        if 0 < self._cuts_in_a_row <= LONGEST_TRANSITION or not screen.atoms & ~self._shown:
            return False
        self._shown |= screen.atoms
        return True


class RolloutRequest(NamedTuple):
    number: int
    start: Start
    past_deaths: bool
    cell_params: CellParams
    params: Any = None  # for an agent's actor


class Visit(NamedTuple):
    """A rollout's best arrival in a cell. Steps and points count from the rollout's start."""

    step: int
    points: float
    gain: float
    cell: Description
    snapshot: bytes


class RolloutResult(NamedTuple):
    actions: Actions
    visits: list[Visit]  # in order of step
    deaths: list[int]  # the steps at which a life was lost
    peak: tuple[float, int]  # the most points, and the first step with them
    final_points: float | None  # only if the episode ended
    screens: list[bytes]  # compressed, for re-tuning
    frames: int
    ends: Ends | None = None  # while a room byte is looked for
    rollout: Any = None  # that actor's
    rebuilt_start: bytes = b""  # the snapshot that the request lacked
    overhead_frames: int = 0  # that rebuilding it took


class RolloutWorker:
    """Lives in a worker. What it finds does not depend on what it did before."""

    def __init__(
        self,
        recipe: Recipe,
        settings: ExploreSettings,
        parts: list[dict[str, Any]],
        make_actor: Callable[[], ExplorerActor] | None = None,
    ) -> None:
        self._settings, self._parts = settings, parts
        self._simulator = catalogue.simulator_for(settings.cells, recipe)
        self._snapshots = SnapshotTaker(self._simulator, settings)
        self._actor = make_actor() if make_actor else None
        self._cells: dict[CellParams, Cells] = {}

    def explore(self, request: RolloutRequest) -> RolloutResult:
        simulator, settings, cells = self._simulator, self._settings, self._cells_at(request.cell_params)
        frames_before = simulator.frames
        rebuilt_start, overhead_frames = self._snapshots.go_to(request.start)
        seeks_room_byte = (
            settings.find_rooms and request.cell_params.resolution and request.cell_params.room_byte is None
        )
        first_look = None
        rng = generator(settings.seed, Stream.EXPLORING, request.number)
        sampled_steps = self._sampled_steps(rng)

        actions: list[Action] = []
        arrivals: dict[Hashable, tuple[int, float, float, Description, Any]] = {}
        deaths, screens = [], []
        points = gain = 0.0
        peak, final_points = (0.0, 0), None
        screener = Screener(self._describe(cells)) if settings.novel_only and request.cell_params.resolution else None
        lives = simulator.lives
        chosen = islice(self._actions(request, rng), settings.rollout_steps)
        for step, action in enumerate(chosen, start=1):
            actions.append(simulator.allowed(action, rng))
            reward, done = simulator.step(actions[-1])
            if reward:
                points += reward
                if screener:
                    screener.rewarded()
                gain += max(reward, 0)
                if points > peak[0]:
                    peak = points, step
            lives_before, lives = lives, simulator.lives
            identity = None if done else cells.identify(simulator)
            has_died = done or identity is DYING or lives < lives_before
            stops = done or (has_died and not request.past_deaths)
            if self._actor:
                self._actor.note(reward, identity, simulator.has_terminated if done else stops)
            if has_died:
                deaths.append(step)
                if stops:
                    final_points = points if done else None
                    break
            elif identity is not None and (identity not in arrivals or points > arrivals[identity][1]):
                cell = cells.describe(identity, simulator)
                if screener is None or screener.admits(cell):
                    arrivals[identity] = step, points, gain, cell, self._snapshots.capture(identity, points, actions)
            if seeks_room_byte and step == LONGEST_TRANSITION:  # the start itself is often between two rooms
                first_look = self._look(cells)
            if step in sampled_steps:
                screens.append(zlib.compress(simulator.grey.data, 3))

        visits = [Visit(*arrival[:4], simulator.pack(arrival[4])) for arrival in arrivals.values()]
        visits.sort(key=lambda visit: visit.step)
        frames = simulator.frames - frames_before - overhead_frames
        ends = None if first_look is None or deaths else compare_ends(first_look, self._look(cells))
        rollout = self._actor and self._actor.rollout()
        found = as_actions(actions), visits, deaths, peak, final_points, screens
        return RolloutResult(*found, frames, ends, rollout, rebuilt_start, overhead_frames)

    def rekey(self, snapshots: list[bytes], cell_params: CellParams) -> tuple[list[bytes], int]:
        """Each snapshot's key under new parameters, and the frames that drawing their screens took."""
        simulator, cells = self._simulator, self._cells_at(cell_params)
        frames_before = simulator.frames
        keys = []
        for snapshot in snapshots:
            simulator.restore(snapshot)
            keys.append(self._describe(cells).key)
        return keys, simulator.frames - frames_before

    def probe(self, snapshots: list[bytes]) -> tuple[Axes | None, int]:
        """Where RAM holds the player's position in these states, and the frames that finding out took."""
        frames_before = self._simulator.frames
        return find_axes(self._simulator, snapshots), self._simulator.frames - frames_before

    def _actions(self, request: RolloutRequest, rng: np.random.Generator) -> Iterator[Action]:
        simulator, settings = self._simulator, self._settings
        if self._actor:
            return self._actor.actions(request.params, simulator, rng)
        choose = partial(registry.find("explorer", settings.explorer, EXPLORERS), simulator, settings, rng)
        is_own = settings.explorer in EXPLORERS or simulator.recipe.is_atari
        chosen = choose() if is_own else with_own_globals(choose, settings.seed, request.number)
        return (action if isinstance(action, tuple) else int(action) for action in chosen)

    def _sampled_steps(self, rng: np.random.Generator) -> set[int]:
        if self._settings.cells != "downscale" or not self._settings.retune:
            return set()
        draws = rng.random(self._settings.rollout_steps)
        return set((np.flatnonzero(draws < self._settings.sample_rate) + 1).tolist())

    def _look(self, cells: Cells) -> Look:
        return Look(self._describe(cells).atoms, self._simulator.ram)

    def _describe(self, cells: Cells) -> Description:
        """Only for downscaled cells, where every state has one."""
        return cells.describe(cells.identify(self._simulator), self._simulator)

    def _cells_at(self, cell_params: CellParams) -> Cells:
        if cell_params not in self._cells:
            self._cells[cell_params] = catalogue.make_cells(self._settings, cell_params, self._parts, self._simulator)
        return self._cells[cell_params]
