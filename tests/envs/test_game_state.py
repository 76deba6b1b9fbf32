"""Cells see the same in evaluation, which plays through Gymnasium, as in training, which drives the emulator."""

import numpy as np
import pytest

from goexplore.envs.simulator import GameState, make_simulator
from goexplore.envs.spec import EnvSpec

MEMBERS = [name for name, member in vars(GameState).items() if isinstance(member, property)]


def seen(state, name):
    return state.env.ale.getRAM() if name == "env" else getattr(state, name)


@pytest.mark.parametrize(("obs_type", "max_pool"), [("ram", False), ("rgb", False), ("rgb", True)])
def test_both_simulators_show_the_same_state(obs_type, max_pool):
    env_spec = EnvSpec.of("ms_pacman").but(max_pool=max_pool)
    direct = make_simulator(env_spec)
    stock = make_simulator(env_spec, stock={"obs_type": obs_type, "repeat_action_probability": 0})
    for step in range(100):
        for name in MEMBERS:
            np.testing.assert_equal(seen(stock, name), seen(direct, name), err_msg=f"{name} at step {step}")
        if step % 10:
            assert stock.step(step % 5) == direct.step(step % 5)
        else:
            assert stock.wait_a_frame() == direct.wait_a_frame()
    assert (len(MEMBERS), stock.lives, stock.grey.shape, stock.frames) == (7, 3, (210, 160), 370)
