"""Phase 1 on one layout, in one process: from where the policy failed, and with the policy as a guide."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from archive.memory import Archive, Counters
from archive.trajectories import Actions, Segment, State, as_actions
from goexplore.cells import catalogue
from goexplore.cells.base import Cells
from goexplore.envs.simulator import Simulator
from goexplore.policies.env import Conditions, PolicyEnv
from goexplore.policies.policy import PolicySpec
from goexplore.search.explorers import varied
from goexplore.search.job import add_root, count_branches
from goexplore.search.loop import Search
from goexplore.search.rollouts import RolloutWorker
from goexplore.search.seeding import seed_archive
from goexplore.search.snapshots import SnapshotBudget
from goexplore.settings import ExploreSettings
from goexplore.training.explorer import PolicyActor
from goexplore.workers.pool import InProcessPool
from robustify.solving.episodes import Solution, record, reported_success

_GUIDED_EVERY = 4  # choices, while there are cells to expand
_LEAST_PATIENCE = 10_000  # frames without a better score, while it is not known what a success is
_EXHAUSTED_AFTER, _LEAST_FRAMES = 10, 2000  # times the frames of the last new cell. Some deals cannot be won.


class Task(NamedTuple):
    """What never changes in a job."""

    spec: PolicySpec
    settings: ExploreSettings
    parts: list[dict[str, Any]]  # of an observation, if the cells read it

    def make_cells(self, simulator: Simulator) -> Cells:
        return catalogue.make_cells(self.settings, catalogue.CellParams(None, None, ()), self.parts, simulator)


class Attempt(NamedTuple):
    """An episode that the policy has failed, or none at all."""

    seed: int
    actions: Actions = b""


class Finding(NamedTuple):
    seed: int
    frames: int
    cells: int
    actions: Actions  # of its best trajectory
    score: float
    solution: Solution | None


class _Guide(PolicyActor):
    """Where no action is tried in turn, half of the rollouts are random, as the policy may never go the right way."""

    def __init__(self, saved: bytes, random_share: float) -> None:
        super().__init__(saved)
        self._random_share = random_share

    def actions(
        self, params: None, simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator
    ) -> Iterator[Any]:
        is_random = rng.random() < self._random_share
        return varied(simulator, settings, rng) if is_random else super().actions(params, simulator, settings, rng)


class LayoutSearch:
    def __init__(
        self, task: Task, env: PolicyEnv, attempt: Attempt, guide: bytes | None, goal: Conditions, most_frames: int
    ) -> None:
        """`env` replays what is found. Until the `goal` has a pass mark, it searches while its score rises."""
        self._env, self._seed, self._goal, self._most_frames = env, attempt.seed, goal, most_frames
        settings = task.settings.model_copy(update={"seed": attempt.seed, "reset_seed": attempt.seed})
        recipe = task.spec.conditions.recipe.but(seed=attempt.seed)
        self._archive = archive = Archive()
        archive.counters = Counters(restoring=recipe.restoring, parts=task.parts)
        branches, self._cells = count_branches(archive, settings, env.simulator), task.make_cells(env.simulator)
        make_actor = partial(_Guide, guide, 0 if branches else 0.5) if guide else None
        worker = RolloutWorker(recipe, settings, task.parts, make_actor)
        self._simulators, env.simulator.frames = (worker.simulator, env.simulator), 0
        add_root(archive, worker.simulator, self._cells, least_steps=0)
        tried = State(Segment(0, None, 0, attempt.actions), len(attempt.actions), 0)
        for _ in seed_archive(archive, [tried], worker, settings):
            pass
        pool, budget = InProcessPool(lambda: worker), SnapshotBudget(settings.snapshot_memory)
        often = {"rollout_every": _GUIDED_EVERY} if guide else {}
        self._search = Search(archive, settings, pool, None, budget, branches, **often)
        self._judged = set[State]()
        env.reset_to(attempt.seed)
        self._reports_success = reported_success(env) is not None
        self._best_score, self._patience = 0.0, math.inf  # frames until the best is settled for
        self._cell_count = self._grew_at = 0

    @property
    def frames(self) -> int:
        """Every step, also those that only rebuild a snapshot or replay a trajectory."""
        return sum(simulator.frames for simulator in self._simulators)

    def advance(self) -> Finding | None:
        """One batch. Returns what was found, once the search is over."""
        self._search.advance()
        archive, records, goal = self._archive, self._archive.records, self._goal
        finished, scoring = records.get("finished"), records["score"] if records["score"].score > 0 else None
        for state in (finished, scoring if self._reports_success else None):
            if state and state not in self._judged and (state.score or not goal.must_finish):
                self._judged.add(state)
                solution = self._record(state.actions())
                if solution.is_won or solution.has_arrived or goal.is_success(solution.score, solution.terminated):
                    return self._finding(state, solution)
        best = scoring or finished or records["score"]
        if best.score != self._best_score:
            self._best_score, self._patience = best.score, self.frames + max(self.frames, _LEAST_PATIENCE)
        if not all(map(archive.first_of, islice(archive.cells.values(), self._cell_count, None))):  # twins are no news
            self._grew_at = self.frames
        self._cell_count = len(archive.cells)
        is_over = self.frames >= min(self._most_frames, max(_EXHAUSTED_AFTER * self._grew_at, _LEAST_FRAMES))
        if goal.pass_mark is not None:
            if best.length > 0 and goal.is_success(best.score, terminated=False):
                return self._finding(best, self._record(best.actions()))
        elif best.score and (is_over or self.frames >= self._patience):
            solution, self._patience = self._record(best.actions()), math.inf
            if best.score > 0 or solution.is_shaped:
                return self._finding(best, solution)
        return self._finding(best, None) if is_over else None

    def _finding(self, state: State, solution: Solution | None) -> Finding:
        """Its loops are left out, if a replay shows that they were loops."""
        actions = state.actions()[: len(solution.rewards) if solution else None]
        if solution and len(solution.lean_steps) < len(actions):
            lean = as_actions(actions[step] for step in solution.lean_steps)
            shorter = self._record(lean)
            ends_alike = (shorter.is_won, shorter.has_arrived) == (solution.is_won, solution.has_arrived)
            if shorter.score >= solution.score and ends_alike:
                actions, solution = lean[: len(shorter.rewards)], shorter
        score = solution.score if solution else state.score
        return Finding(self._seed, self.frames, len(self._archive.cells), actions, score, solution)

    def _record(self, actions: Actions) -> Solution:
        return record(self._env, self._cells, self._seed, actions)
