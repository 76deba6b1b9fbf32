"""What training knows and a screen may not show: the phase of a game's clock, and the leg of the route.

A policy with sparse features is told both in training, and in play its belief filter estimates them.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from goexplore.agents.spaces import Array
from goexplore.agents.sparse import LEG, LEGS, OPENINGS, PHASE, PHASES
from goexplore.envs.simulator import GameState, Simulator
from goexplore.envs.spec import FRAMES_PER_STEP
from goexplore.policies.env import PolicyEnv
from goexplore.policies.policy import PolicySpec
from robustify.demo import Demo

_LEAST_STEADINESS = 0.9  # a game may stop its clock for a while
_SHORTEST_LEG = 16  # steps


class Clock(BaseModel, frozen=True):
    """A byte of RAM that counts frames."""

    byte: int
    direction: int  # 1 or -1

    def phase(self, state: GameState) -> int:
        return self.direction * state.ram[self.byte] // FRAMES_PER_STEP % PHASES

    def set_phase(self, state: GameState, phase: int) -> None:
        frames = self.direction * FRAMES_PER_STEP * (phase - self.phase(state))
        state.env.ale.setRAM(self.byte, (state.ram[self.byte] + frames) % 256)


def opening_frames(spec: PolicySpec, clock: Clock) -> Array:
    """[OPENINGS, FRAME_BYTES]: what the stock game shows after each frame of no-ops."""
    env = PolicyEnv(spec.eval_config, spec.preprocessor, stock=True)
    frames = []
    for _ in range(OPENINGS):
        frames.append(env.obs.frames[-1].copy())
        frames[-1][PHASE] = clock.phase(env.simulator)
        env.wait(1)
    return np.stack(frames)


def find_clocks(rams: Array) -> list[Clock]:
    """From the RAM [steps, 128] of consecutive steps: the bytes that move by one for each frame, through every phase.

    That leaves out one that counts the sixtieths of a second.
    """
    changes = np.diff(rams, axis=0).view(np.int8)
    phases = min(len(rams), PHASES)
    return [
        Clock(byte=byte, direction=direction)
        for direction in (1, -1)
        for byte, values in enumerate(rams.T)
        if (changes[:, byte] == direction * FRAMES_PER_STEP).mean() >= _LEAST_STEADINESS
        and len(np.unique(values // FRAMES_PER_STEP)) >= _LEAST_STEADINESS * phases
    ]


def add_privileged_information(demos: Sequence[Demo], clock: Clock | None, simulator: Simulator) -> None:
    """To their frames and routes. Each has legs of its own, so a policy keeps to one where they part."""
    first_leg = 0
    for demo in demos:
        if clock:
            for step, snapshot in demo.snapshots.items():
                simulator.restore(snapshot)
                demo.frames[step, PHASE] = clock.phase(simulator)
        if demo.course.route.has_cells:
            segments = demo.course.route.segments
            lengths = np.diff([0, *(each.last for each in segments)])
            legs = number_legs(lengths.tolist(), first_leg)
            segments[:] = [each._replace(leg=leg) for each, leg in zip(segments, legs, strict=True)]
            demo.frames[: lengths.sum() + 1, LEG] = [*np.repeat(legs, lengths), legs[-1]]
            first_leg = legs[-1] + 1


def number_legs(lengths: Sequence[int], first: int) -> list[int]:
    """For reward segments of these lengths. Each begins a leg, as a route often turns back at a reward.

    A short one stays in the leg before it, or a run of rewards would make many legs that have nothing to tell apart.
    """
    begins = np.array([False, *(length >= _SHORTEST_LEG for length in lengths[1:])])
    return ((first + begins.cumsum()) % LEGS).tolist()  # type: ignore[no-any-return]
