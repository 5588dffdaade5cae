"""Stacking and calibration of out-of-fold log-odds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Protocol

import numpy as np
from scipy.special import logit

from fanobound.estimators.base import Columns, TrainingData
from fanobound.estimators.classifier.logistic import NewtonSolver, fit_logistic
from fanobound.estimators.classifier.sampling import Batch, Predictor, Transform

_MAX_LOGIT = 20
"""Log-odds are clipped to this, so that no single row dominates a model's loss."""
_MIN_WEIGHT = 0.03
"""A model with less weight changes no decision, but would still be evaluated on every row."""
_MAX_ITERATIONS = 30
"""Models that separate the classes perfectly need this many to reach `_MAX_LOGIT`."""
LOGIT_GRID = np.linspace(-_MAX_LOGIT, _MAX_LOGIT, 1601)
"""Bin centers 0.025 apart. Rounding to them changes a probability by under 1%."""
_KNOTS = np.array([-12, -9, -7, -5, -3.5, -2, -1, 0, 1, 2, 3.5, 6, 9])[:, None]
"""Of the calibration spline: densest near the usual decision thresholds."""


class BaseModel(Protocol):
    """A fitted input of the stack."""

    def predict_logits(self, columns: Columns) -> np.ndarray:
        """Return uncalibrated log-odds for new rows: shape (outputs, rows)."""


@dataclass(frozen=True)
class OutOfFoldLogits:
    """A base model's cross-validated log-odds, with the inputs of its learning curve."""

    logits: np.ndarray
    """Shape (outputs, rows)."""
    predict_from_subsample: Callable[[np.ndarray], Iterator[np.ndarray]]
    """Yields `logits` at the given rows after training on 25% of the data, for several subsamples.

    A value is NaN at a row within the gap of the subsample.
    """
    model: BaseModel | None = None
    """None for a warm start, which cannot predict new rows."""
    noise_variance: float = 0.0
    """The estimation variance of the log-odds, where it is measured."""
    min_loss_ratio: float = 1.0
    """A known lower bound on `LearningCurve.loss_ratio`."""

    @classmethod
    def from_warm_start(cls, logits: np.ndarray, noise: float, ratio: float) -> "OutOfFoldLogits":
        """Return log-odds fitted for another task, with that task's noise and loss ratio."""
        return cls(logits, lambda rows: repeat(logits[:, rows]), None, noise, ratio)


@dataclass(frozen=True)
class FittedPipeline:
    """A feature transform, or None for the identity, and the model fitted to its output."""

    transform: Transform | None
    model: Predictor

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.model(self.transform(x) if self.transform else x).clip(-_MAX_LOGIT, _MAX_LOGIT)


@dataclass(frozen=True)
class StackedEnsemble:
    """A weighted sum of the log-odds of `members`."""

    members: list[FittedPipeline]
    intercept: float
    weights: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        total = np.full(x.shape[1], self.intercept, np.float32)
        for member, weight in zip(self.members, self.weights.tolist(), strict=True):
            if weight > 0:
                total += weight * member(x)
        return total


def fit_stacking_weights(logits: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]:
    """Return an intercept and a weight for each model, given `logits` of shape (models, rows).

    The weights are non-negative, since negative ones would overfit noise (Breiman, 1996).
    """
    design = np.vstack([np.ones(len(batch)), logits])
    start = np.append(0, np.full(len(logits), 0.5 / len(logits)))
    solver = NewtonSolver(design, batch.event, start, batch.offset)
    for iteration in range(_MAX_ITERATIONS):
        weights, hessian = solver.coefficients, solver.hessian + 1e-3 * np.eye(len(design))
        solution = _solve_non_negative(hessian, hessian @ weights + solver.gradient)
        if solver.take_step(solution - weights) < 0.01 and iteration:
            break
    return float(solver.coefficients[0]), solver.coefficients[1:]


def _solve_non_negative(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Solve repeatedly, dropping the lowest weight until all reach `_MIN_WEIGHT`."""
    active = np.arange(len(target))
    while True:
        solution = np.linalg.solve(matrix[np.ix_(active, active)], target[active])
        if (solution[1:] >= _MIN_WEIGHT).all():
            return np.bincount(active, solution, len(target))
        active = np.delete(active, 1 + solution[1:].argmin())


def quantize_logits(logits: np.ndarray) -> np.ndarray:
    """Return the index of the nearest value in `LOGIT_GRID`."""
    shifted = logits.clip(-_MAX_LOGIT, _MAX_LOGIT) + _MAX_LOGIT
    return np.rint(shifted / float(LOGIT_GRID[1] - LOGIT_GRID[0])).astype(np.int16)


def fit_calibrator(bins: np.ndarray, data: TrainingData) -> np.ndarray:
    """Return the calibrated log-odds at each value of `LOGIT_GRID`, from a penalized spline.

    `bins` holds the quantized out-of-fold log-odds of the rows of `data`.
    """
    grid, event = LOGIT_GRID, data.event
    totals = np.bincount(bins, data.weight, len(grid))
    events = np.bincount(bins[event], data.weight[event], len(grid))
    # The effective sample size is the number of rows, not the number of pairs that they represent.
    used, mean_weight = totals > 0, events.sum() / np.count_nonzero(event)
    terms = np.vstack([grid, np.where(_KNOTS < 0, _KNOTS - grid, grid - _KNOTS).clip(0)])
    groups = np.append(0, np.ones(len(_KNOTS), int))
    frequency, weight = events[used] / totals[used], totals[used] / mean_weight
    intercept, slopes = fit_logistic(terms[:, used], groups, frequency, grid[used], weight)
    logits = grid + intercept + slopes @ terms
    # If a test fold has many events, its training folds have few: noise is anticorrelated.
    if (totals * (grid - totals @ grid / totals.sum())) @ logits < 0:
        logits = np.full_like(grid, logit(events.sum() / totals.sum()))
    return logits.astype(np.float32)
