"""What never changes in a job, and the games that are made from it."""

from collections.abc import Sequence
from typing import NamedTuple

from goexplore.policies.policy import PolicySpec
from robustify.bearings import Bearings
from robustify.course import Course
from robustify.episodes import BackwardGame
from robustify.general import GeneralGame
from robustify.landmarks import Landmarks
from robustify.lessons import Lesson
from robustify.settings import RobustifySettings
from robustify.surveying import survey, survey_generally


class Setup(NamedTuple):
    spec: PolicySpec
    courses: list[Course]
    settings: RobustifySettings

    @classmethod
    def of(
        cls, spec: PolicySpec, lessons: Sequence[Lesson], settings: RobustifySettings, bearings: Bearings | None = None
    ) -> "Setup":
        if spec.conditions:
            return cls(spec, [survey_generally(spec, each, settings.discount) for each, _ in lessons], settings)
        landmarks = Landmarks(spec.env, settings.knowledge, bearings)
        courses = [survey(spec.env, each.actions, shortcuts, spec.senses, landmarks) for each, shortcuts in lessons]
        return cls(spec, courses, settings)

    def game(self) -> BackwardGame | GeneralGame:
        return (GeneralGame if self.spec.conditions else BackwardGame)(*self)
