"""Compares other sets of variables with the challenger, on the same pairs and blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from fanobound.alignment.audit_data import AuditData
from fanobound.alignment.features import Feature
from fanobound.estimators.classifier.logistic import compute_log_loss
from fanobound.estimators.predictions import CrossValPredictions, subset_predictions
from fanobound.estimators.sequence.forecaster import SequenceForecaster
from fanobound.estimators.stacked_challenger import StackedChallenger
from fanobound.estimators.task import compute_training_gap
from fanobound.scoring.scorer import Scorer
from fanobound.spec.request import AuditSpec
from fanobound.splitters import PurgedKFold

_MAX_TEST_ROWS = 100_000
_TRAIN_ROW_RANGE = (4000, 16_000)
_MAX_LOGIT = 14.0
"""Log-odds are clipped to this, so that no single row decides a comparison."""


@dataclass(frozen=True)
class Gain:
    """The reduction in two losses relative to the challenger, in each block."""

    error: np.ndarray
    log_loss: np.ndarray

    def __sub__(self, other: "Gain") -> "Gain":
        return Gain(self.error - other.error, self.log_loss - other.log_loss)


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """Weighted pairs in time order."""

    issue: np.ndarray
    """The timeline rows at which the observables are read."""
    event: np.ndarray
    weight: np.ndarray
    time: np.ndarray
    block: np.ndarray
    fold: np.ndarray
    logits: np.ndarray
    """The challenger's, out of fold."""

    def __len__(self) -> int:
        return len(self.issue)

    @cached_property
    def block_starts(self) -> np.ndarray:
        return np.append(0, np.flatnonzero(self.block[1:] != self.block[:-1]) + 1)


class FeatureAblation:
    """The rows, folds and challenger losses that all feature ablations of one task share."""

    def __init__(
        self, scorer: Scorer, fit: CrossValPredictions, data: AuditData, spec: AuditSpec
    ) -> None:
        """`fit` has the predictions for all training pairs."""
        self._pool, (self.pairs,) = scorer.evaluation_set, scorer.evaluation_set.lead_pairs
        self.spec, self.scale, self._data, inputs = spec, scorer.bootstrap, data, data.features
        self._forecast_features = inputs.get_forecast_features(self.pairs)
        self.observables = inputs.get_observables(self.pairs.target, self.pairs.lead)
        self._rng = np.random.default_rng(spec.seed)
        self._losses: dict[WeightedRows, np.ndarray] = {}
        self.refit_count = 0
        """Each refit costs about one audit."""
        if spec.estimator == "histogram":
            # Otherwise the classifier's advantage over coarse cells is credited to a new column.
            fit = self._fit_challenger(self.observables)
        gap = compute_training_gap(self.pairs, self.observables)
        self._folds = PurgedKFold(gap).split(*self.pairs.scored.slice_counts)
        self._all_rows = self._sample_test_rows(fit)
        is_large = len(self._all_rows) > _MAX_TEST_ROWS
        self.test = self._sample_test_rows(fit, _MAX_TEST_ROWS) if is_large else self._all_rows
        """The rows on which a regression is evaluated."""
        self.train = self._sample_rows(fit, np.clip(len(fit.sample.rows) // 12, *_TRAIN_ROW_RANGE))
        """The rows to which a regression is fitted."""
        self.block_errors = self._get_challenger_losses(self._all_rows)[0]
        # Rows before or after the scored period belong to no test fold.
        time, (first, last) = self.train.time, self.test.time[[0, -1]].tolist()
        self.is_train = self._folds.is_train[:, time] | (time < first - gap) | (time > last + gap)

    def refit_challenger(self, variables: Sequence[Feature]) -> Gain:
        """Return the gain of a challenger that has `variables` instead of the observables."""
        self.refit_count += 1
        rows = self._sample_test_rows(self._fit_challenger(variables))
        before = self._get_challenger_losses(self._all_rows)
        return Gain(*(before - self._sum_losses(rows.logits, rows)))

    def _fit_challenger(self, variables: Sequence[Feature]) -> CrossValPredictions:
        pairs, target = self.pairs, self.pairs.target
        forecaster = SequenceForecaster(self._data, self.spec, target, None, variables, [pairs])
        challenger = StackedChallenger(variables, self.spec.seed, {target: forecaster})
        return challenger.cross_validate(pairs, self._forecast_features)

    def compute_gain(self, logits: np.ndarray, rows: WeightedRows) -> Gain:
        return Gain(*(self._get_challenger_losses(rows) - self._sum_losses(logits, rows)))

    def _sample_test_rows(self, fit: CrossValPredictions, size: float = np.inf) -> WeightedRows:
        return self._sample_rows(subset_predictions([fit], self._pool)[0], size)

    def _sample_rows(self, fit: CrossValPredictions, size: float) -> WeightedRows:
        """Return an importance sample of about `size` rows, favoring large residuals."""
        sample, weight, probability = fit.sample, fit.sample.weight, fit.held_out.by_row
        index = np.arange(len(weight))
        if size < len(weight):
            rate = weight @ sample.event / weight.sum()
            residual = np.abs(sample.event - probability) + np.abs(sample.event - rate) / 2
            inclusion = _compute_inclusion_probabilities(weight * residual, size)
            index = np.flatnonzero(self._rng.random(len(inclusion)) < inclusion)
            weight = weight / inclusion
        index = index[np.argsort(sample.time[index], kind="stable")]
        return WeightedRows(
            issue=self.pairs.issue_lookback.get_source_rows(sample.rows[index]),
            event=sample.event[index],
            weight=weight[index],
            time=sample.time[index],
            block=sample.block[index],
            fold=self._folds.test_fold[sample.time[index]].astype(np.intp),
            logits=logit(probability[index]).clip(-_MAX_LOGIT, _MAX_LOGIT).astype(np.float32),
        )

    def _get_challenger_losses(self, rows: WeightedRows) -> np.ndarray:
        if rows not in self._losses:
            self._losses[rows] = self._sum_losses(rows.logits, rows)
        return self._losses[rows]

    def _sum_losses(self, logits: np.ndarray, rows: WeightedRows) -> np.ndarray:
        """Return the cost-weighted error and the log loss of each block: shape (2, blocks)."""
        alert = np.flatnonzero(logits > -np.log(self.spec.miss_cost))
        errors = self.scale.sum_alert_losses(
            rows.block[alert], rows.event[alert], rows.weight[alert]
        )
        nats = compute_log_loss(np.clip(logits, -_MAX_LOGIT, _MAX_LOGIT), rows.event)
        return np.stack([errors, np.bincount(rows.block, rows.weight * nats, len(errors))])


def _compute_inclusion_probabilities(importance: np.ndarray, size: float) -> np.ndarray:
    """Return probabilities proportional to `importance`, capped at 1, that sum to about `size`."""
    scale = size / importance.sum()
    for _ in range(6):
        scale *= size / np.minimum(scale * importance, 1).sum()
    return np.minimum(scale * importance, 1)
