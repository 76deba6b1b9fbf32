"""Closing one environment never breaks another, however much they share."""

import gc

import gymnasium
import pytest
from gymnasium import spaces

import goexplore
from goexplore.envs.gym import GymSimulator
from goexplore.envs.instance import close_all, closing_environments
from goexplore.envs.spec import EnvSpec

pytestmark = pytest.mark.usefixtures("workers_in_process")


class Handle(gymnasium.Env):
    """Any `close` shuts the library down, which spoils the handles of all."""

    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(2)
    shutdowns, made = 0, 0

    def __init__(self):
        Handle.made += 1
        self.is_valid = lambda since=Handle.shutdowns: since == Handle.shutdowns

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.steps = 0
        return 0, {}

    def step(self, action):
        assert self.is_valid()
        self.x = max(self.x + 2 * action - 1, 0)
        self.steps += 1
        return self.x, float(self.x == 4), self.x == 4, self.steps == 20, {}

    def close(self):
        Handle.shutdowns += 1


class Finalized(Handle):
    def __init__(self):
        super().__init__()
        self.cycle = self

    def __del__(self):
        Handle.shutdowns += 1


def test_unused_ones_stay_open_beside_one_in_use_but_do_not_pile_up():
    with closing_environments():
        lasting = GymSimulator(EnvSpec.of(Handle))
        made = Handle.made
        for _ in range(20):
            GymSimulator(lasting.env_spec).step(1)
            assert lasting.step(0) == (0, lasting._steps == 20)
        assert Handle.made - made == 4
        shutdowns = Handle.shutdowns
    assert Handle.shutdowns - shutdowns == 5


def test_a_finalizer_runs_before_the_next_one_is_made():
    close_all()
    with closing_environments():
        GymSimulator(EnvSpec.of(Finalized))
        second = GymSimulator(EnvSpec.of(Finalized))
        gc.collect()
        assert second.step(1) == (0, False)


def test_a_run_and_its_closing_replays_go_through(tmp_path):
    run = goexplore.run(Handle, out=tmp_path / "run", until="score=1")
    assert goexplore.inspect(run)["best_replays"] is True


GAME = """
    os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"
    import pygame

    class make(Lane):
        def __init__(self):
            pygame.init()
            self.screen = pygame.display.set_mode((8, 8))
            self.shade = random.randrange(256)  # so it is made anew for each episode

        def step(self, action):
            self.screen.fill([self.shade] * 3)
            return super().step(action)

        def close(self):
            pygame.quit()
"""


def test_pygame_outlives_one_of_several_that_is_made_anew(source, tmp_path):
    settings = {"num_envs": 2, "num_steps": 64}
    job = goexplore.train(f"{source(GAME)}:make", out=tmp_path / "job", frames=128, settings=settings)
    assert goexplore.inspect(job)["episodes"] >= 4
    assert not pytest.importorskip("pygame").get_init()
