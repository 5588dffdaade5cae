"""The base model that is fitted to the binary labels, in rounds that resample the hard rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fanobound.estimators.base import Columns, TrainingData, predict_by_fold
from fanobound.estimators.classifier.features import FeatureEncoder, fit_encoder
from fanobound.estimators.classifier.logistic import sigmoid
from fanobound.estimators.classifier.pipelines import Pipeline, build_pipelines
from fanobound.estimators.classifier.random_effects import RandomEffects, fit_random_effects
from fanobound.estimators.classifier.sampling import (
    Batch,
    Subsample,
    apply_temperature,
    draw_subsample,
)
from fanobound.estimators.classifier.stacking import (
    FittedPipeline,
    OutOfFoldLogits,
    StackedEnsemble,
    fit_stacking_weights,
)
from fanobound.runtime.threads import map_in_threads
from fanobound.splitters import FOLD_COUNT, Folds

_SAMPLE_SIZE, _REFERENCE_ROW_COUNT = 4500, 50_000
"""A round's sample size, up to this row count: at a 2.5% base rate, nearly all informative rows.
Above it the sample grows with the square root, so its noise shrinks as the intervals do."""
_MAX_ONE_HOT_LEVELS = 6
"""A category with more levels also gets random effects."""
_SEGMENT_COUNT = 20
"""A learning-curve subsample is four of these time segments, spaced to cover all seasons."""


@dataclass(frozen=True)
class LabelModel:
    """One ensemble for each fold. New rows get the mean of their log-odds."""

    encoder: FeatureEncoder
    ensembles: list[StackedEnsemble]
    category_columns: list[int]
    random_effects: list[RandomEffects]
    """For each fold; empty if there are no `category_columns`."""
    intercept: float
    weights: np.ndarray
    """Of the log-odds without and with the random effects."""

    def predict_logits(self, columns: Columns) -> np.ndarray:
        def predict_mean(_: int, rows: np.ndarray) -> np.ndarray:
            x = self.encoder.transform(columns, rows)
            categories = [columns[index][rows] for index in self.category_columns]
            logits = [ensemble(x) for ensemble in self.ensembles]
            pairs = zip(self.random_effects, logits, strict=False)
            adjusted = [effects.adjust_logits(z, categories, x) for effects, z in pairs] or logits
            return self.intercept + self.weights @ np.mean([logits, adjusted], axis=1)

        return predict_by_fold(np.zeros(len(columns[0]), int), predict_mean, (1,))


def fit_label_model(data: TrainingData, rng: np.random.Generator) -> OutOfFoldLogits | None:
    """Return the fitted model with its out-of-fold log-odds.

    Return None if there are no features, or if a fold has no training rows.
    """
    folds, growth = data.split(), max(1, len(data.event) / _REFERENCE_ROW_COUNT)
    pilot = np.full(len(data.event), data.base_rate, np.float32)
    subsample = draw_subsample(data, pilot, _SAMPLE_SIZE * growth**0.3, rng)
    encoder = fit_encoder(data.columns, subsample.rows)
    if not len(encoder) or not folds.is_train[:, data.time[subsample.rows]].any(axis=1).all():
        return None
    trainer = _Trainer(data, folds, encoder, rng)
    last = trainer.fit_round(subsample, None)
    for _ in range(2):
        pilot = apply_temperature(last.logits)
        subsample = draw_subsample(data, pilot, _SAMPLE_SIZE * growth**0.5, rng)
        previous, last = last, trainer.fit_round(subsample, last)
        # Only a significant loss reduction of 20% changes which rows are hard.
        if last.sum_losses(previous.logits) < 1.2 * last.sum_losses(last.logits) + 50:
            break
    model, logits = trainer.add_random_effects(last)
    shift, noise = logits - last.logits, last.estimate_noise_variance()
    noise += model.weights[1] * sum(e.noise_variance for e in model.random_effects) / len(folds)

    def predict_from_subsample(rows: np.ndarray) -> Iterator[np.ndarray]:
        for index in range(FOLD_COUNT):
            yield (trainer.predict_from_subsample(rows, index) + shift[rows])[None]

    return OutOfFoldLogits(logits[None], predict_from_subsample, model, float(noise))


@dataclass(frozen=True)
class _Round:
    rows: np.ndarray
    batch: Batch
    is_train: np.ndarray
    """Shape (folds, rows of `batch`)."""
    ensembles: list[StackedEnsemble]
    """One for each fold."""
    logits: np.ndarray
    """Out of fold, for all rows of the training data."""

    def sum_losses(self, logits: np.ndarray) -> float:
        return float(self.batch.compute_losses(logits[self.rows]).sum())

    def estimate_noise_variance(self) -> float:
        """Return the variance v of the log-odds, from the generalization gap p(1 − p)·v per row."""
        batch, logits = self.batch, self.logits[self.rows]
        train_losses = [batch.compute_losses(ensemble(batch.x)) for ensemble in self.ensembles]
        gaps, p = batch.compute_losses(logits) - train_losses, sigmoid(batch.offset + logits)
        return float(max(gaps[self.is_train].mean(), 0) / ((p * (1 - p)).mean() + 1e-12))


class _Trainer:
    """The state that all rounds share."""

    def __init__(
        self, data: TrainingData, folds: Folds, encoder: FeatureEncoder, rng: np.random.Generator
    ) -> None:
        self._data, self._folds, self._encoder, self._rng = data, folds, encoder, rng
        self._test_fold = folds.test_fold[data.time]
        self._encode_rows = partial(encoder.transform, data.columns)
        self._batches: list[tuple[np.ndarray, Batch]] = []
        """The time slices and the batch of each round."""
        self._subsample_models: dict[int, StackedEnsemble | None] = {}
        self._segments, self._subsample_rngs = data.split(_SEGMENT_COUNT), rng.spawn(FOLD_COUNT)

    def fit_round(self, subsample: Subsample, last: _Round | None) -> _Round:
        rows, time = subsample.rows, self._data.time[subsample.rows]
        batch = subsample.to_batch(self._encode_rows(rows), self._data)
        is_train = self._folds.is_train[:, time]
        if last and not is_train.any(axis=1).all():
            return last
        self._batches.append((time, batch))
        train = [batch.filter_rows(mask) for mask in is_train]
        folds, rngs = range(len(train)), self._rng.spawn(len(train))
        previous = [last.ensembles[k] if last else None for k in folds]
        pipelines = map_in_threads(lambda k: build_pipelines(train[k], previous[k], rngs[k]), folds)
        jobs = np.ndindex(len(pipelines[0]), len(folds))
        fitted = map_in_threads(lambda job: pipelines[job[1]][job[0]].fit(train[job[1]]), jobs)
        members = [fitted[fold :: len(folds)] for fold in folds]

        def predict_members(fold: int, indices: np.ndarray) -> np.ndarray:
            x = batch.x.take(indices, axis=1)
            return np.stack([member(x) for member in members[fold]])

        inputs = predict_by_fold(self._test_fold[rows], predict_members, (len(members[0]),))
        inputs = np.vstack([inputs, last.logits[rows]]) if last else inputs
        intercept, weights = fit_stacking_weights(inputs, batch)
        ensembles = [StackedEnsemble(m, intercept, weights[: len(m)]) for m in members]
        logits = predict_by_fold(self._test_fold, lambda k, i: ensembles[k](self._encode_rows(i)))
        if last:
            # The previous round is a member too, and its predictions are already computed.
            logits += float(weights[-1]) * last.logits
            for fold, ensemble in enumerate(last.ensembles):
                extended = [*members[fold], FittedPipeline(None, ensemble)]
                ensembles[fold] = StackedEnsemble(extended, intercept, weights)
        return _Round(rows, batch, is_train, ensembles, logits)

    def add_random_effects(self, last: _Round) -> tuple[LabelModel, np.ndarray]:
        """Return the final model and its out-of-fold log-odds."""
        columns = self._data.columns
        build_model = partial(LabelModel, self._encoder, last.ensembles)
        level_counts = [0 if column.dtype.kind == "f" else column.max() for column in columns]
        indices = [i for i, count in enumerate(level_counts) if count > _MAX_ONE_HOT_LEVELS]
        if not indices:
            return build_model([], [], 0.0, np.array([1.0, 0.0])), last.logits
        effects = []
        for mask in last.is_train:
            batch, rows = last.batch.filter_rows(mask), last.rows[mask]
            categories = [columns[index][rows] for index in indices]
            effects.append(fit_random_effects(batch, last.logits[rows], categories))

        def adjust_logits(fold: int, rows: np.ndarray) -> np.ndarray:
            categories, x = [columns[index][rows] for index in indices], self._encode_rows(rows)
            return effects[fold].adjust_logits(last.logits[rows], categories, x)

        inputs = np.stack([last.logits, predict_by_fold(self._test_fold, adjust_logits)])
        intercept, weights = fit_stacking_weights(inputs[:, last.rows], last.batch)
        return build_model(indices, effects, intercept, weights), intercept + weights @ inputs

    def predict_from_subsample(self, rows: np.ndarray, index: int) -> np.ndarray:
        """Return log-odds after the same rounds on subsample `index`; NaN within its gap."""
        is_train = self._segments.test_fold % FOLD_COUNT == index
        is_test = np.logical_and.reduce(self._segments.is_train[index::FOLD_COUNT])
        if index not in self._subsample_models:
            rng = self._subsample_rngs[index]
            self._subsample_models[index] = self._refit_rounds(is_train, is_test, rng)
        model = self._subsample_models[index]
        logits = model(self._encode_rows(rows)) if model else np.zeros(len(rows))
        return np.where(is_test[self._data.time[rows]], logits, np.nan)

    def _refit_rounds(
        self, is_train: np.ndarray, is_test: np.ndarray, rng: np.random.Generator
    ) -> StackedEnsemble | None:
        model = None
        for time, batch in self._batches:
            train, test = batch.filter_rows(is_train[time]), batch.filter_rows(is_test[time])
            if len(train) and len(test):
                pipelines = build_pipelines(train, model, rng)
                members = map_in_threads(partial(Pipeline.fit, batch=train), pipelines)
                members += [FittedPipeline(None, model)] if model else []
                logits = np.stack([member(test.x) for member in members])
                model = StackedEnsemble(members, *fit_stacking_weights(logits, test))
        return model
