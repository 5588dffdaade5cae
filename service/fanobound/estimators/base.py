"""The estimator interface, and cross-validation of any estimator with any splitter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from fanobound.predictive import Bernoulli, PredictiveDistribution
from fanobound.runtime.threads import map_in_threads
from fanobound.splitters import FOLD_COUNT, Folds, PurgedKFold, Splitter

Columns = Sequence[np.ndarray]
"""One array per input. Floats are numeric, NaN if missing. Integers are category codes from 0."""


@dataclass(frozen=True)
class TrainingData:
    """Inputs, binary outcomes, sample weights and time index, each with one entry per row."""

    columns: Columns
    event: np.ndarray
    weight: np.ndarray
    """The number of pairs that each row represents."""
    time: np.ndarray
    """The time slice of each row."""
    gap: int = 0
    """The gap, in slices, for cross-validation within these rows."""

    @cached_property
    def base_rate(self) -> float:
        return float(self.weight[self.event].sum() / self.weight.sum())

    def take_rows(self, rows: np.ndarray) -> "TrainingData":
        columns = [column[rows] for column in self.columns]
        return TrainingData(columns, self.event[rows], self.weight[rows], self.time[rows], self.gap)

    def count_by_slice(self) -> np.ndarray:
        """Return the row counts and the event counts: shape (2, slices)."""
        row_counts = np.bincount(self.time)
        return np.stack([row_counts, np.bincount(self.time[self.event], minlength=len(row_counts))])

    def split(self, fold_count: int = FOLD_COUNT) -> Folds:
        """Return purged folds of these rows."""
        return PurgedKFold(self.gap, fold_count).split(*self.count_by_slice())


class FittedModel(Protocol):
    """The result of `Estimator.fit`: nested dataclasses of arrays and scalars, with no closures."""

    def predict_distribution(self, columns: Columns) -> PredictiveDistribution:
        """Return the distribution of the outcome for each row of `columns`."""


class Estimator(Protocol):
    """Holds hyperparameters only, so that one instance can fit many folds concurrently."""

    def fit(self, data: TrainingData) -> FittedModel:
        """Return a model fitted to `data`, which is not modified."""


def cross_val_predict(estimator: Estimator, data: TrainingData, splitter: Splitter) -> Bernoulli:
    """Return each row's prediction by a model that was fitted to its fold's training rows.

    The probability is NaN for a row that no fold tests, or whose fold has no training rows.
    """
    probability = np.full(len(data.event), np.nan)

    def predict_fold(indices: tuple[np.ndarray, np.ndarray]) -> None:
        train, test = indices
        if len(train) and len(test):
            model = estimator.fit(data.take_rows(train))
            probability[test] = model.predict_distribution([c[test] for c in data.columns]).mean()

    map_in_threads(predict_fold, splitter.split(*data.count_by_slice()).iter_indices(data.time))
    return Bernoulli(probability)


def predict_by_fold(
    test_fold: np.ndarray,
    predict: Callable[[int, np.ndarray], np.ndarray],
    shape: tuple[int, ...] = (),
    chunk_size: int = 8192,
) -> np.ndarray:
    """Return `predict(fold, rows)` for all rows, from fold models that are already fitted.

    `test_fold` is the fold of each row, and the result has shape (*shape, rows). Chunks run on
    threads; the features of `chunk_size` rows should fit in the CPU cache.
    """
    predictions = np.empty((*shape, len(test_fold)), np.float32)
    chunks = []
    for fold in np.flatnonzero(np.bincount(test_fold)).tolist():
        rows = np.flatnonzero(test_fold == fold)
        chunks += [(fold, rows[i : i + chunk_size]) for i in range(0, len(rows), chunk_size)]

    def predict_chunk(chunk: tuple[int, np.ndarray]) -> None:
        predictions[..., chunk[1]] = predict(*chunk)

    map_in_threads(predict_chunk, chunks)
    return predictions
