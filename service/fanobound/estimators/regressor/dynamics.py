"""A one-step transition model of the observables, fitted once for many horizons and thresholds.

One step of a chaotic system is a smooth function, and every row is a training example for it.
Five steps compose to a function too irregular to learn from the rare events alone.
"""

from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from fanobound.estimators.base import Columns, TrainingData
from fanobound.estimators.classifier.features import Indicator, Scaler, fit_indicators, fit_scalers
from fanobound.estimators.classifier.stacking import OutOfFoldLogits
from fanobound.estimators.regressor.crossfit import CrossValidationData, FoldRegressions
from fanobound.estimators.regressor.ensemble import MonteCarloForecast, TransitionModel
from fanobound.estimators.regressor.regression import NetworkConfig, Regression, RegressionData
from fanobound.estimators.regressor.target import Quantity, ThresholdTarget, convert_to_slices
from fanobound.estimators.task import PredictionTask, read_column
from fanobound.schema import ProgressCallback
from fanobound.splitters import FOLD_COUNT, PurgedKFold, compute_gap
from fanobound.timeline.positions import compute_median_step, find_rows_from

_MAX_STEPS = 16
"""Longer leads use a stride of several rows, which bounds a run's cost and accumulated error."""
_STRIDES = (1, 4, 16)
_MAX_STATES = 200
"""The cost is cubic in the number of states, and this network could not model more."""
_MIN_ROWS, _MAX_ROWS = 1000, 250_000
"""Fewer rows cannot train a network. More would be visited too rarely to matter."""
_MIN_ROWS_FOR_TWO_FOLDS = 30_000
"""From here on, half of the rows train a one-step model nearly as well as all."""
_PILOT_ROWS, _PILOT_STEPS = 30_000, 150
_PILOT_NETWORK = NetworkConfig(depth=2, width=32, steps=_PILOT_STEPS, decay=0.1)
_LARGE_NETWORK = NetworkConfig(depth=4, width=48, steps=1400)
"""Within 15% of the noise variance on most systems. Twice the steps gained under 0.015."""
_MAX_WIDTH = 80
_MAX_CALENDAR_VALUES = 367
"""A variable with at most this many distinct values may be a day of the year."""
_MIN_GAIN, _DETERMINISTIC_GAIN = 0.08, 0.9
"""A pilot's reduction in log error over the linear model. Five real datasets gave up to 0.25 with
the small network and 0.8 with the large one; low-noise chaotic systems gave at least 1.2."""


def select_stride(lead: int) -> int | None:
    """Return the rows per step for a lead of `lead` rows, or None if no stride covers it."""
    return next((stride for stride in _STRIDES if 0 < lead <= _MAX_STEPS * stride), None)


@dataclass(frozen=True)
class StateEncoder:
    """Encodes the observables as the inputs of a `TransitionModel`. Each entry names its column."""

    states: list[tuple[int, Scaler]]
    missing_flags: list[tuple[int, Indicator]]
    levels: list[tuple[int, Indicator]]
    measured_states: list[int]
    """The states that are neither lags nor calendar values. Only these reflect the dynamics."""

    def transform(self, columns: Columns) -> np.ndarray:
        """Return the inputs, ending in a row of ones: shape (inputs, rows)."""
        encoders: list = [*self.states, *self.missing_flags, *self.levels]
        x = np.ones((len(encoders) + 1, len(columns[0])), np.float32)
        for index, (column, encoder) in enumerate(encoders):
            x[index] = encoder(columns[column])
        return x


@dataclass(frozen=True)
class DynamicsModel:
    """The log-odds that simulated runs of the quantity exceed the threshold of `target`."""

    encoder: StateEncoder
    regressions: FoldRegressions
    target: ThresholdTarget
    seed: int

    def predict_logits(self, columns: Columns) -> np.ndarray:
        # The first fold's model is trained on the most recent rows.
        return self._simulate_runs(self.regressions.models, np.zeros(len(columns[0]), int), columns)

    def predict_out_of_fold(self, data: TrainingData, issue_time: np.ndarray) -> OutOfFoldLogits:
        """Return the log-odds for `data`, whose rows are issued in the slices `issue_time`."""
        regressions, fold = self.regressions, self.regressions.folds.test_fold[issue_time]

        def predict_from_subsample(rows: np.ndarray) -> repeat:
            columns = data.take_rows(rows).columns
            return repeat(self._simulate_runs(regressions.subsample_models, fold[rows], columns))

        logits = self._simulate_runs(regressions.models, fold, data.columns)
        return OutOfFoldLogits(logits, predict_from_subsample, self)

    def _simulate_runs(
        self, regressions: tuple[Regression, ...], fold: np.ndarray, columns: Columns
    ) -> np.ndarray:
        sizes = len(self.encoder.states), len(self.encoder.missing_flags)
        pairs = zip(regressions, self.regressions.validation_sets, strict=True)
        models, target = [TransitionModel(*pair, *sizes) for pair in pairs], self.target
        x = self.encoder.transform(columns)
        forecast = MonteCarloForecast(models, fold, x, target.lead, target.within, self.seed)
        return forecast.predict_logits(target.threshold)


def fit_dynamics(
    task: PredictionTask, target: ThresholdTarget, stride: int, progress: ProgressCallback
) -> DynamicsModel | None:
    """Return the model, or None if the dynamics are nearly linear or mostly noise.

    The fit depends only on the target's quantity and `stride`, so horizons and events can share it.
    """
    timeline, encoder = task.pairs.timeline, _fit_state_encoder(task)
    if not 0 < len(encoder.states) <= _MAX_STATES:
        return None
    max_lag = max(timeline.to_slice_count(variable.age) for variable in task.observables)
    gap = compute_gap(max_lag + convert_to_slices(_MAX_STEPS * stride, timeline))

    def build_data(max_rows: int) -> CrossValidationData | None:
        rows, data = _read_transitions(task, encoder, target.quantity, stride, max_rows)
        if len(rows) < _MIN_ROWS:
            return None
        time = timeline.slices[rows]
        splitter = PurgedKFold(gap, 2 if len(rows) >= _MIN_ROWS_FOR_TWO_FOLDS else FOLD_COUNT)
        folds = splitter.split(np.bincount(time, minlength=len(timeline.rows_in_slice)))
        return CrossValidationData(data, time, folds, task.seed)

    pilot_data = build_data(_PILOT_ROWS)
    if not (pilot_data and (config := _select_config(pilot_data, encoder))):
        return None
    data = build_data(_MAX_ROWS) or pilot_data
    regressions = data.fit_folds(config.scale_steps(len(data.time)), progress)
    return DynamicsModel(encoder, regressions, target, task.seed)


def _fit_state_encoder(task: PredictionTask) -> StateEncoder:
    rows, encoder = task.sample_timeline(5000), StateEncoder([], [], [], [])
    for index, variable in enumerate(task.observables):
        values = read_column(variable, rows)
        indicators = [(index, indicator) for indicator in fit_indicators(values)]
        if variable.is_categorical:
            encoder.levels.extend(indicators)
        elif scalers := fit_scalers(values):
            if variable.lag is None and len(np.unique(values)) > _MAX_CALENDAR_VALUES:
                encoder.measured_states.append(len(encoder.states))
            encoder.states.append((index, scalers[-1]))
            encoder.missing_flags.extend(indicators)
    return encoder


def _select_config(data: CrossValidationData, encoder: StateEncoder) -> NetworkConfig | None:
    def measure_gain(config: NetworkConfig, steps: int) -> float:
        """Return the mean gain of the top quartile: one nonlinear equation can cause chaos."""
        pilot, validation = data.fit_pilot(replace(config, steps=steps))
        gains = np.sort(pilot.compute_gain(validation)[[*encoder.measured_states, -1]])
        return float(gains[3 * len(gains) // 4 :].mean())

    gain, state_count = measure_gain(_PILOT_NETWORK, _PILOT_STEPS), len(encoder.states)
    width = int(np.clip(3 * state_count, _LARGE_NETWORK.width, _MAX_WIDTH))
    large = replace(_LARGE_NETWORK, width=width)
    if gain < _MIN_GAIN:
        return None
    # With many variables the small network underfits, which a short run of the large one shows.
    # If most are lags or calendar values, the state is incomplete and a larger gain is required.
    is_full_state = 2 * len(encoder.measured_states) > state_count
    required = gain + _MIN_GAIN if is_full_state else _DETERMINISTIC_GAIN
    if gain > _DETERMINISTIC_GAIN or measure_gain(large, 2 * _PILOT_STEPS) > required:
        return large
    return None


def _read_transitions(
    task: PredictionTask, encoder: StateEncoder, quantity: Quantity, stride: int, max_rows: int
) -> tuple[np.ndarray, RegressionData]:
    """Return the rows that have a successor `stride` steps later, with inputs and targets."""
    timeline, rows = task.pairs.timeline, task.sample_timeline(max_rows, stride)
    series, step, successors = timeline.get_series(rows), compute_median_step(timeline), []
    for offset in range(1, stride + 1):
        ticks = timeline.ticks[rows] + offset * step
        later = find_rows_from(timeline, series, ticks)
        exists = later < timeline.bounds[series + 1]
        exists[exists] = timeline.ticks[later[exists]] == ticks[exists]
        successors.append(np.where(exists, later, -1))
    rows, path = rows[successors[-1] >= 0], np.stack(successors)[:, successors[-1] >= 0]
    states = [
        (task.observables[index].get_values(path[-1]), scaler) for index, scaler in encoder.states
    ]
    y = [np.where(np.isnan(values), np.nan, scaler(values)) for values, scaler in states]
    y += [np.where(later < 0, np.nan, quantity.read_rows(later)) for later in path]
    x = encoder.transform([read_column(variable, rows) for variable in task.observables])
    return rows, RegressionData(x, np.stack(y, dtype=np.float32))
