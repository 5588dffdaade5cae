"""Detection of observables that were computed from later values of the outcome.

A centred mean, a negative shift and a forward difference are linear in the outcome's nearby
values. Their regression on those values is exact to rounding with the later ones, and inexact
without them. A strong precursor is never exact, and a smooth system needs no later values.
"""

from collections.abc import Sequence

import numpy as np

from fanobound.alignment.audit_data import AuditData
from fanobound.alignment.events import EventTarget
from fanobound.alignment.features import Feature
from fanobound.estimators.sample import sample_evenly
from fanobound.schema import Diagnostic
from fanobound.spec.request import AuditSpec
from fanobound.timeline.timeline import Timeline

_HALF_WIDTHS = (6, 40, 190)
"""Rows on either side. Narrow windows suit short series and blanks; the widest holds 168 hours."""
_ROWS_PER_TERM = 4
_EXACT = 1e-5
"""The relative residual that storing a value with six significant digits may leave."""
_MIN_PAST_RESIDUAL = 0.01


def check_future_observables(
    data: AuditData, target: EventTarget, spec: AuditSpec
) -> Diagnostic | None:
    """Return a doubt that names an observable computed from later outcomes of `target`."""
    column, is_ordered = target.event.column, spec.time or spec.row_order
    if not (column and is_ordered and (spec.models or spec.estimator == "auto")):
        return None
    features = [
        f for f in data.features.read_unrounded() if not f.is_categorical and f.name != column
    ]
    if name := _find_future_feature(target, features, data.timeline, first_future_row=1):
        message = (
            f"Observable {name!r} is computed from later values of {column!r}, as a centred mean "
            "or a negative shift is, so no forecast could have used it. Remove it from "
            "observables, or declare its delay."
        )
        return Diagnostic(message, "future_observable", "observables")
    features = [f for f in data.features.known_ahead if not f.is_categorical]
    if name := _find_future_feature(target, features, data.timeline, first_future_row=0):
        message = (
            f"Column {name!r} is computed from the same row's or later values of {column!r}, so it "
            "was not known in advance. Remove it from known_ahead."
        )
        return Diagnostic(message, "future_observable", "known_ahead")
    return None


def _find_future_feature(
    target: EventTarget, features: Sequence[Feature], timeline: Timeline, first_future_row: int
) -> str | None:
    """`first_future_row` is the offset from which a feature must not depend on the outcome."""
    if not features:
        return None
    outcome = target.read_values()
    for half_width in _HALF_WIDTHS:
        rows, windows = _sample_windows(outcome, timeline, half_width)
        values = np.column_stack([feature.values[rows] for feature in features]).astype(float)
        is_finite = np.isfinite(values)
        # Features with the same blanks share one regression.
        _, first, pattern = np.unique(is_finite, axis=1, return_index=True, return_inverse=True)
        for index, is_usable in enumerate(is_finite[:, first].T):
            if np.count_nonzero(is_usable) >= 2 * windows.shape[1] + 20:
                columns = np.flatnonzero(pattern.ravel() == index)
                is_leak = _is_future_function(
                    windows[is_usable], values[is_usable][:, columns], half_width + first_future_row
                )
                if is_leak.any():
                    return features[columns[is_leak.argmax()]].name
    return None


def _sample_windows(
    outcome: np.ndarray, timeline: Timeline, half_width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return rows, and the outcome's complete window around each: (rows, 2·half_width + 1)."""
    row_count = _ROWS_PER_TERM * (2 * half_width + 1) + 200
    rows = half_width + sample_evenly(max(len(timeline) - 2 * half_width, 0), 2 * row_count)
    rows = rows[timeline.get_series(rows - half_width) == timeline.get_series(rows + half_width)]
    if len(rows):
        # A window that spans a gap may have been computed before rows were removed.
        duration = timeline.ticks[rows + half_width] - timeline.ticks[rows - half_width]
        rows = rows[duration <= np.quantile(duration, 0.25)]
    windows = outcome[rows[:, None] + np.arange(-half_width, half_width + 1)].astype(float)
    complete = np.flatnonzero(np.isfinite(windows).all(axis=1))
    complete = complete[sample_evenly(len(complete), row_count)]
    return rows[complete], windows[complete]


def _is_future_function(windows: np.ndarray, values: np.ndarray, past_count: int) -> np.ndarray:
    """Return for each column of `values` whether it needs the windows beyond `past_count` rows."""
    outcome_noise = _estimate_rounding_noise(windows[:, :1])
    value_noise = _estimate_rounding_noise(values)
    windows, values = windows - windows.mean(axis=0), values - values.mean(axis=0)
    gram, moments = windows.T @ windows, windows.T @ values
    gram += (1e-13 * gram.trace() + 1e-300) * np.eye(len(gram))

    def fit_terms(count: int) -> tuple[np.ndarray, np.ndarray]:
        coefficients = np.linalg.solve(gram[:count, :count], moments[:count])
        residuals = values - windows[:, :count] @ coefficients
        return np.sqrt((residuals**2).sum(axis=0) / (len(values) - count)), coefficients

    past_residual, _ = fit_terms(past_count)
    residual, coefficients = fit_terms(len(gram))
    scale = values.std(axis=0)
    rounding = np.hypot(
        value_noise, outcome_noise * np.linalg.norm(coefficients, axis=0).clip(0, 2)
    )
    is_exact = residual <= np.maximum(1.2 * rounding, _EXACT * scale)
    return is_exact & (past_residual > np.maximum(_MIN_PAST_RESIDUAL * scale, 4 * residual))


def _estimate_rounding_noise(values: np.ndarray) -> np.ndarray:
    """Return the standard deviation of each column's error from rounding to 1 to 6 decimals.

    Whole numbers may be exact counts or labels, so they get 0, as unrounded values do.
    """
    noise = np.zeros(values.shape[1])
    for decimals in range(6, -1, -1):
        scaled = values * 10.0**decimals
        is_rounded = (np.abs(scaled - scaled.round()) < 0.01).all(axis=0)
        noise[is_rounded] = 10.0**-decimals / np.sqrt(12) if decimals else 0
    return noise
