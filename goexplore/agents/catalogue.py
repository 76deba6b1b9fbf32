"""The agents by name. Each is a choice of settings: a learner, and perhaps a bonus or noisy layers."""

from typing import Any, NamedTuple

ROLES = ("explorer", "robustifier", "alone")
OBSERVATIONS = ("pixels", "ram", "vector")


class BonusEntry(NamedTuple):
    home: str  # MODULE.CLASS, in goexplore.agents.bonuses
    description: str
    defaults: dict[str, Any]
    observations: tuple[str, ...] = OBSERVATIONS


# A network's bonus has no natural scale and never reaches zero. With one head, an agent would avoid ending an episode.
_FOR_NETWORKS = {"bonus_weight": 0.5, "normalise_bonus": True, "two_heads": True}

BONUSES = {
    "count": BonusEntry("count.Count", "exact counts of cells", {"bonus_weight": 0.1}),
    "simhash": BonusEntry("simhash.SimHash", "counts of a random projection", {"bonus_weight": 0.01}),
    "learned-hash": BonusEntry(
        "learned_hash.LearnedHash", "counts of an autoencoder's binary code", {"bonus_weight": 0.01, "hash_bits": 64}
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
    "rnd": BonusEntry("rnd.RND", "random network distillation", _FOR_NETWORKS | {"discount": 0.999}),
    "icm": BonusEntry("icm.ICM", "curiosity in inverse-dynamics features", _FOR_NETWORKS),
    "icm-pixels": BonusEntry("icm.PixelICM", "curiosity about the observation itself", _FOR_NETWORKS),
}


class AgentEntry(NamedTuple):
    description: str
    defaults: dict[str, Any]


_NOISY_DQN = {"learner": "dqn", "noise": "factorised", "epsilon": 0, "epsilon_steps": 0}

AGENTS = {
    "ppo": AgentEntry("proximal policy optimisation", {}),
    "dqn": AgentEntry("Double DQN with n-step returns", {"learner": "dqn"}),
    **{name: AgentEntry(f"PPO with {entry.description}", {"bonus": name}) for name, entry in BONUSES.items()},
    "noisy-dqn": AgentEntry("DQN that explores by noise in its weights", _NOISY_DQN),
    "noisy-dueling": AgentEntry("the same with a dueling network", _NOISY_DQN | {"dueling": True}),
    "noisy-ppo": AgentEntry("PPO that explores by noise in its weights", {"noise": "independent", "entropy_weight": 0}),
}


def observations_of(bonus: object) -> tuple[str, ...]:
    return BONUSES[bonus].observations if isinstance(bonus, str) and bonus in BONUSES else OBSERVATIONS
