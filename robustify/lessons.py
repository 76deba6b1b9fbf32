"""What a job settles before it trains: its lessons, and the test that its policy must pass."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from goexplore import jobs
from goexplore.cells.catalogue import DOMAINS
from goexplore.demonstrations import Demonstration
from goexplore.envs.games import find_game
from goexplore.envs.general import General
from goexplore.envs.returning import with_restoring
from goexplore.limits import Limits
from goexplore.policies.conditions import Conditions
from goexplore.policies.fitting import fit
from goexplore.policies.policy import PolicySpec
from goexplore.quantities import format_score
from robustify import appraising, preparing
from robustify.bearings import Bearings, take_bearings
from robustify.course import Shortcut
from robustify.landmarks import Landmarks
from robustify.settings import RobustifySettings

_SHORTENING_SHARE = 0.1  # of a limit on frames, at most


class Lesson(NamedTuple):
    demonstration: Demonstration
    shortcuts: list[Shortcut]


class Prepared(NamedTuple):
    spec: PolicySpec
    lessons: list[Lesson]
    settings: RobustifySettings
    bearings: Bearings | None
    frames: int  # that preparing took


def prepare(
    given: Sequence[Demonstration], settings: RobustifySettings, limits: Limits, workers: int, observer: jobs.Observer
) -> Prepared:
    trimmed = preparing.check_and_trim(given)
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
) -> tuple[list[Lesson], Bearings | None, int]:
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
        shortcuts, used = preparing.find_shortcuts(each, landmarks, frames_a_step, settings.seed, workers, observer)
        lessons.append(Lesson(each, shortcuts))
        frames += used
    return lessons, bearings, frames


def _prepare_generally(
    given: Sequence[Demonstration], settings: RobustifySettings, frames_a_step: int, observer: jobs.Observer
) -> tuple[list[Lesson], Conditions, bool, int]:
    """Also says whether the best one was lucky, and returns the frames used."""
    simulator, lessons = General(given[0].recipe), []
    for each in given:
        cut = appraising.cut_loops(simulator, each, frames_a_step * len(each.actions))
        lessons.append(Lesson(cut, []))
        observer.say(
            f"{each.source} scores {format_score(cut.score)} in {len(cut.actions):,} steps, without its loops."
        )
    best = max((each for each, _ in lessons), key=lambda each: each.score)
    conditions = appraising.set_conditions(simulator, with_restoring(best.recipe)[0], best, settings)
    return lessons, conditions, appraising.is_lucky(simulator, best, conditions), simulator.frames
