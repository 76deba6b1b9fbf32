"""The checks that an environment other than an Atari game goes through before a job starts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Wrapper, spaces, wrappers
from numpy.typing import NDArray

from goexplore.envs import factory
from goexplore.envs.controls import Controls, effective_space
from goexplore.envs.determinism import find_returning, first_episode, seeds_all_its_generators
from goexplore.envs.games import env_id
from goexplore.envs.gym import GymSimulator
from goexplore.envs.instance import findings_on
from goexplore.envs.observations import ObservationError, Part, Survey, fingerprint
from goexplore.envs.pace import Pace, pace_of, timed_simulator
from goexplore.envs.snapshots import with_inner_parts
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError, Remark

SEEDS_COMPARED = 8

_STEPS_COMPARED = 100
_WORTH_A_REMARK = 3  # seconds
_FORGETFUL = (wrappers.TimeLimit, wrappers.OrderEnforcing)  # `gymnasium.make` adds these


class Examination(NamedTuple):
    env_spec: EnvSpec  # with its way of restoring, if that was wanted
    controls: Controls
    parts: tuple[Part, ...] = ()  # none if the observations cannot be read
    has_masks: bool = False
    masks_combinations: bool = False
    free_numbers: int = 0  # of the observation: those that play changes, without copies
    frames: int = 0  # that the checks took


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
    findings = findings_on(env_spec)
    key = repr(env_spec), returns, reads_observations, tuple(seeds)
    found, notices = findings.get(key, (None, []))
    try:
        found = found or _examine(env_spec, warn, notices, returns, reads_observations, seeds)
    finally:
        for notice in notices:  # before a refusal too, as they may tell why
            warn(notice)
    findings[key] = found, notices
    return found


def _examine(
    env_spec: EnvSpec,
    remark: Callable[[str], None],
    notices: list[str],
    returns: bool,
    reads_observations: bool,
    seeds: Sequence[int | None],
) -> Examination:
    simulator = timed_simulator(env_spec, remark)
    _refuse_normalising(simulator)
    pace = pace_of(env_spec)
    if (seconds := _duration(pace, returns, len(seeds))) >= _WORTH_A_REMARK:
        step = f"{1000 * pace.step:,.1f} ms"
        remark(Remark(f"Checking {env_spec.id}. At {step} a step, that takes about {seconds:,.0f} s."))
    is_one_episode = returns and len(seeds) == 1  # as in `run`, which trains nothing
    notices += _notices_on_making(simulator)
    found = Examination(env_spec, simulator.controls)
    try:
        survey = Survey(simulator, seeds)
    except ObservationError as error:
        if reads_observations:
            raise
        notices.append(f"No policy can be trained here. {error}")
    else:
        found = Examination(
            env_spec, found.controls, survey.parts, survey.has_masks, survey.masks_combinations, survey.free_numbers
        )
        notices += survey.notices.values()
    frames = simulator.frames
    may_remember = any(type(layer) not in _FORGETFUL for layer in simulator.layers[:-1])
    del simulator  # so that it is closed before the next is made, as some environments can be open only once
    if may_remember and not is_one_episode:  # a search of one episode can make its wrappers anew for each reset
        frames += _refuse_remembering(env_spec)
    if returns:
        env_spec, used, _ = find_returning(env_spec)
        simulator = GymSimulator(env_spec)
        notices += _notices_on_returning(simulator)
        frames += used + simulator.frames
    return found._replace(env_spec=env_spec, frames=frames)


def _duration(pace: Pace, returns: bool, seeds: int) -> float:
    """A rough count of the steps, resets and new instances in all of a job's checks, in seconds."""
    if not returns:
        return pace.steps_to_measure(1000) * pace.step + (seeds + 2) * pace.reset
    steps = pace.steps_to_verify(4500) + pace.steps_to_measure(1000)
    return steps * pace.step + (seeds + 35) * pace.reset + 10 * pace.making


def _notices_on_making(simulator: GymSimulator) -> Iterator[str]:
    env_spec = simulator.env_spec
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
        low, high = min(simulator.controls.low), max(simulator.controls.high)
        yield f"Actions without bounds are tried only from {low:g} to {high:g}. Give action_space its true bounds."


def _notices_on_returning(simulator: GymSimulator) -> Iterator[str]:
    if not seeds_all_its_generators(simulator):
        yield (
            f"{simulator.env_spec.id} draws from a generator that its reset does not seed, such as that of `random`. "
            "goexplore seeds it, but no other program will replay its trajectories. Draw from self.np_random instead."
        )
    if simulator.env_spec.remakes:
        yield f"{simulator.env_spec.id} remembers something of earlier episodes, so what is explored is its very first."


def _refuse_normalising(simulator: GymSimulator) -> None:
    """Wrappers that keep running statistics in the way of Gymnasium's own, however little random play shows of them."""
    for layer in with_inner_parts(simulator.layers)[0]:
        has_statistics = any(type(value).__name__ == "RunningMeanStd" for value in vars(layer).values())
        if has_statistics and getattr(layer, "update_running_mean", True):
            freeze = ", or set its update_running_mean to False" if hasattr(layer, "update_running_mean") else ""
            raise _remembers(simulator.env_spec, type(layer).__name__, freeze)


def _refuse_remembering(env_spec: EnvSpec) -> int:
    """Any wrapper that makes something else of the same episode when it comes again. Returns the frames played."""
    simulator = GymSimulator(env_spec)
    first = _outputs(simulator)
    layers = zip(simulator.layers, first, _outputs(simulator), strict=True)
    differing = [type(layer) for layer, before, after in layers if before != after]
    frames = simulator.frames
    del simulator, layers  # as some environments can be open only once
    # The innermost is the cause. If a new instance differs too, it adds noise and remembers nothing.
    if differing and issubclass(differing[-1], Wrapper) and _outputs(GymSimulator(env_spec)) == first:
        raise _remembers(env_spec, differing[-1].__name__)
    return frames


def _remembers(env_spec: EnvSpec, wrapper: str, other_fix: str = "") -> GoExploreError:
    return GoExploreError(
        f"{env_spec.id} cannot be used: {wrapper} remembers past episodes, so a score would depend on what was played "
        f"before. Remove it, as goexplore scales rewards and observations itself{other_fix}."
    )


def _outputs(simulator: GymSimulator) -> list[list[object]]:
    """For each layer, what its steps give in the beginning of one episode."""
    from unittest.mock import patch  # slow to import

    def listen(step: Callable[[Any], Any], heard: list[object], action: Any) -> Any:
        result = step(action)
        heard.append(fingerprint(tuple(result[:2])))
        return result

    outputs: list[list[object]] = []
    with ExitStack() as stack:
        for layer in simulator.layers:
            outputs.append([])
            stack.enter_context(patch.object(layer, "step", partial(listen, layer.step, outputs[-1])))
        list(first_episode(simulator))
    return outputs


def what_seeds_change(simulator: GymSimulator, parts: tuple[Part, ...]) -> str:
    """Of the first observation: "nothing", only its real "numbers", or the "layout", which is anything else.

    A seed also decides the generators that the environment does not seed itself, as it does in every job.
    """
    starts = [[fingerprint(part.of(start)) for part in parts] for start in _starts(simulator)]
    changed = [part for part, *seen in zip(parts, *starts, strict=True) if any(each != seen[0] for each in seen)]
    if any(part.kind != "numbers" or part.is_whole for part in changed):
        return "layout"
    return "numbers" if changed else "nothing"


def has_many_layouts(simulator: GymSimulator, parts: tuple[Part, ...]) -> bool:
    """Real numbers are a layout too if the seed sets some that play then leaves alone, as it does a goal's place."""
    if (changed := what_seeds_change(simulator, parts)) != "numbers":
        return changed == "layout"

    def numbers_in(observation: Any) -> NDArray[Any]:
        return np.concatenate([part.read(observation) for part in parts if part.kind == "numbers"], axis=None)

    starts = list(map(numbers_in, _starts(simulator)))
    play = simulator.wander(pace_of(simulator.env_spec).steps_to_measure(_STEPS_COMPARED))
    played = [numbers_in(simulator.observation) for _ in takewhile(lambda step: not step[2], play)]
    return len(played) > 1 and bool(np.ptp(starts, axis=0)[np.ptp(played, axis=0) == 0].any())


def _starts(simulator: GymSimulator) -> Iterator[Any]:
    """The first observations of a few seeds."""
    for seed in range(SEEDS_COMPARED):
        simulator.reset(seed)
        yield simulator.observation
