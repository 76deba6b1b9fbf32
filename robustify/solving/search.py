"""Phase 1 on one layout, in one process: from where the policy failed, and with the policy as a guide."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple, cast

import numpy as np

from archive.memory import Archive, Counters
from archive.trajectories import Actions, State, as_actions
from goexplore.cells import catalogue
from goexplore.cells.base import CellsWithAtoms
from goexplore.envs.simulator import Simulator
from goexplore.limits import Allowance
from goexplore.playback import play_all, without_loops
from goexplore.policies.env import PolicyEnv
from goexplore.policies.policy import PolicySpec
from goexplore.policies.success import read_report
from goexplore.search.explorers import varied
from goexplore.search.local import LocalSearch
from goexplore.settings import ExploreSettings
from goexplore.training.explorer import PolicyActor
from goexplore.units import scores_agree
from robustify.aim import Aim
from robustify.demo import Demo, record

# A search goes on for so many frames after its first find, to see whether there is a better ending.
SHORT_PATIENCE, LONG_PATIENCE = 2000, 10_000
# Some deals cannot be won. A search is exhausted at this many times the frames of its last new cell, or at the least.
_EXHAUSTED_AFTER, _LEAST_FRAMES = 10, 2000


class SolveTask(NamedTuple):
    """What never changes in a job."""

    spec: PolicySpec
    settings: ExploreSettings
    parts: list[dict[str, Any]]  # of an observation, if the cells read it
    start_points: int  # along a solution

    def make_cells(self, simulator: Simulator) -> CellsWithAtoms:
        cells = catalogue.make_cells(self.settings, catalogue.CellParams(None, None, ()), self.parts, simulator)
        return cast(CellsWithAtoms, cells)


class SearchRequest(NamedTuple):
    seed: int
    actions: Actions = b""  # of an episode that the policy has failed there
    # A survey goes on for so many frames after its first find. Any other search ends once it has reached the aim.
    patience: int = 0
    score: float | None = None  # of the failed episode, if that was played to its end
    detail: int = 0  # with which its cells begin


class SearchAim(NamedTuple):
    aim: Aim
    usual_score: float  # of the policy's whole episodes in training, or 0 until that is known

    def is_unusual(self, score: float) -> bool:
        return score > self.usual_score and not scores_agree(score, self.usual_score)

    def is_solution(self, demo: Demo) -> bool:
        """Where the task has a goal or a prize, only a way to that is worth learning."""
        ending = demo.ending
        if self.aim.rule.source in ("reported", "inferred"):
            return self.aim.rule.is_met(ending)
        return self.aim.is_reached(ending) or (self.is_unusual(ending.score) and ending.has_scored(ending.score))


class Finding(NamedTuple):
    frames: int
    cells: int
    is_exhausted: bool  # The search ran out of new cells.
    demo: Demo | None  # its best trajectory, unless that has no steps
    score_again: float = 0  # of its actions, when the environment's chance goes another way
    is_cut_short: bool = False  # by the job's limit
    detail: int = 0  # that its cells had come to


class _GuidingPolicy(PolicyActor):
    """Where no action is tried in turn, half of the rollouts are random, as the policy may never go the right way."""

    random_share = 0.5

    def actions(
        self, params: None, simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator
    ) -> Iterator[Any]:
        is_random = rng.random() < self.random_share
        return varied(simulator, settings, rng) if is_random else super().actions(params, simulator, settings, rng)


class LayoutSearch:
    def __init__(
        self, task: SolveTask, env: PolicyEnv, request: SearchRequest, guide: bytes | None, most_frames: int
    ) -> None:
        """`env` replays what is found."""
        self.request = request
        self._env = env
        self._most_frames = most_frames
        self._start_points = task.start_points
        self._cells = task.make_cells(env.simulator)
        self._heeds_reports = False
        self._tried = set[State]()
        self._found_at: int | None = None  # the frames at which it first had something to learn from
        self._last_cell_id = 0
        self._grew_at = 0  # the frames at which it last found a cell
        env.simulator.frames = 0

        settings = task.settings.model_copy(update={"seed": request.seed, "reset_seed": request.seed})
        env_spec = task.spec.eval_config.env_spec.but(seed=request.seed)
        actor = _GuidingPolicy(guide) if guide else None
        self._archive = Archive(Counters(restoring=env_spec.restoring, parts=task.parts, detail=request.detail))
        self._search = LocalSearch(self._archive, env_spec, settings, actor, self._has_arrived)
        if actor and self._search.tries_each_action:
            actor.random_share = 0
        self._search.start_from([State.after(request.actions)])

    @property
    def frames(self) -> int:
        """Every step, also those that only rebuild a snapshot or replay a trajectory."""
        return self._search.simulator.frames + self._env.simulator.frames

    @property
    def replayed_frames(self) -> int:
        return self._archive.counters.replayed_frames

    def advance(self, wanted: SearchAim, allowance: Allowance) -> Finding | None:
        """One batch. Returns what was found, once the search is over."""
        aim = wanted.aim
        self._heeds_reports = aim.rule.given is None
        self._search.advance()
        self._note_growth()
        records = self._archive.records
        if "arrival" in records:
            return self._finding(self._record(records["arrival"].actions()))
        best = records["score"] if records["score"].score > 0 else records.get("finished")
        if best and best not in self._tried and self._may_be_enough(best.score, aim):
            self._tried.add(best)
            demo = self._record(best.actions())
            if aim.is_reached(demo.ending):
                return self._finding(demo)
        if best and self._found_at is None and aim.rule.source != "reported" and wanted.is_unusual(best.score):
            self._found_at = self.frames
        if self._is_exhausted() or self.frames >= min(self._most_frames, self._last_frame(best)):
            return self._finding(self._record(best.actions()) if best and best.length else None)
        if best and self._found_at is not None and allowance.is_spent(3 * best.length):  # Its replays take as many.
            return self._finding(self._record(best.actions()))._replace(is_cut_short=True)
        return None

    def _has_arrived(self, simulator: Simulator) -> bool:
        """The environment may report a success, which no reward or cell need show."""
        return self._heeds_reports and bool(read_report(simulator.info))

    def _note_growth(self) -> None:
        """Another state for a cell that is known already does not count."""
        archive = self._archive
        new = takewhile(lambda cell: cell.id > self._last_cell_id, reversed(archive.cells.values()))
        if not all(map(archive.first_of, new)):
            self._grew_at = self.frames
        self._last_cell_id = archive.counters.last_cell_id

    def _may_be_enough(self, score: float, aim: Aim) -> bool:
        """Whether the score is worth a replay. A survey stops only for a mark that it cannot raise."""
        has_mark = aim.rule.mark is not None and score >= aim.rule.mark
        if self.request.patience:
            return has_mark and aim.rule.source != "inferred"
        return has_mark or score >= aim.least_score

    def _last_frame(self, best: State | None) -> float:
        """A way to lose little may be a quick death, so it is not settled for as soon as a gain is."""
        if self._found_at is None or best is None:
            return self._most_frames
        patience = self.request.patience if best.score > 0 else 0
        return self._found_at + (patience or LONG_PATIENCE)

    def _is_exhausted(self) -> bool:
        return self.frames >= max(_EXHAUSTED_AFTER * self._grew_at, _LEAST_FRAMES)

    def _finding(self, demo: Demo | None) -> Finding:
        is_exhausted = self._is_exhausted()
        demo = demo and self._without_loops(demo)
        score_again = self._with_other_luck(demo.played) if demo else 0
        archive = self._archive
        return Finding(self.frames, len(archive.cells), is_exhausted, demo, score_again, detail=archive.counters.detail)

    def _with_other_luck(self, actions: Actions) -> float:
        simulator = self._env.simulator
        simulator.reset(self.request.seed)
        simulator.reseed(self.request.seed + 1)
        return play_all(simulator, actions, obey_masks=True)

    def _without_loops(self, demo: Demo) -> Demo:
        """They are left out only if a replay shows that they were loops."""
        states = [(cell, frame.tobytes()) for cell, frame in zip(demo.cells, demo.frames[:-1], strict=False)]
        steps = without_loops(states, demo.rewards.tolist())
        if len(steps) == demo.length:
            return demo
        shorter = self._record(as_actions(demo.played[step] for step in steps))
        before = demo.ending
        now = shorter.ending
        ends_alike = (now.terminated, now.report) == (before.terminated, before.report)
        return shorter if ends_alike and (now.report or now.has_scored(before.score)) else demo

    def _record(self, actions: Actions) -> Demo:
        seed = self.request.seed
        return record(self._env, seed, actions, self._cells, most_starts=self._start_points, tracks_cells=False)
