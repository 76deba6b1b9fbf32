"""The workers' half of the search: return to a state, explore from it, and report the cells on the way."""

import math
import time
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, lru_cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple, cast

import numpy as np

from archive.memory import RolloutPlan
from archive.trajectories import Action, Actions, as_actions
from goexplore import registry
from goexplore.cells import catalogue
from goexplore.cells.base import DYING, Cells, CellsWithAtoms, Description, after, cell_at, read_features
from goexplore.cells.catalogue import CellParams
from goexplore.cells.downscale import is_another_scene, screen_at
from goexplore.cells.ram import find_axes
from goexplore.cells.ram_map import Axes
from goexplore.envs.generators import with_own_globals
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import after_actions
from goexplore.search.explorers import EXPLORERS, ExplorerActor
from goexplore.search.guides import Guide, GuideStep, follow
from goexplore.search.novelty import LONGEST_TRANSITION, Screener
from goexplore.search.snapshots import RolloutStart, SnapshotTaker
from goexplore.settings import ExploreSettings

SAMPLE_RATE = 0.01  # The paper keeps this share of the screens for re-tuning.

_STEP_COST_ON_A_ROUTE = 0.3  # Unless time is short, arriving at all matters more than arriving soon.
_LONGEST_ATTEMPT = 3  # times its patience
_NOWHERE = Description(b"", None, "", None)


class Stream(IntEnum):
    SELECTING = 0
    EXPLORING = 1
    TUNING = 2


def generator(seed: int, stream: Stream, *counts: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *counts)))


def short_rollout(settings: ExploreSettings) -> int:
    """The steps of a rollout of which only the first moves matter."""
    return math.ceil(settings.rollout_steps / 3)


class RolloutRequest(NamedTuple):
    number: int
    start: RolloutStart
    features: str | None  # of the last cell on the way to the start
    plan: RolloutPlan
    past_deaths: bool
    sees_ends: bool  # A goal may be met in an episode's last state.
    cell_params: CellParams
    actor_params: Any = None


class RolloutVisit(NamedTuple):
    """A state that a rollout has passed. Steps and points count from the rollout's start."""

    step: int = 0
    points: float = 0.0
    gain: float = 0.0
    cell: Description = _NOWHERE
    snapshot: bytes = b""
    lives: int = 0
    detail: bytes = b""  # If the rollout refines, this tells it from other states of that cell.
    atoms: tuple[str, ...] = ()  # They are named only where the search follows rare ones.


_START = RolloutVisit()


def follows_atoms(env_spec: EnvSpec, settings: ExploreSettings) -> bool:
    return env_spec.returns_by_replay and settings.cells in catalogue.OBSERVING and settings.uses("rare_atoms")


@lru_cache(maxsize=50_000)
def _name_of(atom: Hashable) -> str:
    """It is short, and the same in every process."""
    return f"{catalogue.cell_number(atom):x}"


@dataclass
class RolloutResult:
    actions: Actions = b""
    visits: list[RolloutVisit] = field(default_factory=list)  # The best arrival in each cell, in the order of steps.
    deaths: list[int] = field(default_factory=list)  # The steps at which a life was lost, or the episode ended.
    peak: RolloutVisit = _START  # The first state with the most points.
    end: RolloutVisit = _START  # It has a snapshot if the actions were given, and a cell if the request `sees_ends`.
    is_over: bool = False
    has_lost: bool = False  # One of its deaths was neither a time limit nor a win.
    has_arrived: bool = False  # The worker's `has_arrived` has ended it.
    screens: list[bytes] = field(default_factory=list)  # They are compressed, and sampled for re-tuning.
    rams: list[bytes] = field(default_factory=list)  # Those of its steps are the evidence for a room byte.
    changes_scene: bool = False  # between the first of those steps and the last
    experience: Any = None  # An agent's actor has this for its learner.
    seconds: float = 0

    def visits_alive(self) -> list[RolloutVisit]:
        """Those before the first death."""
        return [visit for visit in self.visits if not self.deaths or visit.step < self.deaths[0]]


class RolloutReport(NamedTuple):
    results: list[RolloutResult]  # An expansion has one for each action, and any other rollout just one.
    frames: int
    rebuilt_start: bytes = b""  # The snapshot that the request lacked.
    overhead_frames: int = 0  # Rebuilding it took these.


class RolloutWorker:
    """It lives in a worker. What it finds does not depend on what it did before."""

    def __init__(
        self,
        env_spec: EnvSpec,
        settings: ExploreSettings,
        parts: list[dict[str, Any]],
        make_actor: Callable[[], ExplorerActor] | None = None,
        has_arrived: Callable[[Simulator], bool] | None = None,
    ) -> None:
        self.settings = settings
        self.simulator = catalogue.simulator_for(settings.cells, env_spec)
        self.snapshots = SnapshotTaker(self.simulator, settings)
        self.has_arrived = has_arrived
        self._actor = make_actor() if make_actor else None
        self._cells_for = cache(partial(catalogue.make_cells, settings, parts=parts, simulator=self.simulator))

    def run(self, request: RolloutRequest) -> RolloutReport:
        frames_before = self.simulator.frames
        expands = "expands" in request.plan
        rebuilt, overhead_frames = self.snapshots.go_to(request.start, defers_all=expands)
        start = rebuilt or request.start.snapshot
        results = self._expand(request, start) if expands else [self._explore(request, start)]
        frames = self.simulator.frames - frames_before - overhead_frames
        return RolloutReport(results, frames, rebuilt, overhead_frames)

    def rekey(self, snapshots: list[bytes], cell_params: CellParams) -> tuple[list[bytes], int]:
        """Each snapshot's key under new parameters, and the frames that drawing their screens took."""
        frames_before = self.simulator.frames
        keys = []
        for snapshot in snapshots:
            self.simulator.restore(snapshot)
            keys.append(screen_at(self.simulator, self.cells(cell_params)).key)
        return keys, self.simulator.frames - frames_before

    def probe(self, snapshots: list[bytes]) -> tuple[Axes | None, int]:
        """Where RAM holds the player's position in these states, and the frames that finding out took."""
        frames_before = self.simulator.frames
        return find_axes(self.simulator, snapshots), self.simulator.frames - frames_before

    def cells(self, params: CellParams, features: str | None = None) -> Cells:
        """For one way on from a cell with these features."""
        return after(self._cells_for(params), features)

    def _expand(self, request: RolloutRequest, start: bytes) -> list[RolloutResult]:
        simulator = self.simulator
        results: list[RolloutResult] = []
        for action in list(filter(simulator.allows, range(simulator.controls.size))):
            if results:
                simulator.restore(start)
            results.append(_Recorder(self, request).play([action]))
        return results

    def _explore(self, request: RolloutRequest, start: bytes) -> RolloutResult:
        plan = request.plan
        rng = generator(self.settings.seed, Stream.EXPLORING, request.number)
        recorder = _Recorder(self, request, None if "actions" in plan else self._actor)
        chosen: Iterable[Action]
        if "actions" in plan:
            chosen = plan["actions"]
        else:
            if self.settings.retune and request.cell_params.resolution:
                recorder.sample_screens(rng)
            opening = self._follow(request, start, rng) if "route" in plan else plan.get("opening", ())
            chosen = chain(opening, self._explorers_actions(request, rng))
        return recorder.play(self.simulator.allowed(action, rng) for action in chosen)

    def _follow(self, request: RolloutRequest, start: bytes, rng: np.random.Generator) -> Actions:
        """As far along the route as a short search gets. The simulator is left at the start."""
        simulator = self.simulator
        plan = request.plan
        cells = self.cells(request.cell_params, request.features)
        progress = read_features(request.features).get("progress", 0)
        guide = Guide([GuideStep(*each) for each in plan["route"]], progress=progress)
        patience = plan["patience"] * simulator.env_spec.traits.frames_a_step
        began = advanced = simulator.frames
        for search in follow(simulator, cells, guide, start, rng, 1 if plan["hurries"] else _STEP_COST_ON_A_ROUTE):
            if not search.stalled:
                advanced = simulator.frames
            if simulator.frames > min(advanced + patience, began + _LONGEST_ATTEMPT * patience):
                break
        simulator.restore(start)
        return search.best.actions()

    def _explorers_actions(self, request: RolloutRequest, rng: np.random.Generator) -> Iterator[Action]:
        simulator = self.simulator
        settings = self.settings
        if "steps" in request.plan:
            settings = settings.model_copy(update={"rollout_steps": request.plan["steps"]})
        if self._actor:
            return islice(self._actor.actions(request.actor_params, simulator, settings, rng), settings.rollout_steps)
        choose = partial(registry.find("explorer", settings.explorer, EXPLORERS), simulator, settings, rng)
        # A user's explorer and a user's environment must not draw from the same global generators.
        may_clash = settings.explorer not in EXPLORERS and simulator.env_spec.traits.is_user_code
        chosen = with_own_globals(choose, settings.seed, request.number) if may_clash else choose()
        return (each if isinstance(each, tuple) else int(each) for each in islice(chosen, settings.rollout_steps))


class _Recorder:
    """It plays the actions of one rollout, and notes what they lead to."""

    def __init__(self, worker: RolloutWorker, request: RolloutRequest, actor: ExplorerActor | None = None) -> None:
        self._worker = worker
        self._request = request
        self._actor = actor
        self._simulator = worker.simulator
        self._cells = worker.cells(request.cell_params, request.features)
        self._refine = getattr(self._cells, "refine", None) if "refines" in request.plan else None
        self._follows_atoms = follows_atoms(worker.simulator.env_spec, worker.settings)
        self._result = RolloutResult()
        self._actions: list[Action] = []
        self._arrivals: dict[Hashable, RolloutVisit] = {}
        self._points = self._gain = 0.0
        self._lives = self._simulator.lives

        has_screens = request.cell_params.resolution is not None
        self._screener = None
        if has_screens and worker.settings.uses("atoms"):
            self._screener = Screener(screen_at(self._simulator, self._cells))
        self._watches_ram = has_screens and worker.settings.uses("room_byte")
        self._first_atoms = 0  # of the screen at the first of the result's `rams`
        self._sampled_steps: set[int] = set()

    def sample_screens(self, rng: np.random.Generator) -> None:
        draws = rng.random(self._worker.settings.rollout_steps)
        self._sampled_steps = set(np.flatnonzero(draws < SAMPLE_RATE) + 1)

    def play(self, chosen: Iterable[Action]) -> RolloutResult:
        simulator = self._simulator
        result = self._result
        began = time.perf_counter()
        with after_actions(lambda: self._actions):
            for action in chosen:
                if self._step(action):
                    break
                self._watch_screen()
            result.end = self._end()
        result.actions = as_actions(self._actions)
        for visit in sorted(self._arrivals.values(), key=lambda visit: visit.step):
            result.visits.append(visit._replace(snapshot=simulator.pack(visit.snapshot)))  # type: ignore[arg-type]
        if result.rams:
            result.changes_scene = is_another_scene(screen_at(simulator, self._cells).atoms, self._first_atoms)
        result.experience = self._actor and self._actor.rollout()
        result.seconds = time.perf_counter() - began
        return result

    def _step(self, action: Action) -> bool:
        """Returns whether the rollout stops here."""
        simulator = self._simulator
        result = self._result
        self._actions.append(action)
        reward, result.is_over = simulator.step(action)
        if reward:
            self._add_points(reward)
        lives_before = self._lives
        self._lives = simulator.lives
        identity = None if result.is_over else self._cells.identify(simulator)
        has_died = result.is_over or identity is DYING or self._lives < lives_before
        stops = result.is_over or (has_died and not self._request.past_deaths)
        if self._actor:
            self._actor.note(reward, identity, simulator.has_terminated if result.is_over else stops)
        if has_died:
            result.deaths.append(len(self._actions))
            result.has_lost |= not result.is_over or (simulator.has_terminated and reward <= 0)
        elif identity is not None:
            self._arrive(identity)
        if self._worker.has_arrived:
            result.has_arrived = self._worker.has_arrived(simulator)
        return stops or result.has_arrived

    def _add_points(self, reward: float) -> None:
        self._points += reward
        self._gain += max(reward, 0)
        if self._points > self._result.peak.points:
            self._result.peak = RolloutVisit(len(self._actions), self._points)
        if self._screener:
            self._screener.shown = 0

    def _arrive(self, identity: Hashable) -> None:
        detail = self._refine(self._simulator) if self._refine else b""
        earlier = self._arrivals.get((identity, detail))
        if earlier and earlier.points >= self._points:
            return
        cell = self._cells.describe(identity, self._simulator)
        if self._screener is None or self._screener.admits(cell):
            captured = self._worker.snapshots.capture(identity, self._points, self._actions)
            visit = RolloutVisit(len(self._actions), self._points, self._gain, cell, captured, self._lives, detail)
            if self._follows_atoms:
                atoms = cast(CellsWithAtoms, self._cells).atoms(identity)
                visit = visit._replace(atoms=tuple(sorted(map(_name_of, atoms))))
            self._arrivals[identity, detail] = visit

    def _watch_screen(self) -> None:
        """Gather what the tuners of downscaled cells need."""
        step = len(self._actions)
        if self._watches_ram and step >= LONGEST_TRANSITION:  # The start itself is often between two rooms.
            if not self._result.rams:
                self._first_atoms = screen_at(self._simulator, self._cells).atoms
            self._result.rams.append(self._simulator.ram)
        if step in self._sampled_steps:
            self._result.screens.append(zlib.compress(self._simulator.grey.data, 3))

    def _end(self) -> RolloutVisit:
        is_over = self._result.is_over
        cell = cell_at(self._simulator, self._cells) if is_over and self._request.sees_ends else None
        snapshot = self._simulator.snapshot() if "actions" in self._request.plan and not is_over else b""
        return RolloutVisit(len(self._actions), self._points, self._gain, cell or _NOWHERE, snapshot)
