"""Phase 2's parts for some demonstrations, unshortened, without a job around them."""

from dataclasses import replace

from goexplore.policies.policy import make_policy_spec
from robustify.curriculum import Plan, Start, cut_into_stages
from robustify.demos.preparation import check_and_trim, gym_eval_config
from robustify.demos.prepared import StoredDemo
from robustify.env import EnvFactory
from robustify.rewards import RewardFunction
from robustify.settings import RobustifySettings
from robustify.storage import Findings, Setup


def setup_of(*given, **values):
    spec, settings = make_policy_spec(given[0].env_spec, RobustifySettings, values, "robustifier")
    spec = spec.model_copy(update={"gym_eval_config": spec.gym_eval_config and gym_eval_config(spec, settings)})
    return Setup(spec, settings, [StoredDemo(each, []) for each in check_and_trim(given)], Findings())


def changed(setup, **values):
    return replace(setup, settings=RobustifySettings.parse(values, setup.spec.eval_config.env_spec.is_atari))


def env_of(setup, stage=0, start=0, mastery=0):
    """One whose episodes begin at that step, with the demonstrations that it follows."""
    demos = setup.survey()
    env = EnvFactory(setup.spec, demos, setup.tracking, RewardFunction(demos, setup.settings)).make(0, seed=0)
    env.plan = Plan(cut_into_stages(demos, setup.settings), [Start(stage, start)])
    if mastery:
        env.plan.stages[0].start, env.plan.stages[0].success_rate = 0, mastery
    env.reset()
    return env, demos


def hold_until_it_ends(action, env):
    steps = [env.step(action)]
    while not (steps[-1].terminated or steps[-1].truncated):
        steps.append(env.step(action))
    return steps
