"""The settings of an agent, in any role."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from goexplore import registry
from goexplore.agents.catalogue import (
    AGENTS,
    BONUSES,
    DENSITY_MODELS,
    PLANNERS,
    AgentEntry,
    all_agents,
    installed_agents,
)
from goexplore.errors import GoExploreError
from goexplore.settings import Settings

BONUS_DISCOUNT = 0.99  # in the sum by which a bonus is normalised, and in its own critic

# The settings that only some agents read, and the agents, learners, posteriors and bonuses that do.
# "own" is a user's bonus.
_READ_BY = {
    "learning_rate": "ppo dqn sac",
    "gae_lambda n_epochs num_minibatches clip_range ent_coef vf_coef sure_probability": "ppo",
    "temperature noise_correlation log_std_init": "ppo",
    "target_period epsilon": "dqn",
    "n_steps replay_ratio batch_size epsilon_steps": "dqn sac",
    "buffer_size": "dqn sac rlsvi ucrl psrl",
    "hidden_units": "ensemble regression gaussian flow sac",
    "members": "ensemble rlsvi psrl",
    "acting prior_scale": "ensemble",
    "prior_variance": "regression gaussian flow rlsvi psrl",
    "noise_variance": "regression rlsvi psrl",
    "refit_period": "regression",
    "kl_weight": "gaussian flow",
    "horizon": "rlsvi ucrl psrl",
    "perturb": "rlsvi",
    "table_size": "ucrl psrl",
    "tau alpha_init": "sac",
    "optimism": "oac ucrl",
    "bonus_weight normalise_bonus": " ".join([*BONUSES, "own"]),
    "hash_bits": "simhash learned-hash own",
}


class Design(BaseModel):
    """The settings that shape a network, and so are saved with a policy."""

    model_config = ConfigDict(frozen=True)

    agent: str = Field("ppo", description="The agent, which chooses the learner and the defaults of these settings.")
    noise: Literal["none", "factorised", "independent"] = Field(
        "none", description="Learnt noise in the last layers: `factorised` or `independent`."
    )
    network_width: int = Field(
        256, ge=1, le=4096, description="PPO, DQN: the units of the hidden layer, and of a vector's first layer."
    )
    octaves: int = Field(0, ge=0, le=8, description="The torso also sees a vector as waves of this many frequencies.")
    noise_correlation: float = Field(
        0, ge=0, lt=1, description="PPO: the correlation of a continuous action's noise with that of the step before."
    )
    log_std_init: float = Field(
        -0.5, ge=-10, le=2, description="PPO: the logarithm of a continuous action's first deviation."
    )
    alpha_init: float = Field(1, gt=0, le=100, description="SAC: the first temperature, which is the worth of entropy.")
    normalise_bonus: bool = Field(
        False, description="Divide the bonus by its discounted sum's deviation. PPO then also gives it its own critic."
    )
    hidden_units: int = Field(64, ge=1, le=1024, description="Posteriors, SAC: the width of their own layers.")
    members: int = Field(
        10, ge=1, le=256, description="An ensemble's heads, or the plans that RLSVI or PSRL draws at once."
    )
    acting: Literal["episode", "thompson", "vote"] = Field(
        "episode", description="Ensemble: one head an `episode`, one a step (`thompson`), or a `vote` of all."
    )
    prior_scale: float = Field(0, ge=0, le=1000, description="Ensemble: the weight of each head's frozen prior.")
    prior_variance: float = Field(
        1, ge=1e-6, le=1e6, description="Other posteriors, RLSVI, PSRL: the prior variance of a weight or reward."
    )
    noise_variance: float = Field(1, ge=1e-6, le=1e6, description="Regression, RLSVI, PSRL: the variance of a target.")
    table_size: int = Field(2000, ge=1, le=100_000, description="UCRL, PSRL: the most different observations.")
    optimism: float = Field(4.66, ge=0, description="OAC, UCRL: the multiplier of the confidence bound's width.")

    @property
    def entry(self) -> AgentEntry:
        """Another package's agent is PPO, and its policy plays without that package."""
        return AGENTS.get(self.agent, AGENTS["ppo"])

    @property
    def learner(self) -> str:
        return self.entry.learner


class AgentSettings(Design, Settings):
    # Its job only ever resets and steps the environment, and tells the policy where it is on a route.
    FOLLOWS_ROUTES: ClassVar[bool] = False

    obs: Literal["ram", "pixels", "vector"] = Field("ram", description="What it sees. Only Atari offers a choice.")
    encoder: Literal["cnn", "sparse"] = Field(
        "cnn",
        description="For Atari's pixels: a `cnn`, or `sparse` features, which a new job on a CPU takes if it can.",
    )
    knowledge: bool = Field(True, description="Use the game's domain cells and chosen bytes, where it has them.")
    learning_rate: float = Field(1e-3, gt=0, le=1, description="Adam's step size.")
    gamma: float = Field(0.99, gt=0, le=1, description="The discount: what a reward is worth a step earlier.")
    extrinsic: bool = Field(True, description="Learn from the environment's rewards, and not only from the bonus.")
    normalise_rewards: bool | Literal["auto"] = Field(
        False, description="Divide those by a unit of their size (`auto`), or by their discounted sum's deviation."
    )

    gae_lambda: float = Field(0.95, ge=0, le=1, description="PPO: the λ of generalised advantage estimation.")
    n_epochs: int = Field(3, ge=1, le=100, description="PPO: passes over each rollout.")
    num_minibatches: int = Field(
        4, ge=1, le=1024, description="PPO: minibatches in a pass, or more if each would exceed 512 steps."
    )
    clip_range: float = Field(0.2, gt=0, le=1, description="PPO: the share by which a probability may change.")
    ent_coef: float = Field(0.01, ge=0, description="PPO: the weight of the entropy bonus.")
    vf_coef: float = Field(1, ge=0, description="PPO: the weight of the squared error in values.")
    sure_probability: float = Field(
        0.9, gt=0, le=1, description="PPO: an action likelier than this gets an advantage of 0. 1: plain PPO."
    )
    memory: bool = Field(False, description="PPO: a recurrent memory. Default: where the observations hide some state.")

    n_steps: int = Field(5, ge=1, le=100, description="DQN, SAC: the rewards summed before a value takes over.")
    buffer_size: int = Field(
        100_000, ge=1000, description="All but PPO: the steps kept for replay, up to 500 MB of them."
    )
    replay_ratio: float = Field(4, gt=0, le=1024, description="DQN, SAC: steps replayed for each one played.")
    batch_size: int = Field(256, ge=1, le=4096, description="DQN, SAC: the steps in an update.")
    target_period: int = Field(50, ge=1, description="DQN: updates between two copies to the target network.")
    tau: float = Field(0.005, gt=0, le=1, description="SAC: how far an update moves the target network.")
    epsilon: float = Field(0.02, ge=0, le=1, description="DQN: the final share of random actions.")
    epsilon_steps: int = Field(
        50_000, ge=0, description="DQN: the steps over which that share falls from 1. SAC: those played at random."
    )

    refit_period: int = Field(100, ge=1, description="Regression: updates between two fits of the last layer.")
    kl_weight: float = Field(0.01, ge=0, description="Gaussian, flow: the KL term's weight, over the buffer's length.")

    horizon: int = Field(100, ge=1, le=10_000, description="RLSVI, UCRL, PSRL: how many steps a plan looks ahead.")
    perturb: Literal["parameters", "rewards"] = Field(
        "parameters", description="RLSVI: add noise to the `parameters` or to the `rewards`."
    )

    bonus: str = Field("none", description="The exploration bonus: an agent's name, or FILE.py:NAME.")
    bonus_weight: float = Field(0.1, ge=0, description="The bonus is multiplied by this.")
    hash_bits: int = Field(256, ge=1, le=1024, description="The length of a hash. More bits tell more states apart.")

    # Atari's rewards are clipped. A role that has a unit of its own for rewards leaves this default out.
    OUTSIDE_ATARI: ClassVar[dict[str, Any]] = {"normalise_rewards": "auto", "network_width": 128}

    @classmethod
    def _of(cls, values: dict[str, Any]) -> Self:
        agents = all_agents()
        agent = _known("agent", values.get("agent", "ppo"), agents)
        entry = agents[agent]
        bonus = str(values.get("bonus", entry.defaults.get("bonus", "none")))
        if not registry.is_file_reference(bonus):
            bonus = _known("bonus", bonus, ["none", *BONUSES, *installed_agents()])
        chosen = values | {"agent": agent, "bonus": registry.absolute_reference(bonus)}

        defaults = dict(BONUSES[bonus].defaults if bonus in BONUSES else {})
        defaults |= entry.defaults
        if values.get("obs") == "vector":
            defaults |= entry.for_vectors
        defaults = {name: value for name, value in defaults.items() if name in cls.model_fields}
        defaults["obs"] = "pixels" if bonus in DENSITY_MODELS else "ram"
        settings = cls.model_validate(cls._for_role(defaults, chosen | {"learner": entry.learner}) | chosen)
        settings._check_parts()
        return settings

    @classmethod
    def _for_role(cls, defaults: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        return defaults

    def _check_parts(self) -> None:
        if self.bonus in DENSITY_MODELS and self.obs != "pixels":
            raise GoExploreError(
                f"{self.bonus} models the pixels of an image, so it cannot learn from {self.obs} observations. "
                "Give it pixels, or choose another agent, such as rnd."
            )
        if not self.extrinsic and self.bonus == "none":
            raise GoExploreError(
                f"Without extrinsic rewards, {self.agent} has none to learn from. Choose one with a bonus."
            )
        if self.encoder == "sparse" and self._bonus_sees_screen:
            raise GoExploreError(f"The bonus {self.bonus} is given the screen itself, so it needs encoder=cnn.")
        if self.memory and self.learner != "ppo":
            raise GoExploreError("memory is for PPO.")
        if self.noise != "none" and (self.learner not in ("ppo", "dqn") or self.entry.posterior != "none"):
            raise GoExploreError(f"noise={self.noise} is for PPO, and for DQN without a posterior.")

    def notices(self, given: Iterable[str]) -> list[str]:
        """A line for each of these settings that this agent ignores."""
        parts = {self.learner, self.entry.posterior, "own" if self.has_foreign_bonus else self.bonus}
        if self.agent not in BONUSES:  # One that is named after a bonus may have been given another.
            parts.add(self.agent)
        unread = " ".join(names for names, readers in _READ_BY.items() if parts.isdisjoint(readers.split())).split()
        return [
            f"{self.agent} ignores the setting {name}. {type(self).model_fields[name].description}"
            for name in given
            if name in unread
        ]

    @property
    def suits_sparse_features(self) -> bool:
        return self.obs == "pixels" and not self._bonus_sees_screen

    @property
    def _bonus_sees_screen(self) -> bool:
        return self.bonus not in ("none", "count")

    @property
    def has_foreign_bonus(self) -> bool:
        return self.bonus not in ("none", *BONUSES)

    @property
    def is_hopeful(self) -> bool:
        """Whether a bonus, noise or uncertainty draws the agent to the unknown, in spite of small rewards."""
        return self.learner in PLANNERS or {self.bonus, self.noise, self.entry.posterior} != {"none"}

    @property
    def counts_cells(self) -> bool:
        return self.bonus == "count" or self.has_foreign_bonus


class TrainSettings(AgentSettings):
    """Those of an agent that has environments of its own, as it does in `train` and in Phase 2."""

    num_envs: int = Field(32, ge=1, le=4096, description="Environments played at once.")
    num_steps: int = Field(32, ge=1, le=4096, description="Steps of each environment in a rollout.")
    policy_lag: int = Field(0, ge=0, le=1, description="1: collect the next rollout during the update on this one.")
    worker_timeout: float = Field(120, gt=0, description="Seconds after which a silent worker or step is given up.")


def _known(kind: str, name: object, known: Collection[str]) -> str:
    spelt = str(name) if str(name) in known else str(name).strip().lower().replace("_", "-")
    if spelt not in known:
        hint = registry.suggestion(spelt, known) or " `goexplore list agents` names them all."
        raise GoExploreError(f"Unknown {kind} {name!r:.60}.{hint}")
    return spelt
