"""`solve` pays for what is new in an episode, so that a policy learns to explore before anything has been won."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import goexplore
from goexplore.agents.agent import Agent
from goexplore.cells.catalogue import observation_cells
from goexplore.envs.observations import Part
from robustify.solving.job import FoundDemos
from robustify.solving.rarity import Rarity

pytestmark = pytest.mark.usefixtures("workers_in_process")


class Ladder(gymnasium.Env):
    """One action in four climbs a rung, and the others drop to the ground. Only the top pays."""

    observation_space, action_space = spaces.Discrete(41), spaces.Discrete(4)
    rung_costs, reports = 0, False

    def __init__(self, prize=1):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = self.steps = 0
        return 0, {"is_success": False} if self.reports else {}

    def step(self, action):
        self.rung = self.rung + 1 if action == self.rung * self.rung // 3 % 4 else 0
        self.steps += 1
        has_won = self.rung == 40
        info = {"is_success": has_won} if self.reports else {}
        return self.rung, self.prize * has_won - self.rung_costs * action, has_won, self.steps == 45, info


class Stairs(Ladder):
    """Every action climbs, and it ends on the third rung."""

    def step(self, action):
        self.rung += 1
        return self.rung, 0, self.rung == 3, False, {}


class TiringLadder(Ladder):
    rung_costs, reports = 0.01, True
    observation_space = spaces.Discrete(1)

    def step(self, action):
        return 0, *super().step(action)[1:]


def test_the_atoms_of_a_cell():
    parts = [
        Part(path=("map",), kind="symbols", shape=(5, 5, 2)),
        Part(path=("bag",), kind="symbols", shape=(2,)),
        Part(path=("said",), kind="text"),
    ]
    cells = observation_cells(parts)

    def atoms(key_at=(0, 0), key=(1, 2), bag=(0, 1), said="Hello"):
        squares = np.zeros((5, 5, 2), np.uint8)
        squares[key_at] = key
        state = type("State", (), {"observation": {"map": squares, "bag": np.array(bag), "said": said}})
        return set(cells.atoms(cells.identify(state)))

    assert len(atoms()) == 2 + 2 + 1
    assert atoms(key_at=(3, 4)) == atoms()
    assert [len(atoms(**other) - atoms()) for other in ({"key": (2, 1)}, {"bag": (1, 0)}, {"said": "Bye"})] == [1, 2, 1]


def test_the_surprise_of_atoms():
    """With the present episode there are eight. All have seen a wall, two a door, and this one alone a key."""
    rarity = Rarity()
    for atoms in [{"wall", "door"}] + [{"wall"}] * 6:
        rarity.add(atoms)
    assert (rarity.surprise([]), rarity.surprise(["wall"])) == (0, 0)
    assert rarity.surprise(["key"]) == pytest.approx(2.0794, abs=1e-4)
    assert rarity.surprise(["wall", "door", "key"]) == pytest.approx(2.4992, abs=1e-4)
    for _ in range(100):
        rarity.add({"key"})
    assert (rarity.surprise(["key"]), rarity.surprise(["wall"])) == pytest.approx((0, 4.6151), abs=1e-4)


def test_only_the_first_sight_in_an_episode_is_paid(tmp_path, monkeypatch):
    batches, learn = [], Agent.learn
    monkeypatch.setattr(Agent, "learn", lambda self, batch, *rest: batches.append(batch) or learn(self, batch, *rest))
    monkeypatch.setattr(Rarity, "surprise", lambda self, atoms: len(atoms))
    goexplore.solve(Stairs, out=tmp_path, frames="9k", workers=0, settings={"novelty_weight": 0.25})
    assert batches[0].bonuses[:6, 0].tolist() == [0.25, 0.25, 0] * 2
    assert not batches[0].rewards.any()


@pytest.mark.parametrize("weight", [0.025, 0])
def test_a_policy_learns_to_get_somewhere_new_without_any_reward(weight, seed, tmp_path):
    settings = {"novelty_weight": weight, "search_share": 1e-6, "eval_episodes": 1}
    policy = goexplore.load_policy(
        goexplore.solve(Ladder, out=tmp_path, frames="20k", seed=seed, workers=0, settings=settings)
    )
    env = Ladder()
    rungs, state = [env.reset()[0]], None
    for _ in range(8):
        action, state = policy.predict(rungs[-1], state, episode_start=state is None, deterministic=True)
        rungs.append(env.step(action)[0])
    assert (max(rungs) >= 6) == bool(weight)


def test_saving_costs_does_not_starve_the_search_of_a_success_that_is_reported(tmp_path):
    job = goexplore.solve(TiringLadder, out=tmp_path, frames="25k", workers=0, cells="observation")
    assert goexplore.inspect(job)["search_frames"] > 3000
    [[unit]] = goexplore.query(job, "SELECT max(value) FROM measures WHERE name = 'rewards/unit'")[1]
    assert unit > 0.5  # A random episode loses about 0.7, and ten of its steps 0.15.


def test_nor_does_it_end_the_bonus_once_episodes_along_a_solution_have_won(tmp_path, monkeypatch):
    plans, plan = [], FoundDemos.plan
    monkeypatch.setattr(FoundDemos, "plan", lambda *given, **named: plans.append(plan(*given, **named)) or plans[-1])
    settings = {"imitation_weight": 0, "start_points": 40, "env.prize": 5}
    job = goexplore.solve(TiringLadder, out=tmp_path, frames="20k", workers=0, settings=settings)
    assert goexplore.query(job, "SELECT max(value) FROM measures WHERE name = 'rewards/unit'")[1][0][0] > 4
    assert plans[-1].novelty_weight == 0.025
