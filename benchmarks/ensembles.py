"""What an ensemble's heads cost: a rollout of choosing and learning with ten, against one."""

from statistics import median

import goexplore
from benchmarks.harness import MONTEZUMA, Bench, Result, command
from benchmarks.timing import timing_calls
from goexplore.agents.agent import Agent
from goexplore.training.collector import BehaviourPolicy

AGENTS, HEADS = ("bootstrapped-dqn", "randomized-prior"), (1, 10)
# With each environment, its frames a step and its settings.
TASKS: dict[str, tuple[str, int, Result]] = {
    "Chain-50": ("goexplore/Chain-50-v0", 1, {}),
    "DeepSea-20": ("goexplore/DeepSea-20-v0", 1, {}),
    "Atari pixels": (MONTEZUMA, 4, {"obs": "pixels", "encoder": "cnn"}),
    "Atari RAM": (MONTEZUMA, 4, {"obs": "ram"}),
}
NUM_ENVS, NUM_STEPS, ROLLOUTS = 8, 16, 7


def milliseconds(bench: Bench, agent: str, task: str, heads: int) -> float:
    """Of processor time, to choose a rollout's actions and learn from it. The environment's time is left out."""
    env, frames_a_step, settings = TASKS[task]
    settings = settings | {"agent": agent, "members": heads, "num_envs": NUM_ENVS, "num_steps": NUM_STEPS}
    frames = bench.shrink(ROLLOUTS, to=1) * NUM_ENVS * NUM_STEPS * frames_a_step
    out = bench.folder / f"{agent}, {task}, {heads}"
    with timing_calls((BehaviourPolicy, "load"), (BehaviourPolicy, "choose"), (Agent, "learn")) as calls:
        goexplore.train(env, out=out, frames=frames, workers=0, device="cpu", settings=settings)
    rollouts = [0.0]
    for call in calls:
        rollouts[-1] += call.processor_seconds
        if call.method == "learn":
            rollouts.append(0)
    return round(1000 * median(rollouts[:-1]), 1)


def measure(bench: Bench) -> Result:
    return {
        f"{agent}, {task}": {heads: milliseconds(bench, agent, task, heads) for heads in HEADS}
        for agent in AGENTS
        for task in bench.some(TASKS)
    }


main = command(__doc__, "agents", {"ensembles": measure})

if __name__ == "__main__":
    main()
