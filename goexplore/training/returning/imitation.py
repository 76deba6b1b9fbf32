"""Self-imitation of the legs that the policy has yet to learn, or has forgotten."""

import json
from collections import deque
from collections.abc import Collection
from itertools import islice, pairwise
from operator import itemgetter

import numpy as np
import torch
from torch import nn

from goexplore.agents.optimizer import State
from goexplore.agents.spaces import Observation, stack, tree_map
from goexplore.training.checkpoint import arrays_of, tensors_of
from goexplore.training.imitation import SAMPLES, Sampler, WeightedExamples
from goexplore.training.returning.env import LEGS_BLAMED, Example, Leg, Trip

_LEGS_KEPT = 4000
_STEPS_KEPT = 256  # of each
_PASSES_UNTIL_LEARNT, _PASSES_FOR_A_DEATH, _MOST_PASSES = 8, 4, 200


class LegExamples(nn.Module):
    """It is a module so that a checkpoint holds it."""

    def __init__(self) -> None:
        super().__init__()
        self._examples: dict[Leg, deque[Example]] = {}  # the leg that was last passed comes last
        self.passes_left: dict[Leg, int] = {}  # for those that are imitated

    def note(self, episode: Trip, improved: Collection[bytes]) -> None:
        """A leg is imitated once exploring has improved a cell by it, or a return has got stuck on it or soon died.

        Where most routes go one way, a policy comes to ignore its goal, and would never try the other way by itself.
        """
        passes_left = self.passes_left
        if episode.stuck_on:
            self._want(episode.stuck_on)
        for place, (before, visit) in enumerate(pairwise(episode.visits), start=1):
            leg = before.cell.key.hex(), visit.cell.key.hex()
            if not visit.examples:
                continue
            if place in episode.fatal and not visit.is_explored:
                passes_left[leg] = min(passes_left.get(leg, 0) + _PASSES_FOR_A_DEATH, _MOST_PASSES)
                continue
            kept = self._examples[leg] = self._examples.pop(leg, deque(maxlen=_STEPS_KEPT))
            if leg not in passes_left:
                kept.clear()
            # An episode that aims at a cell within a hazard arrives there at any moment, and dies while it explores.
            if not kept or all(later.follows for later in episode.visits[place + 1 : place + LEGS_BLAMED]):
                kept.extend(visit.examples)
            if visit.is_explored and visit.cell.key in improved:
                self._want(leg)
            elif not visit.is_explored and (left := passes_left.pop(leg, 1) - 1):
                passes_left[leg] = left
        for leg in list(self._examples)[:-_LEGS_KEPT]:
            del self._examples[leg]
            passes_left.pop(leg, None)

    def samplers(self, weight: float) -> list[Sampler]:
        """A leg is drawn in proportion to the passes that it has left, and then one of its steps."""
        wanted = {leg: left for leg, left in self.passes_left.items() if leg in self._examples}
        legs = [self._examples[leg] for leg in wanted]
        passes = np.array(list(wanted.values()))

        def draw(rng: np.random.Generator) -> WeightedExamples:
            drawn = (legs[at] for at in rng.choice(len(legs), SAMPLES, p=passes / passes.sum()))
            observations, actions = zip(*(leg[int(rng.integers(len(leg)))] for leg in drawn), strict=True)
            return WeightedExamples.alike(stack(observations), np.array(actions), weight)

        return [draw] if wanted and weight else []

    def get_extra_state(self) -> State:
        index = {
            "lengths": [(leg, len(examples)) for leg, examples in self._examples.items()],
            "passes_left": list(self.passes_left.items()),
        }
        state = {"index": torch.tensor(np.frombuffer(json.dumps(index).encode(), np.uint8))}
        if self._examples:
            observations, actions = zip(*(each for leg in self._examples.values() for each in leg), strict=True)
            state |= tensors_of(stack(observations)) | {"actions": torch.tensor(np.array(actions))}
        return state

    def set_extra_state(self, state: State) -> None:
        index = json.loads(state["index"].numpy().tobytes())
        self.passes_left = {(first, last): left for (first, last), left in index["passes_left"]}
        self._examples = {}
        if index["lengths"]:
            obs, actions = arrays_of(Observation, state), state["actions"].numpy()
            examples = ((tree_map(itemgetter(row), obs), action) for row, action in enumerate(actions))
            for (first, last), length in index["lengths"]:
                self._examples[first, last] = deque(islice(examples, length), maxlen=_STEPS_KEPT)

    def _want(self, leg: Leg) -> None:
        self.passes_left[leg] = max(self.passes_left.get(leg, 0), _PASSES_UNTIL_LEARNT)
