"""The settings of an agent, in any role."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from goexplore import registry
from goexplore.agents.catalogue import BONUSES, all_agents, installed_bonuses, observations_of
from goexplore.errors import GoExploreError
from goexplore.settings import Settings

LearnerName = Literal["ppo", "dqn", "sac", "rlsvi", "ucrl", "psrl"]
Posterior = Literal["none", "ensemble", "regression", "gaussian", "flow"]
Acting = Literal["episode", "thompson", "vote"]
Noise = Literal["none", "factorised", "independent"]

_BLIND_BONUSES = ("none", "count")  # they are not given the screen

# The settings that only some agents read, and the learners, posteriors and bonuses that do. "own" is a user's bonus.
_READ_BY = {
    "learning_rate": "ppo dqn sac",
    "gae_lambda n_epochs num_minibatches clip_range ent_coef vf_coef sure_probability two_heads": "ppo",
    "normalise_advantages momentum imitation temperature noise_correlation lucky_lambda": "ppo",
    "dueling target_period epsilon epsilon_steps margin": "dqn",
    "n_steps replay_ratio batch_size": "dqn sac",
    "buffer_size": "dqn sac rlsvi ucrl psrl",
    "hidden_units": "ensemble regression gaussian flow sac",
    "members": "ensemble rlsvi psrl",
    "acting mask_share prior_scale": "ensemble",
    "prior_variance": "regression gaussian flow rlsvi psrl",
    "noise_variance": "regression rlsvi psrl",
    "refit_period refit_size": "regression",
    "kl_weight": "gaussian flow",
    "horizon": "rlsvi ucrl psrl",
    "perturb": "rlsvi",
    "table_size": "ucrl psrl",
    "confidence_scale": "ucrl",
    "prior_count": "psrl",
    "tau random_steps shift": "sac",
    "optimism": "oac",
    "bonus_weight bonus_discount normalise_bonus": " ".join([*BONUSES, "own"]),
    "bonus_learning_rate": "learned-hash pixelcnn rnd icm icm-pixels own",
    "hash_bits": "simhash learned-hash own",
}


class AgentSettings(Settings):
    agent: str = Field("ppo", description="The agent, which chooses defaults for the settings below.")
    obs: Literal["ram", "pixels", "vector"] = Field("ram", description="What it sees. Only Atari offers a choice.")
    encoder: Literal["cnn", "sparse"] = Field(
        "cnn",
        description="For Atari's pixels: a `cnn`, or `sparse` features, which a new job on a CPU takes if it can.",
    )
    knowledge: bool = Field(True, description="Use the game's domain cells and chosen bytes, where it has them.")
    learner: LearnerName = Field("ppo", description="How it learns: `ppo`, `dqn`, `sac`, `rlsvi`, `ucrl` or `psrl`.")
    learning_rate: float = Field(1e-3, gt=0, le=1, description="Adam's step size.")
    gamma: float = Field(0.99, gt=0, le=1, description="The discount: what a reward is worth a step earlier.")
    noise: Noise = Field("none", description="Learnt noise in the last layers: `factorised` or `independent`.")
    octaves: int = Field(0, ge=0, le=8, description="The torso also sees a vector as waves of this many frequencies.")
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
    normalise_advantages: bool = Field(True, description="PPO: give each rollout's a mean of 0 and a deviation of 1.")
    momentum: float = Field(0.9, ge=0, lt=1, description="PPO: Adam's β₁. At 0 it is RMSProp.")
    two_heads: bool = Field(False, description="PPO: give the bonus its own value, which looks past episodes' ends.")
    memory: bool = Field(False, description="PPO: give the network a recurrent memory, for what has gone out of view.")
    noise_correlation: float = Field(
        0, ge=0, lt=1, description="PPO: the correlation of a continuous action's noise with that of the step before."
    )

    dueling: bool = Field(False, description="DQN: learn a state's value and its actions' advantages apart.")
    n_steps: int = Field(5, ge=1, le=100, description="DQN, SAC: the rewards summed before a value takes over.")
    buffer_size: int = Field(
        100_000, ge=1000, description="All but PPO: the steps kept for replay, up to 500 MB of them."
    )
    replay_ratio: float = Field(4, gt=0, le=1024, description="DQN, SAC: steps replayed for each one played.")
    batch_size: int = Field(256, ge=1, le=4096, description="DQN, SAC: the steps in an update.")
    target_period: int = Field(50, ge=1, description="DQN: updates between two copies to the target network.")
    epsilon: float = Field(0.02, ge=0, le=1, description="DQN: the final share of random actions.")
    epsilon_steps: int = Field(50_000, ge=0, description="DQN: the steps over which that share falls from 1.")

    posterior: Posterior = Field(
        "none", description="DQN's uncertainty: `ensemble`, `regression`, `gaussian` or `flow`."
    )
    hidden_units: int = Field(64, ge=1, le=1024, description="Posteriors, SAC: the width of their own layers.")
    members: int = Field(
        10, ge=1, le=256, description="An ensemble's heads, or the plans that RLSVI or PSRL draws at once."
    )
    acting: Acting = Field(
        "episode", description="Ensemble: one head an `episode`, one a step (`thompson`), or a `vote` of all."
    )
    mask_share: float = Field(0.5, gt=0, le=1, description="Ensemble: the chance that a head learns from a step.")
    prior_scale: float = Field(0, ge=0, le=1000, description="Ensemble: the weight of each head's frozen prior.")
    prior_variance: float = Field(
        1, ge=1e-6, le=1e6, description="Other posteriors, RLSVI, PSRL: the prior variance of a weight or reward."
    )
    noise_variance: float = Field(1, ge=1e-6, le=1e6, description="Regression, RLSVI, PSRL: the variance of a target.")
    refit_period: int = Field(100, ge=1, description="Regression: updates between two fits of the last layer.")
    refit_size: int = Field(10_000, ge=1, description="Regression: the most steps in a fit.")
    kl_weight: float = Field(0.01, ge=0, description="Gaussian, flow: the KL term's weight, over the buffer's length.")

    horizon: int = Field(100, ge=1, le=10_000, description="RLSVI, UCRL, PSRL: how many steps a plan looks ahead.")
    perturb: Literal["parameters", "rewards"] = Field(
        "parameters", description="RLSVI: add noise to the `parameters` or to the `rewards`."
    )
    table_size: int = Field(2000, ge=1, le=100_000, description="UCRL, PSRL: the most different observations.")
    confidence_scale: float = Field(0.01, ge=0, description="UCRL: its intervals are multiplied by this.")
    prior_count: float = Field(0.1, gt=0, description="PSRL: the steps that its prior about successors is worth.")

    tau: float = Field(0.005, gt=0, le=1, description="SAC: how far an update moves the target network.")
    random_steps: int = Field(1000, ge=0, description="SAC: the steps played at random, at first.")
    shift: float = Field(0, ge=0, le=1000, description="SAC: the KL divergence by which OAC moves the policy.")
    optimism: float = Field(4.66, ge=0, description="SAC: the critics' deviations in the bound that OAC moves up.")

    bonus: str = Field("none", description="The exploration bonus: an agent's name, or FILE.py:NAME.")
    bonus_weight: float = Field(0.1, ge=0, description="The bonus is multiplied by this.")
    bonus_discount: float = Field(0.99, gt=0, lt=1, description="Its discount, for `two_heads` and `normalise_bonus`.")
    normalise_bonus: bool = Field(False, description="First divide it by the deviation of its discounted sum.")
    bonus_learning_rate: float = Field(1e-3, gt=0, le=1, description="Adam's step size in a bonus's own networks.")
    hash_bits: int = Field(256, ge=1, le=1024, description="The length of a hash. More bits tell more states apart.")

    # Atari's rewards are clipped. A role that has a unit of its own for rewards leaves this default out.
    OUTSIDE_ATARI: ClassVar[dict[str, Any]] = {"normalise_rewards": "auto"}

    @classmethod
    def _of(cls, values: dict[str, Any]) -> Self:
        agent = _known("agent", values.get("agent", "ppo"), all_agents())
        entry = all_agents()[agent]
        tuning = entry.tuning | (entry.for_vectors if values.get("obs") == "vector" else {})
        chosen = {**entry.defaults, **values, "agent": agent}
        bonus = str(chosen.get("bonus", "none"))
        if not registry.is_file_reference(bonus):
            bonus = _known("bonus", bonus, ["none", *BONUSES, *installed_bonuses()])
        chosen["bonus"] = registry.absolute_reference(bonus)
        defaults = dict(BONUSES[bonus].defaults) if bonus in BONUSES else {}
        defaults |= {name: value for name, value in tuning.items() if name in cls.model_fields}
        defaults["obs"] = "ram" if "ram" in observations_of(bonus) else "pixels"
        settings = cls(**cls._for_role(defaults, chosen) | chosen)
        if settings.obs not in observations_of(bonus):
            raise GoExploreError(
                f"{bonus} models the pixels of an image, so it cannot learn from {settings.obs} observations. "
                "Give it pixels, or choose another agent, such as rnd."
            )
        if not settings.extrinsic and bonus == "none":
            raise GoExploreError(f"Without extrinsic rewards, {agent} has none to learn from. Choose one with a bonus.")
        settings._check_parts()
        return settings

    def _check_parts(self) -> None:
        if self.posterior != "none" and (self.learner != "dqn" or self.dueling):
            raise GoExploreError(f"posterior={self.posterior} is for learner=dqn, without dueling.")
        if self.encoder == "sparse" and self.bonus not in _BLIND_BONUSES:
            raise GoExploreError(f"The bonus {self.bonus} is given the screen itself, so it needs encoder=cnn.")
        if self.memory and self.learner != "ppo":
            raise GoExploreError("memory is for PPO.")
        if self.noise != "none" and (self.learner not in ("ppo", "dqn") or self.posterior != "none"):
            raise GoExploreError(f"noise={self.noise} is for PPO, and for DQN without a posterior.")

    @classmethod
    def _for_role(cls, defaults: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        return defaults

    def notices(self, given: Iterable[str]) -> list[str]:
        """A line for each of these settings that this agent ignores."""
        parts = {self.learner, self.posterior, "own" if self.has_foreign_bonus else self.bonus}
        parts |= {"oac"} if self.learner == "sac" and self.shift else set()
        unread = " ".join(names for names, readers in _READ_BY.items() if parts.isdisjoint(readers.split())).split()
        return [
            f"{self.title} ignores the setting {name}. {type(self).model_fields[name].description}"
            for name in given
            if name in unread
        ]

    @property
    def title(self) -> str:
        is_usual = self.learner == all_agents()[self.agent].learner
        return self.agent if is_usual else f"{self.agent} with learner={self.learner}"

    @property
    def suits_sparse_features(self) -> bool:
        return self.obs == "pixels" and self.bonus in _BLIND_BONUSES

    @property
    def has_foreign_bonus(self) -> bool:
        return self.bonus != "none" and self.bonus not in BONUSES

    @property
    def is_hopeful(self) -> bool:
        """Whether a bonus, noise or uncertainty draws the agent to the unknown, in spite of small rewards."""
        is_planner = self.learner in ("rlsvi", "ucrl", "psrl")
        return is_planner or any(part != "none" for part in (self.bonus, self.noise, self.posterior))

    @property
    def counts_cells(self) -> bool:
        return self.bonus == "count" or self.has_foreign_bonus

    @property
    def value_heads(self) -> int:
        return 2 if self.two_heads and self.learner == "ppo" else 1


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
