"""Phase 1 on one layout, in one process: from where the policy failed, and with the policy as a guide."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from archive.memory import Archive, Counters
from archive.trajectories import Actions, State, as_actions
from goexplore.cells import catalogue
from goexplore.cells.base import Cells
from goexplore.envs.simulator import Simulator
from goexplore.limits import Allowance
from goexplore.policies.env import PolicyEnv
from goexplore.policies.policy import PolicySpec
from goexplore.policies.success import read_report
from goexplore.search.explorers import varied
from goexplore.search.local import LocalSearch
from goexplore.settings import ExploreSettings
from goexplore.training.explorer import PolicyActor
from robustify.solving.episodes import Aim, Recording, record

_GUIDED_EVERY = 4  # choices, while there are cells to expand
# The frames for which a search goes on after its first find, to see whether there is a better ending.
SHORT_PATIENCE, LONG_PATIENCE = 2000, 10_000
_EXHAUSTED_AFTER, _LEAST_FRAMES = 10, 2000  # times the frames of the last new cell. Some deals cannot be won.


class Task(NamedTuple):
    """What never changes in a job."""

    spec: PolicySpec
    settings: ExploreSettings
    parts: list[dict[str, Any]]  # of an observation, if the cells read it

    def make_cells(self, simulator: Simulator) -> Cells:
        return catalogue.make_cells(self.settings, catalogue.CellParams(None, None, ()), self.parts, simulator)


class Attempt(NamedTuple):
    """A layout to search."""

    seed: int
    actions: Actions = b""  # of an episode that the policy has failed there
    # A survey goes on for so many frames after its first find. Any other search ends once it has reached the aim.
    patience: int = 0


class Finding(NamedTuple):
    attempt: Attempt
    frames: int
    cells: int
    is_exhausted: bool  # The search ran out of new cells.
    actions: Actions  # of its best trajectory
    recording: Recording | None  # None if that has no steps
    is_cut_short: bool = False  # by the job's limit


class _Guide(PolicyActor):
    """Where no action is tried in turn, half of the rollouts are random, as the policy may never go the right way."""

    random_share = 0.5

    def actions(
        self, params: None, simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator
    ) -> Iterator[Any]:
        is_random = rng.random() < self.random_share
        return varied(simulator, settings, rng) if is_random else super().actions(params, simulator, settings, rng)


class LayoutSearch:
    def __init__(self, task: Task, env: PolicyEnv, attempt: Attempt, guide: bytes | None, most_frames: int) -> None:
        """`env` replays what is found."""
        self._env, self._attempt, self._most_frames = env, attempt, most_frames
        settings = task.settings.model_copy(update={"seed": attempt.seed, "reset_seed": attempt.seed})
        env_spec = task.spec.eval_config.env_spec.but(seed=attempt.seed)
        self._archive = Archive(Counters(restoring=env_spec.restoring, parts=task.parts))
        self._cells = task.make_cells(env.simulator)
        self._watches = False
        actor = _Guide(guide) if guide else None
        env.simulator.frames = 0
        self._search = LocalSearch(self._archive, env_spec, settings, actor, self._has_arrived)
        if actor and self._search.tries_each_action:
            actor.random_share = 0
        self._search.start_from([State.after(attempt.actions)])
        self._tried = set[State]()
        self._found_at: int | None = None  # the frames at which it first had something to learn from
        self._cell_count = self._grew_at = 0

    @property
    def frames(self) -> int:
        """Every step, also those that only rebuild a snapshot or replay a trajectory."""
        return self._search.simulator.frames + self._env.simulator.frames

    def advance(self, aim: Aim, allowance: Allowance) -> Finding | None:
        """One batch. Returns what was found, once the search is over."""
        self._watches = aim.rule.given is None
        self._search.advance()
        self._note_growth()
        records = self._archive.records
        if "arrival" in records:
            return self._finding(records["arrival"].actions())
        best = records["score"] if records["score"].score > 0 else records.get("finished")
        if best and best not in self._tried and self._may_be_enough(best.score, aim):
            self._tried.add(best)
            recording = self._record(best.actions())
            if aim.is_reached(recording.ending):
                return self._finding(best.actions(), recording)
        if best and self._found_at is None and aim.rule.source != "reported" and aim.is_unusual(best.score):
            self._found_at = self.frames
        if self._is_exhausted() or self.frames >= min(self._most_frames, self._last_frame(best)):
            return self._finding(best.actions() if best else b"")
        if best and self._found_at is not None and allowance.is_spent(2 * best.length):  # Its replays take as many.
            return self._finding(best.actions())._replace(is_cut_short=True)
        return None

    def _has_arrived(self, simulator: Simulator) -> bool:
        """The environment may report a success, which no reward or cell need show."""
        return self._watches and bool(read_report(simulator.info))

    def _note_growth(self) -> None:
        """Another state for a cell that is known already does not count."""
        archive = self._archive
        if not all(map(archive.first_of, islice(archive.cells.values(), self._cell_count, None))):
            self._grew_at = self.frames
        self._cell_count = len(archive.cells)

    def _may_be_enough(self, score: float, aim: Aim) -> bool:
        """Whether the score is worth a replay. A survey stops only for a mark that it cannot raise."""
        rule = aim.rule
        if self._attempt.patience:
            marks = [rule.mark] if rule.source in ("given", "threshold") else []
        else:
            marks = [rule.mark, aim.par and aim.par.score] if rule.source != "reported" else []
        return any(mark is not None and score >= mark for mark in marks)

    def _last_frame(self, best: State | None) -> float:
        """A way to lose little may be a quick death, so it is not settled for as soon as a gain is."""
        if self._found_at is None or best is None:
            return self._most_frames
        patience = self._attempt.patience if best.score > 0 else 0
        return self._found_at + (patience or LONG_PATIENCE)

    def _is_exhausted(self) -> bool:
        return self.frames >= max(_EXHAUSTED_AFTER * self._grew_at, _LEAST_FRAMES)

    def _finding(self, actions: Actions, recording: Recording | None = None) -> Finding:
        """Its loops are left out, if a replay shows that they were loops."""
        is_exhausted = self._is_exhausted()
        if actions:
            recording = recording or self._record(actions)
            actions = actions[: len(recording.rewards)]
        if recording and len(recording.lean_steps) < len(actions):
            lean = as_actions(actions[step] for step in recording.lean_steps)
            shorter = self._record(lean)
            before, now = recording.ending, shorter.ending
            ends_alike = (now.terminated, now.report) == (before.terminated, before.report)
            if ends_alike and (now.report or now.has_scored(before.score)):
                actions, recording = lean[: len(shorter.rewards)], shorter
        return Finding(self._attempt, self.frames, len(self._archive.cells), is_exhausted, actions, recording)

    def _record(self, actions: Actions) -> Recording:
        return record(self._env, self._cells, self._attempt.seed, actions)
