"""Cross-fitted linear corrections of a forecast of a quantity, under the loss that scores it."""

from collections.abc import Sequence

import numpy as np

from fanobound.estimators.sample import sample_evenly
from fanobound.quantity_losses import QuantityLoss

_FOLD_COUNT = 5
_MAX_VALUES = 30_000
"""A few coefficients are estimated well enough from this many rows times levels."""
_ITERATION_COUNT = 12
_SMOOTHING = 0.02
"""Residuals below this fraction of their mean size count as that size, which bounds the weights."""


def cross_fit_correction(
    loss: QuantityLoss,
    action: np.ndarray,
    terms: Sequence[np.ndarray],
    outcome: np.ndarray,
    weight: np.ndarray,
    block: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `action` plus the best multiples of `terms` out of sample, and those multiples.

    Each term broadcasts to the shape of `action`, (rows, columns). `weight` multiplies each row's
    loss, and folds are runs of the blocks in `block`.
    """
    fold = block.astype(int) * _FOLD_COUNT // (int(block.max()) + 1)
    sample = sample_evenly(len(outcome), _MAX_VALUES // action.shape[1])
    design = np.stack([np.broadcast_to(term, action.shape)[sample] for term in terms], axis=-1)
    residuals = outcome[sample, None] - action[sample]
    coefficients = np.zeros((_FOLD_COUNT, len(terms)))
    for index in np.unique(fold):
        if (is_train := fold[sample] != index).any():
            arrays = design[is_train], residuals[is_train], weight[sample[is_train], None]
            coefficients[index] = _fit_coefficients(loss, *arrays)
    corrected = action + sum(
        c[fold, None] * term for c, term in zip(coefficients.T, terms, strict=True)
    )
    return np.sort(corrected), coefficients[np.unique(fold)].mean(axis=0)


def _fit_coefficients(
    loss: QuantityLoss, design: np.ndarray, residuals: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Least squares, or quantile regression by majorization (Hunter and Lange, 2000)."""
    coefficients, flat = np.zeros(design.shape[-1]), design.reshape(-1, design.shape[-1])
    floor = _SMOOTHING * np.abs(weight * residuals).mean() / weight + 1e-300
    for _ in range(_ITERATION_COUNT if loss.levels else 1):
        weights, targets = np.broadcast_to(weight, residuals.shape), residuals
        if loss.levels:
            sizes = np.maximum(np.abs(residuals - design @ coefficients), floor)
            weights, targets = weight / sizes, residuals + (2 * np.array(loss.levels) - 1) * sizes
        weighted = flat.T * (weights / weights.max()).ravel()
        gram = weighted @ flat
        norms = np.sqrt(gram.diagonal()) + 1e-150
        moments = weighted @ targets.ravel() / norms
        coefficients = np.linalg.lstsq(gram / np.outer(norms, norms), moments, 1e-9)[0] / norms
    return coefficients
