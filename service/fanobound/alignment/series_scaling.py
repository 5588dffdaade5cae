"""Standardization of features within each series, for a model that knows its series.

A flow of 80 is a flood on one river and a drought on another, so pooled raw values carry little
information.
"""

from dataclasses import replace

import numpy as np

from fanobound.alignment.features import Feature
from fanobound.runtime.compiled import jit_loop
from fanobound.timeline.timeline import Timeline

MIN_HETEROGENEITY = 0.3
"""Series differ if the dispersion of their means (in stds) or log stds exceeds this."""
MAX_DRIFT = 0.5
"""The limit on the typical difference between the means of a series' halves, in stds."""


def scale_from_thresholds(feature: Feature, timeline: Timeline, thresholds: np.ndarray) -> Feature:
    """Return `feature` as its distance from `thresholds`, in each series' standard deviations."""
    _, _, std, _ = _compute_moments(feature.values, timeline.bounds)
    distance = (feature.values - thresholds).astype(feature.values.dtype, copy=False)
    return replace(feature, values=_standardize_values(distance, timeline.bounds, 0 * std, std))


def standardize_by_series(feature: Feature, timeline: Timeline) -> Feature | None:
    """Return `feature` as z-scores within each series.

    Return None if the series are similar, or if they drift: the mean of a drifting series leaks its
    future.
    """
    row_counts, mean, std, drift = _compute_moments(feature.values, timeline.bounds)
    varies = std > 0
    if np.count_nonzero(varies) < 2:
        return None

    def compute_rms(values: np.ndarray) -> float:
        return float(np.sqrt(np.average(values**2, weights=row_counts[varies])))

    def compute_dispersion(values: np.ndarray) -> float:
        return compute_rms(values - np.average(values, weights=row_counts[varies]))

    heterogeneity = max(
        compute_dispersion(mean[varies]) / compute_rms(std[varies]),
        compute_dispersion(np.log(std[varies])),
    )
    if not (
        heterogeneity > MIN_HETEROGENEITY and compute_rms(drift[varies] / std[varies]) < MAX_DRIFT
    ):
        return None
    return replace(feature, values=_standardize_values(feature.values, timeline.bounds, mean, std))


def _compute_moments(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the count, mean, std and drift between halves of each series, as (4, series)."""
    moments = np.zeros((4, len(bounds) - 1))
    _accumulate_moments(values, bounds, *moments)
    return moments


def _standardize_values(
    values: np.ndarray, bounds: np.ndarray, origin: np.ndarray, std: np.ndarray
) -> np.ndarray:
    scaled = np.empty_like(values)
    _standardize_into(values, bounds, origin, np.where(std > 0, std, 1), scaled)
    return scaled


@jit_loop
def _accumulate_moments(
    values: np.ndarray,
    bounds: np.ndarray,
    row_counts: np.ndarray,
    mean: np.ndarray,
    std: np.ndarray,
    drift: np.ndarray,
) -> None:
    for series in range(len(bounds) - 1):
        series_values, count, origin = values[bounds[series] : bounds[series + 1]], 0, 0.0
        for value in series_values:
            if np.isfinite(value):
                count, origin = count + 1, np.float64(value)
        # Shifting by one of the values avoids cancellation, and gives exactly 0 for a constant.
        seen_count, half, total, first_half_total, squares = 0, count // 2, 0.0, 0.0, 0.0
        for value in series_values:
            if np.isfinite(value):
                offset = value - origin
                seen_count = seen_count + 1
                total = total + offset
                squares = squares + offset * offset
                first_half_total = total if seen_count == half else first_half_total
        if half:
            row_counts[series], mean[series] = count, origin + total / count
            std[series] = np.sqrt((squares - total * total / count) / count)
            drift[series] = (total - first_half_total) / (count - half) - first_half_total / half


@jit_loop
def _standardize_into(
    values: np.ndarray, bounds: np.ndarray, origin: np.ndarray, unit: np.ndarray, scaled: np.ndarray
) -> None:
    for series in range(len(origin)):
        for row in range(bounds[series], bounds[series + 1]):
            scaled[row] = (values[row] - origin[series]) / unit[series]
