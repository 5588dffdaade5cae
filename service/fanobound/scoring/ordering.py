"""Scores that depend only on the rank order of the forecasts.

`draws` holds counts of shape (draw, level, outcome). Levels are in ascending order of forecast.
"""

import numpy as np

from fanobound.limits.resampling import divide_or_nan
from fanobound.runtime.compiled import jit_loop


def compute_curve_areas(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each draw's area under the ROC curve (ties count half) and average precision."""
    roc, precision = np.full((2, len(draws)), np.nan)
    _fill_curve_areas(draws, roc, precision)
    return roc, precision


def fit_isotonic(draws: np.ndarray) -> np.ndarray:
    """Return each draw's isotonic regression, as probabilities of shape (draw, level)."""
    level_count = draws.shape[1]
    fitted = np.zeros((len(draws), level_count))
    pool_rows, pool_events = np.empty((2, level_count))
    _pool_adjacent_violators(draws, pool_rows, pool_events, np.empty(level_count, np.int64), fitted)
    return fitted


def compute_brier_scores(draws: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return each draw's Brier score for `probabilities` of shape (draw, level).

    Either argument may hold a single draw, which is broadcast.
    """
    non_events, events = draws[..., 0], draws[..., 1]
    errors = np.vecdot(non_events, probabilities**2) + np.vecdot(events, (1 - probabilities) ** 2)
    return divide_or_nan(errors, draws.sum(axis=(1, 2)))


@jit_loop
def _fill_curve_areas(draws: np.ndarray, roc: np.ndarray, precision: np.ndarray) -> None:
    for draw in range(len(draws)):
        false_alarms = hits = concordant_pairs = precision_sum = 0.0
        for level in range(draws.shape[1] - 1, -1, -1):
            non_events, events = draws[draw, level, 0], draws[draw, level, 1]
            concordant_pairs += non_events * (hits + events / 2)
            false_alarms += non_events
            hits += events
            if events:
                precision_sum += events * hits / (hits + false_alarms)
        if hits and false_alarms:
            roc[draw] = concordant_pairs / (hits * false_alarms)
            precision[draw] = precision_sum / hits


@jit_loop
def _pool_adjacent_violators(
    draws: np.ndarray,
    pool_rows: np.ndarray,
    pool_events: np.ndarray,
    pool_start: np.ndarray,
    fitted: np.ndarray,
) -> None:
    level_count = draws.shape[1]
    for draw in range(len(draws)):
        depth = 0
        for level in range(level_count):
            start, events = level, draws[draw, level, 1]
            rows = events + draws[draw, level, 0]
            if not rows:
                continue
            while depth and pool_events[depth - 1] * rows >= events * pool_rows[depth - 1]:
                depth -= 1
                start = pool_start[depth]
                rows += pool_rows[depth]
                events += pool_events[depth]
            pool_start[depth], pool_rows[depth], pool_events[depth] = (start, rows, events)
            depth += 1
        end = level_count
        for pool in range(depth - 1, -1, -1):
            rate = pool_events[pool] / pool_rows[pool]
            for level in range(pool_start[pool], end):
                fitted[draw, level] = rate
            end = pool_start[pool]
