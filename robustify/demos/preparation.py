"""What a job settles before it trains: its lessons, and the test that its policy must pass."""

import json
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from archive.trajectories import Action, as_actions
from goexplore import demonstrations, jobs
from goexplore.cells.catalogue import DOMAINS
from goexplore.demonstrations import Demonstration
from goexplore.envs.atari import FRAMES_PER_STEP, Atari
from goexplore.envs.determinism import find_opening, with_restoring
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import find_parts, fingerprint
from goexplore.envs.spec import Recipe, find_game
from goexplore.errors import GoExploreError
from goexplore.jobs import Observer
from goexplore.limits import Limits
from goexplore.policies.conditions import Conditions
from goexplore.policies.policy import PolicySpec, fit
from goexplore.units import format_score
from goexplore.workers.pool import Pool, Task
from robustify.demos.cells import Landmarks
from robustify.demos.position import Bearings, take_bearings
from robustify.demos.prepared import Shortcut
from robustify.demos.shortcuts import Shortener
from robustify.settings import RobustifySettings

_SHORTENING_SHARE = 0.1  # of a limit on frames, at most

_LEAST_FRAMES_A_STEP = 50  # with fewer, the search for a shorter way never reaches the end
_SHORTEST_LEG = 20  # steps: a shorter one has little to save
_LEG_TIMEOUT = 24 * 3600  # seconds

_SEEDS_COMPARED = 8
_SHORTEST_LOOPS_TRIED = 2


class StoredDemo(NamedTuple):
    demonstration: Demonstration
    shortcuts: list[Shortcut]


class Prepared(NamedTuple):
    spec: PolicySpec
    lessons: list[StoredDemo]
    settings: RobustifySettings
    bearings: Bearings | None
    frames: int  # that preparing took


def prepare(
    given: Sequence[Demonstration], settings: RobustifySettings, limits: Limits, workers: int, observer: jobs.Observer
) -> Prepared:
    trimmed = check_and_trim(given)
    spec, settings = fit(trimmed[0].recipe, RobustifySettings, settings.model_dump(), "robustifier")
    affordable = limits.get("frames", math.inf) * _SHORTENING_SHARE / sum(len(each.actions) for each in trimmed)
    frames_a_step, bearings = int(min(settings.shortening, affordable)), None
    if spec.conditions:
        lessons, conditions, lucky, frames = _prepare_generally(trimmed, settings, frames_a_step, observer)
        spec = spec.model_copy(update={"conditions": conditions})
        if lucky and not settings.copy_luck:
            observer.say("It owes its score to luck, so it gives the episodes their starts but is not copied.")
            settings = settings.model_copy(update={"imitation_weight": 0, "warm_up": 0, "headway_reward": 0})
    else:
        lessons, bearings, frames = _prepare_atari(trimmed, settings, frames_a_step, workers, observer)
    target = max(each.score for each, _ in lessons)
    spec = spec.model_copy(update={"temperature": settings.temperature, "target": target})
    return Prepared(spec, lessons, settings, bearings, frames)


def _prepare_atari(
    trimmed: Sequence[Demonstration],
    settings: RobustifySettings,
    frames_a_step: int,
    workers: int,
    observer: jobs.Observer,
) -> tuple[list[StoredDemo], Bearings | None, int]:
    """Find landmarks and shortcuts. Also returns the frames used."""
    env = trimmed[0].env
    domain = DOMAINS.get(find_game(env)) if settings.knowledge else None
    bearings, frames = (
        take_bearings(trimmed, settings.stage_steps) if settings.find_player and not domain else (None, 0)
    )
    landmarks = Landmarks(env, settings.knowledge, bearings)
    frames_a_step *= bool(landmarks)
    lessons = []
    for each in trimmed:
        shortcuts, used = find_shortcuts(each, landmarks, frames_a_step, settings.seed, workers, observer)
        lessons.append(StoredDemo(each, shortcuts))
        frames += used
    return lessons, bearings, frames


def _prepare_generally(
    given: Sequence[Demonstration], settings: RobustifySettings, frames_a_step: int, observer: jobs.Observer
) -> tuple[list[StoredDemo], Conditions, bool, int]:
    """Also says whether the best one was lucky, and returns the frames used."""
    simulator, lessons = GymSimulator(given[0].recipe), []
    for each in given:
        cut = cut_loops(simulator, each, frames_a_step * len(each.actions))
        lessons.append(StoredDemo(cut, []))
        observer.say(
            f"{each.source} scores {format_score(cut.score)} in {len(cut.actions):,} steps, without its loops."
        )
    best = max((each for each, _ in lessons), key=lambda each: each.score)
    conditions = set_conditions(simulator, with_restoring(best.recipe)[0], best, settings)
    return lessons, conditions, is_lucky(simulator, best, conditions), simulator.frames


def check_and_trim(given: Sequence[Demonstration]) -> list[Demonstration]:
    env, *others = sorted(
        {f"{each.env} with {json.dumps(each.kwargs, sort_keys=True)}" if each.kwargs else each.env for each in given}
    )
    if others:
        raise GoExploreError(f"One policy plays one game, but the demonstrations are of {env} and {others[0]}.")
    if given[0].recipe.is_atari:
        find_opening(env)
        return [_trim(each) for each in given]
    for each in given:
        demonstrations.check(each)
        if each.score == 0 and not any(score for _, score in demonstrations.play(each, "ram")):
            raise _nothing_to_learn(each)
    return list(given)


def _nothing_to_learn(demonstration: Demonstration) -> GoExploreError:
    return GoExploreError(f"{demonstration.source} wins no points, so there is nothing to learn. Explore further.")


def find_shortcuts(
    demonstration: Demonstration, landmarks: Landmarks, frames_a_step: int, seed: int, workers: int, observer: Observer
) -> tuple[list[Shortcut], int]:
    """The legs are searched apart, each from the demonstration's own state. Also returns the frames used."""
    env, actions, score, source, *_ = demonstration
    observer.say(f"{source} scores {format_score(score)} in {len(actions):,} steps.")
    if frames_a_step < _LEAST_FRAMES_A_STEP or score <= 0:
        return [], 0
    observer.say("Looking for a shorter way along it.")
    simulator = Atari(env)
    first, start = 0, simulator.snapshot()
    legs = []
    for last, action in enumerate(actions, start=1):
        if simulator.step(action)[0] > 0:
            if last - first >= _SHORTEST_LEG:
                legs.append((first, last, start))
            first, start = last, simulator.snapshot()
    if not legs:
        return [], 0

    shortcuts, frames = [], FRAMES_PER_STEP * len(actions)
    with Pool(partial(Shortener, env, landmarks), min(workers, len(legs)), _LEG_TIMEOUT) as pool:
        tasks: dict[tuple[int, int], Task] = {}
        for first, last, start in sorted(legs, key=lambda leg: leg[0] - leg[1]):  # the longest first
            budget = frames_a_step * (last - first)
            tasks[first, last] = pool.submit("shorten", start, actions[first:last], budget, [seed, first])
        for done, ((first, last), task) in enumerate(tasks.items(), start=1):
            shorter, used = pool.result(task)
            frames += used
            observer.count(done, len(tasks), "legs searched")
            if len(shorter) < last - first:
                shortcuts.append(Shortcut(first, last, shorter))
    saved = sum(last - first - len(shorter) for first, last, shorter in shortcuts)
    observer.say(f"It now takes {len(actions) - saved:,} steps.")
    return sorted(shortcuts), frames


def _trim(demonstration: Demonstration) -> Demonstration:
    """What follows the last points won teaches nothing. A game without points to win must be played to its end."""
    scores = np.array([0.0] + [score for _, score in demonstrations.play(demonstration, "ram")])
    wins = np.flatnonzero(np.diff(scores) > 0) + 1
    if len(wins):
        return demonstration._replace(actions=demonstration.actions[: wins[-1]], score=float(scores[wins[-1]]))
    simulator = Atari(demonstration.env)
    if demonstration.score == 0 or not any(simulator.step(action)[1] for action in demonstration.actions):
        raise _nothing_to_learn(demonstration)
    return demonstration


def cut_loops(simulator: GymSimulator, demonstration: Demonstration, frames: float) -> Demonstration:
    """Leave out the steps between two equal observations, wherever a replay shows that no points are lost."""
    limit, actions, step = simulator.frames + frames, list(demonstration.actions), 0
    score, seen = _replay(simulator, demonstration.seed, actions)
    while step < len(actions) and simulator.frames < limit:
        returns = [later for later in range(step + 1, len(actions)) if seen[later] == seen[step]]
        # What looks the same may differ out of sight, so the longest loop may not be one.
        for later in dict.fromkeys(returns[-1:] + returns[:_SHORTEST_LOOPS_TRIED]):
            shorter = actions[:step] + actions[later:]
            new_score, new_seen = _replay(simulator, demonstration.seed, shorter)
            if new_score >= score and (score > 0 or simulator.has_terminated):  # stopping short also saves costs
                actions, score, seen = shorter[: len(new_seen) - 1], new_score, new_seen
                break
        else:
            step += 1
    return demonstration._replace(actions=as_actions(actions), score=score)


def is_lucky(simulator: GymSimulator, demonstration: Demonstration, conditions: Conditions) -> bool:
    """Its actions mostly fail from its own start, once the environment's chance goes another way."""
    wins = 0
    for chance in range(1, _SEEDS_COMPARED + 1):
        score, _ = _replay(simulator, demonstration.seed, demonstration.actions, demonstration.seed + chance)
        wins += conditions.is_success(score, simulator.has_terminated)
    return 2 * wins < _SEEDS_COMPARED


def set_conditions(
    simulator: GymSimulator, recipe: Recipe, best: Demonstration, settings: RobustifySettings
) -> Conditions:
    _replay(simulator, best.seed, best.actions)
    return Conditions(
        recipe=recipe,
        controls=simulator.controls,
        must_finish=simulator.has_terminated and best.score <= 0,
        pass_mark=best.score - settings.tolerance * abs(best.score),
        noise=settings.action_noise if simulator.controls.is_continuous else settings.stickiness,
        new_seeds=settings.seeds == "new" or (settings.seeds == "auto" and not _seeds_change_the_layout(simulator)),
    )


def _seeds_change_the_layout(simulator: GymSimulator) -> bool:
    """A seed that only shifts real numbers is noise. One that changes anything else sets another puzzle."""
    parts, starts = [part for part in find_parts(simulator) if part.kind != "numbers"], []
    for seed in range(_SEEDS_COMPARED):
        simulator.reset(seed)
        starts.append([fingerprint(part.of(simulator.observation)) for part in parts])
    return any(start != starts[0] for start in starts)


def _replay(
    simulator: GymSimulator, seed: int, actions: Sequence[Action], chance: int | None = None
) -> tuple[float, list[object]]:
    """The score, and the observations from the first to where the actions or the episode end."""
    simulator.reset(seed)
    if chance is not None:
        simulator.reseed(chance)
    score, seen = 0.0, [fingerprint(simulator.observation)]
    for action in actions:
        reward, is_over = simulator.step(action)
        score += reward
        seen.append(fingerprint(simulator.observation))
        if is_over:
            break
    return score, seen
