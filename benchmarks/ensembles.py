"""What an ensemble's heads cost: a rollout of choosing and learning with ten, against one."""

import time
from functools import partial
from operator import itemgetter
from statistics import median

import numpy as np
import torch

from benchmarks import results
from goexplore.agents.agent import Agent
from goexplore.agents.spaces import tree_map
from goexplore.api.plans import plan_training
from goexplore.training.collector import BehaviourPolicy, Collector
from goexplore.training.device import CPU, torch_threads
from goexplore.training.job import make_env

TASKS = {
    "Atari pixels": ("montezuma_revenge", {"obs": "pixels", "encoder": "cnn"}),
    "Atari RAM": ("montezuma_revenge", {"obs": "ram"}),
    "Chain-50": ("goexplore/Chain-50-v0", {}),
    "DeepSea-20": ("goexplore/DeepSea-20-v0", {}),
}
HEADS, REPEATS = (1, 10), 7


def milliseconds(agent: str, env: str, values: dict[str, str]) -> dict[int, float]:
    """Of CPU time, to choose a rollout's actions and learn from it. The environment's time is left out."""
    chosen = {"agent": agent, "num_envs": 8, "num_steps": 16} | values
    setups = {heads: plan_training(env, chosen | {"members": heads}, "cpu", print) for heads in HEADS}
    agents = {heads: Agent(spec.spaces, settings, CPU) for heads, (spec, settings) in setups.items()}
    behaviours = {heads: BehaviourPolicy(spec) for heads, (spec, _) in setups.items()}
    collector = Collector(setups[1][0], partial(make_env, *setups[1]))
    batch = collector.collect(agents[1].actor_params(), range(chosen["num_envs"]), chosen["num_steps"], None, [0]).batch
    times: dict[int, list[float]] = {heads: [] for heads in HEADS}
    for heads in HEADS * REPEATS:  # in turn, so that both meet the same load
        began = time.process_time()
        with torch.inference_mode():
            behaviours[heads].load(agents[heads].actor_params(), np.random.default_rng(0))
            for step in range(chosen["num_steps"]):
                behaviours[heads].choose(tree_map(itemgetter(step), batch.obs))
        agents[heads].learn(batch)
        times[heads].append(time.process_time() - began)
    return {heads: round(1000 * median(each), 1) for heads, each in times.items()}


if __name__ == "__main__":
    with torch_threads(1):
        found = {
            f"{agent}, {name}": milliseconds(agent, *task)
            for agent in ("bootstrapped-dqn", "randomized-prior")
            for name, task in TASKS.items()
        }
    results.save("agents/ensembles", found)
