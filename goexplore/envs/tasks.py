"""Small tasks that random actions do not solve, for telling ways of exploring apart."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from goexplore.envs.spec import Bytes

Array = NDArray[Any]
Tile = tuple[int, int]  # row, column

_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # clockwise from up


def _beside(tile: Tile, move: int) -> Tile:
    down, across = _MOVES[move]
    return tile[0] + down, tile[1] + across


class _Task(gymnasium.Env[Array, int]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012 (Gymnasium's own form)

    def __init__(self, observation_space: Box, actions: int, render_mode: str | None) -> None:
        self.observation_space = observation_space
        self.action_space: Any = Discrete(actions)
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        self._begin()
        return self._observe(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._steps += 1
        reward, terminated, truncated = self._act(int(action))
        return self._observe(), reward, terminated, truncated, {}

    def render(self) -> Any:
        grey = np.atleast_2d(40 + 215 * self._observe()).astype(np.uint8)
        return np.dstack([grey] * 3)

    def _begin(self) -> None:
        raise NotImplementedError

    def _act(self, action: int) -> tuple[float, bool, bool]:
        raise NotImplementedError

    def _observe(self) -> Array:
        raise NotImplementedError


class DeepSea(_Task):
    """Osband et al. (2020). Each step sinks a row. Only going right at every step pays: 1, less 0.01 for the effort."""

    def __init__(self, size: int, render_mode: str | None = None) -> None:
        super().__init__(Box(0, 1, (size, size)), 2, render_mode)
        self._size = size
        self._right = np.random.default_rng(size).integers(2, size=(size, size))  # the action for it, in each square

    def _begin(self) -> None:
        self._column = 0

    def _act(self, action: int) -> tuple[float, bool, bool]:
        goes_right = action == int(self._right[self._steps - 1, self._column])
        self._column = self._column + 1 if goes_right else max(self._column - 1, 0)
        return (self._column == self._size) - goes_right * 0.01 / self._size, self._steps == self._size, False

    def _observe(self) -> Array:
        grid = np.zeros((self._size, self._size), np.float32)
        if self._steps < self._size:
            grid[self._steps, self._column] = 1
        return grid


class Chain(_Task):
    """Osband et al. (2016). Pushing at the near end pays 0.001, and at the far end 1. The best return is 10."""

    def __init__(self, size: int, render_mode: str | None = None) -> None:
        super().__init__(Box(0, 1, (size,)), 2, render_mode)
        self._size = size

    def _begin(self) -> None:
        self._state = 0

    def _act(self, action: int) -> tuple[float, bool, bool]:
        wanted = self._state + (1 if action else -1)
        self._state = min(max(wanted, 0), self._size - 1)
        return {-1: 0.001, self._size: 1.0}.get(wanted, 0.0), False, self._steps == self._size + 9

    def _observe(self) -> Array:
        return (np.arange(self._size) <= self._state).astype(np.float32)


class Maze(_Task):
    """Seen from above, in 42 by 42 pixels. The goal pays 1 and is 20 steps away, of an episode's 50.

    The bottom 40% of the image is blank, or with `noisy` is new noise at every step.
    """

    _ROWS, _COLUMNS = 7, 13  # of tiles
    _TILE_PIXELS = 3
    _SIDE = 42
    _NOISY_ROWS = 17  # of pixels
    _GOAL_DISTANCE = 20
    _MOST_STEPS = 50

    def __init__(self, layout: int, noisy: bool = False, render_mode: str | None = None) -> None:
        self._empty = np.zeros((self._SIDE, self._SIDE, 3), np.uint8)
        super().__init__(Box(0, 255, self._empty.shape, np.uint8), len(_MOVES), render_mode)
        self._noisy = noisy
        self.distances: dict[Tile, int] = {}
        rng = np.random.default_rng(layout)
        while self._GOAL_DISTANCE not in self.distances.values():
            self.distances = {(0, 0): 0}
            self._dig((0, 0), rng)
        self.goal = next(tile for tile, distance in self.distances.items() if distance == self._GOAL_DISTANCE)
        for tile in self.distances:
            self._paint(self._empty, tile, 160 if tile == self.goal else 80)

    def render(self) -> Any:
        return self._image

    def _dig(self, room: Tile, rng: np.random.Generator) -> None:
        """A depth-first search through every other tile."""
        for move in rng.permutation(len(_MOVES)):
            door = _beside(room, move)
            beyond = _beside(door, move)
            if 0 <= beyond[0] < self._ROWS and 0 <= beyond[1] < self._COLUMNS and beyond not in self.distances:
                self.distances |= {door: self.distances[room] + 1, beyond: self.distances[room] + 2}
                self._dig(beyond, rng)

    def _paint(self, image: Bytes, tile: Tile, grey: int) -> None:
        top, left = (2 + self._TILE_PIXELS * each for each in tile)
        image[top : top + self._TILE_PIXELS, left : left + self._TILE_PIXELS] = grey

    def _begin(self) -> None:
        self.position = (0, 0)

    def _act(self, action: int) -> tuple[float, bool, bool]:
        if (wanted := _beside(self.position, action)) in self.distances:
            self.position = wanted
        return float(self.position == self.goal), self.position == self.goal, self._steps == self._MOST_STEPS

    def _observe(self) -> Array:
        self._image = self._empty.copy()
        self._paint(self._image, self.position, 255)
        if self._noisy:
            shape = (self._NOISY_ROWS, self._SIDE, 1)
            self._image[-self._NOISY_ROWS :] = self.np_random.integers(256, size=shape, dtype=np.uint8)
        return self._image


def _two_spirals(side: int) -> dict[Tile, int]:
    """Each tile's steps from the top middle one: positive in the east, and negative in the west."""
    row, east = 0, 0
    depths = {(row, side): 0}
    lengths = [side, *(length for length in range(side - 1, 0, -2) for _ in range(2))]
    for turn, length in enumerate(lengths, start=1):
        for _ in range(length):
            row, east = _beside((row, east), turn % 4)
            depth = len(depths) // 2 + 1
            depths |= {(row, side + east): depth, (row, side - east): -depth}
    return depths


class TwoArms(_Task):
    """Two spiral corridors of 71 tiles that leave the start east and west, seen as a one-hot grid. Nothing pays.

    An episode's 120 steps are enough to reach the end of one, and not of both.
    """

    _SIDE = 11
    _MOST_STEPS = 120
    _SHAPE = _SIDE, 2 * _SIDE + 1
    depths = _two_spirals(_SIDE)  # on the class, so that a snapshot does not copy it

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(Box(0, 1, self._SHAPE), len(_MOVES), render_mode)

    def render(self) -> Any:
        grey = np.zeros(self._SHAPE, np.uint8)
        grey[tuple(np.transpose(list(self.depths)))] = 80
        grey[self.position] = 255
        return np.dstack([grey] * 3)

    def _begin(self) -> None:
        self.position = (0, self._SIDE)

    def _act(self, action: int) -> tuple[float, bool, bool]:
        if (wanted := _beside(self.position, action)) in self.depths:
            self.position = wanted
        return 0.0, False, self._steps == self._MOST_STEPS

    def _observe(self) -> Array:
        grid = np.zeros(self._SHAPE, np.float32)
        grid[self.position] = 1
        return grid
