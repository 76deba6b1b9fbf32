"""The job of `run --return policy`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from torch import nn

from archive.memory import Archive
from archive.persistence import load_archive, save_archive
from archive.postgres.address import Address
from goexplore import jobs
from goexplore.agents.agent import Agent
from goexplore.cells.catalogue import OBSERVING
from goexplore.envs.checks import examine, what_seeds_change
from goexplore.envs.gym import GymSimulator
from goexplore.envs.spec import MAX_EPISODE_STEPS, EnvSpec
from goexplore.errors import GoExploreError
from goexplore.limits import Limits
from goexplore.policies.env import PolicyEnv
from goexplore.policies.policy import LATEST_FILE, Policy, PolicySpec, make_policy_spec
from goexplore.policies.routes import Follower, Route, Waypoint
from goexplore.search.standing import Extent, Standing, set_goals
from goexplore.settings import ExploreSettings
from goexplore.training import checkpoint
from goexplore.training.average import WeightAverage
from goexplore.training.collector import Collector, VecEnv
from goexplore.training.device import CPU, find_device
from goexplore.training.logger import Logger
from goexplore.training.returning.env import ReturnEnv
from goexplore.training.returning.imitation import Imitation
from goexplore.training.returning.routes import Routes, add_root
from goexplore.training.returning.settings import CELL_SETTINGS, ReturnSettings
from goexplore.training.saving import policy_of, read_policy, save_policies

_LEAST_SAVE_PERIOD = 10  # seconds, as each save goes through all of the imitated legs


class Notes(BaseModel):
    """What a checkpoint holds beside the weights."""

    policy: PolicySpec
    updates: int = 1000  # Release 2 did not count them. This many give the average its whole span.


def create(
    directory: Path,
    server: Address | None,
    env_spec: EnvSpec,
    searching: ExploreSettings,
    limits: Limits,
    for_agent: dict[str, Any],
    warn: Callable[[str], None],
) -> None:
    found = None if env_spec.is_atari else examine(env_spec, warn, returns=False)
    spec, settings = make_policy_spec(env_spec, ReturnSettings, for_agent, "alone", found=found)
    archive, update = Archive(), dict[str, Any](opening=None)  # so a game too is reset, and never restored
    if found:
        simulator, parts = GymSimulator(env_spec), found.parts
        if settings.num_envs > 1 and GymSimulator(env_spec).instance is simulator.instance:
            raise GoExploreError(f"{env_spec.id} can be open only once. Add --set num_envs=1.")
        archive.counters.parts = [part.model_dump() for part in parts] if searching.cells in OBSERVING else []
        noise = 0 if spec.is_continuous else settings.stickiness
        new_seeds = what_seeds_change(simulator, parts) != "layout"
        update["gym_eval_config"] = spec.eval_config.model_copy(update={"noise": noise, "new_seeds": new_seeds})
        del simulator  # which closes it
    route = Route(settings=searching.model_dump(include=CELL_SETTINGS), parts=archive.counters.parts)
    spec = spec.model_copy(update=update | {"route": route})
    _find_root(archive, spec, route)
    archive.counters.restoring = "policy"
    set_goals(archive, searching, limits, warn)
    stored = searching.model_dump() | {"env": env_spec.kwargs, "agent": settings.model_dump()}
    with jobs.create(directory, server, "explore", env_spec.id, stored, limits, {}, "torch") as connection:
        save_archive(connection, archive)
        agent = Agent(spec.spaces, settings, CPU)
        save_policies(directory, Policy(_on_best_route(spec, Routes(archive, settings)), agent.network))
        checkpoint.save(
            directory, _learnt(agent, WeightAverage(agent.network, 1), Imitation()), Notes(policy=spec, updates=0)
        )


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


def _on_best_route(spec: PolicySpec, routes: Routes) -> PolicySpec:
    assert spec.route
    aim = routes.route_to(routes.best)
    route = spec.route.model_copy(update={"waypoints": aim.waypoints, "gain": aim.gain})
    return spec.model_copy(update={"route": route})


def _learnt(agent: Agent, average: WeightAverage, imitation: Imitation) -> nn.Module:
    return nn.ModuleDict({"agent": agent, "average": average.module, "imitation": imitation})


class ReturnJob(jobs.Job):
    def __init__(self, context: jobs.Context, given: Limits) -> None:
        record, self._context = context.record, context
        searching, self._settings = (
            ExploreSettings.of_stored(record.settings),
            ReturnSettings.of_stored(record.settings["agent"]),
        )
        archive = context.writer.transact(load_archive)
        self._standing = Standing(context, archive, searching, given)
        self._routes, self._extent = Routes(archive, self._settings), Extent(archive.cells.values())
        self._routes.judge()

        saved = checkpoint.Checkpoint(context.directory, record)
        self._notes = saved.notes(Notes)
        spec = self._notes.policy
        self._agent = Agent(spec.spaces, self._settings, find_device(context.device))
        self._average = WeightAverage(self._agent.network, self._settings.averaging)
        self._imitation = Imitation()
        self._learnt = _learnt(self._agent, self._average, self._imitation)
        if saved.has("agent"):
            saved.restore(self._learnt)
        else:  # Release 2 saved the agent alone, and its average only as the policy.
            saved.restore(self._agent)
            self._average.module.load_state_dict(read_policy(context.directory / LATEST_FILE).network.state_dict())
        self._average.resume(self._agent.network, self._notes.updates)
        build = partial(Collector, spec, partial(ReturnEnv, spec, searching, self._settings))
        self._envs = VecEnv(context, build, self._settings, self._settings.num_envs)
        self._logger = Logger(context, context.directory, archive.counters.frames, self._agent.measures)

    def advance(self) -> None:
        agent, routes, counters = self._agent, self._routes, self._routes.archive.counters
        rng = np.random.default_rng([self._settings.seed, counters.frames])
        plan = partial(routes.choose, rng=rng)
        batch, episodes, frames = self._envs.collect(agent.actor_params(), counters.frames, plan)
        counters.frames += frames
        for episode in episodes:
            improved = routes.merge(episode)
            self._extent.note(improved)
            self._imitation.note(episode, {cell.key for cell in improved})
        routes.judge()
        agent.learn(batch, self._imitation.loss(agent.network, self._settings.imitation_weight, rng))
        self._average.update_parameters(agent.network)
        self._notes.updates += 1
        self._logger.record_if_due(counters.frames)

    def status(self) -> jobs.Status:
        return self._standing.status(self._extent, {"rate": self._routes.best.rate})

    def save(self) -> None:
        context, counters = self._context, self._routes.archive.counters
        spec = _on_best_route(self._notes.policy, self._routes)
        save_policies(context.directory, policy_of(spec, self._agent, self._average.module))
        checkpoint.save(context.directory, self._learnt, self._notes, context.record)
        self._logger.save(counters.frames)
        counters.best_cell = self._routes.best.id
        self._standing.commit(self._extent)
        self.save_period = max(checkpoint.save_period(context.directory), _LEAST_SAVE_PERIOD)
