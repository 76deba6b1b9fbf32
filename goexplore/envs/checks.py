"""The checks that an environment other than an Atari game goes through before a job starts."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces, wrappers
from numpy.typing import NDArray

from goexplore.envs import factory
from goexplore.envs.controls import Controls, effective_space
from goexplore.envs.determinism import outcome_of, with_restoring
from goexplore.envs.games import env_id
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import ObservationError, Part, Survey, fingerprint
from goexplore.envs.spec import Recipe

SEEDS_COMPARED = 8

_STEPS_COMPARED = 100


class Examination(NamedTuple):
    recipe: Recipe  # with its way of restoring, if that was wanted
    parts: tuple[Part, ...]  # none if the observations cannot be read
    controls: Controls
    has_masks: bool
    frames: int  # that the checks took
    free_numbers: int  # of the observation: those that play changes, without copies


def examine(
    recipe: Recipe,
    warn: Callable[[str], None],
    *,
    returns: bool,
    reads_observations: bool = True,
    seeds: Sequence[int | None] = (None,),
) -> Examination:
    """Refuses what the job cannot work with, and warns of the rest. It `returns` if it restores states.

    The ranges of the observations are those met with these `seeds`.
    """
    simulator, survey = GymSimulator(recipe), None
    try:
        survey = Survey(simulator, seeds)
    except ObservationError as error:
        if reads_observations:
            raise
        warn(f"No policy can be trained here. {error}")
    for notice in _notices(simulator, survey, returns):
        warn(notice)
    frames, parts, has_masks = simulator.frames, survey.parts if survey else (), bool(survey and survey.has_masks)
    controls = simulator.controls
    del simulator  # so that it is closed before the next is made, as some environments can be open only once
    if returns:
        recipe, used = with_restoring(recipe)
        simulator = GymSimulator(recipe)
        if not _seeds_all_its_generators(simulator):
            warn(
                f"{recipe.id} draws from a generator that its reset does not seed, such as that of `random`. goexplore "
                "seeds it, but no other program will replay its trajectories. Draw from self.np_random instead."
            )
        if recipe.remakes:
            warn(f"{recipe.id} remembers something of earlier episodes, so what is explored is its very first.")
        frames += used + simulator.frames
    return Examination(recipe, parts, controls, has_masks, frames, survey.free_numbers if survey else 0)


def _notices(simulator: GymSimulator, survey: Survey | None, returns: bool) -> Iterator[str]:
    recipe, controls = simulator.recipe, simulator.controls
    if type(simulator.env).__module__.startswith("ale_py."):
        game = env_id(simulator.env._game)
        yield (
            f"{recipe.id} is played as an unknown environment, without Atari's cells, snapshots and frame counts. "
            f"Use {game}, with --set env.mode=N or env.difficulty=N if you need them."
        )
    for key, value in recipe.kwargs.items():
        is_no = isinstance(value, str) and factory.TRUTH.get(value.lower()) is False
        if is_no and factory.argument_types(recipe.id).get(key) is not str:
            yield f"env.{key} is the text {value!r}, which Python takes as true. If you mean false, write false."
    if isinstance(space := effective_space(simulator.layers), spaces.Box) and not space.is_bounded():
        low, high = min(controls.low), max(controls.high)
        yield f"Actions without bounds are tried only from {low:g} to {high:g}. Give action_space its true bounds."
    if survey:
        yield from survey.notices.values()
        if survey.odd_mask is not None:
            yield f"The action mask {survey.odd_mask!s:.40} does not fit {controls.size:,} actions, and is not used."
    for layer in () if returns else simulator.layers:  # a job that returns refuses it instead
        if isinstance(layer, wrappers.NormalizeObservation) and layer.update_running_mean:
            yield "NormalizeObservation's statistics are not saved with the policy, which will play badly. Remove it."


def _seeds_all_its_generators(simulator: GymSimulator) -> bool:
    simulator.reset()
    start, actions, outcomes = fingerprint(simulator.observation), [], []
    for action, reward, is_over in simulator.wander(_STEPS_COMPARED):
        actions.append(action)
        outcomes.append((reward, is_over, fingerprint(simulator.observation)))
        if is_over:
            break
    for chance in range(1, SEEDS_COMPARED // 2 + 1):
        simulator.reset(chance=simulator.recipe.seed + chance)
        if fingerprint(simulator.observation) != start or not all(
            simulator.allows(action) and outcome_of(simulator, action) == outcome
            for action, outcome in zip(actions, outcomes, strict=True)
        ):
            return False
    return True


def what_seeds_change(simulator: GymSimulator, parts: tuple[Part, ...]) -> str:
    """Of the first observation: "nothing", only its real "numbers", or the "layout", which is anything else."""
    starts = []
    for seed in range(SEEDS_COMPARED):
        simulator.reset(seed, chance=0)
        starts.append([fingerprint(part.of(simulator.observation)) for part in parts])
    changed = {part.kind for part, *seen in zip(parts, *starts, strict=True) if any(each != seen[0] for each in seen)}
    return "layout" if changed - {"numbers"} else "numbers" if changed else "nothing"


def has_many_layouts(simulator: GymSimulator, parts: tuple[Part, ...]) -> bool:
    """Real numbers are a layout too if the seed sets some that play then leaves alone, as it does a goal's place."""
    if (changed := what_seeds_change(simulator, parts)) != "numbers":
        return changed == "layout"

    def numbers() -> NDArray[Any]:
        return np.concatenate([part.read(simulator.observation) for part in parts if part.kind == "numbers"], axis=None)

    starts = []
    for seed in range(SEEDS_COMPARED):
        simulator.reset(seed, chance=0)
        starts.append(numbers())
    played = [numbers() for _ in takewhile(lambda step: not step[2], simulator.wander(_STEPS_COMPARED))]
    return len(played) > 1 and bool(np.ptp(starts, axis=0)[np.ptp(played, axis=0) == 0].any())
