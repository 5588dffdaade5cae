"""Inference of a model's issue schedule, so that a daily run does not count as 23 missing hours."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fanobound.spec.leads import DAY, HOUR, SECOND, Duration
from fanobound.timeline.positions import to_datetimes, to_tick_count
from fanobound.timeline.time_grid import TimeGrid
from fanobound.timeline.timeline import Timeline, mask_ranges

MAX_MISSING_FRACTION = 0.01
"""A schedule fits if at most this fraction of its forecasts is missing."""
MIN_PHASE_COVERAGE = 0.05
"""A phase, such as an hour, with under this fraction of the best coverage is unscheduled."""
MIN_CYCLES = 6
"""A time of day or weekday must recur this often without a forecast to be unscheduled."""
MIN_SERIES_COVERAGE = 0.95
"""A series gets a separate schedule only if this fraction of its due rows has a forecast."""


class _Rows(NamedTuple):
    ticks: np.ndarray
    bounds: np.ndarray
    """Where each series starts, and where the last ends."""
    has_forecast: np.ndarray
    is_paired: np.ndarray
    is_event: np.ndarray


def get_tick_range(ticks: np.ndarray, mask: np.ndarray) -> tuple[int, int]:
    """Return the minimum and maximum of `ticks` where `mask` is true."""
    return int(ticks.min(where=mask, initial=ticks.max())), int(ticks.max(where=mask, initial=0))


def infer_schedule(
    timeline: Timeline,
    has_forecast: np.ndarray,
    is_paired: np.ndarray,
    is_event: np.ndarray,
    issue_offset: Duration,
) -> np.ndarray:
    """Return whether a forecast is due at each row, if issued `issue_offset` before its time."""
    grid, lead = timeline.grid, round(to_tick_count(timeline.grid, issue_offset))
    rows = _Rows(timeline.ticks, timeline.bounds, has_forecast, is_paired, is_event)
    is_due = _infer_due_rows(rows, grid, lead)
    if not timeline.series_names or _is_covered(has_forecast, is_paired & is_due):
        return is_due
    is_due = is_due.copy()
    for start, end in pairwise(timeline.bounds):
        masks = (mask[start:end] for mask in (has_forecast, is_paired, is_event))
        series = _Rows(timeline.ticks[start:end], np.array([0, end - start]), *masks)
        if np.count_nonzero(series.has_forecast) < 2 * MIN_CYCLES:
            continue
        if ((series.is_paired & is_due[start:end]) > series.has_forecast).any():
            series_due = _infer_due_rows(series, grid, lead)
            is_expected = _mask_active_pairs(series) & series_due
            if _is_covered(series.has_forecast, is_expected, 1 - MIN_SERIES_COVERAGE):
                is_due[start:end] &= series_due
    return is_due


def _infer_due_rows(rows: _Rows, grid: TimeGrid, lead: int) -> np.ndarray:
    has_forecast, is_due = rows.has_forecast, np.broadcast_to(True, len(rows.has_forecast))
    if _is_covered(has_forecast, rows.is_paired):
        return is_due
    is_active = _mask_active_pairs(rows)
    if _is_covered(has_forecast, is_active):
        return is_due
    ticks, forecast_rows = rows.ticks.astype(np.int64), np.flatnonzero(has_forecast)
    series = np.searchsorted(rows.bounds, forecast_rows, side="right") - 1
    steps = np.where(np.diff(series) == 0, np.diff(ticks[forecast_rows]), 0)
    stride = int(np.quantile(steps[steps > 0], 0.5, method="lower")) if steps.any() else 1
    if stride > 1:
        origin = np.full(len(rows.bounds) - 1, ticks[forecast_rows[0]])
        origin[series[::-1]] = ticks[forecast_rows[::-1]]
        cycle, phase = np.divmod(ticks - np.repeat(origin, np.diff(rows.bounds)), stride)
        phase = np.unique(phase, return_inverse=True)[1]
        is_due = is_due & ~_mask_unscheduled_phases(phase, cycle, has_forecast, is_active)
    if grid.origin.kind != "number":
        issued = to_datetimes(grid, ticks - lead).view(np.int64) + grid.origin.offset
        for is_unscheduled in _iter_unscheduled_masks(issued, rows, is_active):
            is_due = is_due & ~is_unscheduled
        if stride * grid.step >= 3 * HOUR and grid.origin.kind == "timestamp":
            # A run at a fixed local time moves by an hour in UTC when the clocks change.
            hour = int(HOUR // grid.step)
            stops = (forecast_rows + hour + 1).clip(0, len(is_due))
            is_due = is_due & ~mask_ranges((forecast_rows - hour).clip(0), stops, len(is_due))
    # Months differ in length, so a spacing need only be near the median.
    regular = np.flatnonzero(np.abs(steps / stride - 1) < 0.12)
    return has_forecast | (
        is_due & ~mask_ranges(forecast_rows[regular], forecast_rows[regular + 1], len(is_due))
    )


def _iter_unscheduled_masks(
    issued: np.ndarray, rows: _Rows, is_active: np.ndarray
) -> Iterator[np.ndarray]:
    has_forecast, (day, time) = rows.has_forecast, np.divmod(issued, DAY)
    month, slot = day.view("M8[D]").astype("M8[M]"), time // (15 * 60 * SECOND)
    yield _mask_unscheduled_phases(slot, day, has_forecast, is_active)
    yield _mask_unscheduled_phases(day % 7, day // 7, has_forecast, is_active)
    yield _mask_unscheduled_phases(
        (day.view("M8[D]") - month).view(np.int64), month.view(np.int64), has_forecast, is_active
    )

    # A further run a day may be added later.
    first_day = np.full(slot.max() + 1, day.max() + 1)
    np.minimum.at(first_day, slot[has_forecast], day[has_forecast])
    yield (
        (day > first_day.min())
        & (day < first_day[slot])
        & (first_day[slot] <= day.max() - MIN_CYCLES)
    )

    year, month_of_year = np.divmod(month.view(np.int64), 12)
    is_unscheduled = _mask_unscheduled_phases(
        month_of_year, year, has_forecast, is_active, min_cycles=2
    )
    # A service may pause through the season with few events, but not the one with many.
    off_season, in_season = is_unscheduled & is_active, ~is_unscheduled & is_active
    if off_season.any() and rows.is_event[off_season].mean() <= rows.is_event[in_season].mean():
        yield is_unscheduled


def _mask_unscheduled_phases(
    phase: np.ndarray,
    cycle: np.ndarray,
    has_forecast: np.ndarray,
    is_active: np.ndarray,
    min_cycles: int = MIN_CYCLES,
) -> np.ndarray:
    """Return the mask of rows at phases of a cycle, such as hours of the day, without forecasts."""
    row_counts, forecast_counts = (
        np.bincount(phase[mask], minlength=phase.max() + 1)
        for mask in (is_active, is_active & has_forecast)
    )
    coverage = forecast_counts / np.maximum(row_counts, 1)
    earliest, latest = np.full(len(row_counts), cycle.max()), np.full(len(row_counts), cycle.min())
    np.minimum.at(earliest, phase[is_active], cycle[is_active])
    np.maximum.at(latest, phase[is_active], cycle[is_active])
    return (
        (latest - earliest + 1 >= min_cycles) & (coverage < MIN_PHASE_COVERAGE * coverage.max())
    )[phase]


def _mask_active_pairs(rows: _Rows) -> np.ndarray:
    """Return the mask of the pairs from the first forecast to the last."""
    first, last = get_tick_range(rows.ticks, rows.has_forecast)
    return rows.is_paired & (rows.ticks >= first) & (rows.ticks <= last)


def _is_covered(
    has_forecast: np.ndarray, is_expected: np.ndarray, tolerance: float = MAX_MISSING_FRACTION
) -> bool:
    """Return whether at most the fraction `tolerance` of the expected rows lack a forecast."""
    missing_count = int(np.count_nonzero(is_expected > has_forecast))
    return missing_count / max(int(np.count_nonzero(is_expected)), 1) <= tolerance
