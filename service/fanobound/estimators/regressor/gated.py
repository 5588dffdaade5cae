"""A network that predicts each target's mean and scale. Arrays have shape (variables, rows).

Every layer has a skip connection from the inputs. A unit is a linear function times a bounded gate,
which represents the products in equations of motion and keeps activations bounded.
"""

import numpy as np

from fanobound.runtime.compiled import jit_loop

Layers = tuple[np.ndarray, ...]

_f = np.float32
_MAX_Z_SCORE = _f(4)
"""Standardized residuals are clipped to this in the gradient."""
_SCALE_LOSS_WEIGHT = _f(0.2)
"""The mean matters more than the scale, so it gets most of the network's capacity."""


def initialize_layers(
    input_count: int, target_count: int, depth: int, width: int, rng: np.random.Generator
) -> Layers:
    """Return `depth` random hidden layers of `width` units, and an output layer of zeros."""
    sizes = [input_count] + [input_count + width] * (depth - 1)
    hidden = (rng.standard_normal((2 * width, n), _f) * _f(0.7 / n**0.5) for n in sizes)
    return *hidden, np.zeros((2 * target_count, input_count + width), _f)


def compute_outputs(layers: Layers, x: np.ndarray) -> np.ndarray:
    """Return the targets' means, followed by the logarithms of their scales."""
    return layers[-1] @ _run_forward(layers, x)[0][-1]


def compute_scales(log_scales: np.ndarray) -> np.ndarray:
    """Return the scales for `log_scales`, clipped to a safe range."""
    return np.exp(log_scales.clip(-9, 3))


def compute_gradients(layers: Layers, x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Return each layer's gradient of the β-NLL loss (Seitzer et al., 2022).

    The mean's term of the Gaussian likelihood is weighted by the scale. Without that weight, the
    network would underfit the rows with large errors.
    """
    layer_inputs, sums = _run_forward(layers, x)
    delta = layers[-1] @ layer_inputs[-1]
    _differentiate_loss(delta, compute_scales(delta[len(y) :]), y)
    layer_gradients = [delta @ layer_inputs.pop().T]
    for next_layer in layers[:0:-1]:
        upstream, delta = next_layer[:, len(x) :].T @ delta, sums.pop()
        _backpropagate_gates(upstream, delta)
        layer_gradients.append(delta @ layer_inputs.pop().T)
    return layer_gradients[::-1]


def _run_forward(layers: Layers, x: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return each layer's input, and each hidden layer's buffer after `_apply_gates`."""
    layer_inputs, sums = [x], []
    for layer in layers[:-1]:
        sums.append(layer @ layer_inputs[-1])
        layer_inputs.append(np.empty((len(x) + len(layer) // 2, x.shape[1]), _f))
        layer_inputs[-1][: len(x)] = x
        _apply_gates(sums[-1], layer_inputs[-1][len(x) :])
    return layer_inputs, sums


@jit_loop
def _apply_gates(sums: np.ndarray, units: np.ndarray) -> None:
    """Compute `units`. The first half of `sums` is linear; the second is replaced by its tanh."""
    for unit in range(len(units)):
        linear, gate, out = sums[unit], sums[len(units) + unit], units[unit]
        for row in range(len(out)):
            # A continued fraction, accurate to 0.0001, since tanh would not be vectorized.
            z = _f(5) if gate[row] > _f(5) else _f(-5) if gate[row] < _f(-5) else gate[row]
            square = z * z
            numerator = _f(135135) + square * (_f(17325) + square * (_f(378) + square))
            denominator = _f(135135) + square * (_f(62370) + square * (_f(3150) + square * _f(28)))
            gate[row] = tanh = z * numerator / denominator
            out[row] = linear[row] * tanh * (_f(0.5) + _f(0.5) * tanh)


@jit_loop
def _backpropagate_gates(upstream: np.ndarray, sums: np.ndarray) -> None:
    """Replace `sums` with the loss's gradient, given its gradient `upstream` at the units."""
    for unit in range(len(upstream)):
        linear, gate, unit_delta = sums[unit], sums[len(upstream) + unit], upstream[unit]
        for row in range(len(unit_delta)):
            tanh = gate[row]
            gate[row] = unit_delta[row] * linear[row] * (_f(1) - tanh * tanh) * (tanh + _f(0.5))
            linear[row] = unit_delta[row] * tanh * (_f(0.5) + _f(0.5) * tanh)


@jit_loop
def _differentiate_loss(outputs: np.ndarray, scale: np.ndarray, y: np.ndarray) -> None:
    """Replace `outputs` with the loss's gradient, which is 0 where the target is missing."""
    for target in range(len(y)):
        mean, log_scale = outputs[target], outputs[len(y) + target]
        for row in range(len(mean)):
            z = (mean[row] - y[target, row]) / scale[target, row]
            z = _MAX_Z_SCORE if z > _MAX_Z_SCORE else -_MAX_Z_SCORE if z < -_MAX_Z_SCORE else z
            mean[row] = z if z == z else _f(0)
            log_scale[row] = _SCALE_LOSS_WEIGHT * (_f(1) - z * z) if z == z else _f(0)
