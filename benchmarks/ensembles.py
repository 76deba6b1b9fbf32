"""What an ensemble's heads cost: a round of choosing and learning with ten, against one."""

import time
from statistics import median

import numpy as np
import torch

from benchmarks import results
from goexplore.agents.agent import Agent
from goexplore.training import job
from goexplore.training.collector import BehaviourPolicy, combine
from goexplore.training.device import torch_threads
from goexplore.training.job import players

TASKS = {
    "Atari pixels": ("montezuma_revenge", {"obs": "pixels"}),
    "Atari RAM": ("montezuma_revenge", {"obs": "ram"}),
    "Chain-50": ("goexplore/Chain-50-v0", {}),
    "DeepSea-20": ("goexplore/DeepSea-20-v0", {}),
}
HEADS, REPEATS, CPU = (1, 10), 7, torch.device("cpu")


def milliseconds(agent: str, env: str, values: dict[str, str]) -> dict[int, float]:
    """Of CPU time, to choose a round's actions and learn from it. The environment's time is left out."""
    chosen = {"agent": agent, "games": 8, "steps": 16} | values
    setups = {heads: job.resolve(env, chosen | {"members": heads}) for heads in HEADS}
    agents = {heads: Agent(spec.spaces, settings, CPU) for heads, (spec, settings) in setups.items()}
    behaviours = {heads: BehaviourPolicy(spec) for heads, (spec, _) in setups.items()}
    with players(*setups[1], 1, CPU) as play:
        played = combine([each.record for each in play(agents[1].params())])
    times: dict[int, list[float]] = {heads: [] for heads in HEADS}
    for heads in HEADS * REPEATS:  # in turn, so that both meet the same load
        began = time.process_time()
        with torch.inference_mode():
            behaviours[heads].brief(agents[heads].params(), np.random.default_rng(0), [None] * chosen["games"])
            for views, last_actions in zip(*played.experience[:2], strict=True):
                behaviours[heads].choose(views.numpy(), last_actions.numpy())
        agents[heads].learn(played)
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
