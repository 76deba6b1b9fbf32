"""What every agent does in every role."""

import json
from pathlib import Path

import gymnasium
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import goexplore
from goexplore.agents.catalogue import AGENTS, BONUSES, ROLES
from goexplore.policies.tensor_files import load_tensors, pack_tensors
from goexplore.training import checkpoint
from tests.playing import agent_for, rollouts

pytestmark = pytest.mark.filterwarnings("ignore:.* ignores the setting", "ignore:The limit was reached")

SMALL = {
    "num_envs": 2,
    "num_steps": 8,
    "batch_size": 16,
    "buffer_size": 1000,
    "replay_ratio": 2,
    "n_epochs": 1,
    "num_minibatches": 1,
    "network_width": 256,  # as in the released checkpoints
}
SMALL |= {"refit_period": 2, "target_period": 3, "epsilon_steps": 16, "horizon": 5}
RELEASED = {}
for path in Path(__file__).parents[1].glob("released/format_*/checkpoints.json"):
    RELEASED |= json.loads(path.read_text())
PIXELS, VECTORS, CONTINUOUS = "goexplore/Maze-1-v0", "goexplore/Chain-4-v0", "Pendulum-v1"


def task_for(name, choices):
    """The first that the agent fits."""
    if "discrete" not in AGENTS[name].actions:
        return CONTINUOUS
    return next(env for env in choices if {PIXELS: "pixels", VECTORS: "vector"}[env] in AGENTS[name].observations)


MIXES = [(task_for(name, [PIXELS, VECTORS]), {"agent": name}) for name in AGENTS]
MIXES += [(task_for(name, [VECTORS, PIXELS]), {"agent": "dqn", "bonus": name}) for name in BONUSES]
MIXES += [(CONTINUOUS, {"agent": "icm-pixels"}), (CONTINUOUS, {"agent": "sac", "bonus": "icm"})]
MIXES += [(VECTORS, {"agent": "psrl", "bonus": "count"}), (VECTORS, {"agent": "ppo", "memory": "true"})]

CASES = [(role, name, task_for(name, [VECTORS, PIXELS])) for name in AGENTS for role in AGENTS[name].roles]
CASES += [(role, "rnd", CONTINUOUS) for role in ROLES]
CASES += [("explorer", "bayesian-dqn", "freeway"), ("robustifier", "randomized-prior", "freeway")]


def saved(folder):
    return load_tensors((folder / checkpoint.FILE_NAME).read_bytes(), "")[0]


def name_of(env, mix):
    return f"{env} {'+'.join(mix.values())}"


def test_every_released_checkpoint_is_still_compared():
    assert RELEASED.keys() <= {name_of(*each) for each in MIXES}


def released_part(folder, layout):
    """A layout has each tensor's name, and its shape but for the first dimension, along which tables grow with play."""
    tensors = {
        name.removeprefix("agent.")
        .replace("optimizer.", "descent.")
        .replace("replay._extra_state/frames", "replay._extra_state/glances"): tensor
        for name, tensor in saved(folder).items()
    }
    return {name: tensor for name, tensor in tensors.items() if f"{name} {list(tensor.shape[1:])}" in layout}


@pytest.mark.parametrize(
    ("env", "mix"), MIXES, ids=lambda each: "+".join(each.values()) if isinstance(each, dict) else each
)
def test_a_loaded_agent_goes_on_exactly_as_the_saved_one(env, mix, tmp_path):
    (spec, settings, agent), (_, _, loaded) = (agent_for(env, mix | SMALL, is_released=True) for _ in range(2))
    for tensor in [*loaded.parameters(), *loaded.buffers()]:  # or the same seed would hide what is not saved
        tensor.data.zero_()
    for number, batch in zip(range(4), rollouts(spec, settings, agent), strict=False):
        if number == 2:
            checkpoint.save(tmp_path, nn.ModuleDict({"agent": agent}))
            checkpoint.Checkpoint(tmp_path).restore(nn.ModuleDict({"agent": loaded}))
        for each in (agent, loaded) if number >= 2 else (agent,):
            each.learn(batch)
    torch.testing.assert_close(loaded.state_dict(), agent.state_dict(), rtol=0, atol=0)
    if layout := RELEASED.get(name_of(env, mix)):
        tensors = released_part(tmp_path, layout)
        assert len(tensors) == len(layout), "A released checkpoint would no longer load. It needs a migration."
        (tmp_path / checkpoint.FILE_NAME).write_bytes(pack_tensors(tensors, {}))
        _, _, resumed = agent_for(env, mix | SMALL | {"normalise_rewards": False}, is_released=True)
        checkpoint.Checkpoint(tmp_path).restore(nn.ModuleDict({"agent": resumed}))
        resumed.learn(batch)


def alone(name, env, out, _):
    return goexplore.train(env, out=out, frames=steps_in(env), settings=small(name, env))


def explorer(name, env, out, _):
    settings = {"explorer": name, "batch_size": 2, "rollout_steps": 10, "heuristics": "-hidden_player"}
    settings |= {f"agent.{key}": value for key, value in SMALL.items() if key not in ("num_envs", "num_steps")}
    goexplore.run(env, out=out, frames=200 if env == "freeway" else 25, workers=1, settings=settings)
    return out / "explorer"


def robustifier(name, env, out, demonstration):
    settings = small(name, env) | {"warm_up": 1, "find_player": False, "spare_steps": 0, "eval_episodes": 1}
    goexplore.robustify(demonstration(env), out=out, frames=1, workers=1, settings=settings)
    while not ((out / checkpoint.FILE_NAME).exists() and saved(out)["agent.steps"]):  # preparing takes frames too
        goexplore.resume(out, frames=goexplore.inspect(out)["frames"] + frames_in(env), workers=1)
    return out


def one_more_round(job):
    goexplore.resume(job, frames=goexplore.inspect(job)["frames"] + 1, workers=1)


def steps_in(env):
    """Enough to end an episode."""
    return {VECTORS: 13, CONTINUOUS: 200}.get(env, 60)


def frames_in(env):
    return steps_in(env) * (4 if env == "freeway" else 1)


def small(name, env):
    return SMALL | {"agent": name, "num_envs": 1, "num_steps": steps_in(env), "replay_ratio": 0.2}


def way_to_the_goal(maze):
    (row, column), actions = maze.goal, []
    while distance := maze.distances[row, column]:
        sources = [(row - down, column - across) for down, across in [(-1, 0), (0, 1), (1, 0), (0, -1)]]
        actions.append([maze.distances.get(tile) for tile in sources].index(distance - 1))
        row, column = sources[actions[-1]]
    return actions[::-1]


@pytest.fixture
def demonstration(crossing, tmp_path_factory):
    def make(env):
        if env == "freeway":
            return crossing
        stock, actions = gymnasium.make(env), [[0.5] if env == CONTINUOUS else 1] * 4
        stock.reset(seed=0)
        if env == PIXELS:
            actions = way_to_the_goal(stock.unwrapped)
        score = sum(float(stock.step(action)[1]) for action in actions)
        path = tmp_path_factory.mktemp("demonstration") / "short.json"
        path.write_text(json.dumps({"env": env, "actions": actions, "score": score}))
        return path

    return make


@pytest.mark.parametrize(("role", "name", "env"), CASES)
def test_it_changes_its_weights_reports_resumes_and_leaves_a_policy(role, name, env, demonstration, tmp_path):
    folder = {each.__name__: each for each in (alone, explorer, robustifier)}[role](name, env, tmp_path, demonstration)
    before = saved(folder)
    one_more_round(tmp_path)
    after = saved(folder)

    assert before["agent.steps"] < after["agent.steps"] <= 2 * before["agent.steps"]
    weights = [f"agent.learner.network.{key}" for key, _ in goexplore.load_policy(folder).network.named_parameters()]
    assert any(not before[key].equal(after[key]) for key in weights)

    has_sigma = "noisy" in name or name in ("bbq", "mnf-dqn")
    wanted = {"return/extrinsic": True, "return/intrinsic": name in BONUSES, "sigma/all": has_sigma}
    own = {"ppo": "policy_loss value_loss entropy approx_kl clipfrac grad_norm", "dqn": "td_loss q_values grad_norm"}
    losses = (own | {"sac": "td_loss actor_loss entropy grad_norm"}).get(AGENTS[name].learner, "q_values")
    wanted |= {f"losses/{each}": True for each in losses.split()} | {"losses/imitation_loss": role == "robustifier"}
    in_database = {row[0] for row in goexplore.query(tmp_path, "SELECT name FROM measures")[1]}
    on_board = EventAccumulator(str(folder / "tensorboard")).Reload().Tags()["scalars"]
    for found in (in_database, on_board):
        assert {measure: measure in found for measure in wanted} == wanted
