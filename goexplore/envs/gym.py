"""Any Gymnasium environment as a simulator that can be saved and restored."""

import math
import pickle
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from archive.trajectories import Action
from goexplore.envs.atari import unwrap_reward
from goexplore.envs.controls import Controls
from goexplore.envs.snapshots import Copier
from goexplore.envs.spec import MAX_EPISODE_STEPS, Bytes, Recipe
from goexplore.errors import GoExploreError

_MEAN_HOLDS = (1, 8)  # steps, in turn, of a wandering episode's actions


class _Reseeding(NamedTuple):
    seed: int


class GymSimulator:
    """One that `shows` can be drawn."""

    lives, actions_a_step = 0, 1
    action_names: Sequence[str] = ()
    observation: Any
    info: dict[str, Any]

    def __init__(self, recipe: Recipe, *, shows: bool = False) -> None:
        recipe = recipe.drawn() if shows else recipe
        self.recipe, self._env = recipe, recipe.make()
        self.observation_space, self.controls = self._env.observation_space, Controls.of_space(self._env.action_space)
        self._copier = None if recipe.restoring == "replay" else Copier(self._env, recipe.restoring)
        self.frames = 0
        self.reset()

    @property
    def env(self) -> Any:
        return self._env.unwrapped

    @property
    def ram(self) -> bytes:
        if self.recipe.is_atari:
            return bytes(self.env.ale.getRAM())
        raise GoExploreError("Only Atari has `ram` and `grey`. Use the state's `observation`, `info` or `env`.")

    @property
    def grey(self) -> Bytes:
        return np.frombuffer(self.ram, np.uint8)

    @property
    def rgb(self) -> Bytes:
        try:
            picture = self._env.render() if self._env.render_mode == "rgb_array" else None
        except Exception as error:  # graphics libraries raise all sorts
            hint = " Without a screen, set MUJOCO_GL=egl or osmesa." if hasattr(self.env, "mujoco_renderer") else ""
            raise GoExploreError(f"Cannot draw {self.recipe.id}: {type(error).__name__}: {error}.{hint}") from error
        if not isinstance(picture, np.ndarray) or picture.shape[2:] != (3,):
            raise GoExploreError(
                f"Cannot draw {self.recipe.id}. It must take render_mode='rgb_array', and then render an image."
            )
        return picture.astype(np.uint8)

    def reset(self, seed: int | None = None) -> None:
        self._seed = self.recipe.seed if seed is None else seed
        self.observation, self.info = self._env.reset(seed=self._seed)
        self._steps, self.has_terminated = 0, False
        self._history: list[Action | _Reseeding] = []

    def reseed(self, seed: int) -> None:
        """Chance goes another way from here on."""
        bits = self.env.np_random.bit_generator
        bits.state = type(bits)(seed).state
        self._history.append(_Reseeding(seed))

    def step(self, action: Action) -> tuple[float, bool]:
        self.observation, reward, terminated, truncated, self.info = self._env.step(self.controls.to_env(action))
        if not math.isfinite(reward):
            raise GoExploreError(f"{self.recipe.id} gave a reward of {reward}, and a score must be finite.")
        self._history.append(action)
        self.frames += self.recipe.frames_a_step
        self._steps, self.has_terminated = self._steps + 1, bool(terminated)
        points = unwrap_reward(float(reward)) if self.recipe.is_atari else float(reward)
        return points, bool(terminated or truncated or self._steps >= MAX_EPISODE_STEPS)

    def play_frames(self, actions: Sequence[Action]) -> tuple[float, bool]:
        return self.step(*actions)

    def snapshot(self) -> bytes:
        if self._copier:
            return self._copier.take((self.observation, self._steps))
        return pickle.dumps((self._seed, self._history))

    capture = snapshot

    def pack(self, captured: bytes) -> bytes:
        return captured

    def is_intact(self, snapshot: bytes) -> bool:
        """One that comes from a file never is: unpickling it could run any code."""
        return False

    def restore(self, snapshot: bytes) -> None:
        if self._copier:
            (self.observation, self._steps), self._history = self._copier.put(snapshot), []
            return
        seed, history = pickle.loads(snapshot)
        self.reset(seed)
        for event in history:
            if isinstance(event, _Reseeding):
                self.reseed(event.seed)
            else:
                self.step(event)

    def wander(self, steps: int) -> Iterator[tuple[Action, float, bool]]:
        """Random play, the same every time: each action, its reward, and whether a reset follows."""
        rng, episodes = np.random.default_rng(0), 0
        self.reset()
        for step, fresh in enumerate(self.controls.random(steps, rng)):
            if not step or rng.random() * _MEAN_HOLDS[episodes % len(_MEAN_HOLDS)] < 1:
                action = fresh
            reward, is_over = self.step(action)
            yield action, reward, is_over
            if is_over:
                episodes += 1
                self.reset()
