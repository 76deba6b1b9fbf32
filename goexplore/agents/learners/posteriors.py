"""Networks for DQN that keep their doubt about action values, and explore by drawing from it."""

import math
from collections.abc import Iterable
from itertools import pairwise
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import Parameter
from torch.nn.functional import logsigmoid, one_hot, pad, softplus

from goexplore.agents.layers import Stack, through
from goexplore.agents.learners.dqn import QNetwork
from goexplore.agents.learners.off_policy import ReplaySamples
from goexplore.agents.networks import ExplorationNoise, masked
from goexplore.agents.settings import Design
from goexplore.agents.spaces import Array, Observation, Spaces
from goexplore.errors import GoExploreError

_FLOW_UNITS = 16
_COUPLINGS = 2
_FIRST_GATE = 2  # so that a new flow changes little
_FIRST_FACTOR_VARIANCE = 0.1


def votes(values: Tensor) -> Tensor:
    """[batch, members, actions] -> [batch, actions]. The members' mean values add less than a vote, to settle a tie."""
    return one_hot(values.argmax(dim=2), values.shape[2]).sum(dim=1) + values.mean(dim=1).softmax(dim=1) / 2


class Ensemble(QNetwork):
    """Bootstrapped DQN's heads (Osband et al., 2016), perhaps each with a frozen prior added (Osband et al., 2018).

    On pixels and RAM the members share a torso. A prior has its own, or learning would change it.
    """

    is_small = True

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        self.heads = Stack(design.members, [self.width, *self.hidden_sizes, spaces.action_count])
        bare = design.model_copy(update={"prior_scale": 0})
        self.prior: Ensemble | None = Ensemble(spaces, bare).requires_grad_(False) if design.prior_scale else None

    def q_values(self, obs: Observation) -> Tensor:
        values: Tensor = self.heads(self.features(obs))
        return values + self.design.prior_scale * self.prior.q_values(obs) if self.prior else values

    def act(self, obs: Observation, temperature: float, rng: np.random.Generator) -> Array:
        return votes(masked(self.q_values(obs), obs.action_mask)).argmax(dim=1).numpy()

    def draw(self, rng: np.random.Generator) -> Tensor:
        return torch.tensor(rng.integers(self.design.members))

    def _exploring_scores(self, obs: Observation, noise: ExplorationNoise) -> Tensor:
        values = masked(self.q_values(obs), obs.action_mask)
        if self.design.acting == "vote":
            return votes(values)
        [members] = noise.draws
        if self.design.acting == "thompson":
            members = torch.from_numpy(noise.rng.integers(self.design.members, size=len(values)))
        return values[torch.arange(len(values)), members]


def covariance_root(gram: Tensor, prior_variance: float, noise_variance: float) -> Tensor:
    """From ΦᵀΦ, float64 [..., features, features], an R for which RRᵀ is (ΦᵀΦ / noise + I / prior)⁻¹."""
    identity = torch.eye(gram.shape[-1], dtype=torch.float64)
    lower, failures = torch.linalg.cholesky_ex(gram / noise_variance + identity / prior_variance)
    if failures.any() and gram.isfinite().all():  # Otherwise training has diverged, which the agent reports.
        raise GoExploreError(
            "The regression's prior is lost in rounding errors. "
            "Start again with a lower prior_variance or a higher noise_variance."
        )
    return torch.linalg.solve_triangular(lower.mT, identity, upper=True)  # type: ignore[no-any-return]


class Regression(QNetwork):
    """Bayesian DQN (Azizzadenesheli et al., 2018): Bayesian linear regression on the last layer, for each action.

    Gradients train the features, through the posterior's mean. Only `refit` changes the posterior.
    """

    is_small = True

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        units = design.hidden_units
        self.layers = Stack(1, [self.width, *self.hidden_sizes])
        self.means = Parameter(torch.randn(spaces.action_count, units) / units**0.5, requires_grad=False)
        # These are the roots of the covariances, [actions, units, units].
        self.roots = nn.Buffer(design.prior_variance**0.5 * torch.eye(units).repeat(spaces.action_count, 1, 1))

    def last_layer(self, obs: Observation) -> Tensor:
        """[batch, 1, units]"""
        return self.layers(self.features(obs)).relu()  # type: ignore[no-any-return]

    def q_values(self, obs: Observation) -> Tensor:
        return self.last_layer(obs) @ self.means.T

    def choosing_values(self, obs: Observation, generator: torch.Generator) -> Tensor:
        return self.last_layer(obs) @ self._weights(noise_like(self.means, generator)).T

    @torch.no_grad()
    def refit(self, examples: Iterable[tuple[ReplaySamples, Tensor]]) -> None:
        """From scratch, as the features have drifted. The sums are on the CPU, as not every device has float64."""
        grams = torch.zeros(self.roots.shape).double()
        moments = torch.zeros(*self.means.shape, 1).double()
        for batch, targets in examples:
            rows = self.last_layer(batch.obs)[:, 0].cpu().double()
            by_action = one_hot(batch.actions.cpu(), len(self.means)).T[:, None] * rows.T  # [actions, units, batch]
            grams += by_action @ rows
            moments += by_action @ targets.cpu().double()
        roots = covariance_root(grams, self.design.prior_variance, self.design.noise_variance)
        means = (roots @ (roots.mT @ moments))[..., 0] / self.design.noise_variance
        self.means.copy_(means.float())
        self.roots.copy_(roots.float())

    def draw(self, rng: np.random.Generator) -> Array:
        return rng.standard_normal(self.means.shape, np.float32)

    def realise(self, draw: Array) -> list[Tensor]:
        return [self._weights(torch.from_numpy(draw))]

    def _weights(self, noise: Tensor) -> Tensor:
        return self.means + (self.roots @ noise[..., None])[..., 0]

    def _exploring_scores(self, obs: Observation, noise: ExplorationNoise) -> Tensor:
        [weights] = noise.draws
        return (weights @ self.last_layer(obs).mT)[..., 0]


def gaussian_divergence(means: Tensor, deviations: Tensor, prior_variance: float) -> Tensor:
    """The summed KL divergence of independent Gaussians from a prior centred on 0."""
    ratios = deviations.square() / prior_variance
    return (ratios + means.square() / prior_variance - 1 - ratios.log()).sum() / 2


def log_density(points: Tensor, means: Tensor, log_variances: Tensor) -> Tensor:
    """Of independent Gaussians, without the constant, which cancels in the bound."""
    return -((points - means).square() / log_variances.exp() + log_variances).sum() / 2


def noise_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(tensor.shape, generator=generator).to(tensor.device)


# Weights [inputs + 1, outputs], whose last row is the bias, and their divergence from the prior if it was asked for.
DrawnWeights = tuple[Tensor, Tensor | float]


class GaussianLayer(nn.Module):
    """BBQ's (Lipton et al., 2018), with an independent Gaussian for each weight."""

    FIRST_SPREAD = -3.0

    def __init__(self, inputs: int, outputs: int, prior_variance: float) -> None:
        super().__init__()
        self._prior_variance = prior_variance
        self.means = Parameter(pad(torch.randn(inputs, outputs) / inputs**0.5, (0, 0, 0, 1)))
        self.spreads = Parameter(torch.full_like(self.means, self.FIRST_SPREAD))

    @property
    def deviations(self) -> Tensor:
        return softplus(self.spreads)

    def typical(self) -> Tensor:
        """The weights without their noise."""
        return self.means

    def sample(self, generator: torch.Generator, is_scored: bool) -> DrawnWeights:
        return self._around(self.means, generator, is_scored)

    def _around(self, means: Tensor, generator: torch.Generator, is_scored: bool) -> DrawnWeights:
        deviations = self.deviations
        divergence = gaussian_divergence(means, deviations, self._prior_variance) if is_scored else 0
        return means.addcmul(deviations, noise_like(means, generator)), divergence


class Coupling(nn.Module):
    """Half of the numbers stay, and decide how the others are drawn towards new values (RealNVP)."""

    def __init__(self, size: int, parity: int) -> None:
        super().__init__()
        self.moves = nn.Buffer((torch.arange(size) % 2 == parity).float())
        self.hidden = nn.Linear(size, _FLOW_UNITS)
        self.out = nn.Linear(_FLOW_UNITS, 2 * size)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The new point, and the logarithm of the Jacobian's determinant."""
        towards, gates = self.out(self.hidden(points * (1 - self.moves)).tanh()).chunk(2)
        log_kept = self.moves * logsigmoid(gates + _FIRST_GATE)
        return towards.lerp(points, log_kept.exp()), log_kept.sum()


class Flow(nn.ModuleList):
    def __init__(self, size: int) -> None:
        super().__init__(Coupling(size, number % 2) for number in range(_COUPLINGS))

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        log_determinant = points.new_zeros(())
        for coupling in self:
            points, change = coupling(points)
            log_determinant = log_determinant + change
        return points, log_determinant


class FlowLayer(GaussianLayer):
    """MNF-DQN's (Touati et al., 2019). Each input's weights also share a factor, drawn through a normalising flow."""

    FIRST_SPREAD = -9.0

    def __init__(self, inputs: int, outputs: int, prior_variance: float) -> None:
        super().__init__(inputs, outputs, prior_variance)
        self.factor_means = Parameter(2 * torch.randn(inputs) / inputs**0.5)  # At first the noise outweighs them.
        self.factor_log_variances = Parameter(torch.full((inputs,), math.log(_FIRST_FACTOR_VARIANCE)))
        self.flow = Flow(inputs)
        self.auxiliary_flow = Flow(inputs)
        self.auxiliary = Parameter(torch.randn(3, inputs) / inputs**0.5)  # the paper's c, b₁ and b₂

    def typical(self) -> Tensor:
        return self._scaled(self.flow(self.factor_means)[0])

    def sample(self, generator: torch.Generator, is_scored: bool) -> DrawnWeights:
        """The divergence is Louizos and Welling's (2017) bound: KL(q(W | z), prior) + log q(z) - log r(z | W)."""
        start = self.factor_means + (self.factor_log_variances / 2).exp() * noise_like(self.factor_means, generator)
        factors, log_determinant = self.flow(start)
        weights, divergence = self._around(self._scaled(factors), generator, is_scored)
        if is_scored:
            log_q = log_density(start, self.factor_means, self.factor_log_variances) - log_determinant
            divergence = divergence + log_q - self._log_r(factors, weights[:-1])
        return weights, divergence

    def _scaled(self, factors: Tensor) -> Tensor:
        return self.means * pad(factors, (0, 1), value=1)[:, None]

    def _log_r(self, factors: Tensor, weights: Tensor) -> Tensor:
        reading, to_means, to_log_variances = self.auxiliary
        summary = (reading @ weights).tanh().mean()
        end, log_determinant = self.auxiliary_flow(factors)
        return log_density(end, to_means * summary, to_log_variances * summary) + log_determinant  # type: ignore[no-any-return]


class Variational(QNetwork):
    """An episode keeps its noise while the posterior moves. Targets and saved policies have none."""

    is_small = True

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        kind = FlowLayer if design.entry.posterior == "flow" else GaussianLayer
        sizes = [self.width, *self.hidden_sizes, spaces.action_count]
        self._layers = [kind(*shape, design.prior_variance) for shape in pairwise(sizes)]
        self.layers = nn.ModuleList(self._layers)

    def q_values(self, obs: Observation) -> Tensor:
        return self._with_weights([layer.typical() for layer in self._layers], obs)

    def trained_values(self, obs: Observation, generator: torch.Generator) -> tuple[Tensor, Tensor | float]:
        weights, divergences = zip(*(layer.sample(generator, is_scored=True) for layer in self._layers), strict=True)
        return self._with_weights(weights, obs), sum(divergences)

    def draw(self, rng: np.random.Generator) -> int:
        return int(rng.integers(2**63))

    def realise(self, draw: int) -> list[Tensor]:
        generator = torch.Generator().manual_seed(draw)
        return [layer.sample(generator, is_scored=False)[0] for layer in self._layers]

    def measures(self) -> dict[str, float]:
        return {"sigma/all": fmean(layer.deviations.mean().item() for layer in self._layers)}

    def _with_weights(self, weights: Iterable[Tensor], obs: Observation) -> Tensor:
        layers = [(each[None, :-1], each[None, -1:]) for each in weights]
        return through(layers, self.features(obs)[None]).transpose(0, 1)

    def _exploring_scores(self, obs: Observation, noise: ExplorationNoise) -> Tensor:
        """Each environment has weights of its own."""
        layers = [(each[:, :-1], each[:, -1:]) for each in noise.draws]
        return through(layers, self.features(obs)[:, None])[:, 0]
