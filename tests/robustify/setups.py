"""Phase 2's parts for some demonstrations, unshortened, without a job around them."""

from dataclasses import replace

from goexplore.policies.policy import make_policy_spec
from goexplore.policies.success import SuccessRule
from robustify.aim import Aim
from robustify.demos.checks import new_setup
from robustify.env import BackwardPlan
from robustify.retries import RetryingEnv
from robustify.rewards import RewardFunction
from robustify.settings import RobustifySettings


def setup_of(*given, **values):
    _, settings = make_policy_spec(given[0].env_spec, RobustifySettings, values, "robustifier")
    return new_setup(given, settings, None, warn=lambda notice: None)


def changed(setup, **values):
    return replace(setup, settings=RobustifySettings.parse_for(setup.env_spec, values))


def env_of(setup, stage=0, start=0, mastery=0):
    """One whose episodes begin at that step, with the demonstrations that it follows."""
    demos = setup.record_demos()
    stages = dict(enumerate(setup.stages(demos)))
    if mastery:
        stages[0].start, stages[0].success_rate = 0, mastery
    env = RetryingEnv(setup, 0, seed=0)
    courses = {number: demo.course for number, demo in enumerate(demos)}
    starts = [setup.start_at(demos[stages[stage].demo], stage, start)]
    env.plan = BackwardPlan(stages, courses, starts, RewardFunction.of(demos, setup.settings), Aim(SuccessRule(), None))
    env.reset()
    return env, demos


def hold_until_it_ends(action, env):
    steps = [env.step(action)]
    while not (steps[-1].terminated or steps[-1].truncated):
        steps.append(env.step(action))
    return steps
