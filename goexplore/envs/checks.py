"""The checks that an environment other than an Atari game goes through before a job starts."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from goexplore.envs import factory
from goexplore.envs.controls import Controls, effective_space
from goexplore.envs.determinism import outcome_of, with_restoring
from goexplore.envs.games import env_id
from goexplore.envs.gym import GymSimulator
from goexplore.envs.instance import findings_on
from goexplore.envs.observations import ObservationError, Part, Survey, fingerprint
from goexplore.envs.pace import Pace, pace_of, timed_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.envs.wrappers import may_remember, refuse_normalising, refuse_remembering
from goexplore.errors import Remark

SEEDS_COMPARED = 8

_STEPS_COMPARED = 100
_WORTH_A_REMARK = 3  # seconds


class Examination(NamedTuple):
    env_spec: EnvSpec  # with its way of restoring, if that was wanted
    parts: tuple[Part, ...]  # none if the observations cannot be read
    controls: Controls
    has_masks: bool
    frames: int  # that the checks took
    free_numbers: int  # of the observation: those that play changes, without copies


def examine(
    env_spec: EnvSpec,
    warn: Callable[[str], None],
    *,
    returns: bool,
    reads_observations: bool = True,
    seeds: Sequence[int | None] = (None,),
) -> Examination:
    """Refuses what the job cannot work with, and warns of the rest. It `returns` if it restores states.

    The ranges of the observations are those met with these `seeds`.
    """
    findings, key = findings_on(env_spec), (repr(env_spec), returns, reads_observations, tuple(seeds))
    notices = list[str]()
    if key not in findings:
        try:
            findings[key] = _examine(env_spec, warn, notices, returns, reads_observations, seeds), notices
        except Exception:
            for notice in notices:  # they may tell why
                warn(notice)
            raise
    found: Examination = findings[key][0]
    for notice in findings[key][1]:
        warn(notice)
    return found


def _examine(
    env_spec: EnvSpec,
    remark: Callable[[str], None],
    notices: list[str],
    returns: bool,
    reads_observations: bool,
    seeds: Sequence[int | None],
) -> Examination:
    simulator, survey = timed_simulator(env_spec, remark), None
    refuse_normalising(simulator)
    if (seconds := _duration(pace_of(env_spec), returns, len(seeds))) >= _WORTH_A_REMARK:
        step = f"{1000 * pace_of(env_spec).step:,.1f} ms"
        remark(Remark(f"Checking {env_spec.id}. At {step} a step, that takes about {seconds:,.0f} s."))
    try:
        survey = Survey(simulator, seeds)
    except ObservationError as error:
        if reads_observations:
            raise
        notices.append(f"No policy can be trained here. {error}")
    is_one_episode = returns and len(seeds) == 1  # as in `run`, which trains nothing
    notices += _notices(simulator, survey, is_one_episode)
    frames, parts, has_masks = simulator.frames, survey.parts if survey else (), bool(survey and survey.has_masks)
    controls, has_wrappers = simulator.controls, may_remember(simulator)
    del simulator  # so that it is closed before the next is made, as some environments can be open only once
    if has_wrappers and not is_one_episode:  # a search of one episode can make them anew for each reset
        frames += refuse_remembering(env_spec)
    if returns:
        env_spec, used = with_restoring(env_spec)
        simulator = GymSimulator(env_spec)
        if not _seeds_all_its_generators(simulator):
            notices.append(
                f"{env_spec.id} draws from a generator that its reset does not seed, such as that of `random`. "
                "goexplore seeds it, but no other program will replay its trajectories. "
                "Draw from self.np_random instead."
            )
        if env_spec.remakes:
            notices.append(
                f"{env_spec.id} remembers something of earlier episodes, so what is explored is its very first."
            )
        frames += used + simulator.frames
    return Examination(env_spec, parts, controls, has_masks, frames, survey.free_numbers if survey else 0)


def _duration(pace: Pace, returns: bool, seeds: int) -> float:
    """A rough count of the steps, resets and new instances in all of a job's checks, in seconds."""
    if not returns:
        return pace.steps_to_measure(1000) * pace.step + (seeds + 2) * pace.reset
    steps = pace.steps_to_verify(4500) + pace.steps_to_measure(1000)
    return steps * pace.step + (seeds + 35) * pace.reset + 10 * pace.making


def _notices(simulator: GymSimulator, survey: Survey | None, is_one_episode: bool) -> Iterator[str]:
    env_spec, controls = simulator.env_spec, simulator.controls
    if type(simulator.env).__module__.startswith("ale_py."):
        game = env_id(simulator.env._game)
        yield (
            f"{env_spec.id} is played as an unknown environment, without Atari's cells, snapshots and frame counts. "
            f"Use {game}, with --set env.mode=N or env.difficulty=N if you need them."
        )
    for key, value in env_spec.kwargs.items():
        is_no = isinstance(value, str) and factory.TRUTH.get(value.lower()) is False
        if is_no and factory.argument_types(env_spec.id).get(key) is not str:
            yield f"env.{key} is the text {value!r}, which Python takes as true. If you mean false, write false."
    if isinstance(space := effective_space(simulator.layers), spaces.Box) and not space.is_bounded():
        low, high = min(controls.low), max(controls.high)
        yield f"Actions without bounds are tried only from {low:g} to {high:g}. Give action_space its true bounds."
    if survey:
        yield from survey.notices.values()
        if survey.odd_mask is not None:
            yield f"The action mask {survey.odd_mask!s:.40} does not fit {controls.size:,} actions, and is not used."
        texts = [part.name for part in survey.parts if part.kind == "text"]
        if texts and len(texts) < len(survey.parts) and not is_one_episode:  # a search's cells do read text
            yield (
                f"A policy cannot read text, so it ignores the observation's {' and '.join(texts)}. "
                "If the task depends on that, add a wrapper that turns it into numbers."
            )


def _seeds_all_its_generators(simulator: GymSimulator) -> bool:
    simulator.reset()
    start, actions, outcomes = fingerprint(simulator.observation), [], []
    for action, reward, is_over in simulator.wander(pace_of(simulator.env_spec).steps_to_verify(_STEPS_COMPARED)):
        actions.append(action)
        outcomes.append((reward, is_over, fingerprint(simulator.observation)))
        if is_over:
            break
    for chance in range(1, SEEDS_COMPARED // 2 + 1):
        simulator.reset(simulator.env_spec.seed, simulator.env_spec.seed + chance)
        if fingerprint(simulator.observation) != start or not all(
            simulator.allows(action) and outcome_of(simulator, action) == outcome
            for action, outcome in zip(actions, outcomes, strict=True)
        ):
            return False
    return True


def what_seeds_change(simulator: GymSimulator, parts: tuple[Part, ...]) -> str:
    """Of the first observation: "nothing", only its real "numbers", or the "layout", which is anything else.

    A seed also decides the generators that the environment does not seed itself, as it does in every job.
    """
    starts = []
    for seed in range(SEEDS_COMPARED):
        simulator.reset(seed)
        starts.append([fingerprint(part.of(simulator.observation)) for part in parts])
    changed = [part for part, *seen in zip(parts, *starts, strict=True) if any(each != seen[0] for each in seen)]
    if any(part.kind != "numbers" or part.is_whole for part in changed):
        return "layout"
    return "numbers" if changed else "nothing"


def has_many_layouts(simulator: GymSimulator, parts: tuple[Part, ...]) -> bool:
    """Real numbers are a layout too if the seed sets some that play then leaves alone, as it does a goal's place."""
    if (changed := what_seeds_change(simulator, parts)) != "numbers":
        return changed == "layout"

    def numbers() -> NDArray[Any]:
        return np.concatenate([part.read(simulator.observation) for part in parts if part.kind == "numbers"], axis=None)

    starts = []
    for seed in range(SEEDS_COMPARED):
        simulator.reset(seed)
        starts.append(numbers())
    steps = pace_of(simulator.env_spec).steps_to_measure(_STEPS_COMPARED)
    played = [numbers() for _ in takewhile(lambda step: not step[2], simulator.wander(steps))]
    return len(played) > 1 and bool(np.ptp(starts, axis=0)[np.ptp(played, axis=0) == 0].any())
