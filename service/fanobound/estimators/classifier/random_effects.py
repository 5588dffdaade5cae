"""High-cardinality categories as random effects, added to another model's log-odds."""

from dataclasses import dataclass

import numpy as np

from fanobound.estimators.base import Columns
from fanobound.estimators.classifier.logistic import sigmoid
from fanobound.estimators.classifier.sampling import Batch
from fanobound.estimators.classifier.screening import compute_random_slope_z_scores

_SWEEP_COUNT = 25
"""A sweep changes an effect by at most 1, so this reaches any log-odds and converges."""
_MAX_RANDOM_SLOPES = 3
"""Each adds a coefficient per level, and a few thousand rows cannot support more."""
_MIN_Z_SCORE = 4.0
"""Among 100 features, noise exceeds this once in 300 fits."""


@dataclass(frozen=True)
class RandomEffects:
    """A random intercept for each category, then random slopes for a few features."""

    coefficients: np.ndarray
    """The intercept, and the slope on the input log-odds."""
    category_indices: list[int]
    """The grouping category of each effect."""
    effects: list[np.ndarray]
    """Indexed by level. The last entry is 0, and applies to any higher level."""
    slope_features: np.ndarray
    feature_means: np.ndarray
    noise_variance: float
    """The variance that estimation error in `effects` adds to the log-odds."""

    def adjust_logits(self, logits: np.ndarray, categories: Columns, x: np.ndarray) -> np.ndarray:
        factors = [*[1.0] * len(categories), *(x[self.slope_features] - self.feature_means)]
        terms = zip(self.effects, self.category_indices, factors, strict=True)
        shift = sum(effect.take(categories[i], mode="clip") * z for effect, i, z in terms)
        return self.coefficients[0] + self.coefficients[1] * logits + shift


def fit_random_effects(batch: Batch, logits: np.ndarray, categories: Columns) -> RandomEffects:
    """Return effects that are shrunk by empirical Bayes, fitted by blockwise Newton steps.

    `logits` and `categories` have one entry for each row of `batch`.
    """
    z_scores = np.array([compute_random_slope_z_scores(batch, logits, c) for c in categories])
    best = np.argsort(-z_scores, axis=None, kind="stable")[:_MAX_RANDOM_SLOPES]
    groups, features = np.divmod(best[z_scores.flat[best] > _MIN_Z_SCORE], len(batch.x))
    means = batch.x[features].mean(axis=1, keepdims=True)
    indices = [*range(len(categories)), *groups.tolist()]
    factors = [*[1.0] * len(categories), *(batch.x[features] - means)]
    effects = [np.zeros(categories[index].max() + 2) for index in indices]
    penalties, effective_dof = np.ones(len(effects)), np.zeros(len(effects))
    design, coefficients = np.stack([np.ones(len(batch)), logits]), np.array([0.0, 1.0])
    total = batch.offset + coefficients @ design
    for _ in range(_SWEEP_COUNT):
        for term, (effect, x) in enumerate(zip(effects, factors, strict=True)):
            p, level, penalty = sigmoid(total), categories[indices[term]], penalties[term]
            hessian = np.bincount(level, p * (1 - p) * x**2, len(effect))
            gradient = np.bincount(level, (batch.event - p) * x, len(effect))
            step = np.clip((gradient - penalty * effect) / (hessian + penalty), -1, 1)
            effect += step
            total += step[level] * x
            effective_dof[term] = (hessian / (hessian + penalty)).sum()
            penalties[term] = np.clip(effective_dof[term] / (effect @ effect + 1e-9), 0.02, 1e6)
        p = sigmoid(total)
        hessian = (design * p * (1 - p)) @ design.T + np.eye(2)
        step = np.linalg.solve(hessian, design @ (batch.event - p))
        step /= max(1, 2 * np.abs(step).max())
        coefficients += step
        total += step @ design
    noise_variance = effective_dof.sum() / (p @ (1 - p) + 1)
    return RandomEffects(coefficients, indices, effects, features, means, noise_variance)
