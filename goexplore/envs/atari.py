"""Atari as a deterministic simulator that can be saved and restored."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import ale_py
import cv2
import numpy as np
import zstandard

from goexplore import watchdog
from goexplore.envs.controls import Controls
from goexplore.envs.games import env_id, find_game, make_stock
from goexplore.envs.spec import FRAMES_PER_STEP, Bytes, EnvSpec
from goexplore.errors import GoExploreError

NOOP = 0

_NO_ACTION = 255
_UNSEEN = 255  # brighter than any of the console's colours


def unwrap_reward(reward: float) -> float:
    """A five- or six-digit score counter that rolls over shows as a loss of nearly all of its range."""
    for modulus in (100_000, 1_000_000):
        if -modulus < reward <= -0.9 * modulus:
            return reward + modulus
    return reward


class Console:
    """What a cell function sees of a game, whoever drives its emulator."""

    _ale: ale_py.ALEInterface

    @property
    def info(self) -> dict[str, Any]:
        return {"lives": self.lives}

    @property
    def ram(self) -> bytes:
        return self._ale.getRAM().tobytes()

    signature = ram

    @property
    def lives(self) -> int:
        return self._ale.lives()

    @property
    def grey(self) -> Bytes:
        return self._ale.getScreenGrayscale()

    @property
    def rgb(self) -> Bytes:
        return self._ale.getScreenRGB()


class Atari(Console):
    """Stock Gymnasium's emulator, driven directly.

    A restore leaves ALE's screen stale. With `restores_screen`, a snapshot holds the state one step early
    and the action that followed, and restoring plays that step again.
    """

    actions_a_step = FRAMES_PER_STEP  # that `play_frames` takes
    action_mask = None
    frames = 0

    def __init__(self, env: str, *, restores_screen: bool = False, max_pool: bool = False, **flavour: Any) -> None:
        self.env_spec = EnvSpec(id=env_id(find_game(env)), kwargs=flavour, max_pool=max_pool)
        self.env = make_stock(env, repeat_action_probability=0.0, **flavour).unwrapped
        self.env.reset()  # the first gives what a seeded one would, without loading the ROM a second time
        self._ale = self.env.ale
        self._actions = self._ale.getMinimalActionSet()
        self.action_names = [action.name for action in self._actions]
        self.controls = Controls.of_count(len(self._actions))
        self._restores_screen = restores_screen
        self._before: tuple[ale_py.ALEState, int] | None = None
        self._is_fresh = True
        self._rgb_before = self.rgb if max_pool else None  # a frame earlier
        self._greys = np.full(256, _UNSEEN, np.uint8)  # by the palette's number for a colour

        # Any state is mostly the first one, so with that as a dictionary 7 KB become about 200 bytes.
        first = self._ale.cloneState().serialize()
        dictionary = zstandard.ZstdCompressionDict(first, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
        self._compressor = zstandard.ZstdCompressor(dict_data=dictionary)
        self._decompressor = zstandard.ZstdDecompressor(dictionary)
        # Snapshots from another ROM or another ale-py fail their checksum, like damaged ones.
        self._checksum_seed = zlib.crc32(ale_py.__version__.encode() + first)

    @property
    def observation(self) -> Bytes:
        return self.rgb if self._rgb_before is None or self._is_fresh else np.maximum(self.rgb, self._rgb_before)

    @property
    def has_terminated(self) -> bool:
        return self._ale.game_over(with_truncation=False)

    def grey_rows(self, choose: Callable[[Bytes], Bytes]) -> Bytes:
        """Just what OpenCV makes of `rgb`, several times as fast. A colour's grey is noted when it first shows."""
        colours = self._ale.getScreen()
        grey: Bytes = cv2.LUT(choose(colours), self._greys)  # type: ignore[assignment]
        if grey.max() == _UNSEEN:
            self._greys[colours] = cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)
            grey = self._greys[choose(colours)]
        return grey

    def restart(self) -> bool:
        return False

    def reseed(self, seed: int) -> None:
        """Without sticky actions, a game leaves nothing to chance."""

    def reset(self, seed: int | None = None, chance: int | None = None) -> None:
        # Seeding reloads the ROM. That is slow, but in many games a plain reset differs from the first.
        if not self._is_fresh:
            self.env.reset(seed=0)
        self._before = None
        self._is_fresh = True

    def step(self, action: Any) -> tuple[float, bool]:
        if self._restores_screen:
            self._before = self._ale.cloneState(), action
        return self.play_frames((action,) * FRAMES_PER_STEP)

    def play_frames(self, actions: Sequence[int]) -> tuple[float, bool]:
        """One action for each frame, which is how sticky actions are applied."""
        act = self._ale.act
        reward = 0.0
        for action in actions[:-1]:
            reward += act(self._actions[action])
        if self._rgb_before is not None:
            self._ale.getScreenRGB(self._rgb_before)
        reward += act(self._actions[actions[-1]])
        self.frames += len(actions)
        self._is_fresh = False
        watchdog.note_answer()
        return unwrap_reward(reward), self._ale.game_over()

    def wait_a_frame(self) -> float:
        return self.play_frames([NOOP])[0]

    def allows(self, action: Any) -> bool:
        return True

    def allowed(self, action: Any, rng: np.random.Generator) -> Any:
        return action

    def capture(self) -> tuple[ale_py.ALEState, int]:
        return self._before or (self._ale.cloneState(), _NO_ACTION)

    def pack(self, captured: tuple[ale_py.ALEState, int]) -> bytes:
        state, action = captured
        body = bytes([action]) + self._compressor.compress(state.serialize())
        return self._checksum(body) + body

    def snapshot(self) -> bytes:
        return self.pack(self.capture())

    def is_intact(self, snapshot: bytes) -> bool:
        return snapshot[:4] == self._checksum(snapshot[4:])

    def restore(self, snapshot: bytes) -> None:
        if not self.is_intact(snapshot):  # ALE would crash on it, or go silently wrong
            raise GoExploreError("A snapshot is damaged. Resume the run to rebuild it.")
        if self._is_fresh:  # a reset may stop in mid-frame, as Q*bert's does, and a restore does not undo that
            for _ in range(2 * FRAMES_PER_STEP):
                self._ale.act(self._actions[NOOP])
        self._ale.restoreState(ale_py.ALEState(self._decompressor.decompress(snapshot[5:])))
        self._before = None
        self._is_fresh = False
        if snapshot[4] != _NO_ACTION:
            self.step(snapshot[4])

    def _checksum(self, body: bytes) -> bytes:
        return zlib.crc32(body, self._checksum_seed).to_bytes(4, "little")
