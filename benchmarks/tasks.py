"""Small tasks of kinds that have no one rare prize, and ids for public tasks that lack a usable one.

Any command takes them as `benchmarks.tasks:ID`.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Info = dict[str, Any]
Outcome = tuple[Any, float, bool, bool, Info]


class Task(gymnasium.Env[Any, Any]):
    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self.begin()
        return self.observe(), {}

    def begin(self) -> None:
        raise NotImplementedError

    def observe(self) -> Any:
        raise NotImplementedError


class Slalom(Task):
    """Played for points until death: each gate pays 1, and the first that is missed ends the run."""

    LANES, SPACING = 7, 7
    action_space = spaces.Discrete(3)
    observation_space = spaces.MultiDiscrete([LANES, LANES, SPACING + 1])

    def begin(self) -> None:
        self.lane = self.LANES // 2
        self._place_gate()

    def observe(self) -> Any:
        return np.array([self.lane, self.gate, self.distance])

    def step(self, action: int) -> Outcome:
        self.lane = min(max(self.lane + int(action) - 1, 0), self.LANES - 1)
        self.distance -= 1
        if self.distance:
            return self.observe(), 0, False, False, {}
        is_through = self.lane == self.gate
        self._place_gate()
        return self.observe(), float(is_through), not is_through, False, {}

    def _place_gate(self) -> None:
        self.gate = int(self.np_random.integers(self.LANES))
        self.distance = self.SPACING


class Counters(Task):
    """Only costs: each open counter serves one customer for a wage of 2, and each who is left waiting costs 1."""

    LONGEST_QUEUE = 12
    action_space = spaces.Discrete(7)
    observation_space = spaces.Discrete(LONGEST_QUEUE + 1)

    def begin(self) -> None:
        self.queue = 0

    def observe(self) -> Any:
        return self.queue

    def step(self, action: int) -> Outcome:
        waiting = max(self.queue - int(action), 0)
        self.queue = min(waiting + int(self.np_random.poisson(1.5)), self.LONGEST_QUEUE)
        return self.observe(), -2.0 * action - waiting, False, False, {}


class Orchard(Task):
    """Most play loses money: three plots are watered, and each wants only what the forecast rain will not give."""

    action_space = spaces.Box(0, 100, (3,), np.float32)
    observation_space = spaces.Box(0, 20, (3,), np.float32)

    def begin(self) -> None:
        self.forecast = self.np_random.uniform(0, 20, 3).astype(np.float32)

    def observe(self) -> Any:
        return self.forecast.copy()

    def step(self, action: Any) -> Outcome:
        water = action + self.forecast + self.np_random.normal(0, 2, 3)
        profit = 2 * np.minimum(water, 25).sum() - np.sum(action) - 60
        self.begin()
        return self.observe(), float(profit), False, False, {}


class Mooring(Task):
    """Arriving is not the end: each step away from the buoy costs 1, and a current sometimes pushes the boat."""

    SIZE, BUOY = 9, (6, 5)
    MOVES = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
    action_space = spaces.Discrete(len(MOVES))
    observation_space = spaces.MultiDiscrete([SIZE, SIZE])

    def begin(self) -> None:
        self.x = int(self.np_random.integers(3))
        self.y = int(self.np_random.integers(3))

    def observe(self) -> Any:
        return np.array([self.x, self.y])

    def step(self, action: int) -> Outcome:
        right, up = self.MOVES[action]
        current = int(self.np_random.random() < 0.02)
        self.x = min(max(self.x + right - current, 0), self.SIZE - 1)
        self.y = min(max(self.y + up, 0), self.SIZE - 1)
        is_moored = (self.x, self.y) == self.BUOY
        return self.observe(), is_moored - 1.0, False, False, {"is_success": is_moored}


class Dials(Task):
    """Goals that chance almost never reaches: each action turns one of ten dials on, and all must match a code."""

    DIALS, POSITIONS = 10, 3
    action_space = spaces.Discrete(DIALS)
    observation_space = spaces.Dict(
        dict.fromkeys(("observation", "achieved_goal", "desired_goal"), spaces.MultiDiscrete([POSITIONS] * DIALS))
    )

    def begin(self) -> None:
        self.dials, self.code = self.np_random.integers(self.POSITIONS, size=(2, self.DIALS))

    def observe(self) -> Any:
        return {"observation": self.dials.copy(), "achieved_goal": self.dials.copy(), "desired_goal": self.code.copy()}

    def step(self, action: int) -> Outcome:
        self.dials[action] = (self.dials[action] + 1) % self.POSITIONS
        is_open = bool((self.dials == self.code).all())
        return self.observe(), is_open - 1.0, is_open, False, {"is_success": is_open}


for task, steps in {Slalom: 700, Counters: 60, Orchard: 25, Mooring: 60, Dials: 25}.items():
    gymnasium.register(f"{task.__name__}-v0", f"{__name__}:{task.__name__}", max_episode_steps=steps)

# These have no time limit of their own, so a policy that never dies would never be scored.
gymnasium.register("TimedCliffWalking-v0", "gymnasium.envs.toy_text:CliffWalkingEnv", max_episode_steps=200)
for name, game in {"Breakout": "breakout", "SpaceInvaders": "space_invaders", "Asterix": "asterix"}.items():
    arguments = {"game": game, "use_minimal_action_set": True}
    gymnasium.register(f"MinAtar{name}-v0", "minatar.gym:BaseEnv", max_episode_steps=2000, kwargs=arguments)
