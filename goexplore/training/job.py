"""A `train` job: making its folder, and training until a limit is reached."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from archive.postgres.address import Address
from archive.reader import read_job
from archive.rows import put_measures
from archive.writer import Writer, create_job, update_job
from goexplore import jobs
from goexplore.agents.agent import RECENT_EPISODES, Agent
from goexplore.agents.rollout import ActorParams
from goexplore.envs.spec import Factory, Recipe
from goexplore.errors import GoExploreError
from goexplore.limits import Limits, extend, reached
from goexplore.policies.policy import BEST_FILE, LATEST_FILE, Policy, PolicySpec, fit
from goexplore.settings import split_off
from goexplore.training import checkpoint
from goexplore.training.checkpoint import TensorBoardLogger
from goexplore.training.collector import Actor, Played, combine
from goexplore.training.envs import AtariGame, OtherGame
from goexplore.training.hardware import torch_threads, workers_for
from goexplore.training.settings import TrainSettings
from goexplore.workers.pool import Pool, Task

CPU = torch.device("cpu")

_COUNTING_SECONDS = 1
# Measures go by frames, so that a curve is the same on any machine, and as fine for a tiny job as for a long one.
_MEASURING_SHARE, _MOST_UNMEASURED_FRAMES = 0.03, 10_000


PlayRound = Callable[[ActorParams], list[Played]]


@contextmanager
def players(spec: PolicySpec, settings: TrainSettings, workers: int, device: torch.device = CPU) -> Iterator[PlayRound]:
    if not spec.senses.is_atari:
        with torch_threads(1):  # these networks are too small to gain from more
            yield _InThisProcess(spec, settings).play
        return
    size = workers_for(settings.games, workers)
    build = partial(Actor, spec, partial(AtariGame, spec, settings.knowledge), settings.counts_cells)
    in_turns = spec.senses.obs == "pixels" and device.type == "cpu"
    with Pool(build, size, settings.worker_timeout) as pool, torch_threads(workers if in_turns else workers - size):
        yield _InWorkers(pool, settings, in_turns).play


class _InThisProcess:
    def __init__(self, spec: PolicySpec, settings: TrainSettings) -> None:
        self._actor, self._steps = Actor(spec, partial(OtherGame, spec), settings.counts_cells), settings.steps
        self._paused: list[Any] = [None] * settings.games

    def play(self, params: ActorParams) -> list[Played]:
        played = self._actor.play(params, self._paused, None, self._steps, [params.noise_seed])
        self._paused = played.paused
        return [played]


class _InWorkers:
    """They play the next round while the agent learns from this one.

    But on a CPU, learning from pixels takes far longer than playing. Then the two take turns, each with every core.
    """

    def __init__(self, pool: Pool, settings: TrainSettings, in_turns: bool) -> None:
        self._pool, self._settings, self._in_turns = pool, settings, in_turns
        self._paused: list[list[Any]] = [
            [None] * len(games) for games in np.array_split(range(settings.games), pool.size)
        ]
        self._tasks: list[Task] = []

    def play(self, params: ActorParams) -> list[Played]:
        if self._in_turns or not self._tasks:
            self._submit(params, self._paused, is_first=True)
        played: list[Played] = [self._pool.result(task) for task in self._tasks]
        self._paused = [each.paused for each in played]
        if not self._in_turns:
            self._submit(params, self._paused, is_first=False)
        return played

    def _submit(self, params: ActorParams, paused: list[list[Any]], is_first: bool) -> None:
        steps, seed = self._settings.steps, [params.noise_seed, is_first]
        self._tasks = [
            self._pool.submit("play", params, episodes, None, steps, [*seed, number])
            for number, episodes in enumerate(paused)
        ]


class Training:
    def __init__(self, spec: PolicySpec, settings: TrainSettings, device: torch.device) -> None:
        self._spec, self.agent = spec, Agent(spec.spaces, settings, device)
        self.frames, self._episodes = 0, 0
        self._scores: deque[float] = deque(maxlen=RECENT_EPISODES)

    def start_from(self, other: Policy) -> None:
        """Take every layer that the two networks share. The optimiser and the bonus start afresh."""
        sees_alike = _inputs(other.spec) == _inputs(self._spec)
        if other.spec.spaces != self._spec.spaces or not sees_alike:
            differing = "actions" if sees_alike else "observations"
            raise GoExploreError(f"Cannot start from a policy for {other.spec.env} that has other {differing}.")
        if other.spec.design.learner != self._spec.design.learner:
            raise GoExploreError(f"That policy was learnt by {other.spec.design.learner}. Choose the same learner.")
        self.agent.adopt(other.network)

    def advance(self, play: PlayRound) -> None:
        played = play(self.agent.params())
        self.agent.learn(combine([each.record for each in played]))
        for each in played:
            self.frames, self._episodes = self.frames + each.frames, self._episodes + len(each.reports)
            self._scores.extend(each.reports)

    def counters(self) -> dict[str, Any]:
        return {
            "frames": self.frames,
            "episodes": self._episodes,
            "mean": fmean(self._scores) if self._scores else None,
        }

    def has_played_enough(self) -> bool:
        """For its mean score to end the job."""
        return len(self._scores) == RECENT_EPISODES

    def save(self, directory: Path) -> None:
        for name in (BEST_FILE, LATEST_FILE):
            Policy(self._spec, self.agent.network).save(directory / name)
        checkpoint.save(directory, self.agent, self.counters() | {"scores": list(self._scores)})

    def load(self, directory: Path) -> None:
        notes = checkpoint.load(directory, self.agent)
        self.frames, self._episodes = notes["frames"], notes["episodes"]
        self._scores.extend(notes["scores"])


def _inputs(spec: PolicySpec) -> tuple[object, ...]:
    """A game's chosen bytes are in its description even when it is seen as pixels."""
    senses = spec.senses
    chosen_bytes = (senses.ram_bytes, senses.ram_gaps) if senses.obs == "ram" else None
    return senses.obs, senses.stack_shape, senses.categories, chosen_bytes


def resolve(env: str | Factory, values: Mapping[str, Any]) -> tuple[PolicySpec, TrainSettings]:
    """The settings with the prefix `env.` are the environment's arguments."""
    for_agent, for_env = split_off("env", values)
    return fit(Recipe.of(env, for_env), TrainSettings, for_agent, "alone")


def create(
    directory: Path,
    server: Address | None,
    spec: PolicySpec,
    settings: TrainSettings,
    limits: Limits,
    start: Policy | None,
) -> None:
    training = Training(spec, settings, torch.device("cpu"))
    if start:
        training.start_from(start)
    with create_job(
        directory,
        server,
        kind="train",
        env=spec.env,
        settings=settings.model_dump(),
        limits=limits,
        versions=jobs.versions("torch"),
        counters=training.counters() | {"policy": spec.model_dump()},
    ):
        training.save(directory)


def carry_on(writer: Writer, given: Limits, workers: int, device: torch.device, observer: jobs.Observer) -> list[str]:
    """Train from the last checkpoint. Returns the limits that were reached."""
    job, directory = writer.transact(read_job), writer.directory
    spec, settings = PolicySpec.model_validate(job.counters["policy"]), TrainSettings.parse(job.settings)
    training, clock, counting = Training(spec, settings, device), jobs.Clock(job.seconds), jobs.Clock(0)
    training.load(directory)

    def standing(seconds: float) -> dict[str, Any]:
        shown = training.counters() | training.agent.measures() | {"seconds": seconds}
        return shown if training.has_played_enough() else shown | {"mean": None, "early_mean": shown["mean"]}

    now = standing(job.seconds)
    limits = extend(job.limits, given, now)

    def count() -> None:
        counters = job.counters | training.counters()
        writer.transact(partial(update_job, limits=limits, seconds=clock.seconds, counters=counters))

    def measure() -> float:
        """Returns the frames at which the next is due."""
        counters = training.counters()
        measures = training.agent.measures() | {"score/mean": counters["mean"], "score/episodes": counters["episodes"]}
        board.add(measures, training.frames)
        writer.transact(partial(put_measures, frames=training.frames, measures=measures))
        return training.frames + min(training.frames * _MEASURING_SHARE, _MOST_UNMEASURED_FRAMES)

    with (
        players(spec, settings, workers, device) as play,
        closing(TensorBoardLogger(directory, training.frames)) as board,
        jobs.deferred_interrupt() as interrupt,
    ):
        measure_at = measure()
        count()
        while not (reached(limits, now) or interrupt.is_set()):
            observer.update(now, limits)
            with jobs.saving_if_play_fails(partial(training.save, directory), with_own_code=True):
                training.advance(play)
            if clock.is_due(checkpoint.seconds_between_saves(directory)):
                training.save(directory)
            if training.frames >= measure_at:
                measure_at = measure()
            if counting.is_due(_COUNTING_SECONDS):
                count()
            now = standing(clock.seconds)
        training.save(directory)
        measure()
        count()
        observer.update(now, limits)
    return reached(limits, now)
