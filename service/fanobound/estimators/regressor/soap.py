"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of a weight matrix's gradient covariance.

It needs a third of Adam's steps, and unlike Adam it works at one learning rate on every system.
"""

import numpy as np

from fanobound.runtime.compiled import jit_loop

_MEAN_RATE, _SQUARE_RATE = np.float32(0.1), np.float32(0.05)
"""Update rates of the moving averages. Lower ones lag when the loss falls by decades."""
_COVARIANCE_INTERVAL, _EIGENBASIS_INTERVAL = 3, 60
"""Steps between covariance updates, and between eigendecompositions, which cost five steps."""
_AVERAGED_STEPS = 50
"""The maximum number of steps in the weight average."""


class Soap:
    """The optimizer state of one weight matrix."""

    def __init__(self, weights: np.ndarray) -> None:
        self._weights, self._iteration = weights, 0
        self._mean, self._square = np.zeros_like(weights), np.zeros_like(weights)
        self._left, self._right = (np.zeros((n, n), np.float32) for n in weights.shape)
        self.average = weights.copy()
        """The moving average of the weights: closer to the optimum than the last iterate."""

    def step(self, gradient: np.ndarray, rate: float, decay: float) -> None:
        """Update the weights in place, with learning rate `rate` and weight decay `decay`."""
        self._iteration += 1
        if self._iteration % _COVARIANCE_INTERVAL == 1 or self._iteration < _EIGENBASIS_INTERVAL:
            self._left += _MEAN_RATE * (gradient @ gradient.T - self._left)
            self._right += _MEAN_RATE * (gradient.T @ gradient - self._right)
        if self._iteration % _EIGENBASIS_INTERVAL == 0 or self._iteration in (1, 4, 16):
            self._eigenbases = _compute_eigenbasis(self._left), _compute_eigenbasis(self._right)
        averaging_rate = max(4 / (self._iteration + 3), 1 / _AVERAGED_STEPS)
        rates = np.array([rate, decay, averaging_rate], np.float32)
        state = self._mean, self._square, self._weights, self.average
        _update_weights(gradient, *self._eigenbases, *state, *rates)


def _compute_eigenbasis(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(covariance)[1]


@jit_loop(_nrt=True)  # Matrix products need it.
def _update_weights(
    gradient: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    weights: np.ndarray,
    average: np.ndarray,
    rate: np.float32,
    decay: np.float32,
    averaging_rate: np.float32,
) -> None:
    rows, columns = weights.shape
    for i in range(rows):
        for j in range(columns):
            mean[i, j] += _MEAN_RATE * (gradient[i, j] - mean[i, j])
    rotated, update = left.T @ gradient @ right, left.T @ mean @ right
    for i in range(rows):
        for j in range(columns):
            square[i, j] += _SQUARE_RATE * (rotated[i, j] * rotated[i, j] - square[i, j])
            # After a basis update, the second moments are stale and may be too small.
            denominator = np.sqrt(square[i, j]) + np.float32(1e-9)
            update[i, j] /= denominator if denominator > abs(update[i, j]) else abs(update[i, j])
    update = left @ update @ right.T
    for i in range(rows):
        for j in range(columns):
            weights[i, j] -= rate * (update[i, j] + decay * weights[i, j])
            average[i, j] += averaging_rate * (weights[i, j] - average[i, j])
