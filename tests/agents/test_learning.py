"""Each learner and each way of exploring, beside a control that must fail."""

import pytest
import torch

import goexplore
from goexplore.agents.agent import Agent
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Observation, RolloutBatch, Spaces, tree_map
from goexplore.training.device import torch_threads

QUICK = {"batch_size": 64, "replay_ratio": 1.5, "learning_rate": 0.005, "refit_period": 10}
CUES = [
    ("ppo", "ram", (2, 2)),
    ("ppo", "ram", (2, 128)),
    ("ppo", "pixels", (4, 20, 20)),
    ("noisy-ppo", "ram", (2, 2)),
    ("dqn", "pixels", (4, 20, 20)),
    ("noisy-dueling", "ram", (2, 2)),
    ("randomized-prior", "ram", (2, 2)),
    ("bayesian-dqn", "ram", (2, 2)),
    ("bbq", "vector", (1, 8)),
    ("mnf-dqn", "vector", (1, 8)),
]


@pytest.mark.parametrize(("name", "obs", "shape"), CUES, ids=str)
@pytest.mark.parametrize("is_control", [False, True], ids=["rewarded", "control"])
@torch_threads(1)
def test_it_learns_to_answer_a_cue_unless_the_reward_ignores_the_cue(name, obs, shape, is_control, seed):
    torch.manual_seed(seed)
    agent = Agent(
        Spaces(obs, shape, 3),
        AgentSettings.parse(
            {"agent": name, "obs": obs, "seed": seed} | ({"num_minibatches": 2} if "ppo" in name else QUICK)
        ),
        torch.device("cpu"),
    )
    pictures = torch.randn(3, *shape) if obs == "vector" else torch.randint(256, (3, *shape)).byte()
    agent.adapt(pictures.flatten(0, 1))
    sharpness, accuracies = 1 if "ppo" in name else 5, []  # action values differ by at most 1
    for number in range(40 if name == "mnf-dqn" else 20):  # its flows make it the noisiest
        cues, last_actions = torch.randint(3, (2, 128))
        obs, dones = Observation(pictures[cues], last_actions), cues >= 0
        agent.network.redraw(torch.Generator().manual_seed(number))
        with torch.no_grad():
            scores, values = agent.network(obs)
        policy = torch.distributions.Categorical(logits=scores)
        actions = policy.sample()
        rewards = (actions == (0 if is_control else cues)).float()  # under random rewards it may drift to the answer
        estimates = policy.log_prob(actions), values, values, torch.full((128,), number)
        batch = RolloutBatch(obs, actions, rewards, obs.frames[:, -1], dones, dones, cues, *estimates)
        agent.learn(tree_map(lambda field: field[None], batch))
        accuracies.append((sharpness * scores).softmax(dim=1)[range(128), cues].mean().item())
        if accuracies[-1] > 0.9:
            break
    assert accuracies[-1] < 0.75 if is_control else accuracies[-1] > 0.9


@pytest.mark.filterwarnings("ignore:.* ignores the setting")
@pytest.mark.parametrize(("learner", "size"), [("ppo", 8), ("dqn", 10)])
@pytest.mark.parametrize("bonus", ["count", "none"])
def test_only_a_bonus_finds_the_bottom_of_the_deep_sea(learner, size, bonus, tmp_path, seed):
    settings = {"agent": learner, "bonus": bonus, "num_steps": size, "num_envs": 8, "batch_size": 64}
    settings |= {"epsilon": 0.1, "epsilon_steps": 0, "n_steps": 3, "target_period": 2, "bonus_weight": 0.3}
    frames = "20k" if bonus == "count" else "5k"  # most seeds need no more than the control has
    goexplore.train(
        f"goexplore/DeepSea-{size}-v0", out=tmp_path, frames=frames, until="mean=0.3", seed=seed, settings=settings
    )
    mean = goexplore.inspect(tmp_path)["mean"]
    assert mean >= 0.3 if bonus == "count" else mean < 0.1


DEEP_EXPLORERS = [
    ("rlsvi", {}, {"horizon": 1}),
    ("psrl", {}, {"horizon": 1}),
    ("ucrl", {}, {"horizon": 1}),
    ("randomized-prior", {"prior_scale": 10}, {"prior_scale": 0, "acting": "vote"}),
]


@pytest.mark.parametrize(("name", "settings", "control"), DEEP_EXPLORERS, ids=[each[0] for each in DEEP_EXPLORERS])
@pytest.mark.parametrize("is_control", [False, True], ids=["whole", "control"])
def test_only_doubt_that_is_backed_up_solves_the_deep_sea(name, settings, control, is_control, tmp_path, seed):
    settings = {"agent": name, "num_envs": 8, "num_steps": 8} | settings | (control if is_control else {})
    frames = "4k" if is_control else "16k"  # most seeds need no more than the control has
    goexplore.train(
        "goexplore/DeepSea-8-v0", out=tmp_path, frames=frames, until="mean=0.3", seed=seed, settings=settings
    )
    mean = goexplore.inspect(tmp_path)["mean"]
    assert mean < 0.1 if is_control else mean >= 0.3


@pytest.mark.parametrize("agent", ["a2c", "noisy-a2c"])
@pytest.mark.parametrize("is_control", [False, True], ids=["rewarded", "control"])
def test_a2c_learns_the_way_down_a_shallow_sea(agent, is_control, tmp_path, seed):
    settings = {"agent": agent, "bonus": "count", "extrinsic": not is_control, "bonus_weight": 0.1 * (not is_control)}
    frames, env = "4k" if is_control else "20k", "goexplore/DeepSea-6-v0"
    job = goexplore.train(env, out=tmp_path, frames=frames, until="mean=0.5", seed=seed, settings=settings)
    assert (goexplore.inspect(job)["mean"] >= 0.5) != is_control
