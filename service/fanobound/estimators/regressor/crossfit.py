"""Fits one regression for each fold, so that every row has an out-of-fold model."""

from dataclasses import dataclass, replace

import numpy as np

from fanobound.estimators.regressor.regression import (
    NetworkConfig,
    Regression,
    RegressionData,
    fit_regression,
)
from fanobound.runtime.threads import map_in_threads
from fanobound.schema import ProgressCallback
from fanobound.splitters import Folds, PurgedKFold

_SEGMENT_COUNT = 80
"""A fold's training rows are cut into this many time segments, so subsets cover all seasons."""
_MAX_VALIDATION_ROWS = 4096
"""Enough to detect a change of 1% in the error."""


@dataclass(frozen=True)
class FoldRegressions:
    """The regressions of each fold."""

    folds: Folds
    models: tuple[Regression, ...]
    subsample_models: tuple[Regression, ...]
    """Trained on 25% of the rows for 25% of the steps, for the learning curve."""
    validation_sets: tuple[RegressionData, ...]


@dataclass(frozen=True)
class CrossValidationData:
    """Regression data with the time slice of each row and the folds."""

    data: RegressionData
    time: np.ndarray
    folds: Folds
    seed: int

    def split(self, fold: int, *, subsample: bool = False) -> tuple[RegressionData, RegressionData]:
        """Split the training rows of `fold` into a training set and an early-stopping set."""
        rows = np.flatnonzero(self.folds.is_train[fold][self.time])
        segment = time = self.time[rows]
        if len(rows):
            segment = PurgedKFold(0, _SEGMENT_COUNT).split(np.bincount(time)).test_fold[time]
        is_validation = segment % 8 == 3
        train = self.data.take_rows(rows[segment % 4 == 1 if subsample else ~is_validation])
        return train, self.data.take_rows(rows[is_validation]).subsample_rows(_MAX_VALIDATION_ROWS)

    def fit_pilot(self, config: NetworkConfig) -> tuple[Regression, RegressionData]:
        """Return the regression of the first fold alone, with its validation set."""
        (train, validation), rng = self.split(0), np.random.default_rng(self.seed)
        return fit_regression(train, validation, config, rng), validation

    def fit_folds(self, config: NetworkConfig, progress: ProgressCallback) -> FoldRegressions:
        """Return the regressions of all folds."""
        count = len(self.folds)
        completed = np.zeros((2, count))
        # A network needs 100 steps to start learning, whatever the number of rows.
        shorter = replace(config, steps=min(config.steps, max(config.steps // 4, 100)))

        def fit_job(job: tuple[int, int]) -> tuple[Regression, RegressionData]:
            def report_progress(fraction: float) -> None:
                completed[job] = fraction
                progress(float(np.average(completed.mean(axis=1), weights=[4, 1])))

            (subsample, fold), rng = job, np.random.default_rng([self.seed, *job])
            train, validation = self.split(fold, subsample=bool(subsample))
            job_config = shorter if subsample else config
            return fit_regression(train, validation, job_config, rng, report_progress), validation

        models, validation_sets = zip(*map_in_threads(fit_job, np.ndindex(2, count)), strict=True)
        return FoldRegressions(self.folds, models[:count], models[count:], validation_sets[:count])


def convert_to_logits(z: np.ndarray) -> np.ndarray:
    """Return the log-odds of exceeding a threshold that lies `z` scales below the mean.

    A slope of 1.7 matches the normal distribution. The tails are heavier, as in real data.
    """
    return 6 * np.arcsinh(1.7 / 6 * z)
