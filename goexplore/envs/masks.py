"""Action masks: which of its discrete actions an environment allows in its present state."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goexplore.envs.controls import Controls
from goexplore.errors import GoExploreError

_KEYS = ("action_mask", "action_masks")


def find_mask(observation: Any, info: Any, layers: Sequence[Any] | None) -> Any:
    """As the environment gives it, or None. Of its layers the outermost counts, as for sb3-contrib's MaskablePPO."""
    for source in (info, observation):
        if type(source) is dict or (type(source) is not np.ndarray and isinstance(source, Mapping)):  # That is slow.
            for key in _KEYS:
                if key in source:
                    return source[key]
    for layer in layers or ():
        if (found := getattr(layer, "action_masks", None)) is not None:
            return found() if callable(found) else found
    return None


class ActionMask(NamedTuple):
    """An action is allowed if each of its parts is. One part may also stand for all combinations."""

    parts: Sequence[NDArray[np.bool_]]

    @classmethod
    def read(cls, raw: Any, controls: Controls) -> "ActionMask | None":
        """From Gymnasium's mask for each part, Stable-Baselines3's joined ones, or one for each combination.

        None if it fits none of these.
        """
        try:
            flat = _joined(raw, controls).astype(bool)
        except (ValueError, TypeError, LookupError):
            return None
        counts = controls.counts
        if len(flat) == sum(counts):
            return cls(np.split(flat, np.cumsum(counts[:-1])) if len(counts) > 1 else [flat])
        return cls([flat]) if len(flat) == controls.size else None

    @property
    def is_empty(self) -> bool:
        return not all(part.any() for part in self.parts)

    def allows(self, action: int) -> bool:
        for part in reversed(self.parts):
            action, choice = divmod(action, len(part))
            if not part[choice]:
                return False
        return True

    def draw(self, rng: np.random.Generator) -> int:
        action = 0
        for part in self.parts:
            allowed = np.flatnonzero(part)
            action = action * len(part) + int(allowed[rng.integers(len(allowed))])
        return action

    def flat(self) -> NDArray[np.bool_]:
        """[actions]"""
        return reduce(np.logical_and.outer, self.parts).ravel()


def _joined(raw: Any, controls: Controls) -> NDArray[Any]:
    is_nested = isinstance(raw, Mapping) or (isinstance(raw, tuple | list) and not np.isscalar(raw[0]))
    if not is_nested:
        return np.ravel(raw)
    if controls.members and len(raw) == len(controls.members):
        return np.concatenate([_joined(raw[key], member) for key, member in controls.members])
    return np.concatenate([np.ravel(raw[part]) for part in range(len(raw))])


def for_network(mask: ActionMask | None, controls: Controls, has_heads: bool) -> NDArray[np.bool_]:
    """For each combination or, if each part has a head, for each part's choices in turn.

    An episode's last state may allow nothing, and a network must still give it a finite value.
    """
    if mask is None or mask.is_empty:
        return np.ones(sum(controls.counts) if has_heads else controls.size, bool)
    if has_heads and len(mask.parts) == 1:
        raise GoExploreError("This policy chooses each part of an action by itself, so it needs a mask for each part.")
    return np.concatenate(mask.parts) if has_heads else mask.flat()
