"""The challenger's predictions for scored pairs that may differ from its training pairs."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.features import Feature
from fanobound.alignment.pairs import Pairs
from fanobound.estimators import Challenger
from fanobound.estimators.predictions import CrossValPredictions, subset_predictions
from fanobound.limits.recalibration import compute_held_out_log_loss, recalibrate_fit

_MIN_EPISODE_COUNT = 20
_MAX_SCORED_FRACTION = 0.9
"""Where more of the training pairs are scored, a second fit would repeat the first."""
_REFIT_LOSS_RATIO = 0.96
"""A refit must bring the log loss below this fraction, since two fits differ by chance."""


def calibrate_subset(
    lead_predictions: list[CrossValPredictions], evaluation: EvaluationSet
) -> list[CrossValPredictions]:
    """Return each lead's fit on the pairs of `evaluation`, recalibrated if they are a subset."""
    return [
        predictions
        if len(predictions.sample.rows) in (0, len(whole.sample.rows))
        else recalibrate_fit(predictions, len(subset.onset_rows))
        for predictions, whole, subset in zip(
            subset_predictions(lead_predictions, evaluation),
            lead_predictions,
            evaluation.subsets,
            strict=True,
        )
    ]


def adapt_to_scored_pairs(
    predictions: CrossValPredictions, pairs: Pairs, challenger: Challenger, features: list[Feature]
) -> CrossValPredictions:
    """Return `predictions`, or a fit to the scored pairs alone if it beats recalibration.

    Recalibration cannot follow a change in which features matter. The second fit has the
    held-out logits of the first as a feature, so it keeps what the other pairs showed.
    """
    scored_fraction = len(pairs.scored) / max(len(pairs.train), 1)
    if scored_fraction > _MAX_SCORED_FRACTION or len(pairs.scored.onset_rows) < _MIN_EPISODE_COUNT:
        return predictions
    (recalibrated,) = calibrate_subset([predictions], EvaluationSet.from_pairs([pairs]))
    # A sample of a huge table has logits for few rows, and mostly for events.
    if predictions.sample.weight.max() == 1:
        logits = np.full(len(pairs.timeline), np.nan, np.float32)
        logits[predictions.sample.rows] = logit(predictions.held_out.by_row).clip(-15, 15)
        features = [*features, Feature("logits", logits)]
    scored_pairs = replace(
        pairs,
        train_requirements=pairs.train_requirements | pairs.score_requirements,
        score_requirements={},
    )
    refit = challenger.cross_validate(scored_pairs, features)
    losses = compute_held_out_log_loss(refit), compute_held_out_log_loss(recalibrated)
    return refit if losses[0] < _REFIT_LOSS_RATIO * losses[1] else predictions
