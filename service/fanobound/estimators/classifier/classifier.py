"""Stacks and calibrates the base models, and measures the learning curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np
from scipy.special import entr

from fanobound.estimators.base import Columns, FittedModel, TrainingData
from fanobound.estimators.classifier.blas import limit_blas_threads
from fanobound.estimators.classifier.label_model import fit_label_model
from fanobound.estimators.classifier.learning_curve import FLAT_CURVE, LearningCurve
from fanobound.estimators.classifier.logistic import compute_log_loss, sigmoid
from fanobound.estimators.classifier.residual_test import ResidualTest
from fanobound.estimators.classifier.sampling import Subsample, apply_temperature, draw_subsample
from fanobound.estimators.classifier.stacking import (
    LOGIT_GRID,
    BaseModel,
    OutOfFoldLogits,
    fit_calibrator,
    fit_stacking_weights,
    quantize_logits,
)
from fanobound.predictive import Bernoulli

_MIN_CLASS_COUNT = 4
"""With fewer events or non-events, the prediction is the base rate."""
_STACKING_ROWS = 30_000
"""The sample size for fitting the stacking weights."""
_CURVE_ROWS = 8000
"""The sample size for the learning curve, which gives its slope to about 1%."""
_FLAT_STEP, _MAX_SUBSAMPLES = 0.03, 3
"""A first subsample with a smaller step is conclusive. Otherwise the median of several is used,
since one subsample may miss a pattern by chance."""

Stage = Literal["warm_start", "labels", "dynamics", "sequence", "memory"]
"""The last two are the sequence model without and with the whole past."""
ExtraModel = Callable[["StackingResult"], OutOfFoldLogits | None]
"""Fits another base model, or returns None if the result so far does not justify the cost."""


@dataclass(frozen=True)
class BaseRateModel:
    """Predicts one probability for every row."""

    probability: float

    def predict_distribution(self, columns: Columns) -> Bernoulli:
        return Bernoulli(np.full(len(columns[0]), self.probability))


@dataclass(frozen=True)
class StackedModel:
    """Base models whose outputs are calibrated, summed with `weights`, and calibrated again."""

    base_models: list[BaseModel]
    output_calibrators: np.ndarray
    """Shape (outputs, bins of `LOGIT_GRID`)."""
    intercept: float
    weights: np.ndarray
    calibrator: np.ndarray

    def predict_distribution(self, columns: Columns) -> Bernoulli:
        with limit_blas_threads():
            bins = quantize_logits(np.vstack([m.predict_logits(columns) for m in self.base_models]))
            logits = self.weights @ np.take_along_axis(self.output_calibrators, bins, axis=1)
        bins = quantize_logits(self.intercept + logits)
        return Bernoulli(sigmoid(self.calibrator.astype(float))[bins])


@dataclass(frozen=True)
class StackingResult:
    """A fitted model, with calibrated out-of-fold predictions for its training rows.

    The stacking weights and calibrators are fitted to all folds together. That is fast and barely
    overfits, but a backtest must use `cross_val_predict`.
    """

    model: FittedModel
    bin_probabilities: np.ndarray
    bins: np.ndarray
    """Each row's index into `bin_probabilities`."""
    noise_variance: float = 0.0
    """The estimation variance of the log-odds."""
    curve: LearningCurve = FLAT_CURVE
    stage: Stage = "labels"
    """The last stage that added a base model."""


@dataclass(frozen=True)
class StackedClassifier:
    """The default estimator. Encoding, sampling, stacking and calibration all happen in `fit`."""

    seed: int = 0

    def fit(self, data: TrainingData) -> FittedModel:
        return fit_stack(data, self.seed).model


def fit_stack(
    data: TrainingData,
    seed: int,
    extra_models: Sequence[tuple[Stage, ExtraModel]] = (),
    warm_start: OutOfFoldLogits | None = None,
) -> StackingResult:
    """Return the stack of the label model and `extra_models`, which are tried in order.

    `warm_start` replaces the label model if its residuals show no pattern. The result then has
    predictions for the rows of `data` only, and its model is the base rate.
    """
    event, rng, rate = data.event, np.random.default_rng(seed), data.base_rate
    result = StackingResult(BaseRateModel(rate), np.array([rate]), np.zeros(len(event), np.int16))
    if not _MIN_CLASS_COUNT <= np.count_nonzero(event) <= len(event) - _MIN_CLASS_COUNT:
        return result
    inputs = []
    with limit_blas_threads():
        if warm_start and (stack := _adapt_warm_start(data, warm_start, rng)):
            inputs, result = list(stack.inputs), stack.build_result("warm_start")
        elif logits := fit_label_model(data, rng):
            inputs, result = [logits], _Stack(data, [logits], rng).build_result("labels")
        for stage, fit_extra_model in extra_models:
            if logits := fit_extra_model(result):
                inputs.append(logits)
                result = _Stack(data, inputs, rng).build_result(stage)
    return result


def _adapt_warm_start(
    data: TrainingData, start: OutOfFoldLogits, rng: np.random.Generator
) -> "_Stack | None":
    """Return the stack of `start`, corrected at most once, or None if a pattern remains."""
    stack = _Stack(data, [start], rng)
    if not (test := stack.test_residuals()).is_significant():
        return stack
    logits, noise = test.correct_logits()[None], start.noise_variance
    corrected = OutOfFoldLogits.from_warm_start(logits, noise, start.min_loss_ratio)
    stack = _Stack(data, [corrected], rng)
    return None if stack.test_residuals().is_significant() else stack


class _Stack:
    """Fits the calibrators and weights of a `StackedModel` to out-of-fold log-odds."""

    def __init__(
        self, data: TrainingData, inputs: Sequence[OutOfFoldLogits], rng: np.random.Generator
    ) -> None:
        self._data, self.inputs, self._rng = data, inputs, rng
        bins = [quantize_logits(output) for base in inputs for output in base.logits]
        self._tables = np.stack([fit_calibrator(output, data) for output in bins])
        self._input_index = np.repeat(np.arange(len(inputs)), [len(b.logits) for b in inputs])
        self._intercept, self._weights = 0.0, np.ones(1)
        self._bins, self._calibrator = bins[0], self._tables[0]
        if len(bins) == 1:
            return
        logits = np.stack([table.take(b) for table, b in zip(self._tables, bins, strict=True)])
        sample = draw_subsample(data, apply_temperature(logits.mean(axis=0)), _STACKING_ROWS, rng)
        self._intercept, self._weights = self._fit_weights(logits[:, sample.rows], sample)
        self._bins = quantize_logits(self._intercept + self._weights @ logits)
        self._calibrator = fit_calibrator(self._bins, data)

    def build_result(self, stage: Stage) -> StackingResult:
        variances = [base.noise_variance for base in self.inputs for _ in base.logits]
        noise = float(self._weights @ variances)
        models = [base.model for base in self.inputs if base.model]
        model: FittedModel = BaseRateModel(self._data.base_rate)
        if len(models) == len(self.inputs):
            # A single output is calibrated only once.
            tables = self._tables if len(self._tables) > 1 else LOGIT_GRID[None]
            model = StackedModel(models, tables, self._intercept, self._weights, self._calibrator)
        probabilities, curve = sigmoid(self._calibrator.astype(float)), self._measure_curve(noise)
        return StackingResult(model, probabilities, self._bins, noise, curve, stage)

    def test_residuals(self) -> ResidualTest:
        return ResidualTest(self._data, self._sample, self._calibrator.take(self._bins))

    @cached_property
    def _sample(self) -> Subsample:
        pilot = apply_temperature(self._calibrator).take(self._bins)
        return draw_subsample(self._data, pilot, _CURVE_ROWS, self._rng)

    def _measure_curve(self, noise_variance: float) -> LearningCurve:
        (rows, _, weight), rate = self._sample, self._data.base_rate
        logits = self._calibrator[self._bins[rows]]
        total_loss = weight @ compute_log_loss(logits, self._data.event[rows]).astype(float)
        loss = float(total_loss / weight.sum() / (entr(rate) + entr(1 - rate)))
        used = np.unique(self._input_index[self._weights > 0])
        tables = self._tables[np.isin(self._input_index, used)]
        subsamples = zip(*(self.inputs[i].predict_from_subsample(rows) for i in used), strict=False)
        estimates = (self._compute_loss_ratio(logits, np.vstack(s), tables) for s in subsamples)
        ratios = [next(estimates, 1.0)]
        if abs(LearningCurve(loss, loss * ratios[0]).step) > _FLAT_STEP:
            ratios += islice(estimates, _MAX_SUBSAMPLES - 1)
        # With few episodes the ratios are noisy, but fewer rows cannot lower the variance.
        p = sigmoid(logits)
        min_ratio = 1 + noise_variance * (weight @ (p * (1 - p))) / 2 / (total_loss + 1e-9)
        ratio = max(np.median(ratios), min_ratio, *(self.inputs[i].min_loss_ratio for i in used))
        return LearningCurve(loss, float(loss * ratio))

    def _compute_loss_ratio(
        self, logits: np.ndarray, subsample_logits: np.ndarray, tables: np.ndarray
    ) -> float:
        """Return the loss of `subsample_logits` over that of `logits`, on the same rows."""
        is_test = ~np.isnan(subsample_logits).any(axis=0)
        if not is_test.any():
            return 1.0
        calibrated = np.take_along_axis(tables, quantize_logits(subsample_logits[:, is_test]), 1)
        sample, losses = Subsample(*(array[is_test] for array in self._sample)), []
        for outputs in (calibrated, logits[None, is_test]):
            intercept, weights = self._fit_weights(outputs, sample)
            nats = compute_log_loss(intercept + weights @ outputs, self._data.event[sample.rows])
            losses.append(sample.weight @ nats + 1e-9)
        return float(losses[0] / losses[1])

    def _fit_weights(self, logits: np.ndarray, sample: Subsample) -> tuple[float, np.ndarray]:
        return fit_stacking_weights(logits, sample.to_batch(logits, self._data))
