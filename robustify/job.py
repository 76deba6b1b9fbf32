"""The `robustify` job. It prepares its demonstrations, and then trains on them by the backward algorithm."""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from statistics import fmean

import numpy as np
import torch
from sqlalchemy import Connection
from torch import nn

from archive import schema
from archive.rows import put_rows
from goexplore import jobs
from goexplore.agents.networks import as_tensors
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.spaces import tree_map
from goexplore.demonstrations import Demonstration
from goexplore.limits import ROLLOUT_OVERRUN
from goexplore.policies.evaluation import Cutoffs
from goexplore.policies.policy import LATEST_FILE, Policy
from goexplore.policies.success import no_success_defined
from goexplore.training.collector import Collected, Collector
from goexplore.training.imitation import Sampler
from goexplore.training.saving import read_policy
from goexplore.training.trainer import Notes, Trainer, ValidationPlan, start_training
from robustify.backward import Backward
from robustify.curriculum import Curriculum, Stage, Start
from robustify.demo import Demo
from robustify.demos.checks import new_setup
from robustify.demos.preparation import Preparation
from robustify.imitation import DemoExamples
from robustify.privileged import opening_frames
from robustify.retries import RetryingEnv
from robustify.rewards import RewardFunction
from robustify.settings import RobustifySettings
from robustify.setup import Setup

_ENVS_A_STAGE, _LEAST_ENVS, _MOST_ENVS = 8, 32, 64
_BELIEF_LEARNING_RATE = 3e-3
_BELIEF_MINIBATCHES = 4  # for each rollout
_LEAST_SHARE_OF_RATE = 0.2  # With sparse features the learning rate falls to this, as the stages are mastered.
_STALL_AFTER = 1000  # A stage is reported once this many episodes have got it no further.
_STEPS_FOR_DEATHS = 300  # An evaluation waits this much longer for a reward than twice the longest segment.


class StageNotes(Notes):
    stages: list[Stage]


def create(
    new: jobs.NewJob,
    given: Sequence[Demonstration],
    settings: RobustifySettings,
    start: Policy | None = None,
    needs_success: bool = True,
) -> None:
    """Store a job that has its own copy of the demonstrations, and of the policy to `start` from if there is one.

    If nothing defines a success, a limit on successes is refused where the job `needs_success`.
    """
    setup = new_setup(given, settings, start.spec if start else None, new.observer.warn)
    spec = setup.spec
    if needs_success and "success" in new.limits and not spec.success.source:
        raise no_success_defined(spec.env)
    counters = setup.counters() | dict.fromkeys(("steps_left", "success", "mean_score"))
    stored = setup.settings.model_dump()
    with new.store("robustify", spec.env, stored, counters, "torch") as connection:
        setup.put_demos(connection)
        start_training(
            new.directory, spec, setup.settings, StageNotes(frames=0, stages=[]), start.network if start else None
        )


class RobustifyJob(jobs.Job):
    """`Preparation` and then the `Trainer` do its work."""

    def __init__(self, context: jobs.Context) -> None:
        self._context = context
        self._setup = setup = context.writer.transact(Setup.read)
        setup.check_environment()
        self._part = self._train(setup.record_demos()) if setup.findings.is_complete else Preparation(context, setup)

    def advance(self) -> None:
        self._part.advance()
        if isinstance(self._part, Preparation) and self._part.demos:
            self._part.save()
            self._part = self._train(self._part.demos)
            self.save()

    def status(self) -> jobs.Status:
        return self._part.status()

    def save(self) -> None:
        self._part.save()
        self.save_period = self._part.save_period

    def finish(self) -> None:
        self._part.finish()

    def _train(self, demos: list[Demo]) -> jobs.Job:
        context = self._context
        setup = self._setup
        if context.record.counters["steps_left"] is None:  # It has yet to train, and preparing may have changed much.
            start = read_policy(context.directory / LATEST_FILE).network if setup.findings.is_pretrained else None
            notes = StageNotes(frames=setup.findings.frames, stages=setup.stages(demos))
            start_training(context.directory, setup.spec, setup.settings, notes, start)
        return Trainer(context, GivenDemos(context, setup, demos))


class GivenDemos(Backward):
    NOTES = StageNotes
    notes: StageNotes
    settings: RobustifySettings
    least_save_period = 10  # Each save adds a row for every stage.

    def __init__(self, context: jobs.Context, setup: Setup, demos: list[Demo]) -> None:
        usual_envs = min(max(_ENVS_A_STAGE * len(setup.stages(demos)), _LEAST_ENVS), _MOST_ENVS)
        setup.settings = setup.settings.model_copy(update={"num_envs": setup.settings.num_envs or usual_envs})
        super().__init__(context, setup.spec, setup.settings)
        self._setup = setup
        self._demos = demos
        self.courses = {number: demo.course for number, demo in enumerate(demos)}
        self.reward = RewardFunction.of(demos, setup.settings)
        self._stalled: set[int] = set()

    def collector(self) -> Callable[[], Collector]:
        return partial(Collector, self.spec, partial(RetryingEnv, self._setup))

    def begin(self) -> dict[str, nn.Module]:
        setup = self._setup
        agent = self.trainer.agent
        demos = self._demos
        self.curriculum = Curriculum(dict(enumerate(self.notes.stages)), self.settings, self.settings.frontier)
        self.judge_by(setup.success_rule(demos))
        if not self.rule.source and "frames" in self.context.limits:  # `run --robustify` has set both limits.
            self.context.limits.pop("success", None)
        if not agent.is_adapted:
            agent.adapt(torch.from_numpy(np.concatenate([demo.frames for demo in demos])))
        self._examples = DemoExamples(setup, demos, self.curriculum, self.reward)
        if self.settings.imitation_weight:
            agent.learner.keep_demonstration(as_tensors(tree_map(lambda field: field[:, None], self._examples.steps)))
        if not (belief := agent.network.belief):
            return {}
        if setup.findings.clock:
            belief.openings.copy_(torch.from_numpy(opening_frames(self.spec, setup.findings.clock)))
        self._belief_optimizer = Optimizer(belief, _BELIEF_LEARNING_RATE)
        return {"belief": self._belief_optimizer}

    def prepare(self, rng: np.random.Generator) -> bool:
        """Imitation alone comes before the first episode."""
        self.require_success()
        if not self.notes.updates and (imitation := self.trainer.imitation(rng)):
            optimizer = self.trainer.agent.learner.optimizer
            allowance = self.context.allowance(self.notes.frames, ROLLOUT_OVERRUN)
            while optimizer.updates < self.settings.warm_up and not allowance.is_spent():
                optimizer.step(imitation())
        return False

    def start_at(self, stage: int, step: int) -> Start:
        return self._setup.start_at(self._demos[self.curriculum.stages[stage].demo], stage, step)

    def record(self, collected: Collected, rng: np.random.Generator) -> None:
        super().record(collected, rng)
        agent = self.trainer.agent
        if self.spec.preprocessor.is_sparse and not self.settings.is_paper:
            # A policy that seldom fails is harmed by large steps.
            share = max(math.sqrt(fmean(self.curriculum.needs().values())), _LEAST_SHARE_OF_RATE)
            agent.learner.optimizer.rate = share * self.settings.learning_rate
        if belief := agent.network.belief:
            seen = rng.permutation(np.concatenate(collected.batch.next_frames))
            for frames in np.array_split(seen, min(_BELIEF_MINIBATCHES, len(seen))):
                self._belief_optimizer.step(belief.loss(frames))

    def samplers(self) -> list[Sampler]:
        return [self._examples.draw] if self.settings.imitation_weight else []

    def validation(self, is_last: bool) -> ValidationPlan | None:
        """Whole episodes are worth playing once a first stage is home. A game's can be judged long before they end."""
        notes = self.notes
        starts_from_reset = any(stage.start == 0 for stage in notes.stages)
        if not (is_last or (starts_from_reset and notes.validations.is_due(notes.frames, self.settings.eval_frames))):
            return None
        courses = self.courses.values()
        cutoffs = Cutoffs()
        if not any(course.par for course in courses):
            ends = ([0] + [each.last for each in course.route.segments] for course in courses)
            longest = max(last - first for each in ends for first, last in pairwise(each))
            enough = max(self.rule.demonstrated or 0, self.rule.mark or 0) or math.inf
            cutoffs = Cutoffs(_STEPS_FOR_DEATHS + 2 * longest, enough)
        longest = max(course.length for course in courses) * self._setup.env_spec.traits.frames_a_step
        return ValidationPlan(self.settings.eval_episodes, cutoffs, episode_frames=4 * longest)

    def counters(self) -> dict[str, float | None]:
        latest = self.notes.validations.latest
        steps_left = sum(stage.start - stage.first for stage in self.notes.stages)
        return super().counters() | {"steps_left": steps_left, "mean_score": latest.mean if latest else None}

    def status(self) -> jobs.Status:
        """A stage is shown as "3: 110→144 85%", with its start point, its goal and its success rate."""
        details = [
            f"{number}: {stage.start}→{stage.goal}"
            + ("" if stage.success_rate is None else f" {stage.success_rate:.0%}")
            for number, stage in enumerate(self.notes.stages, start=1)
        ]
        return jobs.Status(self.counters(), ["success"] if self.notes.validations.is_unsettled else [], details)

    def store(self, connection: Connection) -> None:
        super().store(connection)
        frames = self.notes.frames
        rows = []
        failures = Counter[tuple[int, int]]()
        for number, stage in enumerate(self.notes.stages, start=1):
            row = {
                "frames": frames,
                "seconds": self.context.seconds,
                "stage": number,
                "demonstration_id": stage.demo + 1,
            }
            rows.append(row | stage.model_dump(include={"first", "goal", "start", "success_rate"}))
            failures.update({(stage.demo + 1, step): episodes for step, episodes in stage.failures.items()})
        connection.execute(schema.curriculum.delete().where(schema.curriculum.c.frames > frames))
        put_rows(connection, schema.curriculum, rows)
        counted = ({"demonstration_id": at[0], "step": at[1], "episodes": count} for at, count in failures.items())
        put_rows(connection, schema.failures, counted)

    def save(self) -> None:
        super().save()
        for number, stage in enumerate(self.notes.stages, start=1):
            curves = {f"start_point/{number:03}": stage.start, f"success_rate/{number:03}": stage.success_rate}
            self.trainer.logger.plot(self.notes.frames, curves)
            self._report_a_stall(number, stage)

    def _report_a_stall(self, number: int, stage: Stage) -> None:
        if stage.setbacks < _STALL_AFTER:
            self._stalled.discard(number)
        elif number not in self._stalled:
            self._stalled.add(number)
            area = self._demos[stage.demo].areas[stage.start]
            self.context.observer.say(
                f"Stage {number} has stalled at step {stage.start}{f' ({area})' if area else ''}: "
                f"its last {stage.setbacks:,} episodes have got it no further. To watch some:\n"
                f"  goexplore replay {shlex.quote(str(self.context.directory))} --stage {number} -o stall.mp4"
            )
