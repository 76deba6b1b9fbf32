"""Any Gymnasium environment as a simulator that can be saved and restored."""

import pickle
import re
import sys
import traceback
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from goexplore import watchdog
from goexplore.envs.controls import Action, Controls, effective_space
from goexplore.envs.instance import Instance
from goexplore.envs.masks import ActionMask, find_mask
from goexplore.envs.snapshots import UnavailableError
from goexplore.envs.spec import MAX_EPISODE_STEPS, Bytes, EnvSpec, Restoring
from goexplore.errors import GoExploreError, module_of

_LARGEST_REWARD = 1e290  # so that no episode's sum overflows
_MEAN_HOLDS = (1, 8)  # steps, in turn, of a wandering episode's actions
_LARGEST_OBSERVATION_KEPT = 2**14  # pickled bytes, in a snapshot

_RESET = "must have reset(self, *, seed=None, options=None), which returns (observation, info)"
_STEP = "must return five values from step: observation, reward, terminated, truncated and info"
# What Python says, here or in a wrapper, of an environment that was written for the old Gym.
_OLD_RESET = r"reset\(\) got an unexpected keyword|values to unpack \(expected 2|cannot unpack non-iterable"
_OLD_STEP = r"values to unpack \(expected 5|cannot unpack non-iterable"


class _Reseeding(NamedTuple):
    seed: int


class History(NamedTuple):
    """A reset, and all that followed it."""

    seed: int
    chance: int
    events: list[Action | _Reseeding]


class GymSimulator:
    """One that `shows` can be drawn.

    An episode has two seeds. The environment's `reset` is given the `seed`. Just before that, every generator that it
    can reach is seeded from the `chance`, which therefore decides whatever the environment does not seed itself.
    """

    actions_a_step = 1
    action_names: Sequence[str] = ()
    frames = 0
    raw_mask: Any  # as the environment gave it
    action_mask: ActionMask | None
    _observation: Any
    _info: dict[str, Any]
    _parked: tuple[Restoring, bytes] | None = None  # its state, while another simulator has the instance
    _shows_chance = False  # its first observation depends on a generator that it does not seed

    def __init__(self, env_spec: EnvSpec, *, shows: bool = False) -> None:
        self.env_spec = env_spec.drawn() if shows else env_spec
        self.instance = Instance.of(self.env_spec, self)
        self.observation_space = self.instance.env.observation_space
        self.controls = Controls.of_space(effective_space(self.layers))
        self._frames_a_step = env_spec.frames_a_step
        self.reset()
        self._first_sight = self._sight()
        self._keeps_observation = len(self._first_sight) <= _LARGEST_OBSERVATION_KEPT

    @property
    def observation(self) -> Any:
        if self._observation is None:  # a snapshot leaves out a large one, and few ask for it before they take a step
            self._replay(self._history)
        return self._observation

    signature = observation

    @property
    def info(self) -> dict[str, Any]:
        return self._info

    @property
    def env(self) -> Any:
        return self._take_turn().env.unwrapped

    @property
    def layers(self) -> Sequence[Any]:
        return self.instance.layers

    @property
    def lives(self) -> int:
        return 0

    @property
    def ram(self) -> Any:
        raise GoExploreError("Only Atari has `ram` and `grey`. Use the state's `observation`, `info` or `env`.")

    grey = ram

    @property
    def rgb(self) -> Bytes:
        env = self._take_turn().env
        try:
            picture = env.render() if env.render_mode == "rgb_array" else None
        except Exception as error:  # graphics libraries raise all sorts
            hint = " Without a screen, set MUJOCO_GL=egl or osmesa." if "mujoco" in sys.modules else ""
            raise GoExploreError(f"Cannot draw {self.env_spec.id}: {type(error).__name__}: {error}.{hint}") from error
        if not isinstance(picture, np.ndarray) or picture.ndim < 2 or picture.shape[2:] not in ((), (1,), (3,), (4,)):
            raise GoExploreError(
                f"Cannot draw {self.env_spec.id}. It must take render_mode='rgb_array', and then render an image."
            )
        if picture.dtype.kind in "fb":
            picture = np.nan_to_num(picture * (255.0 if picture.max() <= 1 + 1e-6 else 1.0)).clip(0, 255).round()
        return np.broadcast_to(np.atleast_3d(picture)[..., :3], (*picture.shape[:2], 3)).astype(np.uint8, order="C")

    def reset(self, seed: int | None = None, chance: int | None = None) -> None:
        """By default the chance is the seed.

        Without a seed it starts as the explored episode does, so a chance that would change that start is not used.
        """
        if seed is not None:
            self._reset(seed, seed if chance is None else chance)
            return
        if chance is not None and not self._shows_chance:
            self._reset(self.env_spec.seed, chance)
            self._shows_chance = self._sight() != self._first_sight
        if chance is None or self._shows_chance:
            self._reset(self.env_spec.seed, self.env_spec.seed)

    def restart(self) -> bool:
        """Whether it could begin the same episode again, at less cost than by a `reset`."""
        return False

    def wait_a_frame(self) -> float:
        """Returns the points. Only a game has frames within a step."""
        raise NotImplementedError

    def reseed(self, seed: int) -> None:
        """All generators start anew, so that the episode goes on with other luck."""
        self._take_turn().generators.seed(seed, 1)
        self._history.events.append(_Reseeding(seed))

    def step(self, action: Action) -> tuple[float, bool]:
        """An episode also ends where its mask allows nothing."""
        env = self._take_turn().env
        try:
            self._observation, reward, terminated, truncated, self._info = env.step(self.controls.to_env(action))
        except Exception as error:
            self._explain(error, _OLD_STEP, _STEP)
            # A restore may have cut the history short, so whoever uses these must check that they raise it again.
            taken = [event for event in self._history.events if not isinstance(event, _Reseeding)]
            vars(error)["actions_since_reset"] = [*taken, action]
            raise
        try:
            points = reward if type(reward) is float else float(np.asarray(reward).item())
            self.has_terminated = bool(terminated)
            is_over = self.has_terminated or bool(truncated)
        except (TypeError, ValueError, OverflowError):
            given = f"{reward!r:.40}, {terminated!r:.40} and {truncated!r:.40}"
            raise GoExploreError(
                f"{self.env_spec.id} must give one number as its reward, and then two booleans, not {given}."
            ) from None
        if not abs(points) <= _LARGEST_REWARD:
            raise GoExploreError(
                f"{self.env_spec.id} gave a reward of {reward}, and a score must be finite. "
                f"Keep each reward within ±{_LARGEST_REWARD:g}."
            )
        self._history.events.append(action)
        self._steps += 1
        self.frames += self._frames_a_step
        is_stuck = self._read_mask(is_over)
        watchdog.note_answer()
        return points, is_over or is_stuck or self._steps >= MAX_EPISODE_STEPS

    def play_frames(self, actions: Sequence[Action]) -> tuple[float, bool]:
        return self.step(*actions)

    def allows(self, action: Any) -> bool:
        return self.action_mask is None or self.action_mask.allows(action)

    def allowed(self, action: Any, rng: np.random.Generator) -> Any:
        """That action or, if it is masked, a random one that is not."""
        return action if self.action_mask is None or self.allows(action) else self.action_mask.draw(rng)

    def snapshot(self) -> bytes:
        self._take_turn()
        return self._take(self.env_spec.restoring)

    capture = snapshot

    def pack(self, captured: bytes) -> bytes:
        return captured

    def pickled_state(self) -> bytes:
        """For a spec's `first_state`."""
        return self._take_turn().copier(self.env_spec.restoring, self.env_spec.first_state).pickled(self._extra())

    def is_intact(self, snapshot: bytes) -> bool:
        """One that comes from a file never is: unpickling it could run any code."""
        return False

    def restore(self, snapshot: bytes) -> None:
        self._parked = None
        self._take_turn()
        self._put(self.env_spec.restoring, snapshot)
        watchdog.note_answer()

    def wander(self, steps: int, seed: int | None = None) -> Iterator[tuple[Action, float, bool]]:
        """Random play, the same every time: each action, its reward, and whether a reset follows."""
        rng = np.random.default_rng(seed or 0)
        mean_holds = cycle(_MEAN_HOLDS)
        mean_hold = next(mean_holds)
        self.reset(seed)
        for step, fresh in enumerate(self.controls.random(steps, rng)):
            if not step or rng.random() * mean_hold < 1:
                action = fresh
            action = self.allowed(action, rng)
            reward, is_over = self.step(action)
            yield action, reward, is_over
            if is_over:
                mean_hold = next(mean_holds)
                self.reset(seed)

    def _reset(self, seed: int, chance: int) -> None:
        self._parked = None
        instance = self._take_turn()
        instance.prepare(chance, self.env_spec.remakes)
        watchdog.note_answer()  # Making it and resetting it each have their own timeout.
        instance.generators.seed(chance)
        self._begin(History(seed, chance, []), seed)
        instance.generators.find_shared()
        if self._read_mask():
            raise GoExploreError(f"The action mask of {self.env_spec.id} allows nothing after reset(seed={seed}).")
        watchdog.note_answer()

    def _begin(self, history: History, seed: int | None) -> None:
        self._history = history
        self._steps = 0
        self.has_terminated = False
        try:
            self._observation, self._info = self.instance.env.reset(seed=seed)
        except Exception as error:
            self._explain(error, _OLD_RESET, _RESET)
            raise
        if not isinstance(self._info, Mapping | None):
            raise GoExploreError(f"{self.env_spec.id} {_RESET}.")

    def _sight(self) -> bytes:
        """Equal for equal observations. Those that cannot be pickled all count as equal."""
        with suppress(Exception):
            return pickle.dumps(self._observation)
        return b""

    def _extra(self) -> tuple[Any, ...]:
        """The simulator's own part of a snapshot. In place of a large observation, it has the way to replay it."""
        seen = (self._observation, None) if self._keeps_observation else (None, self._history)
        return *seen, self._steps, self.has_terminated, self.action_mask and list(self.action_mask.parts)

    def _take(self, way: Restoring) -> bytes:
        if way == "replay":
            return pickle.dumps(self._history)
        return self.instance.copier(way, self.env_spec.first_state).take(self._extra())

    def _put(self, way: Restoring, snapshot: bytes) -> None:
        if way == "replay":
            self._replay(pickle.loads(snapshot))
            return
        extra = self.instance.copier(way, self.env_spec.first_state).put(snapshot)
        self.instance.made_for = None
        self._observation, history, self._steps, self.has_terminated, mask = extra
        self._history = history or History(self.env_spec.seed, self.env_spec.seed, [])
        self.action_mask = mask and ActionMask(mask)

    def _replay(self, history: History) -> None:
        self.reset(history.seed, history.chance)
        for event in history.events:
            if isinstance(event, _Reseeding):
                self.reseed(event.seed)
            else:
                self.step(event)

    def _take_turn(self) -> Instance:
        """Where simulators must share an instance, the last one puts its state aside and this one's comes back."""
        instance = self.instance
        if (last := instance.user and instance.user()) is not self:
            if last:
                last._park()
            instance.user = weakref.ref(self)
            if parked := self._parked:
                self._parked = None
                kept = self._observation, self._history, self.frames
                self._put(*parked)
                self._observation, self._history, self.frames = kept
        return instance

    def _park(self) -> None:
        """The family's way is tried first, as a job that restores nothing would otherwise replay at every turn."""
        with suppress(UnavailableError):
            self._parked = "family", self._take("family")
            return
        self._parked = self.env_spec.restoring, self._take(self.env_spec.restoring)

    def _read_mask(self, is_over: bool = False) -> bool:
        """Says whether it allows nothing."""
        is_unmasked = is_over or self.controls.is_continuous
        self.raw_mask = None if is_unmasked else find_mask(self._observation, self._info, self.instance.layers)
        self.action_mask = None if self.raw_mask is None else ActionMask.read(self.raw_mask, self.controls)
        return self.action_mask is not None and self.action_mask.is_empty

    def _explain(self, error: Exception, old_api_sign: str, rule: str) -> None:
        """Refuse the old Gym API. Any other exception is told its `episode`, so that it can be reproduced."""
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_in_caller = module_of(frame).startswith((__name__, "gymnasium."))
        if is_in_caller and isinstance(error, TypeError | ValueError) and re.search(old_api_sign, str(error)):
            raise GoExploreError(f"{self.env_spec.id} {rule}. It seems to follow the old Gym API.") from None
        vars(error)["episode"] = self.env_spec.but(seed=self._history.seed)
