"""From the demonstrations that a user gives to those that are trained on: checking, shortening and probing them."""

import json
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import pairwise
from typing import cast

import numpy as np

from archive.trajectories import Action, Actions
from goexplore import demonstrations, jobs
from goexplore.demonstrations import Demonstration
from goexplore.envs.checks import SEEDS_COMPARED, what_seeds_change
from goexplore.envs.determinism import find_opening, with_restoring
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Survey
from goexplore.envs.simulator import Simulator, make_simulator
from goexplore.envs.spec import FRAMES_PER_STEP
from goexplore.errors import GoExploreError
from goexplore.policies.env import EvalConfig, PolicyEnv
from goexplore.policies.policy import PolicySpec
from goexplore.policies.success import SuccessRule
from goexplore.search.shortening import replay
from goexplore.training.saving import warn_if_untrained
from goexplore.units import format_score
from goexplore.workers.pool import LocalPool, open_pool
from robustify.demos.prepared import PreparedDemo, Shortcut, StoredDemo
from robustify.demos.probes import TIMER_PROBES, find_equal_actions, find_player_and_clock, find_position, find_timers
from robustify.demos.worker import DemoWorker, Search
from robustify.par import Par
from robustify.settings import RobustifySettings
from robustify.storage import Setup

_SHORTENING_SHARE = 0.1  # of a limit on frames, at most
_LEAST_FRAMES_A_STEP = 50  # with fewer, the search for a shortcut never reaches the end
_SHORTEST_SEGMENT = 20  # steps: a shorter one has little to save
_STEPS_PROBED_A_TASK = 40


def check_and_trim(given: Sequence[Demonstration]) -> list[Demonstration]:
    env, *others = sorted(
        {f"{each.env} with {json.dumps(each.kwargs, sort_keys=True)}" if each.kwargs else each.env for each in given}
    )
    if others:
        raise GoExploreError(f"One policy plays one game, but the demonstrations are of {env} and {others[0]}.")
    if given[0].env_spec.is_atari:
        find_opening(given[0].env_spec)
    return list(map(_trim, given))


def _trim(demo: Demonstration) -> Demonstration:
    """What follows a game's last points teaches nothing. A game without points to win must be played to its end."""
    scores, ends = zip(*((score, game.has_terminated) for game, score in demonstrations.play(demo)), strict=True)
    wins = np.flatnonzero(np.diff(scores) > 0) + 1
    if demo.env_spec.is_atari and len(wins):
        return demo._replace(actions=demo.actions[: wins[-1]], score=scores[wins[-1]])
    if not any(scores) or (demo.env_spec.is_atari and not ends[-1]):
        raise GoExploreError(f"{demo.source} wins no points, so there is nothing to learn. Explore further.")
    return demo


def gym_eval_config(spec: PolicySpec, settings: RobustifySettings) -> EvalConfig:
    """A seed that only shifts real numbers is noise. One that changes anything else sets another puzzle."""
    eval_config = spec.eval_config
    env_spec, new_seeds = with_restoring(eval_config.env_spec)[0], settings.seeds == "new"
    if settings.seeds == "auto":
        simulator = GymSimulator(env_spec)
        new_seeds = what_seeds_change(simulator, Survey(simulator).parts) != "layout"
    noise = settings.action_noise if eval_config.controls.is_continuous else settings.stickiness
    return eval_config.model_copy(update={"env_spec": env_spec, "noise": noise, "new_seeds": new_seeds})


def success_rule(spec: PolicySpec, demos: Sequence[Demonstration], given: float | None) -> SuccessRule:
    """The demonstrations are the best that a search has found, so a success is inferred from them if need be."""
    if not spec.gym_eval_config:
        return SuccessRule(given=given, demonstrated=max(demo.score for demo in demos))
    env = PolicyEnv(spec.eval_config.model_copy(update={"new_seeds": True}), spec.preprocessor)
    rule = SuccessRule(given=given, is_searched=True).in_environment(env.simulator)
    for demo in demos:
        env.reset_to(demo.seed)
        for action in demo.actions:
            env.play_exactly(action)
        rule = rule.after([env.ending()])
    return rule


def is_lucky(simulator: Simulator, seed: int, actions: Sequence[Action], par: Par) -> bool:
    """The actions mostly fail from their own start, once the environment's chance goes another way."""
    wins = 0
    for chance in range(1, SEEDS_COMPARED + 1):
        score, _ = replay(simulator, seed, actions, seed + chance)
        wins += par.is_met(score, simulator.has_terminated)
    return 2 * wins < SEEDS_COMPARED


class Preparation(jobs.Job):
    """It changes the setup in small steps, and can be saved after any. `demos` is set once there are none left."""

    def __init__(self, context: jobs.Context, setup: Setup) -> None:
        self._context, self._setup, self._findings = context, setup, setup.findings
        self._simulator, self._doing = make_simulator(setup.spec.eval_config.env_spec), "Preparing"
        self._known_starts: dict[int, dict[int, bytes]] = {}
        self._steps = self._all_steps()
        context.callback(self._steps.close)
        self.demos: list[PreparedDemo] | None = None

    def advance(self) -> None:
        self._doing = next(self._steps, self._doing)

    def status(self) -> jobs.Status:
        if (counters := self._context.record.counters)["steps_left"] is not None:  # release 1 has already trained it
            return jobs.Status({name: counters[name] for name in ("frames", "success")}, details=[self._doing])
        return jobs.Status({"frames": self._findings.frames}, details=[self._doing])

    def save(self) -> None:
        setup = self._setup
        self._context.commit(setup.put_demos, setup.counters(), settings=setup.settings.model_dump())

    def finish(self) -> None:
        warn_if_untrained(self._context, self._setup.spec, steps=0)

    def _all_steps(self) -> Generator[str, None, None]:
        """Yields what it is doing."""
        setup, findings = self._setup, self._findings
        if not findings.is_shortened and findings.searches is None:
            self._plan()
            yield "Preparing"
        with ExitStack() as stack:
            size, build = self._context.workers, partial(DemoWorker, setup.tracking)
            pool = cache(lambda: stack.enter_context(open_pool(build, size, setup.settings.worker_timeout)))
            if not findings.is_shortened:
                yield from self._shorten(pool()) if findings.searches else ()
                self._settle()
            demos = setup.survey()
            if setup.spec.eval_config.env_spec.is_atari and setup.settings.imitation_weight:
                yield from self._probe(demos, pool)
        self.demos, findings.is_complete = demos, True

    def _plan(self) -> None:
        setup, settings, say = self._setup, self._setup.settings, self._context.observer.say
        given, is_atari = [each.demonstration for each in setup.demos], setup.spec.eval_config.env_spec.is_atari
        if settings.find_player and setup.tracking.make() is None:
            setup.position, self._findings.frames = find_position(given, settings.stage_steps)
        if settings.encoder == "sparse" and (settings.egocentric or settings.is_privileged):
            preprocessor, longest = setup.spec.preprocessor, max(given, key=lambda each: len(each.actions))
            player, clock, frames = find_player_and_clock(longest, preprocessor.max_pool)
            # A pretrained policy keeps its own.
            if settings.egocentric and preprocessor.player is None and preprocessor.dot is None:
                preprocessor = preprocessor.model_copy(update={"player": player.sprite, "dot": player.dot})
                setup.spec = setup.spec.model_copy(update={"preprocessor": preprocessor})
            self._findings.clock = clock if settings.is_privileged else None
            self._findings.frames += frames
        affordable = self._context.limits.get("frames", math.inf) * _SHORTENING_SHARE
        frames_a_step = int(min(settings.shortening, affordable / sum(len(each.actions) for each in given)))
        can_search = frames_a_step >= _LEAST_FRAMES_A_STEP and setup.tracking.make() is not None
        searches = []
        for number, demo in enumerate(given):
            say(f"{demo.source} scores {format_score(demo.score)} in {len(demo.actions):,} steps.")
            spans = [(0, len(demo.actions))] if frames_a_step and not is_atari else []
            if is_atari and can_search:
                spans = [
                    (first, last) for first, last in pairwise(self._starts(number)) if last - first >= _SHORTEST_SEGMENT
                ]
                self._findings.frames += FRAMES_PER_STEP * len(demo.actions)
            searches += [Search(demo=number, first=a, last=b, budget=frames_a_step * (b - a)) for a, b in spans]
        self._findings.searches = sorted(searches, key=lambda search: -search.budget)

    def _starts(self, number: int) -> dict[int, bytes]:
        """In a game, the snapshots at a demonstration's start and after each of its wins, by step."""
        if number not in self._known_starts:
            simulator = self._simulator
            simulator.reset()
            starts = self._known_starts[number] = {0: simulator.snapshot()}
            for step, action in enumerate(self._setup.demos[number].demonstration.actions, start=1):
                if simulator.step(action)[0] > 0:
                    starts[step] = simulator.snapshot()
        return self._known_starts[number]

    def _shorten(self, pool: LocalPool) -> Iterator[str]:
        """A search stays with one worker. After a pause it begins again from the best that it had found."""
        searches, busy = self._findings.searches or [], dict[int, Search]()
        self._context.observer.say("Looking for a shorter way.")
        while searches:
            waiting = (search for search in searches if search not in busy.values())
            busy |= zip([worker for worker in range(pool.size) if worker not in busy], waiting, strict=False)
            tasks = {worker: pool.submit("shorten", *self._request(busy[worker]), worker=worker) for worker in busy}
            for worker, task in tasks.items():
                search, (actions, has_ended, frames) = busy[worker], pool.result(task)
                self._keep(search, actions)
                search.frames += frames
                self._findings.frames += frames
                if has_ended:
                    searches.remove(busy.pop(worker))
            yield f"Shortening: {len(searches):,} segments to go"

    def _request(self, search: Search) -> tuple[Search, int, bytes, Actions]:
        demo, shortcuts = self._setup.demos[search.demo]
        best = next((each.actions for each in shortcuts if each.first == search.first), None)
        start = self._starts(search.demo)[search.first] if demo.env_spec.is_atari else b""
        return search, demo.seed, start, best or demo.actions[search.first : search.last]

    def _keep(self, search: Search, actions: Actions) -> None:
        """Every shortcut starts from the demonstration's own state. A cut loop changes the demonstration itself."""
        demo, shortcuts = self._setup.demos[search.demo]
        if not demo.env_spec.is_atari:
            if len(actions) < len(demo.actions):
                demo = demo._replace(actions=actions, score=replay(self._simulator, demo.seed, actions)[0])
        elif len(actions) < search.last - search.first:
            others = [each for each in shortcuts if each.first != search.first]
            shortcuts = sorted([*others, Shortcut(search.first, search.last, cast(bytes, actions))])
        self._setup.demos[search.demo] = StoredDemo(demo, shortcuts)

    def _settle(self) -> None:
        """The score to aim at, and whether the demonstrations are worth imitating."""
        setup, settings, simulator, say = self._setup, self._setup.settings, self._simulator, self._context.observer.say
        steps = sum(len(demo.actions) - sum(b - a - len(way) for a, b, way in cuts) for demo, cuts in setup.demos)
        say(f"Training follows {steps:,} steps.")
        best = max((each for each, _ in setup.demos), key=lambda each: each.score)
        if setup.spec.gym_eval_config:
            simulator.frames = 0
            simulator.reset(best.seed)
            for action in best.actions:
                simulator.step(action)
            par = Par.of(best.score, simulator.has_terminated, settings.tolerance)
            if not settings.copy_luck and is_lucky(simulator, best.seed, best.actions, par):
                say("The score is owed to luck, so those steps give episodes their starts but are not imitated.")
                setup.settings = settings.model_copy(update={"imitation_weight": 0, "warm_up": 0, "progress_reward": 0})
            self._findings.frames += simulator.frames
        setup.spec = setup.spec.model_copy(update={"target": best.score})
        self._findings.is_shortened = True

    def _probe(self, demos: Sequence[PreparedDemo], pool: Callable[[], LocalPool]) -> Iterator[str]:
        findings, settings = self._findings, self._setup.settings
        steps = [step for demo in demos for step in zip(demo.snapshots, demo.actions.tolist(), strict=False)]
        if findings.timers is None and settings.timing_blind and settings.obs == "ram":
            drawn = [steps[at][0] for at in np.random.default_rng(0).integers(len(steps), size=TIMER_PROBES)]
            findings.timers, frames = pool().result(pool().submit("probe", find_timers, drawn))
            findings.frames += frames
        while settings.imitation == "cloning" and (left := steps[len(findings.equal_actions) :]):
            firsts = range(0, len(left), _STEPS_PROBED_A_TASK)[: pool().size]
            for task in [pool().submit("probe", find_equal_actions, left[at:][:_STEPS_PROBED_A_TASK]) for at in firsts]:
                masks, frames = pool().result(task)
                findings.equal_actions += masks
                findings.frames += frames
            yield f"Probing: {len(findings.equal_actions):,} of {len(steps):,} steps"
