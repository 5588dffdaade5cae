"""Mixtures of logistic distributions: their likelihood, and their form as a forecast.

An outcome is an interval, as in Salimans et al. (2017). So one likelihood serves continuous
values, counts, values at a bound, and labels, and no component can collapse onto a tie.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit, ndtr

from fanobound.estimators.sequence.transforms import ColumnTransform
from fanobound.runtime.compiled import jit_loop

COMPONENT_COUNT = 3
INITIAL_PARAMETERS = np.array([[0, 0, 0], [-0.6, 0, 0.6], [-0.75, -0.75, -0.75]], np.float32)
"""The logits, locations and log scales of a mixture that is close to the standard normal."""
_MAX_EXPONENT = 30
_NODES = np.linspace(-3.6, 3.6, 25)
"""Normal scores at which a component's quantiles are averaged for its mean."""


def split_parameters(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the weights, locations and scales for `outputs` of shape (3, components, ...)."""
    weights = np.exp(outputs[0].clip(-10, 10))
    return weights / weights.sum(axis=0), outputs[1], np.exp(outputs[2].clip(-7, 3))


def compute_likelihood(outputs: np.ndarray, intervals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each interval's probability, and the gradient of its negative log by `outputs`.

    `intervals` has shape (2, ...), and holds finite lower and upper ends.
    """
    weights, locations, scales = split_parameters(outputs)
    lower, upper = (
        ((end - locations) / scales).clip(-_MAX_EXPONENT, _MAX_EXPONENT) for end in intervals
    )
    width = np.minimum((intervals[1] - intervals[0]) / scales, _MAX_EXPONENT)
    # F(upper) - F(lower) as a product, which does not cancel in single precision.
    below_upper, above_lower = 1 / (1 + np.exp(-upper)), 1 / (1 + np.exp(lower))
    width_factor = 1 - np.exp(-width)
    joint = weights * below_upper * above_lower * width_factor
    probability = joint.sum(axis=0)
    posterior = joint / probability
    above_upper, below_lower = 1 - below_upper, 1 - above_lower
    gradient = np.empty_like(outputs)
    gradient[0] = weights - posterior
    gradient[1] = posterior * (above_upper - below_lower) / scales
    gradient[2] = posterior * (
        upper * above_upper - lower * below_lower + width / width_factor - width
    )
    return probability, gradient


@dataclass(frozen=True)
class LogisticMixture:
    """A `PredictiveDistribution`: for each row, a mixture for the transformed quantity."""

    parameters: np.ndarray
    """The weights, locations and scales: shape (3, components, rows)."""
    transforms: np.ndarray
    """The fields of each model's `ColumnTransform`: shape (fields, models)."""
    model_index: np.ndarray
    """The model, such as a fold's, that forecast each row."""

    def take_rows(self, indices: np.ndarray) -> Self:
        """Return the distributions of the rows at `indices`."""
        return type(self)(self.parameters[..., indices], self.transforms, self.model_index[indices])

    def mean(self) -> np.ndarray:
        (weights, locations, scales), transform = self.parameters, self._get_transform()
        # After a logarithm, the far tail of a minor component would dominate the mean.
        limit = np.maximum(transform.extent, np.abs((weights * locations).sum(axis=0)) + 1)
        limit[transform.is_linear] = np.inf
        densities, total = np.exp(-(_NODES**2) / 2), np.zeros(len(limit))
        for node, density in zip(logit(ndtr(_NODES)), densities / densities.sum(), strict=True):
            values = transform.invert_values((locations + node * scales).clip(-limit, limit))
            total += density * (weights * values).sum(axis=0)
        return total

    def quantile(self, level: float) -> np.ndarray:
        return self.compute_quantiles([level])[0]

    def compute_quantiles(self, levels: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return the quantiles at `levels`, fastest if those ascend: shape (levels, rows)."""
        quantiles = np.empty((len(levels), len(self.model_index)))
        by_row = np.ascontiguousarray(self.parameters.transpose(2, 0, 1), float)
        _fill_quantiles(by_row, np.clip(np.array(levels, float), 1e-9, 1 - 1e-9), quantiles)
        return self._get_transform().invert_values(quantiles)

    def cdf(self, value: float | np.ndarray) -> np.ndarray:
        return self.compute_exceedance(value, -1)

    def compute_exceedance(
        self, threshold: float | np.ndarray, sign: int = 1, *, is_strict: bool = False
    ) -> np.ndarray:
        """Return the probability that `sign * outcome >= sign * threshold`, or > if `is_strict`."""
        (weights, locations, scales), transform = self.parameters, self._get_transform()
        multiple = sign * (threshold - transform.origin) / np.maximum(transform.resolution, 1e-200)
        multiple = np.ceil(multiple + (1e-3 if is_strict else -1e-3))
        on_grid = transform.origin + sign * (multiple - 0.5) * transform.resolution
        edge = transform.transform_values(np.where(transform.resolution, on_grid, threshold))
        tail = (weights * expit(sign * (locations - edge) / scales)).sum(axis=0)
        lowest, highest = (transform.minimum, transform.maximum)[::sign]
        is_reached = np.greater if is_strict else np.greater_equal
        is_possible = is_reached(sign * highest, sign * threshold)
        return np.where(
            is_reached(sign * lowest, sign * threshold), 1.0, tail.clip(0, 1) * is_possible
        )

    def compute_log_density(self, values: np.ndarray) -> np.ndarray | None:
        """Return the log density at `values`, or None for a bounded or coarse quantity."""
        (weights, locations, scales), transform = self.parameters, self._get_transform()
        slope = 1 / (transform.std * np.hypot(values - transform.centre, transform.width))
        is_coarse = transform.resolution * slope > 0.5 * (weights * scales).sum(axis=0)
        if (
            np.mean(is_coarse | np.isfinite(transform.minimum) | np.isfinite(transform.maximum))
            > 0.5
        ):
            return None
        tail = expit(-np.abs(transform.transform_values(values) - locations) / scales)
        return np.log(slope * (weights * tail * (1 - tail) / scales).sum(axis=0) + 1e-300)

    def _get_transform(self) -> ColumnTransform:
        return ColumnTransform(*self.transforms[:, self.model_index])


@jit_loop
def _fill_quantiles(parameters: np.ndarray, levels: np.ndarray, quantiles: np.ndarray) -> None:
    """Use Newton's method, with bisection between the components' quantiles as a safeguard."""
    for row in range(len(parameters)):
        weights, locations, scales = parameters[row, 0], parameters[row, 1], parameters[row, 2]
        z = locations[0]
        for index in range(len(levels)):
            level, lower, upper = levels[index], np.inf, -np.inf
            log_odds = np.log(level / (1 - level))
            for k in range(COMPONENT_COUNT):
                end = locations[k] + log_odds * scales[k]
                lower, upper = min(lower, end), max(upper, end)
            for _ in range(60):
                z = z if lower <= z <= upper else (lower + upper) / 2
                error, density = -level, 1e-300
                for k in range(COMPONENT_COUNT):
                    p = 1 / (1 + np.exp((locations[k] - z) / scales[k]))
                    error += weights[k] * p
                    density += weights[k] * p * (1 - p) / scales[k]
                if abs(error) < 1e-4 * level * (1 - level):
                    break
                lower, upper = (z, upper) if error < 0 else (lower, z)
                z -= error / density
            quantiles[index, row] = min(max(z, lower), upper)
