"""The workers' half of the search: return to a state, explore from it, and report the cells on the way."""

import zlib
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from archive.actions import Action, Actions, as_actions
from goexplore import names
from goexplore.cells import catalogue
from goexplore.cells.base import DYING, Cells, Description
from goexplore.cells.catalogue import Lens
from goexplore.cells.rooms import Ends, Look, compare_ends
from goexplore.cells.steering import Axes, find_axes
from goexplore.envs.atari import Atari
from goexplore.envs.recipes import Recipe
from goexplore.envs.simulator import Simulator
from goexplore.search.explorers import EXPLORERS, Pilot
from goexplore.search.randomness import Stream, generator
from goexplore.search.screening import LONGEST_TRANSITION, Screener
from goexplore.settings import ExploreSettings


class Order(NamedTuple):
    number: int
    snapshot: bytes
    past_deaths: bool
    lens: Lens
    briefing: Any = None  # for a pilot


class Visit(NamedTuple):
    """A rollout's best arrival in a cell. Steps and points count from the rollout's start."""

    step: int
    points: float
    gain: float
    cell: Description
    snapshot: bytes


class Outcome(NamedTuple):
    actions: Actions
    visits: list[Visit]  # in order of step
    deaths: list[int]  # the steps at which a life was lost
    peak: tuple[float, int]  # the most points, and the first step with them
    final_points: float | None  # only if the episode ended
    screens: list[bytes]  # compressed, for re-tuning
    frames: int
    ends: Ends | None = None  # while a room byte is looked for
    diary: Any = None  # a pilot's


class Scout:
    """Lives in a worker. Nothing that it returns depends on what it did before."""

    def __init__(
        self,
        recipe: Recipe,
        settings: ExploreSettings,
        parts: list[dict[str, Any]],
        make_pilot: Callable[[], Pilot] | None = None,
    ) -> None:
        self._env, self._settings, self._parts = recipe.id, settings, parts
        self._simulator: Simulator = catalogue.simulator_for(settings.cells, recipe)
        self._pilot = make_pilot() if make_pilot else None
        self._cells: dict[Lens, Cells] = {}

    def explore(self, order: Order) -> Outcome:
        simulator, settings, cells = self._simulator, self._settings, self._cells_at(order.lens)
        frames_before = simulator.frames
        simulator.restore(order.snapshot)
        seeks_room_byte = settings.find_rooms and order.lens.resolution and order.lens.room_byte is None
        first_look = None
        rng = generator(settings.seed, Stream.EXPLORING, order.number)
        sampled_steps = self._sampled_steps(rng)

        actions: list[Action] = []
        arrivals: dict[Hashable, tuple[int, float, float, Description, Any]] = {}
        deaths, screens = [], []
        points = gain = 0.0
        peak, final_points = (0.0, 0), None
        screener = Screener(self._describe(cells)) if settings.novel_only and order.lens.resolution else None
        lives = simulator.lives
        chosen = islice(self._actions(order, rng), settings.rollout_steps)
        for step, action in enumerate(chosen, start=1):
            reward, ended = simulator.step(action)
            actions.append(action)
            if reward:
                points += reward
                if screener:
                    screener.rewarded()
                gain += max(reward, 0)
                if points > peak[0]:
                    peak = points, step
            lives_before, lives = lives, simulator.lives
            identity = None if ended else cells.identify(simulator)
            has_died = ended or identity is DYING or lives < lives_before
            stops = ended or (has_died and not order.past_deaths)
            if self._pilot:
                self._pilot.note(reward, identity, simulator.has_terminated if ended else stops)
            if has_died:
                deaths.append(step)
                if stops:
                    final_points = points if ended else None
                    break
            elif identity is not None and (identity not in arrivals or points > arrivals[identity][1]):
                cell = cells.describe(identity, simulator)
                if screener is None or screener.admits(cell):
                    arrivals[identity] = step, points, gain, cell, simulator.capture()
            if seeks_room_byte and step == LONGEST_TRANSITION:  # the start itself is often between two rooms
                first_look = self._look(cells)
            if step in sampled_steps:
                screens.append(zlib.compress(simulator.grey.data, 3))

        visits = [Visit(*arrival[:4], simulator.pack(arrival[4])) for arrival in arrivals.values()]
        visits.sort(key=lambda visit: visit.step)
        frames = simulator.frames - frames_before
        ends = None if first_look is None or deaths else compare_ends(first_look, self._look(cells))
        diary = self._pilot and self._pilot.diary()
        return Outcome(as_actions(actions), visits, deaths, peak, final_points, screens, frames, ends, diary)

    def rekey(self, snapshots: list[bytes], lens: Lens) -> tuple[list[bytes], int]:
        """Each snapshot's key through a new lens, and the frames that drawing their screens took."""
        simulator, cells = self._simulator, self._cells_at(lens)
        frames_before = simulator.frames
        keys = []
        for snapshot in snapshots:
            simulator.restore(snapshot)
            keys.append(self._describe(cells).key)
        return keys, simulator.frames - frames_before

    def probe(self, snapshots: list[bytes]) -> tuple[Axes | None, int]:
        """Where RAM holds the player's position in these states, and the frames that finding out took."""
        assert isinstance(self._simulator, Atari)
        frames_before = self._simulator.frames
        return find_axes(self._simulator, snapshots), self._simulator.frames - frames_before

    def _actions(self, order: Order, rng: np.random.Generator) -> Iterator[Action]:
        if self._pilot:
            return self._pilot.actions(order.briefing, self._simulator, rng)
        chosen = names.find("explorer", self._settings.explorer, EXPLORERS)(self._simulator, self._settings, rng)
        return (action if isinstance(action, tuple) else int(action) for action in chosen)

    def _sampled_steps(self, rng: np.random.Generator) -> set[int]:
        if self._settings.cells != "downscale" or not self._settings.retune:
            return set()
        draws = rng.random(self._settings.rollout_steps)
        return set((np.flatnonzero(draws < self._settings.sample_rate) + 1).tolist())

    def _look(self, cells: Cells) -> Look:
        return Look(self._describe(cells).details, self._simulator.ram)

    def _describe(self, cells: Cells) -> Description:
        """Only for downscaled cells, where every state has one."""
        return cells.describe(cells.identify(self._simulator), self._simulator)

    def _cells_at(self, lens: Lens) -> Cells:
        if lens not in self._cells:
            self._cells[lens] = catalogue.make_cells(self._settings, self._env, lens, self._parts, self._simulator)
        return self._cells[lens]
