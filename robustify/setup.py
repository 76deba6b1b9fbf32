"""What never changes in a job, and the games that are made from it."""

from collections.abc import Sequence
from typing import NamedTuple

from goexplore.policies.policy import PolicySpec
from robustify.demos.cells import Landmarks
from robustify.demos.position import Bearings
from robustify.demos.preparation import StoredDemo
from robustify.demos.prepared import PreparedDemo
from robustify.demos.survey import survey, survey_generally
from robustify.env import BackwardGame, GeneralGame
from robustify.settings import RobustifySettings


class Setup(NamedTuple):
    spec: PolicySpec
    courses: list[PreparedDemo]
    settings: RobustifySettings

    @classmethod
    def of(
        cls,
        spec: PolicySpec,
        lessons: Sequence[StoredDemo],
        settings: RobustifySettings,
        bearings: Bearings | None = None,
    ) -> "Setup":
        if spec.conditions:
            return cls(spec, [survey_generally(spec, each, settings.discount) for each, _ in lessons], settings)
        landmarks = Landmarks(spec.env, settings.knowledge, bearings)
        courses = [survey(spec.env, each.actions, shortcuts, spec.senses, landmarks) for each, shortcuts in lessons]
        return cls(spec, courses, settings)

    def game(self) -> BackwardGame | GeneralGame:
        return (GeneralGame if self.spec.conditions else BackwardGame)(*self)
