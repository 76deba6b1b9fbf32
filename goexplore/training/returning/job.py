"""The job of `run --return policy`: its episodes follow the archive's routes, and add to the archive."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from archive.memory import Archive
from archive.persistence import load_archive, save_archive
from goexplore import jobs
from goexplore.cells.catalogue import OBSERVING
from goexplore.crashes import saving_crashes
from goexplore.envs.checks import Examination, examine, what_seeds_change
from goexplore.envs.gym import GymSimulator
from goexplore.envs.spec import MAX_EPISODE_STEPS, EnvSpec
from goexplore.errors import GoExploreError
from goexplore.policies.env import EvalConfig, PolicyEnv
from goexplore.policies.policy import LATEST_FILE, PolicySpec, make_policy_spec
from goexplore.policies.routes import Follower, Route, Waypoint
from goexplore.search.standing import Standing, set_goals
from goexplore.settings import ExploreSettings
from goexplore.training.collector import Collected, Collector
from goexplore.training.imitation import Sampler
from goexplore.training.returning.env import Destination, ReturnEnv
from goexplore.training.returning.imitation import LegExamples
from goexplore.training.returning.routes import RouteArchive, add_root
from goexplore.training.returning.settings import CELL_SETTINGS, ReturnSettings
from goexplore.training.saving import read_policy
from goexplore.training.trainer import EpisodeSource, Notes, Trainer, start_training


def create(new: jobs.NewJob, env_spec: EnvSpec, searching: ExploreSettings, for_agent: dict[str, Any]) -> None:
    archive = Archive()
    archive.counters.restoring = "policy"
    with saving_crashes(None, new.directory):
        found = examine(env_spec, new.observer.warn, returns=False) if env_spec.traits.is_user_code else None
        spec, settings = make_policy_spec(env_spec, ReturnSettings, for_agent, "alone", found=found)
        if found and searching.cells in OBSERVING:
            archive.counters.parts = [part.model_dump() for part in found.parts]
        route = Route(settings=searching.model_dump(include=CELL_SETTINGS), parts=archive.counters.parts)
        spec = spec.model_copy(update={"eval_config": _eval_config(spec, settings, found), "route": route})
        _find_root(archive, spec, route)
    set_goals(archive, searching, new.limits, new.observer.warn)
    stored = searching.model_dump() | {"env": env_spec.kwargs, "agent": settings.model_dump()}
    with new.store("explore", env_spec.id, stored, {}, "torch") as connection:
        save_archive(connection, archive)
        start_training(new.directory, RouteArchive(archive).on_best_route(spec), settings, Notes(frames=0))


def _eval_config(spec: PolicySpec, settings: ReturnSettings, found: Examination | None) -> EvalConfig:
    if not found:
        return spec.eval_config.model_copy(update={"opening": None})  # So a game too is reset, and never restored.
    env_spec = spec.eval_config.env_spec
    simulator = GymSimulator(env_spec)
    if settings.num_envs > 1 and GymSimulator(env_spec).instance is simulator.instance:
        raise GoExploreError(f"{env_spec.id} can be open only once. Add --set num_envs=1.")
    noise = 0 if spec.spaces.is_continuous else settings.stickiness
    new_seeds = what_seeds_change(simulator, found.parts) != "layout"
    return spec.eval_config.model_copy(update={"noise": noise, "new_seeds": new_seeds})


def _find_root(archive: Archive, spec: PolicySpec, route: Route) -> None:
    env = PolicyEnv(spec.eval_config, spec.preprocessor)
    follower = Follower(route.cells(env.simulator), [Waypoint("", None)])
    for _ in range(MAX_EPISODE_STEPS):
        if env.done:
            break
        if cell := follower.look(env.simulator):
            return add_root(archive, cell)
        env.play(spec.eval_config.controls.noop)
    raise GoExploreError("The cell function names no cell for a player who waits at the start of the game.")


def open_job(context: jobs.Context) -> jobs.Job:
    return Trainer(context, GoalConditioned(context))


class GoalConditioned(EpisodeSource):
    NOTES = Notes
    settings: ReturnSettings
    least_save_period = 10  # Each save goes through all of the imitated legs.

    def __init__(self, context: jobs.Context) -> None:
        stored = context.record.settings
        spec = read_policy(context.directory / LATEST_FILE).spec
        super().__init__(context, spec, ReturnSettings.of_stored(stored["agent"]))
        self.averaging = self.settings.averaging
        self._searching = ExploreSettings.of_stored(stored)
        self._archive = context.writer.transact(load_archive)
        self._standing = Standing(context, self._archive, self._searching)
        self._routes = RouteArchive(self._archive)
        self._routes.judge()
        self._legs = LegExamples()

    def collector(self) -> Callable[[], Collector]:
        return partial(Collector, self.spec, partial(ReturnEnv, self.spec, self._searching, self.settings))

    def begin(self) -> dict[str, nn.Module]:
        self.notes.frames = self._archive.counters.frames
        return {"imitation": self._legs}

    def plan(self, envs: int, rng: np.random.Generator) -> list[Destination]:
        return self._routes.choose(envs, rng)

    def record(self, collected: Collected, rng: np.random.Generator) -> None:
        self._archive.counters.frames = self.notes.frames
        for trip in collected.reports:
            improved = self._routes.merge(trip)
            self._legs.note(trip, {cell.key for cell in improved})
        self._routes.judge()

    def samplers(self) -> list[Sampler]:
        return self._legs.samplers(self.settings.imitation_weight)

    def status(self) -> jobs.Status:
        return self._standing.status({"rate": self._routes.best.rate})

    def save(self) -> None:
        self.spec = self._routes.on_best_route(self.spec)
        self._archive.counters.best_cell = self._routes.best.id
        self._standing.commit()
