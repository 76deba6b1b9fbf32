"""The workers' half of the search: return to a state, explore from it, and report the cells on the way."""

import math
import time
import zlib
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from enum import IntEnum
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from archive.memory import Plan
from archive.trajectories import Action, Actions, as_actions
from goexplore import registry
from goexplore.cells import catalogue
from goexplore.cells.base import DYING, Cells, Description, after, cell_at
from goexplore.cells.catalogue import CellParams
from goexplore.cells.downscale import BOXES_THAT_MAY_DIFFER, boxes_changed
from goexplore.cells.ram import Axes, Ends, compare_ends, find_axes
from goexplore.envs.generators import with_own_globals
from goexplore.envs.spec import EnvSpec
from goexplore.errors import after_actions
from goexplore.search.explorers import EXPLORERS, ExplorerActor
from goexplore.search.guides import Guide, Waypoint, follow
from goexplore.search.snapshots import SnapshotTaker, Start
from goexplore.settings import ExploreSettings

LONGEST_TRANSITION = 2  # steps. A game that flickers for longer must still have cells.

_FIRST_PATIENCE, _LATER_PATIENCE = 200, 400  # steps that get an attempt at a route no further
_MOST_PATIENCE = 8000
_STEP_COST_ON_A_ROUTE = 0.3
_SHORT_SHARE = 1 / 3  # of a rollout's steps. What holds up a game is a precise move, which needs many short tries.
_OUTLIVING_EVERY = 4  # of those that may play past a death have all their steps, as dying takes most of a third
_NOWHERE = Description(b"", None, "", None)


class Stream(IntEnum):
    SELECTING = 0
    EXPLORING = 1
    TUNING = 2


def generator(seed: int, stream: Stream, *counts: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *counts)))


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
    cell_params: CellParams = CellParams(None, None, ())
    params: Any = None  # for an agent's actor
    plan: Plan = Plan()
    features: str | None = None  # of the last cell on the way to its start


class Visit(NamedTuple):
    """A rollout's best arrival in a cell. Steps and points count from the rollout's start."""

    step: int
    points: float
    gain: float
    cell: Description
    snapshot: bytes
    lives: int = 0
    detail: bytes = b""  # what tells it from other states of that cell, if the rollout refines


class RolloutResult(NamedTuple):
    actions: Actions
    visits: list[Visit]  # in order of step
    deaths: list[int]  # the steps at which a life was lost, or the episode ended
    peak: tuple[float, int]  # the most points, and the first step with them
    final_points: float | None  # only if the episode ended
    screens: list[bytes]  # compressed, for re-tuning
    frames: int
    ends: Ends | None = None  # the evidence for a room byte
    rollout: Any = None  # for the learner, if an agent's actor chose the actions
    rebuilt_start: bytes = b""  # the snapshot that the request lacked
    overhead_frames: int = 0  # that rebuilding it took
    has_lost: bool = False  # one of its deaths was neither a time limit nor a win
    last: Visit | None = None  # its last state, if its actions were given or the plan "sees_ends". It may be no cell.
    seconds: float = 0  # that its actions took


class RolloutWorker:
    """Lives in a worker. What it finds does not depend on what it did before."""

    def __init__(
        self,
        env_spec: EnvSpec,
        settings: ExploreSettings,
        parts: list[dict[str, Any]],
        make_actor: Callable[[], ExplorerActor] | None = None,
    ) -> None:
        self._settings, self._parts = settings, parts
        self.simulator = catalogue.simulator_for(settings.cells, env_spec)
        self._snapshots = SnapshotTaker(self.simulator, settings)
        self._actor = make_actor() if make_actor else None
        self._cells: dict[CellParams, Cells] = {}

    def explore(self, request: RolloutRequest) -> RolloutResult:
        simulator, plan = self.simulator, request.plan
        is_stuck = plan.get("refines") and not (request.past_deaths and request.number % _OUTLIVING_EVERY == 0)
        share = _SHORT_SHARE if (is_stuck and simulator.env_spec.is_atari) or plan.get("is_short") else 1
        steps = plan.get("steps") or math.ceil(self._settings.rollout_steps * share)
        settings = self._settings_for(steps)
        frames_before = simulator.frames
        rebuilt_start, overhead_frames = self._snapshots.go_to(request.start)
        rng = generator(settings.seed, Stream.EXPLORING, request.number)
        sampled_steps = self._sampled_steps(rng)
        if "actions" in plan:
            result = self._play(request, plan["actions"], rng)
        else:
            route = self._follow(request, rebuilt_start or request.start.snapshot, rng) if "route" in plan else ()
            chosen = chain(plan.get("opening", route), islice(self._actions(request, settings, rng), steps))
            result = self._play(request, chosen, rng, sampled_steps, self._actor)
        frames = simulator.frames - frames_before - overhead_frames
        return result._replace(frames=frames, rebuilt_start=rebuilt_start, overhead_frames=overhead_frames)

    def _settings_for(self, steps: int) -> ExploreSettings:
        settings = self._settings
        return settings if steps == settings.rollout_steps else settings.model_copy(update={"rollout_steps": steps})

    def expand(self, request: RolloutRequest) -> list[RolloutResult]:
        simulator, frames_before = self.simulator, self.simulator.frames
        rebuilt_start, overhead_frames = self._snapshots.go_to(request.start, defers_all=True)
        results: list[RolloutResult] = []
        for action in list(filter(simulator.allows, range(simulator.controls.size))):
            if results:
                simulator.restore(rebuilt_start or request.start.snapshot)
            results.append(self._play(request, [action], None))
        frames = simulator.frames - frames_before - overhead_frames
        results[0] = results[0]._replace(frames=frames, rebuilt_start=rebuilt_start, overhead_frames=overhead_frames)
        return results

    def _follow(self, request: RolloutRequest, start: bytes, rng: np.random.Generator) -> Actions:
        """As far along the route as a short search gets. The simulator is left at the start."""
        simulator, cells = self.simulator, self._cells_for(request)
        guide = Guide([Waypoint(*each) for each in request.plan["route"]], progress=request.plan["progress"])
        steps = _FIRST_PATIENCE if request.plan["attempt"] == 1 else _LATER_PATIENCE
        if "tours" in request.plan:  # it cannot go on without this leg, so each attempt is more patient
            steps = min(_LATER_PATIENCE * request.plan["attempt"] ** 2, _MOST_PATIENCE)
        patience = steps * simulator.env_spec.frames_a_step
        began = advanced = simulator.frames
        for follower in follow(
            simulator, cells, guide, start, rng, 1 if request.plan.get("hurries") else _STEP_COST_ON_A_ROUTE
        ):
            advanced = advanced if follower.stalled else simulator.frames
            if simulator.frames > min(advanced + patience, began + 3 * patience):
                break
        simulator.restore(start)
        return follower.best.actions()

    def _play(
        self,
        request: RolloutRequest,
        chosen: Iterable[Action],
        rng: Any,
        sampled_steps: Container[int] = (),
        actor: ExplorerActor | None = None,
    ) -> RolloutResult:
        simulator, settings, cells = self.simulator, self._settings, self._cells_for(request)
        resolution = request.cell_params.resolution
        refine = getattr(cells, "refine", None) if request.plan.get("refines") else None
        screener = Screener(self._describe(cells)) if settings.novel_only and resolution else None
        actions: list[Action] = []
        arrivals: dict[Hashable, Visit] = {}
        deaths, screens, rams, first_atoms = [], [], [], 0
        points = gain = 0.0
        peak, lives, done, has_lost = (0.0, 0), simulator.lives, False, False
        began = time.perf_counter()
        with after_actions(lambda: actions):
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
                if actor:
                    actor.note(reward, identity, simulator.has_terminated if done else stops)
                if has_died:
                    deaths.append(step)
                    has_lost |= not done or (simulator.has_terminated and reward <= 0)
                    if stops:
                        break
                elif identity is not None:
                    which = identity, refine(simulator) if refine else b""
                    if which not in arrivals or points > arrivals[which].points:
                        cell = cells.describe(identity, simulator)
                        if screener is None or screener.admits(cell):
                            captured = self._snapshots.capture(identity, points, actions)
                            arrivals[which] = Visit(step, points, gain, cell, captured, lives, which[1])
                # The start itself is often between two rooms.
                if step >= LONGEST_TRANSITION and settings.find_rooms and resolution:
                    first_atoms = first_atoms or self._describe(cells).atoms
                    rams.append(simulator.ram)
                if step in sampled_steps:
                    screens.append(zlib.compress(simulator.grey.data, 3))
            last = self._last_state(request, cells, done)

        visits = sorted(arrivals.values(), key=lambda visit: visit.step)
        visits = [visit._replace(snapshot=simulator.pack(visit.snapshot)) for visit in visits]  # type: ignore[arg-type]
        return RolloutResult(
            *(as_actions(actions), visits, deaths, peak, points if done else None, screens, 0),
            ends=compare_ends(first_atoms, self._describe(cells).atoms, rams) if rams and not deaths else None,
            rollout=actor and actor.rollout(),
            has_lost=has_lost,
            last=last and Visit(len(actions), points, gain, *last),
            seconds=time.perf_counter() - began,
        )

    def _last_state(self, request: RolloutRequest, cells: Cells, is_over: bool) -> tuple[Description, bytes] | None:
        """A goal may be met only as the episode ends. Given actions may be gone on from."""
        if not is_over:
            return (_NOWHERE, self.simulator.snapshot()) if "actions" in request.plan else None
        cell = cell_at(self.simulator, cells) if request.plan.get("sees_ends") else None
        return (cell, b"") if cell else None

    def rekey(self, snapshots: list[bytes], cell_params: CellParams) -> tuple[list[bytes], int]:
        """Each snapshot's key under new parameters, and the frames that drawing their screens took."""
        simulator, cells = self.simulator, self._cells_at(cell_params)
        frames_before = simulator.frames
        keys = []
        for snapshot in snapshots:
            simulator.restore(snapshot)
            keys.append(self._describe(cells).key)
        return keys, simulator.frames - frames_before

    def probe(self, snapshots: list[bytes]) -> tuple[Axes | None, int]:
        """Where RAM holds the player's position in these states, and the frames that finding out took."""
        frames_before = self.simulator.frames
        return find_axes(self.simulator, snapshots), self.simulator.frames - frames_before

    def _actions(
        self, request: RolloutRequest, settings: ExploreSettings, rng: np.random.Generator
    ) -> Iterator[Action]:
        simulator = self.simulator
        if self._actor:
            return self._actor.actions(request.params, simulator, settings, rng)
        choose = partial(registry.find("explorer", settings.explorer, EXPLORERS), simulator, settings, rng)
        is_own = settings.explorer in EXPLORERS or simulator.env_spec.is_atari
        chosen = choose() if is_own else with_own_globals(choose, settings.seed, request.number)
        return (action if isinstance(action, tuple) else int(action) for action in chosen)

    def _sampled_steps(self, rng: np.random.Generator) -> set[int]:
        if self._settings.cells != "downscale" or not self._settings.retune:
            return set()
        draws = rng.random(self._settings.rollout_steps)
        return set((np.flatnonzero(draws < self._settings.sample_rate) + 1).tolist())

    def _describe(self, cells: Cells) -> Description:
        """Only for downscaled cells, where every state has one."""
        return cells.describe(cells.identify(self.simulator), self.simulator)

    def _cells_for(self, request: RolloutRequest) -> Cells:
        return after(self._cells_at(request.cell_params), request.features)

    def _cells_at(self, cell_params: CellParams) -> Cells:
        if cell_params not in self._cells:
            self._cells[cell_params] = catalogue.make_cells(self._settings, cell_params, self._parts, self.simulator)
        return self._cells[cell_params]
