"""What Phase 2's workers do."""

from collections.abc import Sequence

from goexplore.policies.acting import Actor
from goexplore.policies.evaluation import STALL_STEPS, Examiner, Result
from goexplore.policies.policy import PolicySpec
from robustify import trials
from robustify.course import Course
from robustify.settings import RobustifySettings
from robustify.setup import Setup


class Player(Actor):
    def __init__(self, spec: PolicySpec, courses: Sequence[Course], settings: RobustifySettings) -> None:
        super().__init__(spec, Setup(spec, list(courses), settings).game, settings.counts_cells)
        self._patience = STALL_STEPS if spec.conditions else trials.patience(courses)
        self._enough = spec.target if not spec.conditions and spec.target and spec.target > 0 else None
        self._examiner: tuple[bytes, Examiner] | None = None

    def examine(self, saved_policy: bytes, seed: int) -> Result:
        if self._examiner is None or self._examiner[0] != saved_policy:
            self._examiner = saved_policy, Examiner(saved_policy, self._patience, self._enough)
        return self._examiner[1].examine(seed)
