"""A gated recurrent layer and a feed-forward decoder, with their gradients.

The recurrent layer is a GRU (Cho et al., 2014) whose reset gate is linear and scales the whole
candidate. So a time step takes one matrix product, and can multiply variables, as equations of
motion do. Each decoder layer sees the inputs, the state and all earlier layers. Its units are a
linear term times a bounded gate.

`weights` is the recurrent matrix, the decoder's hidden matrices and the output matrix. The first
input is a constant 1. Everything is in single precision.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fanobound.runtime.compiled import jit_helper, jit_loop

Weights = tuple[np.ndarray, ...]

_f = np.float32
_HALF, _ONE = _f(0.5), _f(1)


def initialize_weights(
    input_count: int,
    lead_input_count: int,
    state_size: int,
    layer_sizes: Sequence[int],
    output_bias: np.ndarray,
    rng: np.random.Generator,
) -> Weights:
    """Return random weights whose outputs are `output_bias` for any input."""
    shapes = [(3 * state_size, input_count + state_size)]
    size = input_count + lead_input_count + state_size
    for layer_size in layer_sizes:
        shapes.append((2 * layer_size, size))
        size += layer_size
    weights = [rng.standard_normal(shape, _f) * _f(0.7 / shape[1] ** 0.5) for shape in shapes]
    # The units start with time constants from 1 to about 50 rows.
    weights[0][:state_size, 0] = np.linspace(1, -2, state_size)
    return *weights, np.pad(output_bias.astype(_f)[:, None], ((0, 0), (0, size - 1)))


def compute_states(recurrent: np.ndarray, inputs: np.ndarray, restarts: np.ndarray) -> np.ndarray:
    """Return the state after each row of `inputs` (rows, inputs), from zero at each restart."""
    input_count, state_size = inputs.shape[1], len(recurrent) // 3
    if recurrent.shape != (3 * state_size, input_count + state_size):  # The loop checks no index.
        raise ValueError(f"recurrent of shape {recurrent.shape} does not fit {input_count} inputs.")
    states = np.zeros((len(inputs) + 1, state_size), _f)
    transition = recurrent[:, input_count:].T.copy()
    for start in range(0, len(inputs), 4096):
        gates = inputs[start : start + 4096] @ recurrent[:, :input_count].T
        _scan_rows(transition, gates, restarts[start:], states[start:], np.zeros(state_size, _f))
    return states[1:]


def decode_states(weights: Weights, *blocks: np.ndarray) -> np.ndarray:
    """Return the outputs for the inputs, lead inputs and states, each shaped (variables, rows)."""
    return weights[-1] @ _run_decoder(weights, blocks)[0]


def compute_gradients(
    weights: Weights,
    inputs: np.ndarray,
    restarts: np.ndarray,
    decoded: np.ndarray,
    lead_inputs: np.ndarray,
    state: np.ndarray,
    differentiate_loss: Callable[[np.ndarray], np.ndarray],
) -> list[np.ndarray]:
    """Return the loss's gradient by each of `weights`, by backpropagation through time.

    `inputs` has shape (steps, streams, inputs), and `restarts` (steps, streams). The decoder runs
    at the flat indices `decoded`, which ascend and may repeat, with `lead_inputs` (decoded,
    inputs). `state` (units, streams) is advanced in place. `differentiate_loss` maps outputs of
    shape (outputs, decoded) to the loss's gradient by them.
    """
    (step_count, stream_count, input_count), state_size = inputs.shape, len(state)
    is_continued = (~restarts).astype(_f)
    operands = np.empty((step_count, input_count + state_size, stream_count), _f)
    operands[:, :input_count] = inputs.transpose(0, 2, 1)
    previous = operands[:, input_count:]
    gates = np.empty((step_count, 3 * state_size, stream_count), _f)
    states = np.empty((step_count, state_size, stream_count), _f)
    for step in range(step_count):
        np.multiply(states[step - 1] if step else state, is_continued[step], out=previous[step])
        np.matmul(weights[0], operands[step], out=gates[step])
        _advance_state(gates[step].ravel(), previous[step].ravel(), states[step].ravel())
    state[:] = states[-1]

    flat_operands = _join_steps(operands)
    blocks = (
        flat_operands[:input_count].take(decoded, 1),
        lead_inputs.T,
        _join_steps(states).take(decoded, 1),
    )
    units, activations = _run_decoder(weights, blocks)
    output_gradient = differentiate_loss(weights[-1] @ units)
    gradients = [output_gradient @ units.T]
    offset = input_count + lead_inputs.shape[1]
    unit_gradient = weights[-1][:, offset:].T @ output_gradient
    for layer, activation in zip(weights[-2:0:-1], activations[::-1], strict=True):
        size = layer.shape[1]
        _backpropagate_units(activation.ravel(), unit_gradient[size - offset :].ravel())
        gradients.append(activation @ units[:size].T)
        unit_gradient = unit_gradient[: size - offset]
        unit_gradient += layer[:, offset:].T @ activation

    by_step = np.zeros((state_size, step_count, stream_count), _f)
    _scatter_columns(unit_gradient, decoded, by_step.reshape(state_size, -1))
    transposed, carried = weights[0][:, input_count:].T.copy(), np.zeros_like(state)
    for step in reversed(range(step_count)):
        carried += by_step[:, step]
        _backpropagate_state(gates[step].ravel(), previous[step].ravel(), carried.ravel())
        carried += transposed @ gates[step]
        carried *= is_continued[step]
    return [_join_steps(gates) @ flat_operands.T, *gradients[::-1]]


def _join_steps(values: np.ndarray) -> np.ndarray:
    return values.transpose(1, 0, 2).reshape(values.shape[1], len(values) * values.shape[2])


def _run_decoder(
    weights: Weights, blocks: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return `blocks` stacked above all hidden units, and each layer's activations."""
    units, activations = np.empty((weights[-1].shape[1], blocks[0].shape[1]), _f), []
    np.concatenate(blocks, out=units[: weights[1].shape[1]])
    for layer in weights[1:-1]:
        size = layer.shape[1]
        activations.append(layer @ units[:size])
        _activate_units(activations[-1].ravel(), units[size : size + len(layer) // 2].ravel())
    return units, activations


@jit_helper
def _approximate_tanh(value: np.float32) -> np.float32:
    """A continued fraction, accurate to 0.0001. A call to tanh would not be vectorized."""
    z = _f(4.9) if value > _f(4.9) else _f(-4.9) if value < _f(-4.9) else value
    square = z * z
    numerator = _f(135135) + square * (_f(17325) + square * (_f(378) + square))
    return (
        z * numerator / (_f(135135) + square * (_f(62370) + square * (_f(3150) + square * _f(28))))
    )


@jit_loop
def _advance_state(gates: np.ndarray, previous: np.ndarray, state: np.ndarray) -> None:
    """Write the next `state`, and replace the update gate by its activation."""
    size = len(state)
    update, reset, linear = gates[:size], gates[size:], gates[2 * size :]
    for i in range(size):
        update[i] = _HALF + _HALF * _approximate_tanh(update[i])
        candidate = _approximate_tanh(linear[i] * (_ONE + reset[i]))
        state[i] = previous[i] + update[i] * (candidate - previous[i])


@jit_loop
def _backpropagate_state(gates: np.ndarray, previous: np.ndarray, gradient: np.ndarray) -> None:
    """Replace `gates` by their gradients, and `gradient` by its direct part for `previous`."""
    size = len(gradient)
    updates, resets, linears = gates[:size], gates[size:], gates[2 * size :]
    for i in range(size):
        update, reset, linear = updates[i], resets[i], linears[i]
        candidate = _approximate_tanh(linear * (_ONE + reset))
        inner_gradient = gradient[i] * update * (_ONE - candidate * candidate)
        gradient[i] *= _ONE - update
        updates[i] = gradient[i] * (candidate - previous[i]) * (update + update)
        resets[i] = inner_gradient * linear
        linears[i] = inner_gradient * (_ONE + reset)


@jit_loop
def _scan_rows(
    transition: np.ndarray,
    gates: np.ndarray,
    restarts: np.ndarray,
    states: np.ndarray,
    zeros: np.ndarray,
) -> None:
    for row in range(len(gates)):
        previous, row_gates = zeros if restarts[row] else states[row], gates[row]
        for unit in range(len(previous)):
            value, unit_weights = previous[unit], transition[unit]
            for i in range(len(row_gates)):
                row_gates[i] += value * unit_weights[i]
        _advance_state(row_gates, previous, states[row + 1])


@jit_loop
def _scatter_columns(values: np.ndarray, indices: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(len(indices)):
            sums[row, indices[column]] += values[row, column]


@jit_loop
def _activate_units(activations: np.ndarray, units: np.ndarray) -> None:
    """Write `units`. The second half of `activations` is replaced by its tanh."""
    gates = activations[len(units) :]
    for i in range(len(units)):
        gates[i] = gate = _approximate_tanh(gates[i])
        units[i] = activations[i] * gate * (_HALF + _HALF * gate)


@jit_loop
def _backpropagate_units(activations: np.ndarray, gradient: np.ndarray) -> None:
    """Replace `activations` by their gradients, given the `gradient` by the units."""
    gates = activations[len(gradient) :]
    for i in range(len(gradient)):
        gate = gates[i]
        gates[i] = gradient[i] * activations[i] * (_ONE - gate * gate) * (gate + _HALF)
        activations[i] = gradient[i] * gate * (_HALF + _HALF * gate)
