"""ViZDoom's MyWayHome, as Pathak et al. (2017) measured curiosity on it. It needs the `vizdoom` extra."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from goexplore.envs.spec import FRAMES_PER_STEP, Bytes
from goexplore.errors import GoExploreError

_SIDE = 42
_BUTTONS = ("MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT")  # the fourth action presses none
_VARIABLES = {"x": "POSITION_X", "y": "POSITION_Y", "heading": "ANGLE"}  # in `info`
_WARP_TICS = 2  # until a console command has had its effect
# x, y and the heading in degrees. The map's own script draws one of 17 places, and any heading.
_STARTS = {"dense": None, "sparse": (240, -176, 0), "very-sparse": (544, -672, 180)}


class MyWayHome(gymnasium.Env[Bytes, int]):
    """Reaching the vest pays 1, and each tic costs 0.0001. An episode has 2,100 tics, or four for each action."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 9}  # noqa: RUF012 (Gymnasium's own form)

    def __init__(self, start: str, render_mode: str | None = None) -> None:
        try:
            import vizdoom
        except ImportError:
            raise GoExploreError(
                "MyWayHome needs the extra `vizdoom`. In goexplore's folder: pip install '.[vizdoom]'"
            ) from None
        self.observation_space = Box(0, 255, (_SIDE, _SIDE, 1), np.uint8)
        self.action_space = Discrete(len(_BUTTONS) + 1)  # type: ignore[assignment]
        self.render_mode = render_mode
        self._start = _STARTS[start]
        self._folder = TemporaryDirectory()
        game = self._game = vizdoom.DoomGame()
        game.load_config(str(Path(vizdoom.scenarios_path, "my_way_home.cfg")))
        game.set_window_visible(False)
        game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
        game.set_screen_format(vizdoom.ScreenFormat.RGB24)
        game.set_available_buttons([getattr(vizdoom.Button, name) for name in (*_BUTTONS, "TURN_LEFT_RIGHT_DELTA")])
        game.set_available_game_variables([getattr(vizdoom.GameVariable, name) for name in _VARIABLES.values()])
        game.add_game_args("+sv_cheats 1")
        with chdir(self._folder.name):  # the engine leaves files in the folder that it starts in
            game.init()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Bytes, dict[str, Any]]:
        super().reset(seed=seed)
        game = self._game
        game.set_seed(int(self.np_random.integers(2**31)))
        game.new_episode()
        if self._start:
            x, y, heading = self._start
            game.send_game_command(f"warp {x} {y}")
            game.make_action([0] * len(_BUTTONS) + [self._observe()[1]["heading"] - heading])
            game.make_action([], _WARP_TICS)
        return self._observe()

    def step(self, action: int) -> tuple[Bytes, float, bool, bool, dict[str, Any]]:
        reward = self._game.make_action([action == each for each in range(len(_BUTTONS))], FRAMES_PER_STEP)
        observation, info = self._observe()
        return observation, reward, reward > 0, reward <= 0 and self._game.is_episode_finished(), info

    def render(self) -> Any:
        return self._screen

    def close(self) -> None:
        self._game.close()
        self._folder.cleanup()

    def _observe(self) -> tuple[Bytes, dict[str, Any]]:
        """The game shows nothing once an episode has ended, so its last screen stays."""
        if state := self._game.get_state():
            self._screen = state.screen_buffer
            self._info = dict(zip(_VARIABLES, state.game_variables.tolist(), strict=True))
        grey = cv2.resize(cv2.cvtColor(self._screen, cv2.COLOR_RGB2GRAY), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        return np.asarray(grey[..., None], np.uint8), {**self._info}
