"""A small multilayer perceptron, for smooth decision boundaries.

Half of the first layer has periodic activations, and the rest are rectifiers. Each input has a
group penalty that grows as its weights shrink, which prunes irrelevant inputs.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fanobound.estimators.classifier.sampling import Batch, fastmath_loop
from fanobound.runtime.compiled import jit_helper

_FIRST_WIDTH, _SECOND_WIDTH = 32, 8
"""Hidden units: several hundred weights, about as many as 1,000 events support."""
_BATCH_SIZE = 64
"""With this many rows, a step's arrays fit in the L1 cache."""
_OUTPUT_SCALE = 4
"""Scales the output, so that small weights can reach the log-odds of a rare event."""
_GRADIENT, _PENALTY, _MEAN, _SQUARE = range(4)

_f = np.float32


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of one training run."""

    step_count: int
    learning_rate: float
    decay: float
    """The precision of the prior on every weight."""
    sparsity: float
    """Twice the nats that an input must gain for each e-fold increase in its weights."""


@dataclass(frozen=True)
class Network:
    """Maps features of shape (features, rows) to log-odds."""

    layers: tuple[np.ndarray, ...]
    """Each has a row of weights for each of its units, the bias last."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        batch, logits = np.ones((len(x) + 1, _BATCH_SIZE), _f), np.empty(x.shape[1], _f)
        _predict_logits(np.ascontiguousarray(x), self.layers, _allocate_workspace(), batch, logits)
        return logits

    def train_copy(
        self, sample: Batch, config: TrainingConfig, rng: np.random.Generator
    ) -> "Network":
        """Return a copy of this network, trained on `sample` with Adam."""
        batch_count = -(-len(sample) // _BATCH_SIZE)
        order = np.resize(rng.permutation(len(sample)), batch_count * _BATCH_SIZE)
        table = np.vstack([sample.x, np.ones_like(sample.event), sample.event, sample.offset])
        batches = table.take(order, axis=1).reshape(len(table), -1, _BATCH_SIZE)
        weights = np.concatenate([layer.ravel() for layer in self.layers])
        state, decay = np.zeros((4, len(weights)), _f), config.decay / len(sample)
        layers, gradients, penalties = map(self._split_layers, (weights, *state[:2]))
        for penalty in penalties:
            penalty[:, :-1], penalty[:, -1] = decay, decay / 10
        steps, workspace = int(config.step_count * sample.size_factor), _allocate_workspace()
        options = steps, config.learning_rate, config.sparsity / len(sample)
        batches = batches.swapaxes(0, 1).copy()
        _run_adam(batches, weights, state, layers, gradients, penalties[0], workspace, *options)
        return Network(layers)

    def _split_layers(self, flat: np.ndarray) -> tuple[np.ndarray, ...]:
        parts = np.split(flat, np.cumsum([layer.size for layer in self.layers[:-1]]))
        return tuple(p.reshape(w.shape) for p, w in zip(parts, self.layers, strict=True))


def initialize_network(sample: Batch, input_scale: np.ndarray, rng: np.random.Generator) -> Network:
    """Return a network with random weights, whose first layer is scaled by `input_scale`."""
    widths = len(input_scale), _FIRST_WIDTH, _SECOND_WIDTH, 1
    layers = (rng.standard_normal((m, n + 1), _f) / _f(np.sqrt(n)) for n, m in pairwise(widths))
    first, second, last = layers
    first[:, :-1] *= input_scale / np.sqrt(np.mean(input_scale**2))
    first[:, -1] = 0.7 * rng.standard_normal(len(first))
    first[: len(first) // 2] *= 2.5
    last *= 0.1
    last[0, -1] = -sample.offset.mean() / _OUTPUT_SCALE
    return Network((first, second, last))


def _allocate_workspace() -> tuple[np.ndarray, ...]:
    """Return buffers for activations (with a row of ones), deltas, output and backpropagation."""
    rows = _FIRST_WIDTH + 1, _FIRST_WIDTH, _SECOND_WIDTH + 1, _SECOND_WIDTH, 1, _FIRST_WIDTH + 1
    return tuple(np.ones((size, _BATCH_SIZE), _f) for size in rows)


@fastmath_loop(_nrt=True)  # np.dot needs it.
def _run_adam(
    batches: np.ndarray,
    weights: np.ndarray,
    state: np.ndarray,
    layers: tuple,
    gradients: tuple,
    penalty: np.ndarray,
    workspace: tuple,
    step_count: int,
    learning_rate: float,
    sparsity: float,
) -> None:
    """Run Adam. A batch's rows are the inputs, a row of ones, the outcomes and the offsets.

    `layers` are views of `weights`. `gradients` and the first layer's `penalty` are views of
    `state`.
    """
    (w1, w2, w3), (gradient1, gradient2, gradient3) = layers, gradients
    value1, delta1, value2, delta2, out, upstream = workspace
    inputs, decay = w1.shape[1], penalty[0, 0]
    for step in range(step_count):
        batch = batches[step % len(batches)]
        _run_forward(batch[:inputs], w1, w2, w3, value1, delta1, value2, delta2, out)
        for row in range(_BATCH_SIZE):
            p = _compute_sigmoid(_f(_OUTPUT_SCALE) * out[0, row] + batch[inputs + 1, row])
            out[0, row] = (p - batch[inputs, row]) * _f(_OUTPUT_SCALE / _BATCH_SIZE)
        np.dot(out, value2.T, gradient3)
        for unit in range(len(w2)):
            weight = w3[0, unit]
            for row in range(_BATCH_SIZE):
                delta2[unit, row] *= weight * out[0, row]
        np.dot(delta2, value1.T, gradient2)
        np.dot(w2.T, delta2, upstream)
        for unit in range(len(w1)):
            for row in range(_BATCH_SIZE):
                delta1[unit, row] *= upstream[unit, row]
        np.dot(delta1, batch[:inputs].T, gradient1)
        if step % 16 == 0:
            # The penalty is warmed up, so that relevant inputs can grow first.
            _update_input_penalties(w1, penalty, decay, sparsity * min(1.0, 3 * step / step_count))
        step_size = _f(learning_rate * min((step + 1) / 50, 1.0, 1.5 * (1 - step / step_count)))
        _step_adam(weights, state, step_size)


@fastmath_loop(_nrt=True)
def _predict_logits(
    x: np.ndarray, layers: tuple, workspace: tuple, batch: np.ndarray, logits: np.ndarray
) -> None:
    (w1, w2, w3), (value1, delta1, value2, delta2, out, _) = layers, workspace
    for start in range(0, len(logits), _BATCH_SIZE):
        part = logits[start : start + _BATCH_SIZE]
        for feature in range(len(x)):
            values = x[feature][start:]
            for row in range(len(part)):
                batch[feature, row] = values[row]
        _run_forward(batch, w1, w2, w3, value1, delta1, value2, delta2, out)
        for row in range(len(part)):
            part[row] = _f(_OUTPUT_SCALE) * out[0, row]


@jit_helper
def _run_forward(
    x: np.ndarray,
    w1: np.ndarray,
    w2: np.ndarray,
    w3: np.ndarray,
    value1: np.ndarray,
    delta1: np.ndarray,
    value2: np.ndarray,
    delta2: np.ndarray,
    out: np.ndarray,
) -> None:
    np.dot(w1, x, delta1)
    _apply_cosine(delta1, value1, _FIRST_WIDTH // 2)
    _apply_rectifier(delta1, value1, _FIRST_WIDTH // 2)
    np.dot(w2, value1, delta2)
    _apply_rectifier(delta2, value2, 0)
    np.dot(w3, value2, out)


# The next three functions are polynomials, because calls to cos and exp would not be vectorized.


@jit_helper
def _apply_cosine(z: np.ndarray, value: np.ndarray, units: int) -> None:
    """Approximate cos(πz/2) for the first `units`, and replace `z` with the derivative."""
    for unit in range(units):
        for row in range(_BATCH_SIZE):
            cycles = z[unit, row] * _f(0.25)
            u = _f(2) * (cycles - np.floor(cycles + _f(0.5)))
            v = _f(1) - u * u
            value[unit, row] = _f(2) * v * v - _f(1)
            z[unit, row] = _f(-4) * u * v


@jit_helper
def _apply_rectifier(z: np.ndarray, value: np.ndarray, first: int) -> None:
    """Multiply z by a smooth step, from unit `first` on, and replace `z` with the derivative."""
    for unit in range(first, len(z)):
        for row in range(_BATCH_SIZE):
            preactivation = z[unit, row]
            t = min(max(preactivation * _f(0.5), _f(-1)), _f(1))
            gate = _f(0.5) + t * (_f(0.75) - _f(0.25) * t * t)
            value[unit, row] = preactivation * gate
            z[unit, row] = gate + preactivation * _f(0.375) * (_f(1) - t * t)


@jit_helper
def _compute_sigmoid(logits: np.float32) -> np.float32:
    inverse_odds = _f(1) - min(max(logits, _f(-18)), _f(18)) * _f(1 / 256)
    for _ in range(8):
        inverse_odds *= inverse_odds
    return _f(1) / (_f(1) + inverse_odds)


@jit_helper
def _update_input_penalties(
    w1: np.ndarray, penalty: np.ndarray, decay: float, sparsity: float
) -> None:
    for feature in range(w1.shape[1] - 1):
        squared_norm = 0.01
        for unit in range(len(w1)):
            squared_norm += w1[unit, feature] * w1[unit, feature]
        for unit in range(len(w1)):
            penalty[unit, feature] = decay + sparsity / squared_norm


@jit_helper
def _step_adam(w: np.ndarray, state: np.ndarray, step_size: np.float32) -> None:
    gradient, penalty = state[_GRADIENT], state[_PENALTY]
    mean, square = state[_MEAN], state[_SQUARE]
    for i in range(len(w)):
        # The 1e-12 terms keep unused weights from becoming subnormal numbers, which are slow.
        g = gradient[i] + penalty[i] * w[i] + _f(1e-12)
        mean[i] += _f(0.1) * (g - mean[i])
        square[i] += _f(0.01) * (g * g + _f(1e-12) - square[i])
        w[i] -= step_size * mean[i] / np.sqrt(square[i])
