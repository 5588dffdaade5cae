"""A model's alerts, corrected by a logistic regression that also sees the challenger's logits.

A challenger with few events to learn from may be no better than a poor model, yet identify which
of its alerts to drop. Expected losses have far less variance than realized ones, once the
probabilities have also seen the model's alerts.
"""

import numpy as np
from scipy.special import expit, logit

from fanobound.estimators.classifier.logistic import fit_ridge
from fanobound.scoring.scorer import ForecastsByLead, Scorer

_LOGITS = np.linspace(-12, 12, 121)
_FOLD_COUNT = 10
"""Three coefficients cost little to fit again, so each fold may train on nearly all the blocks."""
_RIDGE = 0.01


def estimate_correction_gain(forecasts: ForecastsByLead, scorer: Scorer) -> float:
    """Return the held-out gain in trivial errors, or 0 if the expected gain is not significant."""
    bootstrap, costs = scorer.bootstrap, scorer.costs
    counts, design = _count_cells(forecasts, scorer)
    pairs, events, alert = counts.sum(axis=2), counts[..., 1], design[2] == 1

    def fit_blocks(blocks: np.ndarray) -> np.ndarray:
        rows, start = pairs[blocks].sum(axis=0), np.array([0, 1.0, 0])
        frequency = events[blocks].sum(axis=0) / np.maximum(rows, 1e-9)
        return expit(fit_ridge(design, frequency, rows, _RIDGE, start) @ design)

    fold = np.arange(len(counts)) * _FOLD_COUNT // len(counts)
    held_out = {index: fit_blocks(fold != index) for index in np.unique(fold)}
    # 1 where an alert is dropped, and -1 where one is added.
    change = alert * 1.0 - (np.array([held_out[index] for index in fold]) > costs.alert_above)
    realized = np.sum(change * (costs.false_alarm * (pairs - events) - costs.miss * events))

    p, cost_sum = fit_blocks(fold >= 0), costs.miss + costs.false_alarm
    expected = (change * pairs) @ (costs.false_alarm - cost_sum * p)
    # The coefficients are uncertain too, so each block gets its influence on them.
    hessian = (design * (pairs.sum(axis=0) * p * (1 - p))) @ design.T + _RIDGE * np.eye(3)
    gradient = design @ (-cost_sum * p * (1 - p) * (change * pairs).sum(axis=0))
    influence = (events - pairs * p) @ (np.linalg.solve(hessian, gradient) @ design)
    is_significant = (bootstrap.estimate_difference(expected + influence).low or 0) > 0
    return float(realized / bootstrap.trivial_losses.sum()) if is_significant else 0.0


def _count_cells(forecasts: ForecastsByLead, scorer: Scorer) -> tuple[np.ndarray, np.ndarray]:
    """Return counts of shape (blocks, cells, 2), and each cell's intercept, logit and alert."""
    sample, held_out = scorer.predictions.sample, scorer.predictions.held_out
    edges = (_LOGITS[1:] + _LOGITS[:-1]) / 2
    step = np.searchsorted(edges, logit(held_out.by_state)).take(held_out.state)
    alerts = (
        f.alert[predictions.sample.rows]
        for f, predictions in zip(forecasts, scorer.lead_predictions, strict=True)
    )
    shape = (sample.block_count, len(_LOGITS), 2, 2)
    cell = np.ravel_multi_index(
        (sample.block, step, np.concatenate(list(alerts)), sample.event), shape
    )
    counts = np.bincount(cell, sample.weight, np.prod(shape)).reshape(sample.block_count, -1, 2)
    used = np.flatnonzero(counts.any(axis=(0, 2)))
    return counts[:, used], np.stack([np.ones(len(used)), _LOGITS[used // 2], used % 2])
