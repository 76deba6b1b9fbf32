"""Where observations have goals, any episode shows how to reach the places that it did reach."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from goexplore.agents.learners.off_policy import ReplaySamples
from goexplore.agents.networks import Network, as_tensors
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.spaces import Array, Observation
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import ACHIEVED_GOAL, DESIRED_GOAL
from goexplore.policies.preprocessing import Preprocessor
from goexplore.training.imitation import WeightedExamples
from robustify.solving.examples import ExampleBuffer, Examples

RELABELLED_SHARE = 0.8  # of a batch that is replayed

_MOST_STEPS, _SAMPLES = 200_000, 128
_MOST_STEPS_AHEAD = 200
_LEARNING_RATE = 1e-3
_GAMMA = 0.99  # for each step until the goal
_EXPECTILE = 0.9  # so that the critic expects what the quicker ways did
_STEPS_COMPARED = 20
_CANDIDATES = 4  # that are drawn for each step that is replayed
_IDLE_WEIGHT = 0.1  # of one whose new goal was met already

RewardOfGoals = Callable[[Array, Array, Any], Any]  # a GoalEnv's `compute_reward`


def reward_of_goals(simulator: GymSimulator) -> RewardOfGoals | None:
    """The environment's `compute_reward`, if that takes batches of goals and no info, and gives what its steps pay."""
    compute_reward = next((each.compute_reward for each in simulator.layers if hasattr(each, "compute_reward")), None)
    if compute_reward is None:
        return None
    achieved, desired, paid = [], [], []
    for _, reward, _ in simulator.wander(_STEPS_COMPARED):
        achieved.append(np.array(simulator.observation[ACHIEVED_GOAL]))
        desired.append(np.array(simulator.observation[DESIRED_GOAL]))
        paid.append(reward)
    try:
        computed = np.asarray(compute_reward(np.array(achieved), np.array(desired), {}), float)
    except Exception:  # One that was written for single goals may raise anything.
        return None
    return compute_reward if computed.shape == (len(paid),) and np.allclose(computed, paid) else None


class Hindsight(nn.Module):
    """The latest episodes, whose steps can be given a goal that was achieved later on."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__()
        self._preprocessor = preprocessor
        self.buffer = ExampleBuffer(_MOST_STEPS)

    def add(self, episode: Examples) -> None:
        as_desired = np.array(list(map(self._preprocessor.as_desired, episode.achieved_goals)))
        self.buffer.add(episode._replace(as_desired=as_desired))

    def relabel(self, steps: Examples, later: Examples) -> Observation:
        """Their observations, changed in place to desire what those later steps had achieved."""
        gaps = np.subtract(later.achieved_goals, steps.achieved_goals, dtype=float)
        self._preprocessor.change_goals(steps.obs.frames, later.as_desired, gaps)
        return steps.obs._replace(follows=np.zeros(len(gaps), bool))


class HindsightReplay(Hindsight):
    """Hindsight experience replay (Andrychowicz et al., 2017), for a learner with a replay buffer."""

    def __init__(self, preprocessor: Preprocessor, compute_reward: RewardOfGoals, gamma: float) -> None:
        super().__init__(preprocessor)
        self._compute_reward = compute_reward
        self._gamma = gamma

    def __len__(self) -> int:
        return len(self.buffer)

    def sample(self, count: int, generator: torch.Generator, unit: float = 1) -> ReplaySamples:
        """Most steps move nothing, so that any later goal was met already. Those teach little, and few are kept."""
        rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
        rows = rng.integers(len(self.buffer), size=_CANDIDATES * count)
        steps_left = self.buffer.column("steps_left", rows)
        goal_rows = rows + np.ceil(rng.random(len(rows)) * steps_left).astype(int)
        achieved, goals = (self.buffer.column("achieved_goals", each) for each in (rows, goal_rows))
        is_idle = self._rewards(achieved, goals) >= self._rewards(goals, goals)
        weights = np.where(is_idle, _IDLE_WEIGHT, 1) * (steps_left > 0) + 1e-9
        kept = rng.choice(len(rows), count, p=weights / weights.sum())

        rows = rows[kept]
        steps = self.buffer[rows]
        after = self.buffer[rows + (steps.steps_left > 0)]
        later = self.buffer[goal_rows[kept]]
        samples = ReplaySamples(
            self.relabel(steps, later)._replace(follows=None),
            steps.actions,
            self._rewards(after.achieved_goals, later.achieved_goals) / unit,
            np.full(count, self._gamma, np.float32),
            self.relabel(after, later)._replace(follows=None),
            np.ones((count, 1), bool),
        )
        return as_tensors(samples)

    def _rewards(self, achieved: Array, desired: Array) -> Any:
        return np.asarray(self._compute_reward(achieved, desired, {}), np.float32)


def steps_ahead(rng: np.random.Generator) -> Array:
    """Each order of magnitude is as likely, as it is not known how far off the goals are that a step bears on."""
    return np.exp(rng.uniform(0, np.log(_MOST_STEPS_AHEAD), _SAMPLES)).astype(int)


def expectile_loss(errors: Tensor, expectile: float) -> Tensor:
    return (torch.where(errors > 0, expectile, 1 - expectile) * errors.square()).mean()


class HindsightImitation(Hindsight):
    """It has a critic of its own, of how soon a goal is reached, so it need not know what the environment pays."""

    def __init__(self, preprocessor: Preprocessor, network: Network) -> None:
        super().__init__(preprocessor)
        self.critic = deepcopy(network)
        self.optimizer = Optimizer(self.critic, _LEARNING_RATE)

    def draw(self, weight: float, rng: np.random.Generator) -> WeightedExamples:
        """A step is imitated as far as it led to its goal sooner than the critic expects. The critic learns too."""
        rows = rng.integers(len(self.buffer), size=_SAMPLES)
        drawn = self.buffer[rows]
        ahead = np.minimum(steps_ahead(rng), drawn.steps_left)
        obs = self.relabel(drawn, self.buffer[rows + ahead])
        returns = torch.as_tensor(_GAMMA**ahead, dtype=torch.float32, device=self.critic.device)
        advantages = returns - self.critic(as_tensors(obs, self.critic.device))[1][:, 0]
        self.optimizer.step(expectile_loss(advantages, _EXPECTILE))
        weights = advantages.detach().relu().cpu().numpy() * (ahead > 0)
        return WeightedExamples(obs, drawn.actions, weight * weights / (weights.sum() + 1e-8))
