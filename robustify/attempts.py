"""A few training episodes from one stage's start point, to see how they fail."""

from collections.abc import Iterator
from pathlib import Path

from archive.reader import open_reader
from goexplore.agents.spaces import stack
from goexplore.envs.simulator import Simulator
from goexplore.errors import GoExploreError
from goexplore.policies.policy import LATEST_FILE
from goexplore.training.saving import read_policy
from robustify.aim import Aim
from robustify.curriculum import Stage
from robustify.env import BackwardPlan
from robustify.retries import RetryingEnv
from robustify.rewards import RewardFunction
from robustify.setup import Setup

_ATTEMPTS = 5
_STAGES = """SELECT demonstration - 1 AS demo, first, goal, start FROM curriculum
    WHERE frames = (SELECT max(frames) FROM curriculum) ORDER BY stage"""


def attempts_at(directory: Path, number: int, seed: int) -> Iterator[tuple[Simulator, str, float, int]]:
    """After each step: the simulator, a title, the score and the steps so far. The first stage is number 1."""
    with open_reader(directory) as reader:
        if not (stages := [Stage(**row) for row in reader.rows(_STAGES)]):
            raise GoExploreError(f"{directory} has not trained on a demonstration, so it has no stages.")
        setup = Setup.read(reader.connection)
    if not 1 <= number <= len(stages):
        raise GoExploreError(f"{directory} has stages 1 to {len(stages)}, not {number}.")
    if setup.env_spec.traits.is_user_code:  # Its snapshots must be of the kind that can be drawn.
        setup.spec = setup.spec.with_env_spec(setup.env_spec.drawn())
    policy = read_policy(directory / LATEST_FILE)
    policy.set_random_seed(seed)
    demos = setup.record_demos()
    env = RetryingEnv(setup, 0, seed)
    courses = {at: demo.course for at, demo in enumerate(demos)}
    env.plan = BackwardPlan(dict(enumerate(stages)), courses, [], RewardFunction(), Aim(setup.spec.success, None))
    stage = stages[number - 1]
    for attempt in range(1, _ATTEMPTS + 1):
        episode = env.start(setup.start_at(demos[stage.demo], number - 1, stage.start))
        env.tell()
        terminated = truncated = False
        while not (terminated or truncated) and episode.stage == number - 1:
            [action] = policy.act(stack([env.obs]), is_told=True)
            env.obs = policy.network.remembered(env.obs, 0)
            _, terminated, truncated, _ = env.step(action)
            yield env.simulator, f"stage {number}, try {attempt}", env.score, episode.steps
