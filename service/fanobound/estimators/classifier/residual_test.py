"""Tests the predictions of a similar task against this task's labels, and corrects them."""

import numpy as np

from fanobound.estimators.base import TrainingData, predict_by_fold
from fanobound.estimators.classifier.features import fit_encoder
from fanobound.estimators.classifier.regressions import fit_polynomial
from fanobound.estimators.classifier.sampling import Batch, Predictor, Subsample
from fanobound.estimators.classifier.screening import compute_z_scores
from fanobound.runtime.threads import map_in_threads

_MIN_Z_SCORE = 4.0
"""A pattern with a lower z-score costs under 0.5% of the sampled rows' log loss."""
_MAX_FEATURES = 4
"""If a correction needs more, a full fit is better."""


class ResidualTest:
    """Score tests of the residuals of `logits`, one per row of `data`, on the rows of `sample`."""

    def __init__(self, data: TrainingData, sample: Subsample, logits: np.ndarray) -> None:
        self._data, self._rows, self._logits = data, sample.rows, logits
        self._encoder = fit_encoder(data.columns, sample.rows)
        self._batch = sample.to_batch(self._encoder.transform(data.columns, sample.rows), data)

    def is_significant(self) -> bool:
        batch, logits = self._batch, self._logits[self._rows]
        return bool(len(batch.x) and compute_z_scores(batch, logits).max() > _MIN_Z_SCORE)

    def correct_logits(self) -> np.ndarray:
        """Return the log-odds plus an out-of-fold polynomial in them and the missed features."""
        data, folds = self._data, self._data.split()

        def build_inputs(x: np.ndarray, rows: np.ndarray, selected: np.ndarray) -> np.ndarray:
            return np.vstack([np.tanh(self._logits[rows] / 4), x[selected]])

        def fit_fold(is_train: np.ndarray) -> tuple[np.ndarray, Predictor]:
            batch, rows = self._batch.filter_rows(is_train), self._rows[is_train]
            z_scores = compute_z_scores(batch, self._logits[rows])
            selected = np.argsort(-z_scores, kind="stable")[:_MAX_FEATURES]
            x, offset = build_inputs(batch.x, rows, selected), batch.offset + self._logits[rows]
            return selected, fit_polynomial(Batch(x, batch.event, offset))

        def predict_fold(fold: int, rows: np.ndarray) -> np.ndarray:
            selected, model = models[fold]
            return model(build_inputs(self._encoder.transform(data.columns, rows), rows, selected))

        is_train = folds.is_train[:, data.time[self._rows]]
        if not is_train.any(axis=1).all():
            return self._logits
        models = map_in_threads(fit_fold, is_train)
        return self._logits + predict_by_fold(folds.test_fold[data.time], predict_fold)
