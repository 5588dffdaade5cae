"""The sequence model: a linear forecast, and a recurrent network for what that leaves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fanobound.estimators.sequence import mixture, network
from fanobound.estimators.sequence.data import SequenceData, SequenceTask
from fanobound.estimators.sequence.features import History
from fanobound.estimators.sequence.linear import LinearModel, compute_scales
from fanobound.estimators.sequence.training import TrainingSet, train_network
from fanobound.estimators.sequence.transforms import ColumnTransform
from fanobound.schema import ProgressCallback, ignore_progress

_BLOCK_COUNT = 80
"""The training rows are cut into blocks of time, so that validation covers every season."""
_FULL_EFFORT_ROWS, _MAX_STEPS, _STATE_SIZE, _LAYER_SIZES = 40_000, 800, 48, (16, 16)
"""A larger decoder memorized chaotic systems, and a larger state gained nothing."""
_MAX_AUXILIARY_COLUMNS, _AUXILIARY_WEIGHT = 6, 2.0
_MIN_HALF_WIDTH = 0.002
"""Of an outcome's interval, in units of the linear model's error."""
CONTEXT_ROWS = 4096
"""The rows that a forecast reads: eight times the longest moving average."""
_BURN_IN_ROWS = 512
"""The recurrent layer reads this many rows before a forecast. Moving averages read them all."""


@dataclass(frozen=True)
class SequenceModel:
    """A fitted model of the quantity's distribution at each lead of its task."""

    linear: LinearModel
    weights: network.Weights
    subsample_weights: network.Weights
    """From a quarter of the rows in a quarter of the steps, for the learning curve."""

    @classmethod
    def fit(
        cls,
        data: SequenceData,
        task: SequenceTask,
        is_training: np.ndarray,
        seed: int = 0,
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        """Return the model of the rows where `is_training` is true. No other row is read."""
        if not is_training.any():  # One blank row gives a model that knows nothing.
            data = data.select_rows(np.zeros(1, int))
            data, is_training = replace(data, quantity=np.full(1, np.nan)), np.ones(1, bool)
        data = data.select_rows(np.flatnonzero(is_training)).fill_gaps()[0]
        rows, rng = np.arange(len(data)), np.random.default_rng(seed)
        # Series that share too few times are divided among the blocks whole.
        has_long_series = np.ptp(data.step) > 2 * _BLOCK_COUNT
        rank = np.sort(data.step).searchsorted(data.step) if has_long_series else rows
        block = rank * _BLOCK_COUNT // len(data)
        is_validation = block % 10 == 4
        linear, history = LinearModel.fit(data, task, is_validation)
        training_set = _build_training_set(data, linear, history)

        effort = np.clip(len(data) / _FULL_EFFORT_ROWS, 0.02, 1) ** 0.5
        max_steps = int(_MAX_STEPS * effort * len(task.leads) ** 0.08)
        input_counts = training_set.inputs.shape[-1], training_set.lead_inputs.shape[-1]
        bias = np.repeat(mixture.INITIAL_PARAMETERS.ravel(), training_set.intervals.shape[-1])
        state_size = 8 * max(2, round(_STATE_SIZE * effort / 8))
        weights = network.initialize_weights(*input_counts, state_size, _LAYER_SIZES, bias, rng)
        validation_rows = training_set.limit_rows(rows[is_validation])
        untrained_loss = training_set.compute_loss(weights, validation_rows)

        def train_stage(
            weights: network.Weights, is_used: np.ndarray, steps: int, report: ProgressCallback
        ) -> network.Weights:
            arguments = rows[is_used], validation_rows, steps, untrained_loss, rng, report
            return train_network(training_set, weights, *arguments) if is_used.any() else weights

        # The first stage is a point of the learning curve, and also the second's warm start.
        first = train_stage(
            weights, block % 4 == 1, max(max_steps // 4, 50), lambda x: progress(0.2 * x)
        )
        second = train_stage(first, ~is_validation, max_steps, lambda x: progress(0.2 + 0.8 * x))
        return cls(linear, second, first)

    def predict_distribution(
        self, data: SequenceData, rows: np.ndarray
    ) -> list[mixture.LogisticMixture]:
        """Return, for each lead, the forecasts issued at the ascending indices `rows` of `data`.

        A forecast reads its own row and earlier ones, and `known_ahead` and `calendar` up to its
        valid time. It never reads `data.quantity`.
        """
        transforms, index = np.array(self.linear.transform)[:, None], np.zeros(len(rows), int)
        (by_lead,) = self.predict_parameters(data, rows, [self.weights])
        return [mixture.LogisticMixture(parameters, transforms, index) for parameters in by_lead]

    def predict_parameters(
        self, data: SequenceData, rows: np.ndarray, networks: Sequence[network.Weights]
    ) -> np.ndarray:
        """Return the parameters of those mixtures: shape (networks, leads, 3, components, rows)."""
        data, indices = data.fill_gaps()
        history, rows = self.linear.encoder.encode_rows(data), indices[rows]
        read, shape = data.add_history(rows, _BURN_IN_ROWS), mixture.INITIAL_PARAMETERS.shape
        inputs, positions = self.linear.compute_inputs(history, read), read.searchsorted(rows)
        lead_inputs, locations, scales = self.linear.forecast_rows(data, history, rows)
        parameters = np.empty((len(networks), len(locations), *shape, len(rows)))
        for weights, by_lead in zip(networks, parameters, strict=True):
            states = network.compute_states(weights[0], inputs, data.find_restarts(read))[positions]
            for block, by_target in zip(
                lead_inputs, np.split(by_lead, len(lead_inputs)), strict=True
            ):
                outputs = network.decode_states(weights, inputs[positions].T, block.T, states.T)
                outputs = outputs.reshape(*shape, -1, len(rows))[:, :, : len(by_target)]
                by_target[:] = np.moveaxis(np.array(mixture.split_parameters(outputs)), 2, 0)
        parameters[:, :, 1:] *= scales[:, None, None]
        parameters[:, :, 1] += locations[:, None]
        return parameters


def _build_training_set(data: SequenceData, linear: LinearModel, history: History) -> TrainingSet:
    task, rows = linear.task, np.arange(len(data))
    lead_inputs, locations, scales = linear.forecast_rows(data, history, rows)
    outcomes = data.compute_targets(task, rows)
    intervals = (linear.transform.compute_intervals(outcomes) - locations) / scales
    auxiliary = list(_compute_auxiliary_intervals(data, linear, history)) if data.has_memory else []
    ends = np.array([*intervals.swapaxes(0, 1), *auxiliary], np.float32).clip(-1000, 1000)

    lead_count, forecast_count = len(task.leads), len(task.leads) // len(lead_inputs)
    weights = np.isfinite(ends[:, 0]) / np.float32(forecast_count)
    weights[lead_count:] *= forecast_count * _AUXILIARY_WEIGHT / max(len(auxiliary), 4)
    ends = np.nan_to_num(ends) + np.array([[-_MIN_HALF_WIDTH], [_MIN_HALF_WIDTH]], np.float32)
    shared = range(lead_count, len(ends))
    targets = np.array([[*range(i, i + forecast_count), *shared] for i in range(len(lead_inputs))])
    by_pass = ends[targets].transpose(0, 3, 2, 1).copy(), weights[targets].swapaxes(1, 2).copy()
    return TrainingSet(
        data, linear.compute_inputs(history, rows), lead_inputs, *by_pass, forecast_count
    )


def _compute_auxiliary_intervals(
    data: SequenceData, linear: LinearModel, history: History
) -> Iterator[np.ndarray]:
    """Yield nearer leads and the other observables, which add much training signal."""
    task, rows, last = linear.task, np.arange(len(data)), max(*linear.task.leads, 1)
    targets = [
        (task.quantity_column, data.quantity, linear.transform, {1, last // 2} - {0, *task.leads})
    ]
    others = [
        i
        for i, x in enumerate(data.observables)
        if i != task.quantity_column and not _is_counter(x)
    ]
    for column in others[:_MAX_AUXILIARY_COLUMNS]:
        transform = ColumnTransform(*linear.encoder.transforms[column])
        targets.append((column, data.observables[column], transform, {1, last}))
    for column, values, transform, leads in targets:
        level, scale = history.get_reference(column, rows)
        for lead in sorted(leads):
            outcomes = data.shift_values(values, lead, rows)
            unit = scale * compute_scales((transform.transform_values(outcomes) - level) / scale)
            yield (transform.compute_intervals(outcomes) - level) / unit


def _is_counter(column: np.ndarray) -> bool:
    """Return whether two values make up nearly all changes, as for the hour or the weekday.

    Such a column can be forecast exactly, so its gradients would swamp those of the quantity.
    """
    changes = np.diff(column[:20_000])
    counts = np.sort(np.unique(changes[np.isfinite(changes)], return_counts=True)[1])
    return bool(counts[-2:].sum() >= 0.9 * counts.sum())
