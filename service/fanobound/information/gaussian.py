"""Entropy and relative entropy of Gaussians, in nats (Chen and Majda, 2016, appendix II)."""

import numpy as np
from numpy.typing import ArrayLike


def compute_gaussian_entropy(covariance: ArrayLike) -> float:
    """Return the entropy of a Gaussian with this covariance matrix or variance."""
    covariance = np.atleast_2d(covariance)
    return float(len(covariance) * (1 + np.log(2 * np.pi)) + np.linalg.slogdet(covariance)[1]) / 2


def compute_signal(shift: ArrayLike) -> np.ndarray:
    """Return the signal along one axis. `shift` is the difference of means over the model's std."""
    return np.square(shift) / 2


def compute_dispersion(log_ratio: ArrayLike) -> np.ndarray:
    """Return the dispersion along one axis. `log_ratio` is ln(truth variance / model variance)."""
    return (np.expm1(log_ratio) - np.asarray(log_ratio)) / 2


def decompose_relative_entropy(
    shift: np.ndarray, covariance: np.ndarray, model_covariance: np.ndarray
) -> tuple[float, float]:
    """Return both parts of the relative entropy to a model whose mean differs by `shift`."""
    stds = np.sqrt(model_covariance.diagonal())
    factor, model_factor = (
        np.linalg.cholesky(matrix) / stds[:, None] for matrix in (covariance, model_covariance)
    )
    # Whitened by the model's Cholesky factor, the truth differs in variances and in correlations.
    variances = compute_dispersion(2 * np.log(factor.diagonal() / model_factor.diagonal())).sum()
    correlations = np.square(np.tril(np.linalg.solve(model_factor, factor), -1)).sum() / 2
    shifts = np.linalg.solve(model_factor, shift / stds)
    return float(compute_signal(shifts).sum()), float(variances + correlations)
