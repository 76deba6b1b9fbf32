"""Wrappers that remember past episodes, as those that normalise do. Their scores are not the environment's own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from typing import Any
from unittest.mock import patch

from gymnasium import wrappers

from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import fingerprint
from goexplore.envs.pace import pace_of
from goexplore.envs.snapshots import with_inner_parts
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError

_STEPS_COMPARED = 100
_FORGETFUL = (wrappers.TimeLimit, wrappers.OrderEnforcing)  # `gymnasium.make` adds these


def refuse_normalising(simulator: GymSimulator) -> None:
    """Those that keep running statistics in the way of Gymnasium's own, however little random play shows of them."""
    for layer in with_inner_parts(simulator.layers)[0]:
        has_statistics = any(type(value).__name__ == "RunningMeanStd" for value in vars(layer).values())
        if has_statistics and getattr(layer, "update_running_mean", True):
            freeze = ", or set its update_running_mean to False" if hasattr(layer, "update_running_mean") else ""
            raise _refusal(simulator.env_spec, type(layer).__name__, freeze)


def may_remember(simulator: GymSimulator) -> bool:
    return not all(type(layer) in _FORGETFUL for layer in simulator.layers[:-1])


def refuse_remembering(env_spec: EnvSpec) -> int:
    """Any wrapper that makes something else of the same episode when it comes again. Returns the frames played."""
    simulator = GymSimulator(env_spec)
    first, second = _outputs(simulator), _outputs(simulator)
    names, frames = [type(layer).__name__ for layer in simulator.layers], simulator.frames
    del simulator  # as some environments can be open only once
    innermost = max((depth for depth in range(len(names)) if first[depth] != second[depth]), default=None)
    # If a new instance differs too, the wrapper adds noise and remembers nothing.
    if innermost is not None and innermost < len(names) - 1 and _outputs(GymSimulator(env_spec)) == first:
        raise _refusal(env_spec, names[innermost])
    return frames


def _refusal(env_spec: EnvSpec, wrapper: str, other_fix: str = "") -> GoExploreError:
    return GoExploreError(
        f"{env_spec.id} cannot be used: {wrapper} remembers past episodes, so a score would depend on what was played "
        f"before. Remove it, as goexplore scales rewards and observations itself{other_fix}."
    )


def _outputs(simulator: GymSimulator) -> list[list[object]]:
    """For each layer, what its steps give in the beginning of one episode."""
    steps = pace_of(simulator.env_spec).steps_to_verify(_STEPS_COMPARED)
    with _listening(simulator.layers) as outputs:
        list(takewhile(lambda step: not step[2], simulator.wander(steps)))
    return outputs


@contextmanager
def _listening(layers: Sequence[Any]) -> Iterator[list[list[object]]]:
    def noting(step: Callable[[Any], Any], seen: list[object]) -> Callable[[Any], Any]:
        def noted(action: Any) -> Any:
            result = step(action)
            seen.append(fingerprint(tuple(result[:2])))
            return result

        return noted

    outputs: list[list[object]] = [[] for _ in layers]
    with ExitStack() as stack:
        for layer, seen in zip(layers, outputs, strict=True):
            stack.enter_context(patch.object(layer, "step", noting(layer.step, seen)))
        yield outputs
