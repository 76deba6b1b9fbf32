"""Bayesian linear regression, which Bayesian DQN and RLSVI share."""

import torch
from torch import Tensor


def covariance_root(gram: Tensor, prior_variance: float, noise_variance: float) -> Tensor:
    """From ΦᵀΦ [..., features, features], an R for which RRᵀ is (ΦᵀΦ / noise + I / prior)⁻¹."""
    identity = torch.eye(gram.shape[-1], dtype=torch.float64, device=gram.device)
    lower = torch.linalg.cholesky(gram.double() / noise_variance + identity / prior_variance)
    return torch.linalg.solve_triangular(lower.mT, identity, upper=True)  # type: ignore[no-any-return]
