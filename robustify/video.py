"""A few training episodes from one stage's start point, to see how they fail."""

from collections.abc import Iterator
from pathlib import Path

from archive.reader import open_reader
from goexplore.agents.spaces import stack
from goexplore.errors import GoExploreError
from goexplore.policies.policy import LATEST_FILE
from goexplore.training.saving import read_policy
from goexplore.views.video import Shot
from robustify.curriculum import Plan, Stage, Start
from robustify.env import BackwardEnv, EnvFactory
from robustify.rewards import RewardFunction
from robustify.storage import Setup

_ATTEMPTS = 5
_STAGES = """SELECT demonstration - 1 AS demo, first, goal, start FROM curriculum
    WHERE frames = (SELECT max(frames) FROM curriculum) ORDER BY stage"""


def attempts_at(directory: Path, number: int, seed: int) -> Iterator[Shot]:
    """The first stage is number 1."""
    with open_reader(directory) as reader:
        if not (stages := [Stage(**row) for row in reader.rows(_STAGES)]):
            raise GoExploreError(f"{directory} has not trained on a demonstration, so it has no stages.")
        setup = Setup.read(reader.connection)
    if not 1 <= number <= len(stages):
        raise GoExploreError(f"{directory} has stages 1 to {len(stages)}, not {number}.")
    if eval_config := setup.spec.gym_eval_config:  # its snapshots must be of the kind that can be drawn
        setup.spec = setup.spec.with_env_spec(eval_config.env_spec.drawn())
    policy, demos = read_policy(directory / LATEST_FILE), setup.survey()
    policy.set_random_seed(seed)
    env = BackwardEnv(EnvFactory(setup.spec, demos, setup.tracking, RewardFunction(demos, setup.settings)), seed, None)
    env.plan = Plan(stages, [])
    for attempt in range(1, _ATTEMPTS + 1):
        env.start(Start(number - 1, stages[number - 1].start))
        terminated = truncated = False
        while not (terminated or truncated) and env.episode.stage == number - 1:
            [action] = policy.act(stack([env.obs]), is_told=True)
            env.obs = policy.network.remembered(env.obs, 0)
            _, terminated, truncated = env.step(action)
            yield Shot.of(env.simulator, f"stage {number}, try {attempt}", env.score, env.episode.steps)
