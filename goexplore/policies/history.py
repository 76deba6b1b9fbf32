"""Whether a task needs a policy to know its last step, and whether a caller lets the policy know it."""

import math
import time
import weakref
from collections.abc import Hashable, Iterator, Sequence
from itertools import count, islice
from statistics import fmean, pstdev
from typing import NamedTuple

import numpy as np

from goexplore.agents.spaces import Observation
from goexplore.envs.instance import findings_on
from goexplore.envs.simulator import make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.policies.preprocessing import Preprocessor

_STEPS_A_ROUND = 1000
_MOST_STEPS = 4000
_SURVEY_SECONDS = 5
_LEAST_REPEATED = 1 / 3  # of the images that random play meets
_DOUBTFUL, _LIKELY, _CERTAIN = 2, 5, 7  # z-scores. Between the outer two, another round is played.

_DROPPED_STATES = 2  # One may be from a trial call.
_ONE_STEP_EPISODES = 50


class _RandomStep(NamedTuple):
    """Frames are their hashes."""

    past: Hashable  # what only a state would tell: the last action and the frame before. None at an episode's start.
    frame: int
    action: int | None  # None if it is continuous, as it would then never recur
    reward: float
    next_frame: int


def needs_history(env_spec: EnvSpec, preprocessor: Preprocessor) -> bool:
    """Whether, in random play, the last step helps to foresee what an action brings. It does where motion is hidden.

    Real numbers usually include velocities. A grid is learnt as well without the last action, even if partly seen.
    """
    is_discrete = all(part.kind in ("symbols", "category") for part in preprocessor.parts)
    if preprocessor.grid or preprocessor.given_frames > 1 or not (is_discrete or preprocessor.obs == "pixels"):
        return False
    findings = findings_on(env_spec)
    key = "needs history", env_spec.seed
    if key not in findings:
        findings[key] = _survey(env_spec, preprocessor)
    return bool(findings[key])


def _survey(env_spec: EnvSpec, preprocessor: Preprocessor) -> bool:
    playing = _play(env_spec, preprocessor)
    steps: list[_RandomStep] = []
    while more := list(islice(playing, _STEPS_A_ROUND)):
        steps += more
        evidence = max(_evidence(steps, "reward"), _evidence(steps, "next_frame"))
        if not _DOUBTFUL < evidence < _CERTAIN:
            break
    if all(step.past is None for step in steps):
        return False
    repeated = (len(steps) - len({step.frame for step in steps})) / max(len(steps), _STEPS_A_ROUND)
    # Images often hide motion, so they keep their history where too few recur for that to show.
    return evidence > _LIKELY or (preprocessor.obs == "pixels" and repeated < _LEAST_REPEATED)


def _play(env_spec: EnvSpec, preprocessor: Preprocessor) -> Iterator[_RandomStep]:
    """Each episode has another seed, as one seed may always send a ball the same way."""
    simulator = make_simulator(env_spec)
    rng = np.random.default_rng([env_spec.seed, 1])
    seeds = count(env_spec.seed)
    deadline = time.monotonic() + _SURVEY_SECONDS
    is_over = True
    for drawn in simulator.controls.random(_MOST_STEPS, rng):
        if is_over:
            simulator.reset(next(seeds))
            past: Hashable = None
            frame = hash(preprocessor.frame_at(simulator).tobytes())
        action = simulator.allowed(drawn, rng)
        reward, is_over = simulator.step(action)
        next_frame = hash(preprocessor.frame_at(simulator).tobytes())
        recurring = None if simulator.controls.is_continuous else int(action)
        yield _RandomStep(past, frame, recurring, reward, next_frame)
        if time.monotonic() > deadline:
            return
        past = recurring, frame if preprocessor.stack_shape[0] > 1 else None
        frame = next_frame


def _evidence(steps: Sequence[_RandomStep], outcome: str) -> float:
    """Each step is compared with the last one that had its frame and action. This is the z-score by which their
    outcomes differ more often after different pasts than after the same past."""
    latest: dict[Hashable, _RandomStep] = {}
    after_same: list[bool] = []
    after_other: list[bool] = []
    for step in steps:
        if step.past is None:
            continue
        if earlier := latest.get((step.frame, step.action)):
            differs = getattr(earlier, outcome) != getattr(step, outcome)
            (after_same if earlier.past == step.past else after_other).append(differs)
        latest[step.frame, step.action] = step
    if not (after_same and after_other):
        return 0
    error = pstdev(after_same + after_other) * math.sqrt(1 / len(after_same) + 1 / len(after_other))
    return (fmean(after_other) - fmean(after_same)) / error if error else 0


class StateCheck:
    """Notices a caller of `predict` that throws away the states that it is given.

    One call without a state proves nothing, as every episode begins so. Nor do many, from several environments in
    turn, while the caller still holds what they returned.
    """

    def __init__(self) -> None:
        self._is_held: list[bool] = []  # for each state that was returned since one last came back

    def note_return(self) -> None:
        self._is_held = []

    def note_start(self, returned: Observation, is_explicit: bool) -> None:
        """After a call with no state and no `episode_start`. It `is_explicit` if the caller passed None."""
        is_held = self._is_held
        # A caller that has replaced the latest state by None may be playing episodes of one step.
        is_restart = is_explicit and bool(is_held) and not is_held[-1]
        if is_held.count(False) >= (_ONE_STEP_EPISODES if is_restart else _DROPPED_STATES):
            self._is_held = []
            raise GoExploreError(
                "This policy acts on earlier steps too, and the state that `predict` returns is not being passed back. "
                "Write `action, state = policy.predict(observation, state)`, with episode_start=True after each reset."
            )
        weakref.finalize(returned.frames, is_held.__setitem__, len(is_held), False)
        is_held.append(True)
