"""The backward algorithm (Salimans and Chen, 2018), as a source of episodes for the trainer.

`robustify` is this source with given demonstrations, and `solve` is the same with a search that adds to them.
"""

from typing import Any

import numpy as np
from sqlalchemy import Connection

from goexplore import jobs
from goexplore.policies.policy import PolicySpec
from goexplore.policies.success import Ending, SuccessRule, no_success_defined
from goexplore.training.collector import Collected
from goexplore.training.trainer import EpisodeSource
from robustify.aim import Aim
from robustify.curriculum import Curriculum, Start
from robustify.demo import Course, Demo
from robustify.env import BackwardPlan
from robustify.rewards import RewardFunction
from robustify.settings import BackwardSettings

_STARTS_AN_ENV = 2  # are planned for each rollout


class Backward(EpisodeSource):
    settings: BackwardSettings

    def __init__(self, context: jobs.Context, spec: PolicySpec, settings: BackwardSettings) -> None:
        super().__init__(context, spec, settings)
        self.averaging = settings.averaging
        self.courses: dict[int, Course] = {}  # by demonstration
        self.curriculum = Curriculum({}, settings)
        self.reward = RewardFunction()
        self._announced: str | None = None

    @property
    def rule(self) -> SuccessRule:
        return self.spec.success

    def par(self) -> Ending | None:
        """What an episode from reset should keep up with."""
        return None

    def plan(self, envs: int, rng: np.random.Generator) -> BackwardPlan:
        starts = [
            arrival._replace(step=step) if arrival else self.start_at(stage, step)
            for stage, step, arrival in self.curriculum.draw(_STARTS_AN_ENV * envs, rng)
        ]
        return BackwardPlan(self.curriculum.stages, self.courses, starts, self.reward, Aim(self.rule, self.par()))

    def start_at(self, stage: int, step: int) -> Start:
        """The state at one of that stage's start points."""
        raise NotImplementedError

    def record(self, collected: Collected, rng: np.random.Generator) -> None:
        self.curriculum.record(collected.reports)

    def judge_by(self, rule: SuccessRule) -> None:
        """An inferred mark creeps up with every quicker win, which is not worth announcing."""
        super().judge_by(rule)
        news = rule.source and f"{rule.source} {rule.prizes.lesser if rule.source == 'inferred' else ''}"
        if news != self._announced:
            self._announced = news
            self.context.observer.say(
                f"An episode succeeds if it {rule.describe()}." if news else "The endings no longer show one prize."
            )

    def require_success(self) -> None:
        """A limit on successes is refused if nothing defines one. It is dropped, so that the job can be resumed."""
        if "success" in self.context.limits and not self.rule.source:
            del self.context.limits["success"]
            self.trainer.save()
            error = no_success_defined(self.spec.env)
            error.add_note("Resume the job with that, or with another limit.")
            raise error

    def counters(self) -> dict[str, float | None]:
        """They are both shown and stored."""
        latest = self.notes.validations.latest
        return {"frames": self.notes.frames, "success": latest.success if latest else None}

    def store(self, connection: Connection) -> None:
        self.notes.validations.store(connection)

    def save(self) -> None:
        policy: dict[str, Any] = {"policy": self.spec.model_dump()}
        self.context.commit(self.store, policy | self.counters() | self.notes.validations.counters)


def start_along(demo: Demo, stage: int, step: int) -> Start:
    return Start(stage, demo.state_at(step), demo.course.tracker_at(step), step)
