"""Exceedance probabilities from forecast quantiles."""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtr, ndtri

from fanobound.alignment.thresholds import EventRule

MAX_Z_SCORE = 7.0
"""The clip on normal scores: a few quantiles never give a probability of exactly 0 or 1."""


def compute_exceedance_probability(
    levels: list[float], columns: Iterable[np.ndarray], rule: EventRule
) -> np.ndarray:
    """Return the event probability, from one column of quantiles for each ascending level.

    Normal scores are interpolated linearly between quantiles, and extrapolated from the outer
    segments. Missing quantiles are skipped, and a crossing one is raised. A single quantile has no
    scale, and gives NaN.
    """
    is_reached = np.greater_equal if rule.is_tie_above else np.greater
    thresholds = rule.row_thresholds
    if rule.is_count:
        # A continuity correction, by which >= 1 and > 0 are one event.
        thresholds = np.ceil(thresholds) - 0.5 if rule.is_tie_above else np.floor(thresholds) + 0.5
    low = high = low_score = high_score = lowest = lowest_score = np.array(np.nan)
    quantile_count = np.zeros(1, np.int16)
    for score, column in zip(ndtri(levels), columns, strict=True):
        threshold = thresholds.astype(column.dtype, copy=False)
        quantile_count = quantile_count + (has_value := ~np.isnan(column))
        is_searching = has_value & (np.isnan(low) | ~is_reached(high, threshold))
        is_first, is_higher = is_searching & np.isnan(high), is_searching & ~(column <= high)
        lowest = np.where(is_first, column, lowest)
        lowest_score = np.where(is_first, score, lowest_score)
        low, low_score = np.where(is_higher, high, low), np.where(is_higher, high_score, low_score)
        high = np.where(is_higher, column, high)
        high_score = np.where(is_searching, score, high_score)
    z_score = low_score + (threshold - low) * (high_score - low_score) / (high - low)
    is_below_all = is_reached(lowest, threshold)
    z_score = np.where(np.isnan(low), np.where(is_below_all, -MAX_Z_SCORE, MAX_Z_SCORE), z_score)
    z_score = np.where(is_below_all, np.minimum(z_score, lowest_score), z_score).clip(
        -MAX_Z_SCORE, MAX_Z_SCORE
    )
    return np.where(quantile_count < 2, np.nan, ndtr(-rule.sign * z_score))
