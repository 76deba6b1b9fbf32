"""Preparing a demonstration outside Atari: cutting its loops, and finding what it owes to its seed and to luck."""

from collections.abc import Sequence

from archive.actions import Action, as_actions
from goexplore.demonstrations import Demonstration
from goexplore.envs.general import General
from goexplore.envs.observations import find_parts, fingerprint
from goexplore.envs.recipes import Recipe
from goexplore.policies.conditions import Conditions
from robustify.settings import RobustifySettings

_SEEDS_COMPARED = 8
_SHORTEST_LOOPS_TRIED = 2


def cut_loops(simulator: General, demonstration: Demonstration, frames: float) -> Demonstration:
    """Leave out the steps between two equal observations, wherever a replay shows that no points are lost."""
    limit, actions, step = simulator.frames + frames, list(demonstration.actions), 0
    score, seen = _play(simulator, demonstration.seed, actions)
    while step < len(actions) and simulator.frames < limit:
        returns = [later for later in range(step + 1, len(actions)) if seen[later] == seen[step]]
        # What looks the same may differ out of sight, so the longest loop may not be one.
        for later in dict.fromkeys(returns[-1:] + returns[:_SHORTEST_LOOPS_TRIED]):
            shorter = actions[:step] + actions[later:]
            new_score, new_seen = _play(simulator, demonstration.seed, shorter)
            if new_score >= score and (score > 0 or simulator.has_terminated):  # stopping short also saves costs
                actions, score, seen = shorter[: len(new_seen) - 1], new_score, new_seen
                break
        else:
            step += 1
    return demonstration._replace(actions=as_actions(actions), score=score)


def is_lucky(simulator: General, demonstration: Demonstration, conditions: Conditions) -> bool:
    """Its actions mostly fail from its own start, once the environment's chance goes another way."""
    wins = 0
    for chance in range(1, _SEEDS_COMPARED + 1):
        score, _ = _play(simulator, demonstration.seed, demonstration.actions, demonstration.seed + chance)
        wins += conditions.is_success(score, simulator.has_terminated)
    return 2 * wins < _SEEDS_COMPARED


def set_conditions(simulator: General, recipe: Recipe, best: Demonstration, settings: RobustifySettings) -> Conditions:
    _play(simulator, best.seed, best.actions)
    return Conditions(
        recipe=recipe,
        controls=simulator.controls,
        must_finish=simulator.has_terminated and best.score <= 0,
        pass_mark=best.score - settings.tolerance * abs(best.score),
        noise=settings.action_noise if simulator.controls.is_continuous else settings.stickiness,
        new_seeds=settings.seeds == "new" or (settings.seeds == "auto" and not _seeds_change_the_layout(simulator)),
    )


def _seeds_change_the_layout(simulator: General) -> bool:
    """A seed that only shifts real numbers is noise. One that changes anything else sets another puzzle."""
    parts, starts = [part for part in find_parts(simulator) if part.kind != "numbers"], []
    for seed in range(_SEEDS_COMPARED):
        simulator.reset(seed)
        starts.append([fingerprint(part.of(simulator.observation)) for part in parts])
    return any(start != starts[0] for start in starts)


def _play(
    simulator: General, seed: int, actions: Sequence[Action], chance: int | None = None
) -> tuple[float, list[object]]:
    """The score, and the observations from the first to where the actions or the episode end."""
    simulator.reset(seed)
    if chance is not None:
        simulator.reseed(chance)
    score, seen = 0.0, [fingerprint(simulator.observation)]
    for action in actions:
        reward, is_over = simulator.step(action)
        score += reward
        seen.append(fingerprint(simulator.observation))
        if is_over:
            break
    return score, seen
