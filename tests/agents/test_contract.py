"""What every agent does in every role."""

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import goexplore
from goexplore.agents.agent import Agent
from goexplore.agents.catalogue import AGENTS, BONUSES, observations_of
from goexplore.baselines import job
from goexplore.baselines.playing import players
from goexplore.policies import checkpoint
from goexplore.policies.acting import combine
from goexplore.policies.policy import load_tensors

MIXES = [{"agent": name} for name in AGENTS] + [{"agent": "dqn", "bonus": name} for name in BONUSES]
SMALL = {"games": 2, "steps": 8, "batch_size": 16, "replay_size": 1000}


def saved(folder):
    return load_tensors((folder / checkpoint.FILE_NAME).read_bytes(), "")[0]


@pytest.mark.parametrize("mix", MIXES, ids=lambda mix: "+".join(mix.values()))
def test_a_loaded_agent_goes_on_exactly_as_the_saved_one(mix, tmp_path):
    spec, settings = job.resolve("goexplore/Maze-1-v0", mix | SMALL)
    agent, loaded = (Agent(spec.spaces, settings, torch.device("cpu")) for _ in range(2))
    for tensor in [*loaded.parameters(), *loaded.buffers()]:  # or the same seed would hide what is not saved
        tensor.data.zero_()
    with players(spec, settings, 1) as play:
        for number in range(6):
            if number == 4:
                checkpoint.save(tmp_path, agent, {})
                checkpoint.load(tmp_path, loaded)
            played = combine([each.record for each in play(agent.briefing())])
            for each in (agent, loaded) if number >= 4 else (agent,):
                each.learn(played)
    torch.testing.assert_close(loaded.state_dict(), agent.state_dict(), rtol=0, atol=0)


def alone(name, out, _):
    env = "goexplore/Chain-3-v0" if "vector" in observations_of(name) else "goexplore/Maze-1-v0"
    return goexplore.train(env, out=out, frames=200, settings=SMALL | {"agent": name, "steps": 50, "games": 1})


def explorer(name, out, _):
    settings = {"explorer": name, "batch_size": 2, "rollout_steps": 20, "agent.batch_size": 16, "find_player": False}
    goexplore.run("freeway", out=out, frames=300, workers=1, settings=settings)
    return out / "explorer"


def robustifier(name, out, crossing):
    settings = SMALL | {"agent": name, "warm_up": 1, "find_player": False, "spare_steps": 0, "steps": 60, "games": 1}
    return goexplore.robustify(crossing, out=out, frames=200, workers=1, settings=settings)


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("role", [alone, explorer, robustifier])
def test_it_learns_reports_resumes_and_leaves_a_policy(role, name, crossing, tmp_path, quick_start):
    folder = role(name, tmp_path, crossing)
    before = saved(folder)
    goexplore.resume(tmp_path, frames=goexplore.inspect(tmp_path)["frames"] + 1, workers=1)
    after = saved(folder)

    prefix = "agent." if role is robustifier else ""
    assert before[f"{prefix}steps"] < after[f"{prefix}steps"] <= 2 * before[f"{prefix}steps"]
    weights = f"{prefix}learner.network.hidden.weight"
    assert not before[weights].equal(after[weights])
    assert before[weights].shape == goexplore.load_policy(folder).network.hidden.weight.shape

    wanted = {"return/extrinsic": True, "return/intrinsic": name in BONUSES, "sigma/hidden": "noisy" in name}
    in_database = {row[0] for row in goexplore.query(tmp_path, "SELECT name FROM measures")[1]}
    on_board = EventAccumulator(str(folder / "tensorboard")).Reload().Tags()["scalars"]
    for found in (in_database, on_board):
        assert {measure: measure in found for measure in wanted} == wanted


@pytest.fixture
def quick_start(monkeypatch):
    """Starting workers and checking restores take longer than all the rest. The tests of the commands do both."""

    class Pool:
        size, redone = 1, 0

        def __init__(self, build, *_):
            self.servant = build()

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def submit(self, method, *arguments):
            return getattr(self.servant, method)(*arguments)

        def result(self, task):
            return task

    for module in ("goexplore.search.job", "robustify.job"):
        monkeypatch.setattr(f"{module}.Pool", Pool)
    monkeypatch.setattr("goexplore.search.job.find_opening", lambda env: (0, 0))
