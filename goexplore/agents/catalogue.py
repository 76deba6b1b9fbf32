"""The agents by name. Each is a choice of settings: a learner, and perhaps a bonus or noisy layers."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from goexplore import registry

ROLES = ("explorer", "robustifier", "alone")
OBSERVATIONS = ("pixels", "ram", "vector")


class LearnerEntry(NamedTuple):
    actions: tuple[str, ...]
    observations: tuple[str, ...] = OBSERVATIONS
    roles: tuple[str, ...] = ROLES


LEARNERS = {
    "ppo": LearnerEntry(("discrete", "continuous")),
    "dqn": LearnerEntry(("discrete",)),
    "sac": LearnerEntry(("continuous",)),
    **dict.fromkeys(("rlsvi", "ucrl", "psrl"), LearnerEntry(("discrete",), ("vector",), ("explorer", "alone"))),
}


class BonusEntry(NamedTuple):
    home: str  # MODULE.CLASS, in goexplore.agents.bonuses
    description: str
    defaults: dict[str, Any]
    observations: tuple[str, ...] = OBSERVATIONS


# A network's bonus has no natural scale and never reaches zero. With one head, an agent would avoid ending an episode.
_FOR_NETWORKS = {"bonus_weight": 0.5, "normalise_bonus": True, "two_heads": True}

BONUSES = {
    "count": BonusEntry("count.Count", "exact counts of cells", {"bonus_weight": 0.1}),
    "simhash": BonusEntry("hashes.SimHash", "counts of a random projection", {"bonus_weight": 0.01}),
    "learned-hash": BonusEntry(
        "hashes.LearnedHash", "counts of an autoencoder's binary code", {"bonus_weight": 0.01, "hash_bits": 64}
    ),
    "cts": BonusEntry(
        "cts.CTS", "pseudo-counts from a context tree for each pixel", {"bonus_weight": 0.05}, ("pixels",)
    ),
    "pixelcnn": BonusEntry(
        "pixelcnn.PixelCNN",
        "pseudo-counts from a PixelCNN",
        _FOR_NETWORKS | {"bonus_learning_rate": 1e-4},
        ("pixels",),
    ),
    "rnd": BonusEntry("rnd.RND", "random network distillation", _FOR_NETWORKS | {"gamma": 0.999}),
    "icm": BonusEntry("icm.ICM", "curiosity in inverse-dynamics features", _FOR_NETWORKS),
    "icm-pixels": BonusEntry("icm.PixelICM", "curiosity about the observation itself", _FOR_NETWORKS),
}


@dataclass(frozen=True)
class AgentEntry:
    description: str
    defaults: dict[str, Any]
    tuning: dict[str, Any] = field(default_factory=dict)  # defaults that a role may change, or may not have
    for_vectors: dict[str, Any] = field(default_factory=dict)  # the same, where observations are vectors

    @property
    def learner(self) -> str:
        return str(self.defaults.get("learner", "ppo"))


_GREEDY_DQN = {"learner": "dqn", "epsilon": 0, "epsilon_steps": 0}
_NOISY_DQN = _GREEDY_DQN | {"noise": "factorised"}
_ENSEMBLE = _GREEDY_DQN | {"posterior": "ensemble"}

# A small task gains from learning after few episodes. A return of several steps would skip the uncertainty of each one.
_FEW_ENVS = {"num_envs": 4}
_SMALL_DQN = {
    "num_envs": 8,
    "n_steps": 1,
    "hidden_units": 32,
    "batch_size": 128,
    "replay_ratio": 8,
    "target_period": 2,
    "learning_rate": 3e-3,
}
_SAC = _FEW_ENVS | {"num_steps": 8, "n_steps": 1, "batch_size": 128, "replay_ratio": 64}

# One step on the whole of a fresh rollout has a ratio of 1, so PPO clips nothing, and is A2C (Huang et al., 2022).
_A2C = {"n_epochs": 1, "num_minibatches": 1, "normalise_advantages": False, "sure_probability": 1, "momentum": 0}
_A3C_TUNING = {"num_envs": 16, "num_steps": 5, "policy_lag": 0, "gae_lambda": 1, "vf_coef": 0.5, "learning_rate": 7e-4}
_NOISY_POLICY = {"noise": "independent", "ent_coef": 0}

AGENTS = {
    "ppo": AgentEntry("proximal policy optimisation", {}),
    "a2c": AgentEntry("advantage actor-critic, the synchronous form of A3C", _A2C, _A3C_TUNING),
    "dqn": AgentEntry("Double DQN with n-step returns", {"learner": "dqn"}),
    **{name: AgentEntry(f"PPO with {entry.description}", {"bonus": name}) for name, entry in BONUSES.items()},
    "noisy-dqn": AgentEntry("DQN that explores by noise in its weights", _NOISY_DQN),
    "noisy-dueling": AgentEntry("the same with a dueling network", _NOISY_DQN | {"dueling": True}),
    "noisy-ppo": AgentEntry("PPO that explores by noise in its weights", _NOISY_POLICY),
    "noisy-a2c": AgentEntry("the same for A2C", _A2C | _NOISY_POLICY, _A3C_TUNING),
    "bootstrapped-dqn": AgentEntry("DQN that follows one of its heads for an episode", _ENSEMBLE, {}, _SMALL_DQN),
    "randomized-prior": AgentEntry(
        "the same with a frozen prior added to each head",
        _ENSEMBLE | {"mask_share": 1},
        {"prior_scale": 0.1},
        _SMALL_DQN | {"prior_scale": 20},
    ),
    "bayesian-dqn": AgentEntry(
        "DQN with Bayesian regression on its last layer",
        _GREEDY_DQN | {"posterior": "regression"},
        {"prior_variance": 0.01},
        _SMALL_DQN | {"prior_variance": 1, "noise_variance": 0.1, "refit_period": 20, "learning_rate": 3e-4},
    ),
    "bbq": AgentEntry("DQN with Bayes by backprop", _GREEDY_DQN | {"posterior": "gaussian"}, {}, _SMALL_DQN),
    "mnf-dqn": AgentEntry(
        "DQN with multiplicative normalising flows", _GREEDY_DQN | {"posterior": "flow"}, {}, _SMALL_DQN
    ),
    "rlsvi": AgentEntry(
        "randomised least-squares value iteration", {"learner": "rlsvi"}, _FEW_ENVS | {"noise_variance": 0.01}
    ),
    "ucrl": AgentEntry("optimism in a table, by confidence intervals", {"learner": "ucrl", "members": 1}, _FEW_ENVS),
    "psrl": AgentEntry("posterior sampling in a table", {"learner": "psrl"}, _FEW_ENVS | {"noise_variance": 0.01}),
    "sac": AgentEntry("soft actor-critic", {"learner": "sac"}, _SAC),
    "oac": AgentEntry("optimistic actor-critic", {"learner": "sac", "shift": 23.53}, _SAC),
}


def installed_bonuses() -> list[str]:
    """Other packages' agents, each of which is PPO with a bonus. None takes a name from the built-in ones."""
    return [name for name in registry.installed("agents") if name not in {"none", *AGENTS}]


def all_agents() -> dict[str, AgentEntry]:
    homes = registry.installed("agents")
    return AGENTS | {
        name: AgentEntry(f"PPO with the bonus {homes[name].value}", {"bonus": name}) for name in installed_bonuses()
    }


def is_agent(name: str) -> bool:
    return name in all_agents()


def observations_of(bonus: object) -> tuple[str, ...]:
    return BONUSES[bonus].observations if isinstance(bonus, str) and bonus in BONUSES else OBSERVATIONS
