"""Whether a task needs a policy to know its past, and whether a caller lets the policy know it."""

import time
import weakref
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from goexplore.agents.spaces import Array, Observation
from goexplore.envs.gym import GymSimulator
from goexplore.envs.instance import findings_on
from goexplore.envs.observations import Part, fingerprint
from goexplore.envs.spec import TRAINING_SEEDS, EnvSpec
from goexplore.errors import GoExploreError
from goexplore.policies.preprocessing import Preprocessor

_STEPS = 1500
_FRAMES = "frames of the survey of hidden state"
_SURVEY_SECONDS = 5
_LUCKS = 2  # With only one, play might never leave a corner of the task.
_LEAST_REPEATED = 1 / 3  # of the frames that random play meets
_STEPS_A_NUMBER = 20  # that a regression needs
_UNEXPLAINED, _GAIN_OF_THE_PAST = 0.2, 2

_DROPPED_STATES = 2  # One may be from a trial call.
_ONE_STEP_EPISODES = 50


class _RandomStep(NamedTuple):
    is_first: bool
    frame: Array
    action: Any  # as an agent gives it
    luck: int
    reward: float
    next_frame: Array
    sight: int  # of the observation before it, without any clock
    next_sight: int


def hides_state(env_spec: EnvSpec, preprocessor: Preprocessor) -> bool:
    """Whether random play shows that one observation does not tell all that decides the next."""
    if preprocessor.given_frames > 1:  # Whoever stacked the frames has seen to that.
        return False
    findings = findings_on(env_spec)
    key = "hides state", env_spec.seed
    if key not in findings:
        simulator = GymSimulator(env_spec)
        findings[key] = _survey(simulator, preprocessor)
        findings[_FRAMES] = simulator.frames
    return bool(findings[key])


def frames_surveyed(env_spec: EnvSpec) -> int:
    """Those that `hides_state` has played in this command."""
    return int(findings_on(env_spec).get(_FRAMES, 0))


def _survey(simulator: GymSimulator, preprocessor: Preprocessor) -> bool:
    """Where nothing is hidden, the same frame, action and luck always have the same outcome."""
    steps = []
    outcomes: dict[object, object] = {}
    is_contradicted = has_a_past = False
    for step in _play(simulator, preprocessor):
        steps.append(step)
        outcome = step.reward, step.next_sight
        cause = step.sight, str(step.action), step.luck
        is_contradicted |= outcomes.setdefault(cause, outcome) != outcome
        has_a_past |= not step.is_first
        if is_contradicted and has_a_past:
            return True
    if not has_a_past:
        return False
    if any(part.kind == "image" for part in preprocessor.parts):  # Too few may recur for hidden motion to show.
        return len({step.sight for step in steps}) > (1 - _LEAST_REPEATED) * len(steps)
    has_reals = preprocessor.obs == "vector" and any(part.is_binned(0) for part in preprocessor.parts)
    return has_reals and _hides_velocity(steps)


def _play(simulator: GymSimulator, preprocessor: Preprocessor) -> Iterator[_RandomStep]:
    """Each episode has another seed, as one seed may always send a ball the same way."""
    rng = np.random.default_rng([simulator.env_spec.seed, 1])
    seeds = count(TRAINING_SEEDS[0] + simulator.env_spec.seed)
    deadline = time.monotonic() + _SURVEY_SECONDS
    is_over = True
    for drawn in simulator.controls.random(_STEPS, rng):
        if is_first := is_over:
            simulator.reset(next(seeds))
            frame = preprocessor.frame_at(simulator)
            sight = _sight(simulator.observation, preprocessor.parts)
        action = simulator.allowed(drawn, rng)
        luck = int(rng.integers(_LUCKS))
        simulator.reseed(luck)
        reward, is_over = simulator.step(action)
        next_frame = preprocessor.frame_at(simulator)
        next_sight = _sight(simulator.observation, preprocessor.parts)
        taken = simulator.controls.to_agent(action)
        yield _RandomStep(is_first, frame, taken, luck, reward, next_frame, sight, next_sight)
        if time.monotonic() > deadline:
            return
        frame = next_frame
        sight = next_sight


def _sight(observation: Any, parts: Sequence[Part]) -> int:
    """With a clock in it, no observation would recur."""
    values = (np.delete(part.of(observation), part.clocks) if part.clocks else part.of(observation) for part in parts)
    return hash(repr(fingerprint(tuple(values))))


def _hides_velocity(steps: Sequence[_RandomStep]) -> bool:
    """Real numbers never recur. Without velocities, a frame foretells no number's change, and the last change does."""
    frames = np.array([step.frame for step in steps], float)
    changes = np.array([step.next_frame for step in steps]) - frames
    actions = np.array([step.action for step in steps])
    if actions.ndim == 1:
        actions = actions[:, None] == np.unique(actions)
    later = np.flatnonzero([not step.is_first for step in steps])
    changes = changes[:, changes[later].std(axis=0) > 0]
    present = np.hstack([frames, actions])[later]
    if not changes.size or len(later) < _STEPS_A_NUMBER * present.shape[1]:
        return False
    alone = _unexplained(present, changes[later])
    with_past = _unexplained(np.hstack([present, changes[later - 1]]), changes[later])
    return bool(alone.min() > _UNEXPLAINED and alone.mean() > _GAIN_OF_THE_PAST * with_past.mean())


def _unexplained(inputs: Array, targets: Array) -> Array:
    """For each column of the targets: the share of its variance that a linear fit leaves."""
    inputs = inputs - inputs.mean(axis=0)
    targets = targets - targets.mean(axis=0)
    residuals = targets - inputs @ np.linalg.lstsq(inputs, targets)[0]
    return np.asarray(residuals.var(axis=0) / targets.var(axis=0))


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
