"""From the demonstrations that a user gives to a new job's setup. Whatever is wrong with them is refused here."""

import json
from collections.abc import Callable, Sequence

import numpy as np

from goexplore import demonstrations
from goexplore.demonstrations import Demonstration
from goexplore.envs.checks import has_many_layouts, what_seeds_change
from goexplore.envs.determinism import find_opening, find_returning
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Survey
from goexplore.errors import GoExploreError
from goexplore.policies.env import EvalConfig
from goexplore.policies.policy import PolicySpec, make_policy_spec
from robustify.demo import record
from robustify.settings import RobustifySettings
from robustify.setup import Findings, Setup, StoredDemo


def new_setup(
    given: Sequence[Demonstration], settings: RobustifySettings, start: PolicySpec | None, warn: Callable[[str], None]
) -> Setup:
    """`start` describes a policy that is to be trained further."""
    _require_one_environment(given)
    find_opening(given[0].env_spec)  # This refuses a game whose states cannot be restored exactly.
    demos = list(map(_trim, given))
    env_spec = max(demos, key=lambda each: each.score).env_spec
    if settings.max_pool and not (env_spec.rom and settings.obs == "pixels"):
        raise GoExploreError("max_pool is for the screens of an Atari game, which --obs pixels chooses.")
    env_spec = env_spec.but(max_pool=settings.max_pool)
    spec, settings = make_policy_spec(env_spec, RobustifySettings, settings.model_dump(), "robustifier")
    spec = spec.model_copy(update={"temperature": settings.temperature, "is_privileged": settings.is_privileged})
    if env_spec.traits.seed_matters:
        spec = spec.model_copy(update={"eval_config": _eval_config(spec, settings)})
        has_one_seed = len({each.seed for each in demos}) == 1
        if has_one_seed and has_many_layouts(GymSimulator(spec.eval_config.env_spec), spec.preprocessor.parts):
            warn(
                f"{spec.env} has another layout for each seed, and this policy is shown only that of seed "
                f"{env_spec.seed}. For one that succeeds in new layouts, use `goexplore solve`."
            )
    spec = spec.starting_from(start) if start else spec
    setup = Setup(spec, settings, [StoredDemo(each, []) for each in demos], Findings(is_pretrained=bool(start)))
    setup.progress_cells()  # This refuses cells that cannot be found.
    ended = [] if env_spec.traits.pays_in_points else demos  # A game's rule needs only their scores.
    rule = setup.success_rule([record(setup.make_env(), each.seed, each.actions, most_starts=1) for each in ended])
    setup.spec = spec.model_copy(update={"success": rule})
    return setup


def _require_one_environment(given: Sequence[Demonstration]) -> None:
    names = {
        f"{each.env} with {json.dumps(each.kwargs, sort_keys=True)}" if each.kwargs else each.env for each in given
    }
    env, *others = sorted(names)
    if others:
        raise GoExploreError(f"One policy plays one game, but the demonstrations are of {env} and {others[0]}.")


def _trim(demo: Demonstration) -> Demonstration:
    """What follows a game's last points teaches nothing. A game without points to win must be played to its end."""
    scores, ends = zip(*((score, game.has_terminated) for game, score in demonstrations.play(demo)), strict=True)
    wins = np.flatnonzero(np.diff(scores) > 0) + 1
    pays_in_points = demo.env_spec.traits.pays_in_points
    if pays_in_points and len(wins):
        return demo._replace(actions=demo.actions[: wins[-1]], score=scores[wins[-1]])
    if not any(scores) or (pays_in_points and not ends[-1]):
        raise GoExploreError(f"{demo.source} wins no points, so there is nothing to learn. Explore further.")
    return demo


def _eval_config(spec: PolicySpec, settings: RobustifySettings) -> EvalConfig:
    """A seed that only shifts real numbers is noise. One that changes anything else sets another puzzle."""
    env_spec = find_returning(spec.eval_config.env_spec).env_spec
    new_seeds = settings.seeds == "new"
    if settings.seeds == "auto":
        simulator = GymSimulator(env_spec)
        new_seeds = what_seeds_change(simulator, Survey(simulator).parts) != "layout"
    noise = settings.action_noise if spec.spaces.is_continuous else settings.stickiness
    return spec.eval_config.model_copy(update={"env_spec": env_spec, "noise": noise, "new_seeds": new_seeds})
