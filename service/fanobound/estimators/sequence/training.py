"""Truncated backpropagation through time, with weight averaging and early stopping."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fanobound.estimators.regressor.soap import Soap
from fanobound.estimators.sequence import network
from fanobound.estimators.sequence.data import SequenceData
from fanobound.estimators.sequence.mixture import COMPONENT_COUNT, compute_likelihood
from fanobound.schema import ProgressCallback

_BATCH_SHAPES, _SMALL_ROW_COUNT = {True: (64, 16), False: (600, 1)}, 15_000
"""The streams and the rows of each, with and without memory. A small table gets half the streams.
A stream carries its state into its next batch."""
_LEARNING_RATE = 0.02
"""Half of it applies to the output matrix, whose noise reaches the forecast directly."""
_OUTPUT_PENALTY = np.float32(0.002)
"""A component without weight has no other gradient, and would drift to absurd values."""
_BURN_IN_ROWS = 64
"""Rows that are read before the first one that is scored."""
_VALIDATION_INTERVAL, _MAX_VALIDATION_ROWS = 25, 10_000
"""In steps, and in rows read. A validation then costs about as much as three steps."""
_MIN_IMPROVEMENT = 0.002
"""In nats."""


@dataclass(frozen=True)
class TrainingSet:
    """The network's inputs and targets. Each row of a batch gets one pass of the decoder."""

    data: SequenceData
    inputs: np.ndarray
    """Shape (rows, inputs)."""
    lead_inputs: np.ndarray
    """Shape (passes, rows, inputs)."""
    intervals: np.ndarray
    """The standardized outcomes' lower and upper ends: shape (passes, rows, 2, targets)."""
    target_weights: np.ndarray
    """Shape (passes, rows, targets). Zero where the outcome is unknown."""
    forecast_count: int
    """How many of the first targets are forecasts. The others only train the state."""

    def compute_loss(self, weights: network.Weights, rows: np.ndarray) -> float:
        """Return the mean negative log-likelihood of the forecasts at `rows`, or 0 for none."""
        read, count = self.data.add_history(rows, _BURN_IN_ROWS), self.forecast_count
        states = network.compute_states(
            weights[0], self.inputs[read], self.data.find_restarts(read)
        )
        # Scrambled, so that no lead is always scored at the same hour.
        passes = np.arange(len(rows)) * 2654435761 // 65536 % len(self.lead_inputs)
        blocks = self.inputs[rows], self.lead_inputs[passes, rows], states[read.searchsorted(rows)]
        outputs = network.decode_states(weights, *(block.T for block in blocks))
        outputs = outputs.reshape(3, COMPONENT_COUNT, self.intervals.shape[-1], len(rows))
        intervals = self.intervals[passes, rows, :, :count].transpose(1, 2, 0)
        probabilities = compute_likelihood(outputs[:, :, :count], intervals)[0]
        losses = -np.log(probabilities[self.target_weights[passes, rows, :count].T > 0])
        return float(losses.sum(dtype=float) / max(len(losses), 1))

    def limit_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return as many runs of consecutive `rows` as a validation can afford, by weight."""
        stride = 1 + len(self.data.add_history(rows, _BURN_IN_ROWS)) // _MAX_VALIDATION_ROWS
        rows = rows[np.arange(len(rows)) // 256 % stride == 0]
        return rows.repeat(self.data.row_weights[rows])


def train_network(
    training_set: TrainingSet,
    weights: network.Weights,
    train_rows: np.ndarray,
    validation_rows: np.ndarray,
    max_steps: int,
    untrained_loss: float,
    rng: np.random.Generator,
    progress: ProgressCallback,
) -> network.Weights:
    """Return the weights with the lowest loss at `validation_rows`, starting from `weights`."""
    read = training_set.data.add_history(train_rows, _BURN_IN_ROWS // 2)
    restarts = training_set.data.find_restarts(read)
    has_target = training_set.target_weights.any(axis=(0, 2))
    row_weights = (training_set.data.row_weights * has_target)[read] * np.isin(read, train_rows)
    best, lowest_loss = weights, training_set.compute_loss(weights, validation_rows)
    stall_count = 0
    weights = tuple(matrix.copy() for matrix in weights)
    optimizers = [Soap(matrix) for matrix in weights]
    weight_decay = min(0.22 * max(40_000 / len(training_set.data), 1) ** 0.5, 1)
    stream_count, window_rows = _BATCH_SHAPES[training_set.data.has_memory]
    stream_count //= 1 + (len(training_set.data) < _SMALL_ROW_COUNT)
    state = np.zeros((len(weights[0]) // 3, stream_count), np.float32)
    starts = (np.arange(stream_count) + rng.random(stream_count)) * len(read) / stream_count
    window = starts.astype(int) + np.arange(window_rows)[:, None]
    for step in range(1, max_steps + 1):
        indices = (window + step * window_rows) % len(read)
        decoded = _resample_indices(row_weights[indices.ravel()], rng)
        flat = (
            rng.integers(len(training_set.lead_inputs), size=len(decoded)),
            read[indices.ravel()[decoded]],
        )
        intervals = training_set.intervals[flat].transpose(1, 2, 0).copy()
        target_weights = training_set.target_weights[flat].T.copy()
        inputs = (
            training_set.inputs[read[indices]],
            restarts[indices],
            decoded,
            training_set.lead_inputs[flat],
        )
        differentiate = partial(_differentiate_loss, intervals, target_weights)
        gradients = network.compute_gradients(weights, *inputs, state, differentiate)
        rate = _LEARNING_RATE * min(step / 10, 1, 1.3 * (1 - step / (max_steps + 1)))
        for optimizer, gradient in zip(optimizers, gradients, strict=True):
            optimizer.step(
                gradient, rate / 2 if optimizer is optimizers[-1] else rate, weight_decay
            )
        if step % _VALIDATION_INTERVAL and step < max_steps:
            continue
        progress(step / max_steps)
        averaged = tuple(optimizer.average.copy() for optimizer in optimizers)
        loss = training_set.compute_loss(averaged, validation_rows)
        stall_count = 0 if loss < lowest_loss - _MIN_IMPROVEMENT else stall_count + 1
        if loss < lowest_loss:
            best, lowest_loss = averaged, loss
        # A network that has gained much gains more as the rate falls, so it may stall for longer.
        if stall_count > 2 + 12 * (untrained_loss - lowest_loss):
            break
    return best


def _resample_indices(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return ascending indices in proportion to `weights`, and no more than there are weights."""
    ends = weights.cumsum()
    stride = max(ends[-1] / len(weights), 1)
    return ends.searchsorted(np.arange(rng.random() * stride, ends[-1], stride), "right").clip(
        max=len(ends) - 1
    )


def _differentiate_loss(
    intervals: np.ndarray, target_weights: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    parameters = outputs.reshape(3, COMPONENT_COUNT, *target_weights.shape)
    gradient = compute_likelihood(parameters, intervals)[1]
    gradient += _OUTPUT_PENALTY * parameters
    gradient *= target_weights
    return gradient.reshape(outputs.shape)
