"""Where observations have goals, any episode shows how to reach the places that it did reach."""

from copy import deepcopy
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor, nn

from goexplore.agents.networks import Network, as_tensors
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.spaces import Array, tree_map
from goexplore.training.imitation import WeightedExamples
from robustify.solving.examples import ExampleBuffer, Examples

_MOST_STEPS, _SAMPLES = 200_000, 128
_MOST_STEPS_AHEAD = 200
_LEARNING_RATE = 1e-3
_GAMMA = 0.99  # for each step until the goal
_EXPECTILE = 0.9  # so that the critic expects what the quicker ways did


def relabel(steps: Examples, rows: Array, ahead: Array, goal: slice) -> tuple[Examples, Array]:
    """Those rows, desiring what was achieved so many steps ahead or at their episode's end, and how far that is."""
    drawn = tree_map(itemgetter(rows), steps)
    ahead = np.minimum(ahead, drawn.steps_left)
    drawn.obs.frames[..., goal] = steps.achieved_goals[rows + ahead, None]
    return drawn._replace(obs=drawn.obs._replace(follows=np.zeros(len(rows), bool))), ahead


def steps_ahead(rng: np.random.Generator) -> Array:
    """Each order of magnitude is as likely, as it is not known how far off the goals are that a step bears on."""
    return np.exp(rng.uniform(0, np.log(_MOST_STEPS_AHEAD), _SAMPLES)).astype(int)


def expectile_loss(errors: Tensor, expectile: float) -> Tensor:
    return (torch.where(errors > 0, expectile, 1 - expectile) * errors.square()).mean()


class Hindsight(nn.Module):
    """It has a critic of its own, of how soon a goal is reached, so it need not know what the environment pays."""

    def __init__(self, network: Network, goal: slice) -> None:
        super().__init__()
        self._goal = goal
        self.buffer = ExampleBuffer(_MOST_STEPS)
        self.critic = deepcopy(network)
        self.optimizer = Optimizer(self.critic, _LEARNING_RATE)

    def draw(self, weight: float, rng: np.random.Generator) -> WeightedExamples:
        """A step is imitated as far as it led to its goal sooner than the critic expects. The critic learns too."""
        rows = rng.integers(len(self.buffer), size=_SAMPLES)
        drawn, ahead = relabel(self.buffer.whole, rows, steps_ahead(rng), self._goal)
        returns = torch.as_tensor(_GAMMA**ahead, dtype=torch.float32, device=self.critic.device)
        advantages = returns - self.critic(as_tensors(drawn.obs, self.critic.device))[1][:, 0]
        self.optimizer.step(expectile_loss(advantages, _EXPECTILE))
        weights = advantages.detach().relu().cpu().numpy() * (ahead > 0)
        return WeightedExamples(drawn.obs, drawn.actions, weight * weights / (weights.sum() + 1e-8))
