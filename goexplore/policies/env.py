"""An environment as a policy meets it, in training and in evaluation: with no-ops, noise and stacked frames."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from archive.trajectories import Action, Actions, as_actions
from goexplore.agents.spaces import Array, Observation
from goexplore.agents.sparse import OPENINGS
from goexplore.crashes import note_crash
from goexplore.envs.controls import Controls
from goexplore.envs.masks import for_network
from goexplore.envs.simulator import Simulator, make_simulator
from goexplore.envs.spec import FRAMES_PER_STEP, EnvSpec
from goexplore.errors import GoExploreError
from goexplore.policies.preprocessing import Preprocessor
from goexplore.policies.success import Ending, read_report

_STICKINESS = 0.25  # the published chance that a frame of an Atari game repeats the last action
_ACTION_NOISE = 0.1


class EvalConfig(BaseModel, frozen=True):
    """How a policy is put to the test: on which seeds, and with what noise."""

    env_spec: EnvSpec
    controls: Controls
    noise: float = 0  # the chance that a discrete action sticks, or the deviation added to a continuous one
    new_seeds: bool = True
    has_masks: bool = False
    has_heads: bool = False  # The network has one for each part of an action, and none for their combinations.
    opening: int | None = 0  # in a game: the steps of no-ops after which a snapshot is exact. None: it never is.

    @classmethod
    def of_game(cls, env_spec: EnvSpec, action_count: int, opening: int | None) -> Self:
        return cls(env_spec=env_spec, controls=Controls.of_count(action_count), noise=_STICKINESS, opening=opening)

    def with_noise(self, is_noisy: bool) -> Self:
        """Its own noise if it has any, and otherwise the usual."""
        usual = _ACTION_NOISE if self.controls.is_continuous else _STICKINESS
        return self.model_copy(update={"noise": (self.noise or usual) if is_noisy else 0})

    def mask_at(self, simulator: Simulator) -> Array | None:
        return for_network(simulator.action_mask, self.controls, self.has_heads) if self.has_masks else None

    def describe_noise(self) -> str:
        if not self.noise:
            return "no noise"
        return f"action noise {self.noise:g}" if self.controls.is_continuous else f"sticky actions {self.noise:g}"


class EnvState(NamedTuple):
    snapshot: bytes
    obs: Observation
    score: float
    held_action: Any  # the one that a sticky frame repeats, or None
    seed: int = 0  # of its episode's reset
    actions: Sequence[Action] = ()  # since then, as the environment got them. A game's are not kept.


class PolicyEnv:
    """With `stock` it is played through Gymnasium itself, where ALE makes Atari's actions stick."""

    obs: Observation
    score: float
    done: bool
    report: bool | None  # the last thing that this episode's `info` said about success
    has_arrived: bool  # At some step, that was a success.
    late_frames: int  # In a game: the last action is held for so many more frames, before the next step.

    def __init__(
        self, eval_config: EvalConfig, preprocessor: Preprocessor, *, stock: bool = False, shows: bool = False
    ) -> None:
        self.eval_config = eval_config
        self.preprocessor = preprocessor
        self._is_game = eval_config.env_spec.is_atari
        options = {"obs_type": preprocessor.obs_type, "repeat_action_probability": eval_config.noise}
        # One that remembers its episodes, as with a list of levels, would only ever be put to its first.
        env_spec = eval_config.env_spec.but(remakes=False) if stock and eval_config.new_seeds else eval_config.env_spec
        self.simulator = make_simulator(env_spec, shows=shows, stock=options if stock else None)
        self._noise = 0 if stock and self._is_game else eval_config.noise
        if (count := self.simulator.controls.size) != eval_config.controls.size:
            raise GoExploreError(
                f"{env_spec.id} has been edited: it had {eval_config.controls.size:,} actions, not {count:,}."
            )
        self.rng = np.random.default_rng(0)
        self._start(env_spec.seed)
        self._openings: list[EnvState] = []  # by their frames of no-ops, as a reset would reload the ROM
        if self._is_game and not stock and eval_config.opening is not None:
            self.wait(FRAMES_PER_STEP * eval_config.opening)
            self._openings = [self.get_state()] * (FRAMES_PER_STEP * eval_config.opening + 1)
            while len(self._openings) < OPENINGS:
                self.wait(1)
                self._openings.append(self.get_state())

    def reset_to(self, seed: int, keeps_rom: bool = False) -> int:
        """Begin an episode, and return the frames of no-ops that it opened with. Seeding a game reloads its ROM."""
        noops = int(self.rng.integers(OPENINGS)) if self._is_game else 0
        if self._openings:
            self.set_state(self._openings[noops])
            return noops
        first_seed = seed if self.eval_config.new_seeds else self.eval_config.env_spec.seed
        if not (keeps_rom and self.simulator.restart()):
            try:
                self.simulator.reset(seed if self.eval_config.new_seeds else None, chance=seed)
            except Exception as error:
                note_crash(error, self.eval_config.env_spec.but(seed=first_seed), ())
                raise
            if not self.eval_config.new_seeds:  # Only the start is the same: chance after it is new.
                self.simulator.reseed(seed)
        self._start(first_seed)
        self.wait(noops)
        return noops

    def reset_exactly(self, seed: int) -> None:
        """Begin an episode as a trajectory from that seed does, with no no-ops."""
        self.simulator.reset(seed)
        self._start(seed)

    def wait(self, frames: int) -> None:
        """Frames of no-ops at a game's start. The policy sees only the last, as if the episode began there."""
        if frames:
            self.score += sum(self.simulator.wait_a_frame() for _ in range(frames))
            self.obs = self._observe(self.eval_config.controls.noop, None)

    def play(self, action: Any) -> float:
        """Take an agent's action, and return the points that it won."""
        late = [self._held_action] * self.late_frames
        self.late_frames = 0
        return self._play(action, late + self._disturb(action))

    def play_exactly(self, action: Action) -> float:
        """The same for an action of a trajectory, with no noise."""
        return self._play(self.eval_config.controls.to_agent(action), [action] * self.simulator.actions_a_step)

    def ending(self) -> Ending:
        """How the episode has ended, if it goes no further."""
        terminated = self.simulator.has_terminated
        return Ending(self.score, len(self._actions), self._last_reward, terminated, self.done, self.report)

    def way_from_reset(self, steps: int) -> tuple[int, Actions]:
        """The episode's seed, and so many of its first actions."""
        return self._seed, as_actions(self._actions[:steps])

    def get_state(self) -> EnvState:
        snapshot = self.simulator.snapshot()
        return EnvState(snapshot, self.obs, self.score, self._held_action, self._seed, tuple(self._actions))

    def set_state(self, state: EnvState) -> None:
        self.simulator.restore(state.snapshot)
        self.obs = self.preprocessor.with_memory(state.obs)
        self._held_action = state.held_action
        self._begin_record(state.seed, state.actions, state.score)

    def _start(self, seed: int) -> None:
        noop = self.eval_config.controls.noop
        self.obs = self._observe(noop, None)
        self._held_action = noop if self._is_game else None
        self._begin_record(seed, (), 0.0)

    def _begin_record(self, seed: int, actions: Sequence[Action], score: float) -> None:
        self._seed = seed
        self._actions = list(actions)
        self.score = score
        self._last_reward = 0.0
        self.late_frames = 0
        self.report = None
        self.has_arrived = False
        self.done = False

    def _play(self, action: Any, by_frame: list[Any]) -> float:
        try:
            points, self.done = self.simulator.play_frames(by_frame)
        except Exception as error:
            note_crash(error, self.eval_config.env_spec.but(seed=self._seed), self._actions + by_frame)
            raise
        if not self._is_game:
            self._actions += by_frame
            info = self.simulator.info
            if info and (report := read_report(info)) is not None:
                self.report = report
                self.has_arrived |= report
        self.obs = self._observe(action, self.obs)
        self.score += points
        self._last_reward = points
        return points

    def _observe(self, action: Any, previous: Observation | None) -> Observation:
        frame = self.preprocessor.frame_at(self.simulator)
        return self.preprocessor.observe(frame, action, previous, self.eval_config.mask_at(self.simulator))

    def _disturb(self, action: Any) -> list[Any]:
        """What happens in place of an action, by frame. ALE could make it stick, but keeps that out of snapshots."""
        controls = self.eval_config.controls
        if controls.is_continuous:
            if self._noise:
                action = np.clip(action, -1, 1) + self.rng.normal(0, self._noise, len(action))
            return [controls.from_agent(action)]
        held = self._held_action if self._noise else None
        frames = self.simulator.actions_a_step
        delay = 0
        while held is not None and delay < frames and self.rng.random() < self._noise and self.simulator.allows(held):
            delay += 1
        self._held_action = self.simulator.allowed(int(action), self.rng) if delay < frames else held
        return [held] * delay + [self._held_action] * (frames - delay)
