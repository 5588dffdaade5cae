"""Thresholds that turn a quantity into a binary event."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fanobound.alignment.features import read_quantity
from fanobound.errors import InputError, assign_field, format_list
from fanobound.schema import Diagnostic
from fanobound.spec.event import Event
from fanobound.spec.result import Threshold
from fanobound.tables.missing import MissingCodes
from fanobound.tables.table import Table
from fanobound.timeline.series import match_series
from fanobound.timeline.timeline import Timeline

_COMPARISONS = {">=": np.greater_equal, ">": np.greater, "<=": np.less_equal, "<": np.less}
_TIE_TOLERANCE = 1e-14
"""A relative difference this small is rounding error, as between 0.1 + 0.2 and 0.3."""


@dataclass(frozen=True)
class EventRule:
    """A comparison operator and its thresholds."""

    operator: str
    levels: np.ndarray
    """One threshold for all series, or one for each. Empty if it varies within a series."""
    row_thresholds: np.ndarray
    """The threshold at each timeline row, or just one for all."""
    is_count: bool = False
    """Whether all outcomes are integers."""

    @property
    def sign(self) -> int:
        """1 if high values are events, otherwise -1."""
        return 1 if self.operator.startswith(">") else -1

    @property
    def is_shared(self) -> bool:
        """Whether all rows have the same threshold."""
        return len(self.levels) == 1

    @property
    def is_tie_above(self) -> bool:
        """Whether a value that equals the threshold is classed with the higher values."""
        return self.operator in (">=", "<")

    def is_event(self, values: np.ndarray) -> np.ndarray:
        """Return whether each of `values`, an array by timeline row, is an event."""
        # In single precision, 0.2 is a little more than 0.2.
        dtype = np.float32 if np.float32 in (values.dtype, self.row_thresholds.dtype) else float
        thresholds = self.row_thresholds.astype(dtype, copy=False)
        margin = np.abs(thresholds) * (-_TIE_TOLERANCE if self.is_tie_above else _TIE_TOLERANCE)
        return _COMPARISONS[self.operator](values.astype(dtype, copy=False), thresholds + margin)

    def to_ranking_scores(self, values: np.ndarray) -> np.ndarray:
        """Return scores that rise towards an event, relative to the threshold if that varies."""
        return self.sign * (values if self.is_shared else values - self.row_thresholds)

    def to_thresholds(self, event: str | None, series_names: list[str]) -> list[Threshold]:
        """Return the finite thresholds, as a result reports them."""
        names = [None] if self.is_shared else series_names
        return [
            Threshold(event=event, series=name, value=float(str(value)))
            for name, value in zip(names, self.levels, strict=False)
            if np.isfinite(value)
        ]


def read_rule(
    event: Event,
    field: str,
    quantity: np.ndarray,
    table: Table,
    missing: MissingCodes,
    timeline: Timeline,
) -> EventRule:
    """Return the rule of `event`, whose request path is `field`. `quantity` is by timeline row."""
    threshold, names = event.threshold, timeline.series_names
    is_count = not any((part % 1 > 0).any() for part in (quantity[:1000], quantity))
    if isinstance(threshold, str):
        with assign_field(f"{field}.threshold"):
            row_thresholds = timeline.align_column(
                read_quantity(table, threshold, missing), threshold
            )
        parts = [row_thresholds[start:extreme] for start, extreme in pairwise(timeline.bounds)]
        levels, maxima = (
            np.array([extreme.reduce(part, initial=np.nan) for part in parts])
            for extreme in (np.fmin, np.fmax)
        )
        if (levels < maxima).any():
            return EventRule(event.operator, np.empty(0), row_thresholds, is_count)
    elif isinstance(threshold, dict):
        series_indices = match_series(list(threshold), names)[:-1]
        if (series_indices < 0).all():
            message = f"The thresholds name none of the series, which are {format_list(names)}."
            raise InputError(
                message + table.describe_reading(), "unknown_series", f"{field}.threshold"
            )
        levels = np.full(len(names), np.nan)
        levels[series_indices[series_indices >= 0]] = np.array(list(threshold.values()))[
            series_indices >= 0
        ]
    elif threshold is not None:
        levels = np.array([threshold])
    else:
        bounds = timeline.bounds if event.per_series else timeline.bounds[[0, -1]]
        levels = _estimate_thresholds([quantity[a:b] for a, b in pairwise(bounds)], event, field)
    row_thresholds = timeline.repeat_by_series(levels) if levels[1:].size else levels
    return EventRule(event.operator, levels, row_thresholds, is_count)


def check_event_fraction(event: Event, field: str, events: int, rows: int) -> list[Diagnostic]:
    """Return a note if ties make `events` of `rows` far from the fraction `event.quantile` asks."""
    if event.quantile is None:
        return []
    expected = rows * (1 - event.quantile if event.operator[0] == ">" else event.quantile)
    if abs(events - expected) <= max(expected / 4, 1):
        return []
    message = (
        f"The quantile {event.quantile:g} of {event.column!r} should make {expected / rows:.1%} of "
        f"the rows events, but with ties at the threshold and {event.operator} it makes "
        f"{events / rows:.1%}. Give a threshold or another operator if that is not intended."
    )
    return [Diagnostic(message, "tied_quantile", f"{field}.quantile")]


def _estimate_thresholds(series_values: list[np.ndarray], event: Event, field: str) -> np.ndarray:
    """Return each series' `sigma` or `quantile` threshold, or NaN where it defines no extreme."""
    quantile, sigma, is_upward = event.quantile or 0.5, event.sigma, event.operator[0] == ">"
    # With fewer rows, the largest always exceeds the quantile and never reaches sigma.
    required_count = 1 / min(quantile, 1 - quantile) if sigma is None else 1 + sigma**2
    min_row_count = max(min(required_count, max(map(len, series_values)) / 2), 2)
    thresholds = np.full_like(series_values[0], np.nan, shape=len(series_values))
    degenerate_threshold = None
    for index, values in enumerate(series_values):
        is_missing = np.isnan(values)
        values = values[~is_missing] if is_missing.any() else values
        if len(values) < (min_row_count if series_values[1:] else 1):
            continue
        if sigma is None:
            threshold = np.quantile(values, quantile)
        else:
            # Scaled by a power of two, which is exact, the squares cannot overflow or underflow.
            exponent = np.frexp(max(values.max(), -values.min()))[1]
            scaled = np.ldexp(values, -exponent)
            distance = (sigma if is_upward else -sigma) * scaled.std(dtype=float)
            threshold = np.ldexp(scaled.mean(dtype=float) + distance, exponent)
        if _COMPARISONS[event.operator](values.min() if is_upward else values.max(), threshold):
            degenerate_threshold = threshold
        else:
            thresholds[index] = threshold
    if not np.isnan(thresholds).all():
        return thresholds
    if degenerate_threshold is None:
        message = f"No series has enough values of {event.column!r}. Set per_series to false."
        raise InputError(message, "too_few_rows", f"{field}.per_series")
    raise InputError(
        f"The threshold for {event.column!r} is {degenerate_threshold:g}, so with {event.operator} "
        f"every row would be an event. Use the operator {event.operator[0]}, a more extreme "
        "quantile or sigma, or a threshold.",
        "constant_outcome",
        f"{field}.operator",
    )
