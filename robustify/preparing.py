"""From the demonstrations that a user gives to those that are trained on."""

import json
from collections.abc import Sequence
from functools import partial

import numpy as np

from archive.errors import GoExploreError
from goexplore import demonstrations
from goexplore.demonstrations import Demonstration
from goexplore.envs.atari import FRAMES_PER_STEP, Atari
from goexplore.envs.exactness import find_opening
from goexplore.jobs import Observer
from goexplore.quantities import format_score
from goexplore.workers.pool import Pool, Task
from robustify.course import Shortcut
from robustify.landmarks import Landmarks
from robustify.shortening import Shortener

_LEAST_FRAMES_A_STEP = 50  # with fewer, the search for a shorter way never reaches the end
_SHORTEST_LEG = 20  # steps: a shorter one has little to save
_LEG_TIMEOUT = 24 * 3600  # seconds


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
