"""A Phase 2 job: making its folder, and training until a limit is reached."""

import math
import shlex
from collections.abc import Sequence
from contextlib import closing
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from sqlalchemy import Connection
from torch import nn

from archive.postgres.address import Address
from archive.reader import read_job
from archive.rows import put_measures
from archive.writer import Writer, create_job, update_job
from goexplore import jobs
from goexplore.agents.agent import Agent
from goexplore.demonstrations import Demonstration
from goexplore.jobs import Observer
from goexplore.limits import Limits, extend, reached
from goexplore.policies import policy
from goexplore.policies.evaluation import STALL_STEPS, Evaluator, Result
from goexplore.policies.policy import Policy, PolicySpec
from goexplore.training import checkpoint
from goexplore.training.checkpoint import TensorBoardLogger, seconds_between_saves
from goexplore.training.collector import Actor, Played, combine
from goexplore.training.hardware import torch_threads, workers_for
from goexplore.units import format_score
from goexplore.workers.pool import Pool, Task
from robustify import storage, validation
from robustify.curriculum import Curriculum, Stage, cut_into_stages
from robustify.demos.preparation import prepare
from robustify.demos.prepared import PreparedDemo
from robustify.imitation import Imitation, as_experience
from robustify.settings import RobustifySettings
from robustify.setup import Setup
from robustify.validation import Validation, Validations

_GAMES_A_STAGE, _LEAST_GAMES, _MOST_GAMES = 8, 32, 128
_STARTS_A_GAME = 2  # planned for each round


class Training:
    def __init__(
        self, spec: PolicySpec, courses: Sequence[PreparedDemo], settings: RobustifySettings, device: torch.device
    ) -> None:
        self._spec, self._courses, self._settings = spec, courses, settings
        self.agent = Agent(spec.spaces, settings, device)
        self.agent.adapt(torch.from_numpy(np.concatenate([course.glances for course in courses])))
        self._average = deepcopy(self.agent.network).requires_grad_(False)
        self._learnt = nn.ModuleDict({"agent": self.agent, "average": self._average})
        self.curriculum, self.trials = Curriculum(cut_into_stages(courses, settings), settings), Validations()
        shown = as_experience(courses, self.curriculum.stages, spec.spaces.stack_shape[0], settings)
        self.agent.learner.keep_demonstration(shown)
        self.games = settings.games or min(max(_GAMES_A_STAGE * len(self.curriculum.stages), _LEAST_GAMES), _MOST_GAMES)
        self.frames, self._rounds = 0, 0
        self._tasks: list[Task] = []

    def advance(self, pool: Pool) -> None:
        settings, network = self._settings, self.agent.network
        rng = np.random.default_rng([settings.seed, self._rounds])
        if not self._rounds:
            self.frames += self._imitation.probing_frames
            for _ in range(settings.warm_up):
                self.agent.learner.descent.step(self._imitation.loss(self.curriculum.stages, rng))
        if not self._tasks:
            self._submit(pool, [[None] * len(games) for games in np.array_split(range(self.games), pool.size)], rng)
        played: list[Played] = [pool.result(task) for task in self._tasks]
        self.frames += sum(each.frames for each in played)
        self._rounds += 1
        self.curriculum.record(report for each in played for report in each.reports)
        self._submit(pool, [each.paused for each in played], rng)

        experience = combine([each.record for each in played])
        self.agent.learn(experience, lambda: self._imitation.loss(self.curriculum.stages, rng))
        # Early on, the average reaches back over only a fifth of the updates, so as not to lag.
        share = 1 / min(settings.averaging, 1 + self._rounds / 5)
        for average, weights in zip(self._average.parameters(), network.parameters(), strict=True):
            average.lerp_(weights.detach(), share)

    def hold_trial(self, pool: Pool) -> Validation:
        saved = self._policy().to_bytes()
        tasks = [pool.submit("evaluate", saved, seed) for seed in self.trials.seeds(self._settings.trial_episodes)]
        trial = self.trials.add([pool.result(task) for task in tasks], self.frames)
        self.frames = trial.frames
        return trial

    def standing(self) -> dict[str, float | None]:
        latest = self.trials.done[-1] if self.trials.done else None
        return {
            "frames": self.frames,
            "steps_left": self.curriculum.steps_left,
            "success": latest.success if latest else None,
            "mean_score": latest.mean if latest else None,
        }

    def save(self, directory: Path) -> None:
        """The policies go first, so that a checkpoint never names a best one that was not written."""
        best = self.trials.best
        self._policy().save(directory / policy.LATEST_FILE)
        if best is None or best.frames == self.frames:
            self._policy().save(directory / policy.BEST_FILE)
        notes = {
            "frames": self.frames,
            "rounds": self._rounds,
            "stages": [stage.model_dump() for stage in self.curriculum.stages],
            "trials": self.trials.model_dump(),
        }
        checkpoint.save(directory, self._learnt, notes)

    def load(self, directory: Path) -> None:
        notes = checkpoint.load(directory, self._learnt)
        self.frames, self._rounds = notes["frames"], notes["rounds"]
        self.curriculum = Curriculum([Stage.model_validate(stage) for stage in notes["stages"]], self._settings)
        self.trials = Validations.model_validate(notes["trials"])

    @cached_property
    def _imitation(self) -> Imitation:
        """Made when first needed, as it tries every action at every step of the demonstrations."""
        return Imitation(self.agent.network, self._spec, self._courses, self._settings)

    def _policy(self) -> Policy:
        return Policy(self._spec, self._average)

    def _submit(self, pool: Pool, paused: Sequence[Sequence[object]], rng: np.random.Generator) -> None:
        settings, params = self._settings, self.agent.params()
        self._tasks = []
        for number, episodes in enumerate(paused, start=1):
            plan = self.curriculum.plan(_STARTS_A_GAME * len(episodes), rng)
            seed = [settings.seed, self._rounds, number]
            self._tasks.append(pool.submit("play", params, episodes, plan, settings.steps, seed))


class Player(Actor):
    def __init__(self, spec: PolicySpec, courses: Sequence[PreparedDemo], settings: RobustifySettings) -> None:
        super().__init__(spec, Setup(spec, list(courses), settings).game, settings.counts_cells)
        self._patience = STALL_STEPS if spec.conditions else validation.patience(courses)
        self._enough = spec.target if not spec.conditions and spec.target and spec.target > 0 else None
        self._evaluator: tuple[bytes, Evaluator] | None = None

    def evaluate(self, saved_policy: bytes, seed: int) -> Result:
        if self._evaluator is None or self._evaluator[0] != saved_policy:
            self._evaluator = saved_policy, Evaluator(saved_policy, self._patience, self._enough)
        return self._evaluator[1].evaluate(seed)


def describe(stages: Sequence[Stage]) -> list[str]:
    """Such as "3: 110→144 85%": the stage, its start point, its goal and its success rate."""
    rates = ("" if stage.success_rate is None else f" {stage.success_rate:.0%}" for stage in stages)
    return [
        f"{number}: {stage.start}→{stage.goal}{rate}"
        for number, (stage, rate) in enumerate(zip(stages, rates, strict=True), start=1)
    ]


class Reporter:
    def __init__(self, directory: Path, setup: Setup, frames: int, observer: Observer) -> None:
        self._directory, self._setup, self._observer = directory, setup, observer
        self.board = TensorBoardLogger(directory, frames)
        self._stalled: set[int] = set()

    def close(self) -> None:
        self.board.close()

    def note_stages(self, stages: Sequence[Stage], frames: int) -> None:
        for number, stage in enumerate(stages, start=1):
            self.board.add(
                {f"start_point/{number:03}": stage.start, f"success_rate/{number:03}": stage.success_rate}, frames
            )
            if stage.setbacks < self._setup.settings.stall_after:
                self._stalled.discard(number)
            elif number not in self._stalled:
                self._stalled.add(number)
                self._observer.say(self._stall(number, stage))

    def note_trial(self, trial: Validation, is_best: bool, stages: Sequence[Stage]) -> None:
        self.board.add({"evaluation/mean_score": trial.mean, "evaluation/success": trial.success}, trial.frames)
        self._observer.say(
            f"Evaluation: a mean of {format_score(trial.mean)}; {trial.success:.0%} match the demonstration."
            f"{' This is now the best policy.' if is_best else ''}\nStages {' | '.join(describe(stages))}"
        )

    def _stall(self, number: int, stage: Stage) -> str:
        area = self._setup.courses[stage.course].areas[stage.start]
        return (
            f"Stage {number} has stalled at step {stage.start}{f' ({area})' if area else ''}: "
            f"few of its last {stage.setbacks:,} episodes succeeded. To watch some:\n"
            f"  goexplore replay {shlex.quote(str(self._directory))} --stage {number} -o stall.mp4"
        )


def create(
    directory: Path,
    server: Address | None,
    given: Sequence[Demonstration],
    settings: RobustifySettings,
    limits: Limits,
    workers: int,
    observer: jobs.Observer,
) -> None:
    """Store a job that has its own copy of the demonstrations, and an untrained policy."""
    clock = jobs.Clock(0)
    spec, lessons, settings, bearings, frames = prepare(given, settings, limits, workers, observer)
    training = Training(*Setup.of(spec, lessons, settings, bearings), torch.device("cpu"))
    training.frames += frames
    with create_job(
        directory,
        server,
        kind="robustify",
        env=spec.env,
        settings=settings.model_dump(),
        limits=limits,
        versions=jobs.versions("torch"),
        counters=training.standing() | {"policy": spec.model_dump(), "bearings": bearings and bearings.model_dump()},
    ) as connection:
        storage.put_lessons(connection, lessons)
        update_job(connection, seconds=clock.seconds)
        training.save(directory)


def carry_on(writer: Writer, given: Limits, workers: int, device: torch.device, observer: jobs.Observer) -> list[str]:
    """Train from the last checkpoint. Returns the limits that were reached."""
    job = writer.transact(read_job)
    clock, setup = jobs.Clock(job.seconds), writer.transact(storage.read_setup)
    training = Training(*setup, device)
    training.load(writer.directory)
    standing = training.standing() | {"seconds": job.seconds}
    limits, stages = extend(job.limits, given, standing), training.curriculum.stages

    def store(connection: Connection) -> None:
        storage.put_progress(connection, training.frames, clock.seconds, stages, training.trials.done)
        put_measures(connection, training.frames, training.agent.measures())
        update_job(connection, limits=limits, seconds=clock.seconds, counters=job.counters | training.standing())

    def save() -> None:
        """The checkpoint goes first. It alone decides where training goes on, so the database may lag."""
        training.save(writer.directory)
        writer.transact(store)
        reporter.board.add(training.agent.measures(), training.frames)
        reporter.note_stages(stages, training.frames)

    size = workers_for(training.games, workers)
    with (
        Pool(partial(Player, *setup), size, setup.settings.worker_timeout) as pool,
        closing(Reporter(writer.directory, setup, training.frames, observer)) as reporter,
        torch_threads(workers - size),
        jobs.deferred_interrupt() as interrupt,
    ):
        save()
        observer.update(standing, limits, describe(stages))
        while not (reached(limits, standing) or interrupt.is_set()):
            with jobs.saving_if_play_fails(save):
                training.advance(pool)
            limit = limits.get("frames", math.inf)
            if stages[0].is_home and training.trials.is_due(training.frames, limit, setup.settings):
                save()
                trial = training.hold_trial(pool)
                save()
                reporter.note_trial(trial, trial is training.trials.best, stages)
            elif clock.is_due(seconds_between_saves(writer.directory)):
                save()
            standing = training.standing() | training.agent.measures() | {"seconds": clock.seconds}
            observer.update(standing, limits, describe(stages))
        save()
    return reached(limits, standing)
