"""Recalibration of the challenger's probabilities on the pairs that are scored.

The challenger is calibrated on all its training pairs. A period or a group may differ from those,
and a limit computed from probabilities that are miscalibrated there can take any value.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from fanobound.estimators.classifier.logistic import compute_log_loss, fit_ridge
from fanobound.estimators.predictions import CrossValPredictions, StateProbabilities

_MAX_LOGIT = 15
_BIN_WIDTH = 0.2
_BIN_LOGITS = np.arange(-_MAX_LOGIT, _MAX_LOGIT + _BIN_WIDTH / 2, _BIN_WIDTH)
_FOLD_COUNT = 10
_PRIOR_SCALES = np.array([10.0, 3.0, 0.5, 0.5])
"""Prior standard deviations of the intercept, the slope, and the added slopes of the two tails."""
_TAIL_START = 1.5
"""The distance from the mean logit at which the tails begin."""
_NULL_DEVIANCE = 4.0
"""The fall in deviance that four coefficients give by chance."""


def recalibrate_fit(predictions: CrossValPredictions, episode_count: int) -> CrossValPredictions:
    """Return `predictions` recalibrated on its own sample.

    The probabilities behind the limits use the whole sample. The held-out ones are cross-fitted
    by blocks of time, so the challenger's error stays out of sample. Evidence is counted in
    episodes, of which the sample has `episode_count`, since the events of one episode are
    correlated.
    """
    sample = predictions.sample
    event_weight = sample.weight[sample.event].sum()
    weight = sample.weight * (min(episode_count / event_weight, 1) if event_weight else 1)
    fold = sample.block.astype(np.intp) * _FOLD_COUNT // sample.block_count

    def count_outcomes(probabilities: StateProbabilities) -> np.ndarray:
        bins = np.rint((_to_logits(probabilities) + _MAX_LOGIT) / _BIN_WIDTH).astype(np.intp)
        cells = (fold * len(_BIN_LOGITS) + bins[probabilities.state]) * 2 + sample.event
        counts = np.bincount(cells, weight, _FOLD_COUNT * len(_BIN_LOGITS) * 2)
        return counts.reshape(_FOLD_COUNT, -1, 2)

    def correct_probabilities(
        probabilities: StateProbabilities, correction: np.ndarray
    ) -> np.ndarray:
        logits = _to_logits(probabilities)
        return expit(logits + np.interp(logits, _BIN_LOGITS, correction))

    counts = count_outcomes(predictions.held_out)
    correction = _fit_correction(counts.sum(axis=0))
    if not correction.any():
        return predictions
    by_fold = [
        correct_probabilities(
            predictions.held_out, _fit_correction(counts.sum(axis=0) - fold_counts)
        )
        for fold_counts in counts
    ]
    held_out = StateProbabilities(
        np.concatenate(by_fold), fold * len(by_fold[0]) + predictions.held_out.state
    )
    if predictions.fitted is not predictions.held_out:
        correction = _fit_correction(count_outcomes(predictions.fitted).sum(axis=0))
    fitted = StateProbabilities(
        correct_probabilities(predictions.fitted, correction), predictions.fitted.state
    )
    return replace(predictions, fitted=fitted, held_out=held_out)


def compute_held_out_log_loss(predictions: CrossValPredictions) -> float:
    """Return the mean log loss of the held-out probabilities, in nats."""
    losses = compute_log_loss(
        _to_logits(predictions.held_out)[predictions.held_out.state], predictions.sample.event
    )
    return float(np.average(losses, weights=predictions.sample.weight))


def _to_logits(probabilities: StateProbabilities) -> np.ndarray:
    return logit(probabilities.by_state).clip(-_MAX_LOGIT, _MAX_LOGIT)


def _fit_correction(counts: np.ndarray) -> np.ndarray:
    """Return what to add to each of `_BIN_LOGITS`.

    `counts` has shape (bins, outcome). The correction is piecewise linear, and is shrunk to zero
    by the positive-part James–Stein rule where it gains no more than chance would.
    """
    totals = counts.sum(axis=1)
    if not (is_filled := totals > 1e-9).any():
        return np.zeros(len(totals))
    frequency, weight = counts[is_filled, 1] / totals[is_filled], totals[is_filled]
    logits = _BIN_LOGITS[is_filled]
    information = weight * expit(logits) * expit(-logits)
    centre = np.average(logits, weights=information)
    centred = _BIN_LOGITS - centre
    tails = np.minimum(centred + _TAIL_START, 0), np.maximum(centred - _TAIL_START, 0)
    terms = np.stack([np.ones_like(centred), centred, *tails]) * _PRIOR_SCALES[:, None]
    identity = np.array([centre, 1, 0, 0]) / _PRIOR_SCALES
    coefficients = fit_ridge(terms[:, is_filled], frequency, weight, 1.0, identity)
    correction = coefficients @ terms - _BIN_LOGITS
    losses = [weight @ compute_log_loss(logits + x, frequency) for x in (0, correction[is_filled])]
    deviance = float(2 * (losses[0] - losses[1]))
    return correction * (1 - _NULL_DEVIANCE / max(deviance, _NULL_DEVIANCE))
