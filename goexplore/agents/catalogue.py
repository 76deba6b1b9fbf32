"""The agents by name. Each is a learner, perhaps with a bonus, noisy layers or a posterior, and its defaults."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from goexplore import registry

ROLES = ("explorer", "robustifier", "alone")
PLANNERS = ("rlsvi", "ucrl", "psrl")  # They take no gradient steps, and so cannot imitate.
DENSITY_MODELS = ("cts", "pixelcnn")  # These bonuses need pixels.


class BonusEntry(NamedTuple):
    home: str  # MODULE:CLASS, in goexplore.agents.bonuses
    description: str
    defaults: dict[str, Any]


_FOR_NETWORKS = {"bonus_weight": 0.5, "normalise_bonus": True}  # Their errors have no natural scale.

BONUSES = {
    "count": BonusEntry("count:Count", "exact counts of cells", {"bonus_weight": 0.1}),
    "simhash": BonusEntry("count:SimHash", "counts of a random projection", {"bonus_weight": 0.01}),
    "learned-hash": BonusEntry(
        "count:LearnedHash", "counts of an autoencoder's binary code", {"bonus_weight": 0.01, "hash_bits": 64}
    ),
    "cts": BonusEntry("density:CTS", "pseudo-counts from a context tree for each pixel", {"bonus_weight": 0.05}),
    "pixelcnn": BonusEntry("density:PixelCNN", "pseudo-counts from a PixelCNN", _FOR_NETWORKS),
    "rnd": BonusEntry("prediction:RND", "random network distillation", _FOR_NETWORKS | {"gamma": 0.999}),
    "icm": BonusEntry("prediction:ICM", "curiosity in inverse-dynamics features", _FOR_NETWORKS),
    "icm-pixels": BonusEntry("prediction:PixelICM", "curiosity about the observation itself", _FOR_NETWORKS),
}


class AgentEntry(NamedTuple):
    description: str
    learner: str = "ppo"
    defaults: Mapping[str, Any] = {}  # A role may change these settings, or may not have them.
    for_vectors: Mapping[str, Any] = {}  # further defaults, where observations are vectors
    posterior: str = "none"  # DQN's: "ensemble", "regression", "gaussian" or "flow"
    dueling: bool = False
    is_a2c: bool = False  # It leaves advantages as they are, and its Adam has no momentum, which makes it RMSProp.
    mask_share: float = 1  # the chance that one of an ensemble's heads learns from a step
    shift: float = 0  # the KL divergence by which OAC moves the policy

    @property
    def roles(self) -> tuple[str, ...]:
        return ("explorer", "alone") if self.learner in PLANNERS else ROLES

    @property
    def actions(self) -> tuple[str, ...]:
        return {"ppo": ("discrete", "continuous"), "sac": ("continuous",)}.get(self.learner, ("discrete",))

    @property
    def observations(self) -> tuple[str, ...]:
        if self.learner in PLANNERS:
            return ("vector",)
        return ("pixels",) if self.defaults.get("bonus") in DENSITY_MODELS else ("pixels", "ram", "vector")


_GREEDY = {"epsilon": 0, "epsilon_steps": 0}
_NOISY_DQN = _GREEDY | {"noise": "factorised"}
_NOISY_POLICY = {"noise": "independent", "ent_coef": 0}

# A small task gains from learning after few episodes. A return of several steps would skip the uncertainty of each one.
_SMALL_DQN = {
    "num_envs": 8,
    "n_steps": 1,
    "hidden_units": 32,
    "batch_size": 128,
    "replay_ratio": 8,
    "target_period": 2,
    "learning_rate": 3e-3,
}
_PLANNING = {"num_envs": 4, "noise_variance": 0.01}
_SAC = {"num_envs": 4, "num_steps": 8, "n_steps": 1, "batch_size": 128, "replay_ratio": 64, "epsilon_steps": 1000}

# One step on the whole of a fresh rollout has a ratio of 1, so PPO clips nothing, and is A2C (Huang et al., 2022).
_A2C = {
    "n_epochs": 1,
    "num_minibatches": 1,
    "sure_probability": 1,
    "num_envs": 16,
    "num_steps": 5,
    "policy_lag": 0,
    "gae_lambda": 1,
    "vf_coef": 0.5,
    "learning_rate": 7e-4,
}

AGENTS = {
    "ppo": AgentEntry("proximal policy optimisation"),
    "a2c": AgentEntry("advantage actor-critic, the synchronous form of A3C", "ppo", _A2C, is_a2c=True),
    "dqn": AgentEntry("Double DQN with n-step returns", "dqn"),
    "dueling-dqn": AgentEntry("the same with a dueling network", "dqn", dueling=True),
    **{name: AgentEntry(f"PPO with {entry.description}", "ppo", {"bonus": name}) for name, entry in BONUSES.items()},
    "noisy-dqn": AgentEntry("DQN that explores by noise in its weights", "dqn", _NOISY_DQN),
    "noisy-dueling": AgentEntry("the same with a dueling network", "dqn", _NOISY_DQN, dueling=True),
    "noisy-ppo": AgentEntry("PPO that explores by noise in its weights", "ppo", _NOISY_POLICY),
    "noisy-a2c": AgentEntry("the same for A2C", "ppo", _A2C | _NOISY_POLICY, is_a2c=True),
    "bootstrapped-dqn": AgentEntry(
        "DQN that follows one of its heads for an episode", "dqn", _GREEDY, _SMALL_DQN, "ensemble", mask_share=0.5
    ),
    "randomized-prior": AgentEntry(
        "the same with a frozen prior added to each head",
        "dqn",
        _GREEDY | {"prior_scale": 0.1},
        _SMALL_DQN | {"prior_scale": 20},
        "ensemble",
    ),
    "bayesian-dqn": AgentEntry(
        "DQN with Bayesian regression on its last layer",
        "dqn",
        _GREEDY | {"prior_variance": 0.01},
        _SMALL_DQN | {"prior_variance": 1, "noise_variance": 0.1, "refit_period": 20, "learning_rate": 3e-4},
        "regression",
    ),
    "bbq": AgentEntry("DQN with Bayes by backprop", "dqn", _GREEDY, _SMALL_DQN, "gaussian"),
    "mnf-dqn": AgentEntry("DQN with multiplicative normalising flows", "dqn", _GREEDY, _SMALL_DQN, "flow"),
    "rlsvi": AgentEntry("randomised least-squares value iteration", "rlsvi", _PLANNING),
    "ucrl": AgentEntry(
        "optimism in a table, by confidence intervals", "ucrl", {"num_envs": 4, "members": 1, "optimism": 0.01}
    ),
    "psrl": AgentEntry("posterior sampling in a table", "psrl", _PLANNING),
    "sac": AgentEntry("soft actor-critic", "sac", _SAC),
    "oac": AgentEntry("optimistic actor-critic", "sac", _SAC, shift=23.53),
}


def installed_agents() -> dict[str, AgentEntry]:
    """Those of other packages, each of which is PPO with a bonus. None takes a name from the built-in ones."""
    return {
        name: AgentEntry(f"PPO with the bonus {home.value}", "ppo", {"bonus": name})
        for name, home in registry.installed("agents").items()
        if name not in ("none", *AGENTS)
    }


def all_agents() -> dict[str, AgentEntry]:
    return AGENTS | installed_agents()


def is_agent(name: str) -> bool:
    return name in all_agents()
