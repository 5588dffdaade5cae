"""A request's moments and constraints, as residual functions whose expectation must be zero."""

from dataclasses import dataclass
from fractions import Fraction
from math import comb, sqrt
from typing import Self

import numpy as np

from fanobound.errors import InputError
from fanobound.information.requests import Constraint

ROUNDING_ERROR = 4 * np.finfo(float).eps
"""The relative error that a number in a request may carry."""


@dataclass(frozen=True)
class Moments:
    """Moments of z = (x − center) / scale, since raw powers of x are ill-conditioned."""

    center: float
    scale: float
    targets: np.ndarray
    slack: np.ndarray
    """The error in `targets` that rounding of the raw moments can cause."""

    @classmethod
    def from_raw(cls, raw: list[float], low: float, high: float) -> Self:
        """Return the standardized form of the raw moments of x, which lies in [`low`, `high`].

        It uses exact arithmetic, since the binomial sums cancel.
        """
        center, exact = Fraction(raw[0] if raw else 0), [Fraction(1), *map(Fraction, raw)]
        terms = [
            [comb(order, k) * exact[k] * (-center) ** (order - k) for k in range(order + 1)]
            for order in range(1, len(exact))
        ]
        variance = float(sum(terms[1])) if len(raw) > 1 else 0.0
        is_resolved = variance > 0 and variance > 16 * ROUNDING_ERROR * raw[1]
        scale = sqrt(variance) if is_resolved else (high - low or abs(high) or 1.0)
        units = [Fraction(scale) ** order for order in range(1, len(exact))]
        magnitudes = [sum(map(abs, row)) / unit for row, unit in zip(terms, units, strict=True)]
        if max(magnitudes, default=0) > 1e200:
            message = "The moments cannot be met: their magnitudes are inconsistent."
            raise InputError(message, "infeasible_constraints", "moments")
        targets = [sum(row) / unit for row, unit in zip(terms, units, strict=True)]
        slack = ROUNDING_ERROR * np.array(magnitudes, float)
        return cls(float(center), scale, np.array(targets, float), slack)

    def compute_residuals(self, offsets: np.ndarray) -> np.ndarray:
        """Return zᵏ − targets[k − 1] at x = center + `offsets`, with shape (moments, points)."""
        z, powers = offsets / self.scale, np.empty((len(self.targets), len(offsets)))
        for order, row in enumerate(powers):
            row[:] = powers[order - 1] * z if order else z
        return powers - self.targets[:, None]

    def to_raw_multipliers(self, multipliers: np.ndarray) -> np.ndarray:
        """Return the multipliers of x, x², … that are equivalent to `multipliers` of z, z², …."""
        raw = np.zeros(1)
        for multiplier in (*multipliers[::-1], 0):
            raw = np.convolve(raw, [-self.center / self.scale, 1 / self.scale])
            raw[0] += multiplier
        return raw[1:-1]


def evaluate_function(constraint: Constraint, u: np.ndarray) -> np.ndarray:
    """Return the values of `constraint.function` at x = constraint.at + `u`."""
    match constraint.function:
        case "power":
            return u**constraint.order
        case "absolute":
            return np.abs(u) ** constraint.order
        case "log":
            return np.log(np.abs(u))
        case "cos":
            return np.cos(constraint.order * u)
        case "sin":
            return np.sin(constraint.order * u)
        case "above":
            return (u > 0).astype(float)
        case _:
            return (u < 0).astype(float)
