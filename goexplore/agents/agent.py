"""An agent is a network, a learner and perhaps a bonus. Its `state_dict` is everything that it has learnt."""

from collections import deque
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from goexplore.agents.bonuses.base import Transitions, find_bonus
from goexplore.agents.catalogue import PLANNERS
from goexplore.agents.learners.base import ImitationLoss, Learner
from goexplore.agents.learners.dqn import DQN, MlpQNetwork
from goexplore.agents.learners.planners import RLSVI, Plans, TablePlans, Tabular
from goexplore.agents.learners.posteriors import Ensemble, Regression, Variational
from goexplore.agents.learners.ppo import PPO, ActorCritic, GaussianActorCritic, MultiHeadActorCritic
from goexplore.agents.learners.sac import SAC, SacNetwork
from goexplore.agents.networks import Network, as_tensors
from goexplore.agents.normalization import ReturnNormalizer, RewardUnit
from goexplore.agents.sections import plain_frames, plain_spaces
from goexplore.agents.settings import BONUS_DISCOUNT, AgentSettings, Design
from goexplore.agents.spaces import ActorParams, RolloutBatch, Spaces
from goexplore.errors import GoExploreError

RECENT_EPISODES = 100

_SEE_LIST = "`goexplore list agents` shows what each one fits."
_MOST_FEATURES = 4096  # RLSVI's cost is their cube.

# By an agent's posterior, or else by its learner.
_NETWORKS: dict[str, type[Network]] = {
    "ppo": ActorCritic,
    "dqn": MlpQNetwork,
    "ensemble": Ensemble,
    "regression": Regression,
    "gaussian": Variational,
    "flow": Variational,
    "sac": SacNetwork,
    "rlsvi": Plans,
    "ucrl": TablePlans,
    "psrl": TablePlans,
}
_LEARNERS: dict[str, Callable[[Any, AgentSettings], Learner]] = {
    "ppo": PPO,
    "dqn": DQN,
    "sac": SAC,
    "rlsvi": RLSVI,
    "ucrl": Tabular,
    "psrl": Tabular,
}


def make_network(spaces: Spaces, design: Design) -> Network:
    if design.learner == "ppo" and spaces.is_continuous:
        return GaussianActorCritic(spaces, design)
    if spaces.action_parts:
        return MultiHeadActorCritic(spaces, design)
    return _NETWORKS.get(design.entry.posterior, _NETWORKS[design.learner])(spaces, design)


def check_fit(settings: AgentSettings, spaces: Spaces, role: str) -> None:
    """`role` is "explorer", "robustifier" or "alone". A bonus from a file or another package is loaded, to check it."""
    name = settings.agent
    entry = settings.entry
    actions = "continuous" if spaces.is_continuous else "discrete"
    if actions not in entry.actions:
        raise GoExploreError(
            f"{name} needs {entry.actions[0]} actions, and this environment's are {actions}. {_SEE_LIST}"
        )
    if role not in entry.roles:
        raise GoExploreError(f"{name} has no network to imitate with, so it cannot be the {role}. {_SEE_LIST}")
    if settings.memory and role == "explorer":
        raise GoExploreError(
            "An explorer that learns cannot have a memory, as its rollouts begin in the middle of play."
        )
    if entry.learner in PLANNERS and spaces.obs != "vector":
        raise GoExploreError(f"{name} needs vector observations, and cannot learn from {spaces.obs}. {_SEE_LIST}")
    if name == "rlsvi" and (size := spaces.stack_shape[1]) > _MOST_FEATURES:
        raise GoExploreError(f"{name} takes at most {_MOST_FEATURES:,} features, and these observations have {size:,}.")
    if name in ("ucrl", "psrl") and spaces.categories > settings.table_size:
        raise GoExploreError(f"This environment has {spaces.categories:,} states. Set table_size to at least that.")
    if settings.has_foreign_bonus:
        find_bonus(settings.bonus)


class Agent(nn.Module):
    def __init__(self, spaces: Spaces, settings: AgentSettings, device: torch.device) -> None:
        super().__init__()
        self._settings = settings
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)  # `torch.manual_seed` would also reseed every GPU.
            network = make_network(spaces, settings).to(device)
            bonus = None if settings.bonus == "none" else find_bonus(settings.bonus)
            self.bonus = bonus(plain_spaces(spaces), settings) if bonus else None
        self.learner = _LEARNERS[settings.learner](network, settings)
        self.bonus_scale = ReturnNormalizer(BONUS_DISCOUNT)
        self.reward_scale = ReturnNormalizer(settings.gamma) if settings.normalise_rewards is True else nn.Identity()
        self.reward_unit = RewardUnit(settings.is_hopeful) if settings.normalise_rewards == "auto" else None
        self.steps: Tensor = nn.Buffer(torch.tensor(0))  # played so far
        self.is_adapted = nn.Buffer(torch.tensor(False))
        self._unfinished = np.zeros((1, 2))  # the returns so far, [envs, (extrinsic, intrinsic)]
        self._returns: deque[list[float]] = deque(maxlen=RECENT_EPISODES)
        self._losses: dict[str, float] = {}

    @property
    def network(self) -> Network:
        return self.learner.network

    def adapt(self, frames: Tensor) -> None:
        """Show the network what is usual, in order of time. Failing that, it takes its first rollout for usual."""
        self.network.adapt(frames.to(self.network.device))
        self.is_adapted.fill_(True)

    def adopt(self, other: Network) -> None:
        """Take the weights that have the same name and shape in another network."""
        shapes = {name: own.shape for name, own in self.network.state_dict().items()}
        fitting = {name: theirs for name, theirs in other.state_dict().items() if theirs.shape == shapes.get(name)}
        if not fitting:
            raise GoExploreError("That policy has no layer in common with this agent. Choose the agent that learnt it.")
        self.network.load_state_dict(fitting, strict=False)
        self.is_adapted.fill_(True)

    def actor_params(self) -> ActorParams:
        weights = {name: tensor.cpu().numpy().copy() for name, tensor in self.network.state_dict().items()}
        return ActorParams(weights, self.learner.epsilon(int(self.steps)), self._seed(stream=0))

    def learn(self, batch: RolloutBatch, imitation: ImitationLoss = None) -> None:
        batch = as_tensors(batch)
        generator = torch.Generator().manual_seed(self._seed(stream=1))
        if not batch.rewards.isfinite().all():
            raise GoExploreError("A reward is too large to learn from. Make the environment's rewards less than 1e38.")
        if not self.is_adapted:
            self.adapt(torch.cat([batch.obs.frames[0, :1, -1], batch.next_frames.transpose(0, 1).flatten(0, 1)]))
        given = 0 if batch.bonuses is None else batch.bonuses
        batch = batch._replace(bonuses=given + self._bonuses(batch, generator))
        self._note_returns(batch)
        if self.reward_unit:
            self._follow_rewards(self.reward_unit, batch)
        batch = batch._replace(rewards=self.reward_scale(batch.rewards) * self._settings.extrinsic)
        metrics = self.learner.learn(batch, imitation, generator)
        self._losses = {f"losses/{name}": value.item() for name, value in metrics.items() if value.isfinite()}
        self.learner.learn_masks(batch, generator)
        self.steps += batch.rewards.numel()
        if not all(weights.isfinite().all() for weights in self.parameters()):
            cause = "gamma or horizon" if self._settings.learner in PLANNERS else "learning_rate"
            raise GoExploreError(
                "Training diverged: the weights are no longer finite. What was saved is intact. "
                f"Start again with a lower {cause}."
            )

    def measures(self) -> dict[str, float]:
        """The last update's losses, the mean returns of recent episodes, and what the network has to show."""
        found = self._losses | self.network.measures()
        if self.reward_unit:
            found["rewards/unit"] = self.reward_unit.points
        if self._returns:
            found["return/extrinsic"] = fmean(extrinsic for extrinsic, _ in self._returns)
            if self.bonus is not None:
                found["return/intrinsic"] = fmean(intrinsic for _, intrinsic in self._returns)
        return found

    def _seed(self, stream: int) -> int:
        return int(np.random.default_rng([self._settings.seed, int(self.steps), stream]).integers(2**63))

    def _follow_rewards(self, unit: RewardUnit, batch: RolloutBatch) -> None:
        before = unit.points if unit.rewarded_steps else None
        unit.add(batch.rewards, batch.dones)
        self.learner.reward_unit = unit.points
        if before and isinstance(self.learner, SAC):
            self.learner.rescale_temperature(before / unit.points)

    def _bonuses(self, batch: RolloutBatch, generator: torch.Generator) -> Tensor:
        if self.bonus is None:
            return torch.zeros_like(batch.rewards)
        settings = self._settings
        fields = (batch.obs.frames[:, :, -1], batch.actions, batch.next_frames, batch.cells)
        before, actions, after, cells = (field.flatten(0, 1) for field in fields)
        before, after = (plain_frames(frames, self.network.spaces) for frames in (before, after))
        paid = self.bonus.visit(Transitions(before, actions, after, cells), generator)
        count = batch.rewards.numel()
        if not (isinstance(paid, Tensor) and paid.numel() == count and paid.isfinite().all()):
            raise GoExploreError(
                f"The bonus {settings.bonus} must pay a tensor of {count} finite numbers, one for each step."
            )
        paid = paid.detach().cpu().float().reshape_as(batch.rewards)
        return settings.bonus_weight * (self.bonus_scale(paid) if settings.normalise_bonus else paid)

    def _note_returns(self, batch: RolloutBatch) -> None:
        both = torch.stack([batch.rewards, batch.bonuses], dim=-1).numpy()
        for rewards, dones in zip(both, batch.dones.numpy(), strict=True):
            self._unfinished = self._unfinished + rewards
            self._returns.extend(self._unfinished[dones].tolist())
            self._unfinished[dones] = 0
