"""What Phase 2's workers do."""

from collections.abc import Sequence
from functools import partial

from goexplore.policies.acting import Actor
from goexplore.policies.evaluation import Examiner, Result
from goexplore.policies.policy import PolicySpec
from robustify import trials
from robustify.course import Course
from robustify.episodes import BackwardGame
from robustify.settings import RobustifySettings


class Player(Actor):
    def __init__(self, spec: PolicySpec, courses: Sequence[Course], settings: RobustifySettings) -> None:
        super().__init__(spec, partial(BackwardGame, spec, courses, settings), settings.counts_cells)
        self._patience = trials.patience(courses)
        self._enough = spec.target if spec.target and spec.target > 0 else None
        self._examiner: tuple[bytes, Examiner] | None = None

    def examine(self, saved_policy: bytes, seed: int) -> Result:
        if self._examiner is None or self._examiner[0] != saved_policy:
            self._examiner = saved_policy, Examiner(saved_policy, self._patience, self._enough)
        return self._examiner[1].examine(seed)
