"""A challenger's cross-validated predictions: the event probability in each discrete state."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.estimators.classifier.classifier import Stage
from fanobound.estimators.classifier.learning_curve import FLAT_CURVE, LearningCurve
from fanobound.estimators.sample import Sample
from fanobound.spec.limits import EstimatorName


@dataclass(frozen=True)
class StateProbabilities:
    """A probability for each state (a histogram cell or a log-odds bin), and each row's state."""

    by_state: np.ndarray
    state: np.ndarray
    """The state of each row of the sample."""

    @property
    def by_row(self) -> np.ndarray:
        return self.by_state.take(self.state)


@dataclass(frozen=True)
class CrossValPredictions:
    """The predictions for one event and lead. It holds no fitted model."""

    estimator: EstimatorName
    sample: Sample
    fitted: StateProbabilities
    """The probabilities from which the limits are computed."""
    pair_counts: np.ndarray
    """The number of pairs in each state of `fitted`."""
    held_out: StateProbabilities
    """The out-of-fold probabilities, which are the challenger's forecasts."""
    noise_variance: float = 0.0
    """The variance of the true log-odds around the fitted ones."""
    curve: LearningCurve = FLAT_CURVE
    stage: Stage = "labels"
    """The last stage that added a model to the stack."""


def subset_predictions(
    lead_predictions: list[CrossValPredictions], evaluation: EvaluationSet
) -> list[CrossValPredictions]:
    """Return each lead's predictions, restricted to the pairs of `evaluation` and in its blocks."""
    if lead_predictions[0].sample.time_blocks is evaluation.blocks:
        return lead_predictions
    restricted = []
    for predictions, subset in zip(lead_predictions, evaluation.subsets, strict=True):
        index = subset.find_indices_in(predictions.sample.rows)
        rows, event = predictions.sample.rows[index], predictions.sample.event[index]
        block, weight = evaluation.get_block_indices(rows), predictions.sample.weight[index]
        if len(index) < len(subset):
            # Reweight, so that the sample matches each block's event and non-event counts.
            cell = 2 * block + event
            weight = weight * (
                evaluation.count_outcomes(subset).take(cell) / np.bincount(cell, weight)[cell]
            )
        sample = Sample(
            rows, event, predictions.sample.time[index], block, evaluation.blocks, weight
        )
        fitted = replace(predictions.fitted, state=predictions.fitted.state[index])
        held_out = replace(predictions.held_out, state=predictions.held_out.state[index])
        held_out = fitted if predictions.held_out is predictions.fitted else held_out
        pairs = np.bincount(fitted.state, weight, len(fitted.by_state))
        predictions = replace(
            predictions, sample=sample, fitted=fitted, pair_counts=pairs, held_out=held_out
        )
        restricted.append(predictions)
    return restricted


def concatenate_predictions(lead_predictions: list[CrossValPredictions]) -> CrossValPredictions:
    """Return the concatenated predictions of several leads, with the steepest learning curve."""
    if len(lead_predictions) == 1:
        return lead_predictions[0]

    def concatenate_parts(parts: list[StateProbabilities]) -> StateProbabilities:
        offsets = np.cumsum([0, *(len(part.by_state) for part in parts)])
        states = [part.state + offset for part, offset in zip(parts, offsets, strict=False)]
        return StateProbabilities(
            np.concatenate([p.by_state for p in parts]), np.concatenate(states)
        )

    by_row: dict[str, Any] = {
        name: np.concatenate(
            [getattr(predictions.sample, name) for predictions in lead_predictions]
        )
        for name in ("rows", "event", "time", "block", "weight")
    }
    return replace(
        max(lead_predictions, key=lambda predictions: predictions.curve.expected_reduction),
        noise_variance=max(predictions.noise_variance for predictions in lead_predictions),
        sample=replace(lead_predictions[0].sample, **by_row),
        fitted=concatenate_parts([predictions.fitted for predictions in lead_predictions]),
        pair_counts=np.concatenate([predictions.pair_counts for predictions in lead_predictions]),
        held_out=concatenate_parts([predictions.held_out for predictions in lead_predictions]),
    )
