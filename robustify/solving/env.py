"""The training episodes of `solve`. They report what its searches and its imitation need."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from goexplore.agents.spaces import Array, Observation, stack
from goexplore.playback import without_loops
from goexplore.policies.success import Ending
from goexplore.training.collector import Step
from robustify.env import BackwardEnv
from robustify.solving.examples import Examples
from robustify.solving.goal_archive import GoalArchive
from robustify.solving.rarity import Rarity
from robustify.solving.search import SearchRequest, SolveTask
from robustify.solving.settings import SolveSettings


class EpisodeReport(NamedTuple):
    ending: Ending
    is_from_reset: bool
    has_succeeded: bool  # at some step
    has_won_points: bool  # likewise
    failure: SearchRequest | None = None  # if it began at reset, and fell short of the aim
    lean: Examples | None = None  # if it reached the aim in spite of loops, which are left out here
    whole: Examples | None = None  # where observations have goals
    replayed_frames: int = 0  # on the way to its start


class _Moment(NamedTuple):
    state: Hashable  # A cell alone may be coarse, and an observation alone the same in two places, so it has both.
    obs: Observation
    action: Any
    achieved_goal: Array | None


class SolveEnv(BackwardEnv):
    """What is new in an episode earns a bonus, and an episode from reset is cut short once nothing is."""

    def __init__(
        self, task: SolveTask, settings: SolveSettings, goals: GoalArchive, rarity: Rarity, number: int, seed: int
    ) -> None:
        super().__init__(task.spec, settings, number, seed)
        self._rarity = rarity
        self._goals = goals if settings.return_share and self.preprocessor.can_change_goals else None
        self._return_share = settings.return_share
        self._search_cells = task.make_cells(self.simulator)
        self._cells_see_more = task.settings.cells != "observation"
        self._is_exact = not any(part.kind == "image" or part.is_binned(0) for part in self.preprocessor.parts)
        self._counted = self._search_cells if settings.counts_cells else None

    def reset(self) -> None:
        frames_before = self.simulator.frames
        self._has_returned = self._return_to_a_goal()
        if not self._has_returned:
            super().reset()
        if self._goals and self._is_from_reset:
            self._goals.note_start(self)
        self._goal_bin: bytes | None = None
        self._replayed_frames = self.simulator.frames - frames_before
        self._moments: list[_Moment] = []
        self._rewards: list[float] = []
        self._seen: set[Hashable] = set()  # states
        self._atoms: set[Hashable] = set()
        self._look()
        self._news_at = 0  # the last step that met something new or won points

    def step(self, action: Any) -> Step:
        state = self._cell, self.obs.frames[-1].tobytes()
        self._moments.append(_Moment(state, self.obs, action, self.preprocessor.achieved_goal(self.simulator)))
        steps = len(self._moments)
        step = super().step(action)
        self._rewards.append(step.reward)
        if self._goals:
            self._goal_bin = self._goals.note_step(self, self._goal_bin)
        new_atoms = self._look()
        step = step._replace(bonus=self.plan.novelty_weight * self._rarity.surprise(new_atoms))
        if new_atoms or step.reward > 0 or not (self._is_exact or state in self._seen):  # A bin may take long to cross.
            self._news_at = steps
        self._seen.add(state)
        if not self.episode and steps >= self._news_at + self.plan.stall_steps:
            step = step._replace(truncated=not step.terminated)
        if step.terminated or step.truncated:
            if self._is_from_reset:
                self._rarity.add(self._atoms)
            self.reports.append(self._report()._replace(replayed_frames=self._replayed_frames))
        return step

    @property
    def _is_from_reset(self) -> bool:
        return not (self.episode or self._has_returned)

    def _look(self) -> set[Hashable]:
        """Notes the present cell, and returns its atoms that are new in this episode. An ending has no cell."""
        self._cell = None
        if self.done or not (self._cells_see_more or self.plan.novelty_weight or self._is_exact):
            return set()
        cell = self._search_cells.identify(self.simulator)
        self._cell = cell if self._cells_see_more else None
        new_atoms = set(self._search_cells.atoms(cell)) - self._atoms
        self._atoms |= new_atoms
        return new_atoms

    def _return_to_a_goal(self) -> bool:
        if not (self._goals and self.rng.random() < self._return_share and (state := self._goals.choose(self.rng))):
            return False
        self.episode = None
        self.set_state(state)
        self.simulator.reseed(next(self._seeds))
        return True

    def _report(self) -> EpisodeReport:
        has_succeeded = self.has_reached(self.plan.aim._replace(par=None))
        report = EpisodeReport(self.ending(), self._is_from_reset, has_succeeded, max(self._rewards) > 0)
        if self.preprocessor.can_change_goals:
            report = report._replace(whole=_examples(self._moments))
        aim = self.plan.aim._replace(par=self.episode.course.par) if self.episode else self.plan.aim
        if self._is_from_reset and not self.has_reached(aim):
            score = self.score if self.done else None
            return report._replace(failure=SearchRequest(*self.way_from_reset(self._news_at), score=score))
        if not aim.is_reached(report.ending):  # One that arrived and left again would teach leaving.
            return report
        moments = self._moments
        lean = [moments[step] for step in without_loops([each.state for each in moments], self._rewards)]
        return report._replace(lean=_examples(lean)) if len(lean) < len(moments) else report


def _examples(moments: list[_Moment]) -> Examples:
    _, observations, actions, goals = zip(*moments, strict=True)
    obs = stack([each._replace(state=None) for each in observations])
    return Examples.of(obs, np.array(actions), None if goals[0] is None else np.array(goals))
