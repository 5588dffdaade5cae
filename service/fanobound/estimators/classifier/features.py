"""Encodes columns as standardized features. Nothing here is fitted to the outcomes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from fanobound.estimators.base import Columns

_MIN_LEVEL_FREQUENCY = 0.025
"""A category level this frequent gets an indicator, so at most 40 do. Others get random effects."""
_QUANTILE_LEVELS = np.linspace(0.02, 0.98, 49)
"""The levels at which normality is tested. They exclude the tails, which hold the outliers."""
_NORMAL_QUANTILES = ndtri(_QUANTILE_LEVELS)
_MAX_MAGNITUDE = 1e30
"""Values are clipped to this, so that their squares are finite."""
_OUTLIER_THRESHOLD = 6.0
"""In standard deviations. No normally distributed column reaches it."""
_MIN_CORRELATION = 0.85
"""Above this, two features' residual has half their scale or less, and trees cannot detect it."""


@dataclass(frozen=True)
class Indicator:
    """Whether a value equals `level` or, if `level` is None, is missing."""

    level: int | None = None

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values) if self.level is None else values == self.level


@dataclass(frozen=True)
class Scaler:
    """An increasing map to unit scale, after a warp. A missing value maps to 0."""

    warp: str = "identity"
    """Or "logit", or "arcsinh", which is linear within `width` of `pivot`."""
    pivot: float = 0.0
    width: float = 1.0
    center: float = 0.0
    scale: float = 1.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return _clip_outliers((self.apply_warp(_clip_finite(values)) - self.center) / self.scale)

    def apply_warp(self, values: np.ndarray) -> np.ndarray:
        if self.warp == "logit":
            p = np.clip(values, 0, 1)
            return np.log((p + 1e-9) / (1 - p + 1e-9))
        return np.arcsinh((values - self.pivot) / self.width) if self.warp == "arcsinh" else values


@dataclass(frozen=True)
class FeatureEncoder:
    """Indicators and scaled values of each column, then the residuals of collinear pairs."""

    encoders: list[list[Indicator | Scaler]]
    """For each column."""
    collinear_pairs: list[tuple[int, int, np.float32, np.float32]]
    """The predictor's index, the response's index, the slope and the residual's scale."""

    def __len__(self) -> int:
        return sum(map(len, self.encoders)) + len(self.collinear_pairs)

    def transform(self, columns: Columns, rows: np.ndarray) -> np.ndarray:
        """Return the features of `rows`: shape (features, rows)."""
        x = np.empty((len(self), len(rows)), np.float32)
        outputs = iter(x)
        for column, encoders in zip(columns, self.encoders, strict=True):
            values = column[rows]
            for encoder in encoders:
                next(outputs)[:] = encoder(values)
        for first, second, slope, scale in self.collinear_pairs:
            next(outputs)[:] = _clip_outliers((x[second] - slope * x[first]) / scale)
        return x


def fit_encoder(columns: Columns, rows: np.ndarray) -> FeatureEncoder:
    """Return an encoder fitted to `rows` of `columns`."""
    samples = (column[rows] for column in columns)
    encoder = FeatureEncoder([[*fit_indicators(v), *fit_scalers(v)] for v in samples], [])
    if len(encoder) < 2:
        return encoder
    source = np.repeat(np.arange(len(columns)), list(map(len, encoder.encoders)))
    pairs = _find_collinear_pairs(encoder.transform(columns, rows), source)
    return replace(encoder, collinear_pairs=pairs)


def fit_indicators(values: np.ndarray) -> list[Indicator]:
    """Return indicators of a category's frequent levels, or of a numeric column's blanks."""
    if values.dtype.kind != "f":
        levels, counts = np.unique(values, return_counts=True)
        frequent = levels[counts >= _MIN_LEVEL_FREQUENCY * len(values)]
        return [Indicator(level) for level in (frequent if len(levels) > 2 else levels[1:])]
    return [Indicator()] if 0 < np.isnan(values).sum() < len(values) else []


def fit_scalers(values: np.ndarray) -> list[Scaler]:
    """Return a linear scaler and, if `values` are far from normal, a normalizing one.

    A category or a constant column has none.
    """
    distinct = np.unique(_clip_finite(values[~np.isnan(values)]))
    if len(distinct) < 2 or values.dtype.kind != "f":
        return []
    quantiles = distinct[np.round(_QUANTILE_LEVELS * (len(distinct) - 1)).astype(int)]
    scalers = [Scaler(), *(_list_warps(distinct, quantiles) if len(distinct) > 8 else [])]
    errors = [_measure_non_normality(scaler.apply_warp(quantiles)) for scaler in scalers]
    best = int(np.argmin(errors))
    # A warp must halve the error, by more than sampling noise, to justify a second feature.
    selected = [0, best] if errors[0] > 0.004 + 2 * errors[best] else [0]
    return [_fit_center_and_scale(scalers[index], distinct) for index in selected]


def _measure_non_normality(quantiles: np.ndarray) -> float:
    """Return one minus the correlation of `quantiles` with those of a normal distribution."""
    centered = quantiles - quantiles.mean()
    norm = np.linalg.norm(centered) * np.linalg.norm(_NORMAL_QUANTILES)
    return 1 - centered @ _NORMAL_QUANTILES / max(norm, 1 / _MAX_MAGNITUDE)


def _list_warps(distinct: np.ndarray, quantiles: np.ndarray) -> list[Scaler]:
    """Return smooth maps that remove skew, heavy tails or the bounds of a probability."""
    low, median, high = distinct[0], quantiles[24], distinct[-1]
    iqr = quantiles[36] - quantiles[12]
    pivots = [(median, iqr / 2), (median, iqr / 10)]
    pivots += [(low, (quantiles[k] - low) / 4) for k in (0, 12)]
    pivots += [(high, (high - quantiles[k]) / 4) for k in (-1, 36)]
    warps = [Scaler("arcsinh", *pivot) for pivot in pivots if pivot[1] > 1 / _MAX_MAGNITUDE]
    return [*warps, Scaler("logit")] if low >= 0 and high <= 1 else warps


def _fit_center_and_scale(scaler: Scaler, distinct: np.ndarray) -> Scaler:
    warped = scaler.apply_warp(distinct)
    low, center, high = (warped[round(q * (len(warped) - 1))] for q in (0.25, 0.5, 0.75))
    # A few outliers must not dominate the scale.
    limit = 30 * (high - low) or np.inf
    scale = max(np.clip(warped - center, -limit, limit).std(), 1 / _MAX_MAGNITUDE)
    return replace(scaler, center=center, scale=scale)


def _clip_finite(values: np.ndarray) -> np.ndarray:
    return values.astype(float, copy=False).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)


def _clip_outliers(z: np.ndarray) -> np.ndarray:
    """Compress outliers in place, preserving their order, and set missing values to 0."""
    outliers = np.flatnonzero(~(np.abs(z) <= _OUTLIER_THRESHOLD))
    if len(outliers):
        size = _OUTLIER_THRESHOLD + np.log1p(np.log1p(np.abs(z[outliers]) - _OUTLIER_THRESHOLD))
        z[outliers] = np.where(np.isnan(size), 0, np.copysign(size, z[outliers]))
    return z


def _find_collinear_pairs(x: np.ndarray, source: np.ndarray) -> list:
    """Regress each feature on the most correlated feature of an earlier `source` column.

    Lags of one column carry their information mostly in these residuals.
    """
    covariance = np.cov(x)
    std = np.sqrt(covariance.diagonal()) + 1e-12
    correlation = np.abs(covariance / np.outer(std, std)) * (source[:, None] > source)
    pairs = []
    for second, first in enumerate(correlation.argmax(axis=1)):
        if _MIN_CORRELATION < correlation[second, first] < 1 - 1e-10:
            slope = covariance[second, first] / covariance[first, first]
            residual_std = std[second] * np.sqrt(1 - correlation[second, first] ** 2)
            pairs.append((int(first), second, np.float32(slope), np.float32(residual_std)))
    return pairs
