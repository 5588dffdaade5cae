"""The default challenger: selects a task's base models, and shares fits between tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat

import numpy as np
from scipy.special import expit, logit

from fanobound.alignment.events import EventTarget
from fanobound.alignment.features import SINGLE_PRECISION_ROWS, Feature
from fanobound.alignment.pairs import Pairs
from fanobound.estimators import Challenger
from fanobound.estimators.base import FittedModel, TrainingData, cross_val_predict
from fanobound.estimators.cache import KeyedCache
from fanobound.estimators.classifier.classifier import ExtraModel, StackingResult, Stage, fit_stack
from fanobound.estimators.classifier.stacking import OutOfFoldLogits
from fanobound.estimators.histogram import HistogramClassifier
from fanobound.estimators.predictions import CrossValPredictions, StateProbabilities
from fanobound.estimators.regressor.dynamics import DynamicsModel, fit_dynamics, select_stride
from fanobound.estimators.regressor.target import find_target
from fanobound.estimators.sequence.forecaster import MIN_EPISODES_FOR_LABELS, SequenceForecaster
from fanobound.estimators.task import PredictionTask
from fanobound.estimators.warm_start import WarmStart, WarmStartPlan, align_warm_starts
from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.splitters import Splitter

_DECISIVE_LOSS_RATIO = 0.85
"""If the dynamics lower the loss to this fraction, only memory justifies the sequence model."""


class StackedChallenger:
    """Cross-validates the stacked classifier. `histogram` is used if there are few states."""

    def __init__(
        self,
        observables: Sequence[Feature],
        seed: int,
        forecasters: Mapping[EventTarget, SequenceForecaster],
        histogram: Challenger | None = None,
        plan: WarmStartPlan | None = None,
    ) -> None:
        self._observables, self._seed, self._forecasters = observables, seed, forecasters
        self._histogram, self._plan = histogram, plan
        self._dynamics: KeyedCache[DynamicsModel | None] = KeyedCache()
        self._results: KeyedCache[tuple[StackingResult, list[WarmStart]]] = KeyedCache()

    def cross_validate(
        self,
        pairs: Pairs,
        forecast_features: Sequence[Feature],
        progress: ProgressCallback = ignore_progress,
    ) -> CrossValPredictions:
        task = PredictionTask(pairs, self._observables, forecast_features, self._seed)
        if self._histogram and task.has_few_states():
            counted = self._histogram.cross_validate(pairs, forecast_features)
            if not self._forecasters[pairs.target].has_memory(
                pairs, counted.sample, counted.held_out.by_row
            ):
                return counted
        if self._plan and not forecast_features and len(pairs.timeline) <= task.max_rows:
            result, _ = self._fit_with_warm_start(task, self._plan, progress)
        else:
            result = self.fit_task(task, None, progress)
        states = StateProbabilities(result.bin_probabilities, result.bins)
        counts = np.bincount(result.bins, task.sample.weight, len(result.bin_probabilities))
        diagnostics = result.noise_variance, result.curve, result.stage
        return CrossValPredictions("learned", task.sample, states, counts, states, *diagnostics)

    def fit_task(
        self,
        task: PredictionTask,
        start: OutOfFoldLogits | None = None,
        progress: ProgressCallback = ignore_progress,
        *,
        has_memory: bool = False,
    ) -> StackingResult:
        """Return the stack of the label model and, where justified, the models of the quantity.

        `has_memory` says that a similar task needed the whole past.
        """
        pairs, label_loss = task.pairs, 1.0
        forecaster = self._forecasters.get(pairs.target)

        def add_dynamics(result: StackingResult) -> OutOfFoldLogits | None:
            nonlocal label_loss
            curve, label_loss = result.curve, result.curve.loss
            # On a very large table, reading the quantity speculatively would cost gigabytes.
            may_help = curve.has_no_skill and len(pairs.timeline) <= SINGLE_PRECISION_ROWS
            if not ((curve.is_improving or may_help) and (target := find_target(task))):
                return None
            if not (task.observables and (stride := select_stride(target.lead))):
                return None
            # The progress ranges follow the share of time that each model takes on a hard task.
            fit = partial(fit_dynamics, task, target, stride, lambda x: progress(0.1 + 0.3 * x))
            model = self._dynamics.get_or_compute((target.quantity, stride), fit)
            time = pairs.timeline.slices[task.issue_rows]
            model = model and replace(model, target=target)
            return model.predict_out_of_fold(task.data, time) if model else None

        def predict_sequence(forecaster: SequenceForecaster) -> OutOfFoldLogits:
            logits = forecaster.predict_logits(
                pairs, task.sample.rows, lambda x: progress(0.4 + 0.6 * x)
            )
            return _wrap_logits(*logits)

        def add_sequence(result: StackingResult) -> OutOfFoldLogits | None:
            nonlocal has_memory
            probability, curve = result.bin_probabilities[result.bins], result.curve
            if not forecaster:
                return None
            if has_memory := has_memory or forecaster.has_memory(pairs, task.sample, probability):
                return predict_sequence(forecaster)
            # Even without memory, every row shows the quantity while few show the event.
            may_help = curve.has_no_skill and len(pairs.train.onset_rows) < MIN_EPISODES_FOR_LABELS
            is_open = (
                curve.is_improving or may_help
            ) and curve.loss >= _DECISIVE_LOSS_RATIO * label_loss
            if is_open and pairs.target.rule:
                return predict_sequence(forecaster.get_present_forecaster(pairs.lead))
            return None

        start = predict_sequence(forecaster) if forecaster and has_memory else start
        stages: list[tuple[Stage, ExtraModel]] = [
            ("dynamics", add_dynamics),
            ("sequence", add_sequence),
        ]
        result = fit_stack(task.data, self._seed, stages, start)
        if not has_memory:
            return result
        curve = replace(result.curve, is_sequence_model=bool(pairs.target.rule))
        return replace(result, curve=curve, stage="memory")

    def _fit_with_warm_start(
        self, task: PredictionTask, plan: WarmStartPlan, progress: ProgressCallback
    ) -> tuple[StackingResult, list[WarmStart]]:
        """Return the cached result, and the warm starts that it passes on to other tasks."""

        def compute_result() -> tuple[StackingResult, list[WarmStart]]:
            tasks = (replace(task, pairs=pairs) for pairs in plan.list_sources(task.pairs))
            sources = [
                self._fit_with_warm_start(t, plan, progress) if t.pairs.train else (None, [])
                for t in tasks
            ]
            starts = list(dict.fromkeys(start for _, starts in sources for start in starts))
            is_covered = starts and all(starts for _, starts in sources)
            aligned = align_warm_starts(starts, task.issue_rows) if is_covered else None
            # The sequence model is then fitted already, and is a better start than another task.
            has_memory = any(source and source.stage == "memory" for source, _ in sources)
            result = self.fit_task(task, aligned, progress, has_memory=has_memory)
            if result.curve.is_improving or result.stage not in ("warm_start", "labels"):
                return result, []
            if result.stage == "warm_start":
                return result, starts
            logits = np.full(len(task.pairs.timeline), np.nan, np.float16)
            logits[task.issue_rows] = logit(result.bin_probabilities).clip(-30, 30)[result.bins]
            return result, [WarmStart(logits, result.noise_variance, result.curve.loss_ratio)]

        key = task.pairs.target, task.pairs.lead
        return self._results.get_or_compute(key, compute_result)


def _wrap_logits(logits: np.ndarray, subsample_logits: np.ndarray) -> OutOfFoldLogits:
    """Return the sequence model's log-odds as an input of the stack.

    A quarter of the rows gives four times the variance, so the two differ by three times it.
    """
    p = expit(logits)
    variance = np.average((logits - subsample_logits) ** 2, weights=p * (1 - p) + 1e-9) / 3
    return OutOfFoldLogits(
        logits[None], lambda rows: repeat(subsample_logits[None, rows]), None, float(variance)
    )


@dataclass(frozen=True)
class TaskClassifier:
    """The stacked classifier with its models of the quantity, as an `Estimator`.

    Those read the timeline, so `fit` takes a prefix in time of `task.data` and reads no later row.
    """

    task: PredictionTask

    def fit(self, data: TrainingData) -> FittedModel:
        task = replace(self.task, cutoff=int(data.time.max()) + 1)
        if len(task.sample.rows) != len(data.event):
            raise ValueError(f"data must hold all rows of the task before slice {task.cutoff}.")
        return StackedChallenger(task.observables, task.seed, {}).fit_task(task).model


def backtest_challenger(
    task: PredictionTask, splitter: Splitter, *, is_histogram: bool = False
) -> CrossValPredictions:
    """Return predictions for the rows that `splitter` tests, each fitted to earlier rows only."""
    estimator = HistogramClassifier() if is_histogram else TaskClassifier(task)
    probability = cross_val_predict(estimator, task.data, splitter).mean()
    is_tested = ~np.isnan(probability)
    states = StateProbabilities(*np.unique(probability[is_tested], return_inverse=True))
    sample = task.sample.take_rows(is_tested)
    return CrossValPredictions(
        "learned", sample, states, np.bincount(states.state, sample.weight), states
    )
