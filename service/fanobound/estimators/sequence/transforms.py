"""A monotone transform of one column that removes its skew and standardizes it."""

from typing import NamedTuple, Self

import numpy as np

_SAMPLE_SIZE = 4000
_LINEAR_WIDTH = 1e4
"""In standard deviations. At this width asinh is linear over any observed range."""
_WIDTHS = (1.0, 0.3, 0.1, 0.01, 0.001)
_MIN_GAIN = 0.03
"""Nats per row by which a nonlinear transform must beat the linear one."""
_MIN_ATOM_FRACTION = 0.02
"""An extreme value that holds this fraction of the rows is a bound, as zero is for rain."""


class ColumnTransform(NamedTuple):
    """z = (asinh((x - centre) / width) - mean) / std, and the set of values that x can take.

    The methods also accept fields that are arrays, with a value for each row.
    """

    centre: float = 0.0
    width: float = 1.0
    mean: float = 0.0
    std: float = 1.0
    resolution: float = 0.0
    """The spacing of a column of counts or rounded values, or 0."""
    origin: float = 0.0
    """One value of that grid."""
    minimum: float = -np.inf
    maximum: float = np.inf
    extent: float = 0.0
    """The largest magnitude of z in the training rows."""

    @classmethod
    def fit(cls, column: np.ndarray, *, is_linear: bool = False) -> Self:
        """Return the transform under which a first-order autoregression is most likely.

        This is the criterion of Box and Cox (1964). The marginal distribution would mislead,
        since that of a random walk is skewed by chance.
        """
        values = column[np.isfinite(column)].astype(float)
        levels, counts = np.unique(values, return_counts=True)
        if len(levels) < 2:
            return cls(centre=float(levels.sum()))
        is_bound = (counts[[0, -1]] >= max(_MIN_ATOM_FRACTION * len(values), 5)) | (len(levels) < 3)
        minimum, maximum = np.where(is_bound, levels[[0, -1]], [-np.inf, np.inf])
        spacing = np.diff(levels).min()
        multiples = (levels - levels[0]) / spacing
        is_grid = (
            len(levels) < len(values) / 2 and np.abs(multiples - multiples.round()).max() < 0.01
        )
        median, std = np.median(values), values.std()
        candidates = [(median, _LINEAR_WIDTH * std)]
        rows = np.flatnonzero((values[1:] > minimum) & (values[1:] < maximum))
        if not is_linear and len(levels) > 4 and len(rows) > 20:
            rows = rows[:: 1 + len(rows) // _SAMPLE_SIZE]
            # An outlier inflates the standard deviation, but not this.
            deviation = np.quantile(np.abs(levels - median), 0.7)
            widths = [max(deviation * width, is_grid * spacing) for width in _WIDTHS]
            candidates += [(median, width) for width in widths[:3]]
            candidates += [(min(levels[0], 0.0), width) for width in widths]
            scores = [_score_transform(values[rows], values[rows + 1], *c) for c in candidates]
            scores[0] += _MIN_GAIN
            candidates = [candidates[np.argmax(scores)]]
        centre, width = candidates[0]
        warped = np.arcsinh((values - centre) / width)
        grid = is_grid * spacing, levels[0]
        return cls(
            centre,
            width,
            warped.mean(),
            warped.std(),
            *grid,
            minimum,
            maximum,
            np.abs(warped - warped.mean()).max() / warped.std(),
        )

    @property
    def is_linear(self) -> bool:
        return self.std < 2 / _LINEAR_WIDTH

    def transform_values(self, values: np.ndarray) -> np.ndarray:
        """Return z in double precision, which a drifting level needs."""
        scaled = (np.asarray(values, float) - self.centre) / self.width
        return (np.arcsinh(scaled) - self.mean) / self.std

    def invert_values(self, transformed: np.ndarray) -> np.ndarray:
        """Return the possible value of the column that is nearest to each z."""
        warped = (transformed * self.std + self.mean).clip(-50, 50)
        values = self.centre + self.width * np.sinh(warped)
        if np.any(self.resolution):
            multiples = np.rint((values - self.origin) / np.maximum(self.resolution, 1e-200))
            values = np.where(self.resolution, self.origin + self.resolution * multiples, values)
        return values.clip(self.minimum, self.maximum)

    def compute_intervals(self, values: np.ndarray) -> np.ndarray:
        """Return the lowest and highest z that `invert_values` maps to each value: (2, rows)."""
        lower = np.where(values <= self.minimum, -np.inf, values - self.resolution / 2)
        upper = np.where(values >= self.maximum, np.inf, values + self.resolution / 2)
        return self.transform_values(np.stack([lower, upper]))


def _score_transform(
    previous: np.ndarray, current: np.ndarray, centre: float, width: float
) -> float:
    """Return the mean log-likelihood of `current`, up to a constant, with Student's t(3) errors.

    Normal errors would let a few spikes bend the transform, which then distorts a drifting level.
    """
    x, y = (np.arcsinh((values - centre) / width) for values in (previous, current))
    x, y = x - x.mean(), y - y.mean()
    residuals = y - x * (x @ y) / (x @ x + 1e-300)
    deviations = np.abs(residuals - np.median(residuals))
    scale = max(1.3 * np.median(deviations), 0.3 * deviations.mean()) + 1e-15
    log_density = -np.log(scale) - 2 * np.log1p((deviations / scale) ** 2 / 3)
    return (log_density - np.log(np.hypot(current - centre, width))).mean()
