"""Heteroscedastic regression of several targets: a linear model, and a network for its residuals.

Arrays have shape (variables, rows). The last input is a row of ones, and a target may be NaN.
"""

from dataclasses import dataclass, replace

import numpy as np

from fanobound.estimators.regressor import gated
from fanobound.estimators.regressor.soap import Soap
from fanobound.schema import ProgressCallback, ignore_progress

_f = np.float32
_MAX_LINEAR_ROWS = 20_000
"""The network corrects the linear model, which therefore need not use every row."""
_MIN_RESIDUAL_SCALE = 1e-3
"""A target with a smaller linear residual is a copy of an input, such as a lag."""
_BATCH_SIZE, _LEARNING_RATE = 512, 0.015
"""Halving or doubling either changed errors by a few percent on seven chaotic systems."""
_VALIDATION_INTERVAL = 50
"""Steps between validations, each of which costs as much as three steps."""


@dataclass(frozen=True)
class RegressionData:
    """Inputs `x` and targets `y`."""

    x: np.ndarray
    y: np.ndarray

    def __len__(self) -> int:
        return self.x.shape[1]

    def take_rows(self, rows: np.ndarray) -> "RegressionData":
        return RegressionData(self.x.take(rows, axis=1), self.y.take(rows, axis=1))

    def subsample_rows(self, max_rows: int) -> "RegressionData":
        size = min(len(self), max_rows)
        return self if size == len(self) else self.take_rows(np.arange(size) * len(self) // size)


@dataclass(frozen=True)
class NetworkConfig:
    """The size of the network and its training budget."""

    depth: int
    width: int
    steps: int
    """The maximum; training may stop early."""
    decay: float = 0.0
    """Weight decay, in units of the learning rate."""

    def scale_steps(self, rows: int) -> "NetworkConfig":
        """Return a copy with `steps` scaled by the square root of `rows`, up to 50,000 rows."""
        return replace(self, steps=int(self.steps * min(max(rows / 50_000, 0.02), 1) ** 0.5))


@dataclass(frozen=True)
class Regression:
    """Maps inputs to the mean and the scale of each target."""

    linear: np.ndarray
    scale: np.ndarray
    """Of each target's linear residual: shape (targets, 1)."""
    nonlinear: np.ndarray
    """The indices of the targets that have outputs in the network."""
    layers: tuple[np.ndarray, ...] = ()

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, scale = self.linear @ x, np.repeat(self.scale, x.shape[1], axis=1)
        if self.layers:
            outputs, count = gated.compute_outputs(self.layers, x), len(self.nonlinear)
            mean[self.nonlinear] += self.scale[self.nonlinear] * outputs[:count]
            scale[self.nonlinear] *= gated.compute_scales(outputs[count:])
        return mean, scale

    def compute_log_error(self, data: RegressionData) -> np.ndarray:
        """Return the logarithm of each target's mean absolute error."""
        errors = np.abs(self(data.x)[0] - data.y)
        return np.log((np.nansum(errors, axis=1) + 1e-9) / (np.isfinite(errors).sum(axis=1) + 1))

    def compute_gain(self, data: RegressionData) -> np.ndarray:
        """Return how much the network lowers each target's log error below the linear model's."""
        return replace(self, layers=()).compute_log_error(data) - self.compute_log_error(data)


def fit_linear(data: RegressionData) -> Regression:
    """Return a ridge regression of each target, fitted to the rows where it is observed."""
    data = data.subsample_rows(_MAX_LINEAR_ROWS)
    x, is_observed = data.x.astype(float), np.isfinite(data.y)
    gram, linear = x @ x.T + 0.1 * np.eye(len(x)), np.empty((len(is_observed), len(x)), _f)
    for target, moments in enumerate(np.where(is_observed, data.y, 0) @ x.T):
        missing_x = x[:, ~is_observed[target]]
        linear[target] = np.linalg.solve(gram - missing_x @ missing_x.T, moments)
    squares = np.nansum(np.square(data.y - linear @ data.x), axis=1)
    scale = np.sqrt((squares + 1e-6) / (is_observed.sum(axis=1) + 1)).astype(_f)
    return Regression(linear, scale[:, None], np.flatnonzero(scale > _MIN_RESIDUAL_SCALE))


def fit_regression(
    train: RegressionData,
    validation: RegressionData,
    config: NetworkConfig,
    rng: np.random.Generator,
    progress: ProgressCallback = ignore_progress,
) -> Regression:
    """Return a regression fitted to `train`, with early stopping on `validation`."""
    linear = fit_linear(train)
    if not (len(linear.nonlinear) and len(train) and len(validation)):
        return linear
    residuals = ((train.y - linear.linear @ train.x) / linear.scale)[linear.nonlinear]
    table, input_count = np.vstack([train.x, residuals]).T.copy(), len(train.x)
    layers = gated.initialize_layers(input_count, len(residuals), config.depth, config.width, rng)
    optimizers = [Soap(layer) for layer in layers]
    initial_error = best_error = linear.compute_log_error(validation)[linear.nonlinear].mean()
    best, stale_count = linear, 0
    for step in range(1, config.steps + 1):
        batch = table.take(rng.integers(len(table), size=_BATCH_SIZE), axis=0).T.copy()
        gradients = gated.compute_gradients(layers, batch[:input_count], batch[input_count:])
        rate = _LEARNING_RATE * min(step / 10, 1, 1.3 * (1 - step / (config.steps + 1)))
        for optimizer, gradient in zip(optimizers, gradients, strict=True):
            optimizer.step(gradient, rate, config.decay)
        if step % _VALIDATION_INTERVAL == 0 or step == config.steps:
            progress(step / config.steps)
            candidate = replace(linear, layers=tuple(soap.average.copy() for soap in optimizers))
            log_error = candidate.compute_log_error(validation)[linear.nonlinear].mean()
            stale_count = 0 if log_error < best_error - 0.002 else stale_count + 1
            if log_error < best_error:
                best, best_error = candidate, log_error
            # A network that has improved a lot improves further as the rate decays: wait longer.
            if stale_count > 1 + 10 * (initial_error - best_error):
                break
    return best
