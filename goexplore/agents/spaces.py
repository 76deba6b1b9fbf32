"""What passes between environments, actors and learners. Fields are arrays, or tensors once a network has them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_Tree = TypeVar("_Tree")

GOAL_ROWS = 2048  # of the table in which a goal's features are looked up


class Grid(NamedTuple):
    """Where a frame of bytes holds a grid of symbols, with its channels last."""

    first: int
    height: int
    width: int
    channels: int


class Section(NamedTuple):
    """A stretch of a frame of bytes that holds one kind of thing, where an observation has several kinds."""

    kind: Literal["words", "grid", "symbols", "image", "numbers"]
    shape: tuple[int, ...]  # A grid and an image have their channels last.
    dtype: str = "uint8"
    values: tuple[int, ...] = ()  # that each of a grid's channels can have

    @property
    def byte_count(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Spaces(NamedTuple):
    """What a network is given, and what it must choose."""

    obs: str  # "ram", "pixels" or "vector"
    stack_shape: tuple[int, ...]  # [frames, ...]
    action_count: int  # or the dimensions of a continuous action, or the choices in all `action_parts` together
    is_continuous: bool = False  # An action is then float32 [dimensions], meant for -1 to 1.
    categories: int = 0  # of a discrete observation, which arrives one-hot
    has_masks: bool = False  # Every observation then has an action mask.
    grid: Grid | None = None
    memory: int = 0  # the size of a recurrent network's state
    is_sparse: bool = False  # A frame of pixels is then the bits of its sparse features.
    is_privileged: bool = False  # Training adds to those what a belief filter must estimate in play.
    has_goals: bool = False  # It is told a cell to go to.
    reads_last_action: bool = True
    reads_stack: bool = True  # Otherwise it acts on the latest frame alone.
    predicts_masks: bool = False  # It also learns which actions a frame allows, for play without masks.
    sections: tuple[Section, ...] = ()  # of a frame of bytes, in order
    # The choices in each part of an action, if each part has a head. An action is still the number of its combination.
    action_parts: tuple[int, ...] = ()
    has_full_gru: bool = False  # as its memory

    def random_actions(self, count: int, rng: np.random.Generator, action_masks: Any = None) -> Array:
        if action_masks is not None:
            return np.where(action_masks, rng.random((count, self.action_count)), -1).argmax(axis=1)  # type: ignore[no-any-return]
        if self.is_continuous:
            return rng.uniform(-1, 1, (count, self.action_count)).astype(np.float32)
        return rng.integers(math.prod(self.action_parts or [self.action_count]), size=count)


class Observation(NamedTuple):
    """All that a network is given. Collectors and PPO carry every field, and replay buffers the first three."""

    frames: Any  # [..., frames, ...]: the latest preprocessed observations, oldest first
    last_action: Any  # With sticky actions, it may be the one that happens next.
    action_mask: Any = None  # [..., actions]: True for those that are allowed
    goal: Any = None  # [..., 1 + terms]: a place on a route, and the rows that describe the cell after it
    state: Any = None  # [..., memory]: a recurrent network's, before this step. None: an empty one.
    follows: Any = None  # [batch]: True where a row is the step after the row before, whose state it then takes


class ActorParams(NamedTuple):
    """How to collect the next rollout."""

    weights: dict[str, Array]
    epsilon: float  # the share of random actions
    noise_seed: int


class RolloutBatch(NamedTuple):
    """Every field is [steps, envs, ...]."""

    obs: Observation
    actions: Any
    rewards: Any
    next_frames: Any  # what the step led to, even if its episode ended there
    dones: Any  # The next step belongs to another episode.
    terminated: Any  # Nothing could have followed this step. An episode that is only done was truncated.
    cells: Any = None  # a number for the cell that it led to, if the bonus counts those
    # The next four come from the network that acted, so a demonstration has none.
    log_probs: Any = None
    values: Any = None  # [steps, envs, heads]
    next_values: Any = None  # After a terminal step, they are those of the next episode's start.
    noise_seeds: Any = None
    next_action_masks: Any = None  # those that go with `next_frames`
    bonuses: Any = None  # in the learner's unit. The agent adds its own to any that the environments have paid.


def tree_map(function: Callable[..., Any], *trees: _Tree) -> _Tree:
    """Apply a function to the matching fields of nested named tuples. A field that is None stays so."""
    first = trees[0]
    if isinstance(first, tuple):
        return type(first)(*[tree_map(function, *fields) for fields in zip(*trees, strict=True)])
    return first if first is None else function(*trees)


def one_by_one(actions: Array) -> Sequence[Any]:
    """A batch's actions. Python's own integers are several times as quick to work with as NumPy's."""
    return actions.tolist() if actions.ndim == 1 else list(actions)


def stack(trees: Sequence[_Tree]) -> _Tree:
    return tree_map(lambda *arrays: np.array(arrays), *trees)


def concatenate(trees: Sequence[_Tree], axis: int = 0) -> _Tree:
    return tree_map(lambda *arrays: np.concatenate(arrays, axis), *trees)
