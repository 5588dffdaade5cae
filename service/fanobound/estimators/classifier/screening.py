"""Feature screening: score tests for main effects and interactions."""

import numpy as np

from fanobound.estimators.classifier.logistic import sigmoid
from fanobound.estimators.classifier.sampling import Batch, Predictor, fastmath_loop

_BIN_COUNT = 8
"""A grid of 64 cells still has dozens of sampled rows in each."""
_MAX_GRID_FEATURES, _MAX_TRIPLE_FEATURES = 64, 24
"""The top features whose pairs and triples are tested, at the cost of training one network."""
_SENSITIVITY_ROWS = 400
"""Enough rows to estimate a feature's sensitivity to about 5%, and so to rank it."""


def compute_z_scores(sample: Batch, logits: np.ndarray | float) -> np.ndarray:
    """Return each feature's z-score for explaining the residuals of `logits`.

    It is the maximum of score tests for a linear term, a step function, a product or a grid with
    any other feature, and the sign of a product of three, adjusted for multiplicity.
    """
    p = sigmoid(sample.offset + logits)
    residual, variance = sample.event - p, p * (1 - p)
    z = sample.x - (sample.x @ variance / (variance.sum() + 1e-9))[:, None]
    squares = z * z
    pairs = np.abs((z * residual) @ z.T) / np.sqrt((squares * variance) @ squares.T + 1)
    linear = np.abs(z @ residual) / np.sqrt(squares @ variance + 1)
    scores = np.maximum(linear, _adjust_for_multiplicity(pairs))

    best = np.argsort(-scores, kind="stable")[:_MAX_TRIPLE_FEATURES]
    signs = np.clip(4 * z[best], -1, 1)
    triples = np.abs([(signs * (residual * sign)) @ signs.T for sign in signs]).max(axis=2)
    triples = triples / np.sqrt(variance.sum() + 1)
    scores[best] = np.maximum(scores[best], _adjust_for_multiplicity(triples))

    _, bins = sample.bin_features(_BIN_COUNT)
    derivatives = (residual + 1j * variance).astype(np.complex64)
    indices = np.arange(len(bins))
    marginal, marginal_dof = _test_grids(bins, derivatives, indices, indices)
    scores = np.maximum(scores, _convert_to_z_score(marginal, marginal_dof))

    best = np.argsort(-scores, kind="stable")[:_MAX_GRID_FEATURES]
    first, second = (best[index] for index in np.triu_indices(len(best), 1))
    joint, joint_dof = _test_grids(bins, derivatives, first, second)
    grids = np.zeros((len(bins), len(bins)))
    grids[first, second] = grids[second, first] = _convert_to_z_score(
        joint - marginal[first] - marginal[second],
        joint_dof - marginal_dof[first] - marginal_dof[second] + 1,
    )
    return np.maximum(scores, _adjust_for_multiplicity(grids))


def compute_random_slope_z_scores(
    sample: Batch, logits: np.ndarray, level: np.ndarray
) -> np.ndarray:
    """Return each feature's z-score for a slope that differs between the values of `level`."""
    p = sigmoid(sample.offset + logits)
    residual, variance = sample.event - p, p * (1 - p)
    scores = []
    for x in sample.x - sample.x.mean(axis=1, keepdims=True):
        gradient, hessian = np.bincount(level, residual * x), np.bincount(level, variance * x**2)
        scores.append([(gradient**2 / (hessian + 0.5)).sum(), (hessian / (hessian + 0.5)).sum()])
    return _convert_to_z_score(*np.transpose(scores))


def estimate_sensitivity(
    sample: Batch, model: Predictor, logits: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the model's gradient per standard deviation of each feature, at uncertain rows.

    The shape is (features, sampled rows). `logits` are the model's predictions for `sample`.
    """
    p = sigmoid(sample.offset + logits)
    rows = np.argsort(-p * (1 - p) * rng.random(len(p)))[:_SENSITIVITY_ROWS]
    # The finite differences are wide, so that they detect the discontinuities of trees.
    steps = rng.choice(np.array([-0.1, 0.1], np.float32), len(rows))
    x, stds = sample.x.take(rows, axis=1), sample.x.std(axis=1)
    slopes = []
    for features in np.array_split(np.arange(len(x)), -(-len(x) // 16)):
        perturbed = np.repeat(x[:, None], len(features), axis=1)
        perturbed[features, np.arange(len(features))] += np.outer(stds[features], steps)
        perturbed_logits = model(perturbed.reshape(len(x), -1)).reshape(len(features), -1)
        slopes.append((perturbed_logits - logits[rows]) / steps)
    return np.vstack(slopes)


def _adjust_for_multiplicity(scores: np.ndarray) -> np.ndarray:
    return scores.max(axis=1) - np.sqrt(np.log(len(scores)))


def _convert_to_z_score(chi_square: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """Return the standard normal equivalent (Wilson and Hilferty, 1931)."""
    dof = np.maximum(dof, 1)
    variance = 2 / (9 * dof)
    return (np.cbrt(chi_square / dof) - 1 + variance) / np.sqrt(variance)


def _test_grids(
    bins: np.ndarray, derivatives: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each pair of features, their grid's chi-square and its degrees of freedom."""
    sums = np.zeros((len(first), _BIN_COUNT, _BIN_COUNT), np.complex64)
    _fill_grids(bins, derivatives, first, second, sums)
    information = sums.imag + np.float64(0.5)
    return (sums.real**2 / information).sum(axis=(1, 2)), (sums.imag / information).sum(axis=(1, 2))


@fastmath_loop
def _fill_grids(
    bins: np.ndarray,
    derivatives: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    sums: np.ndarray,
) -> None:
    for pair in range(len(first)):
        first_bins, second_bins, grid = bins[first[pair]], bins[second[pair]], sums[pair]
        for row in range(len(derivatives)):
            grid[first_bins[row], second_bins[row]] += derivatives[row]
