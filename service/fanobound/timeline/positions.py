"""Conversions between times, durations and positions on the time grid.

A position is a real-valued tick: it need not be an integer, nor have a row.
"""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fanobound.errors import InputError, assign_field
from fanobound.runtime.compiled import jit_loop
from fanobound.spec.fields import Period
from fanobound.spec.leads import HOUR, SECOND, Duration
from fanobound.spec.request import AuditSpec
from fanobound.tables.zones import to_utc
from fanobound.timeline.time_grid import TimeGrid
from fanobound.timeline.timeline import Timeline, bisect_left
from fanobound.timeline.times import Times


def to_positions(grid: TimeGrid, times: Times) -> np.ndarray:
    """Return the grid positions of aligned `times`; NaN for a missing time."""
    exact = np.where(times.is_present, (times.values - grid.origin.values[0]) / grid.step, np.nan)
    nearest = exact.round()
    return np.where(np.abs(exact - nearest) <= max(grid.tolerance, 1e-6), nearest, exact)


def to_tick_count(grid: TimeGrid, duration: Duration) -> float:
    """Return `duration` in ticks; for months and business days, its mean length."""
    steps, length = grid.count_steps(duration), grid.origin.get_fixed_length(duration)
    return (duration.length if length is None else length) / grid.step if steps is None else steps


def shift_times(grid: TimeGrid, at: np.ndarray, duration: Duration, sign: int = 1) -> np.ndarray:
    """Return `at` plus `sign` times `duration`; approximate where the calendar has no such day."""
    approximate = at + sign * float(to_tick_count(grid, duration))
    if grid.origin.get_fixed_length(duration) is not None:
        return approximate
    floored = np.floor(at)
    exact = to_positions(grid, grid.to_times(floored).shift_by(duration, sign)) + (at - floored)
    return np.where(np.isnan(exact), approximate, exact)


def to_duration(grid: TimeGrid, ticks: float) -> Duration:
    """Return the duration of `ticks`, in the form that a request would use."""
    length = ticks * grid.step
    if grid.origin.kind != "number":
        monthly = grid.origin.kind == "month"
        return Duration.from_amount(round(length), "months" if monthly else "microseconds")
    # The step was fitted to rounded times: 0.1 may have come out as 0.1000000015.
    roundings = (
        Duration.from_amount(float(f"{length:.{digits}g}"), "number") for digits in range(1, 10)
    )
    return next(
        (s for s in roundings if grid.count_steps(s) == ticks),
        Duration.from_amount(length, "number"),
    )


def format_positions(grid: TimeGrid, at: np.ndarray) -> list[float | str]:
    """Return the positions `at` as numbers or ISO 8601 strings."""
    values = grid.origin.values[0] + at * grid.step
    if grid.origin.kind == "number":
        return [float(f"{value:.15g}") for value in values]
    times = Times(values.round().astype(np.int64), grid.origin.kind, grid.origin.has_zone)
    return [times.format_time(row) for row in range(len(at))]


def to_datetimes(grid: TimeGrid, ticks: np.ndarray) -> np.ndarray:
    """Return `ticks` as `datetime64[us]`; in UTC if the times have a time zone."""
    unit = "M8[M]" if grid.origin.kind == "month" else "M8[us]"
    return grid.to_times(ticks).values.astype(np.int64, copy=False).view(unit).astype("M8[us]")


def to_local_datetimes(grid: TimeGrid, ticks: np.ndarray, zone: str | None) -> np.ndarray:
    """Return `ticks` as `datetime64[us]` in the local time of `zone`."""
    utc = to_datetimes(grid, ticks)
    if not (zone and grid.origin.has_zone):
        return utc
    hours, index = np.unique(utc.astype("M8[h]").view(np.int64), return_inverse=True)
    datetimes = (datetime.fromtimestamp(3600 * int(hour), ZoneInfo(zone)) for hour in hours)
    return utc + np.array([local.utcoffset() for local in datetimes], "m8[us]")[index]


def compute_median_step(timeline: Timeline) -> float:
    """Return the median number of ticks between consecutive rows."""
    steps = np.diff(timeline.ticks[:100_000])
    return float(np.quantile(steps[steps > 0], 0.5, method="lower")) if (steps > 0).any() else 1.0


def get_period_bounds(
    period: Period | None, grid: TimeGrid, spec: AuditSpec
) -> tuple[float, float]:
    """Return the first and last positions of `period`; infinite at an open end."""
    period = period or Period()
    with assign_field("period.from"):
        first = -np.inf if period.start is None else _parse_bound(period.start, grid, spec)[0]
    with assign_field("period.to"):
        last = np.inf if period.to is None else _parse_bound(period.to, grid, spec)[1]
    if first > last:
        message = f"The period ends at {period.to}, before it starts at {period.start}."
        raise InputError(message, "invalid_range", "period.to")
    return first, last


def _parse_bound(bound: float | str, grid: TimeGrid, spec: AuditSpec) -> np.ndarray:
    """Return the first and last positions of a year, month, day or instant."""
    try:
        if grid.origin.kind == "number":
            return to_positions(grid, Times(np.full(2, float(bound)), "number"))
        if spec.time_unit and not isinstance(bound, str):
            start = end = round(bound * (SECOND if spec.time_unit == "s" else 1000))
            zoned = True
        elif len(text := str(bound)) <= len("2024-01-31"):
            first = np.datetime64(datetime.fromisoformat(text).date() if len(text) > 7 else text)
            start, end = np.array([first, first + 1]).astype("M8[us]").view(np.int64) - [0, 1]
            zoned = False
        else:
            start = end = (parsed := pa.scalar(datetime.fromisoformat(text))).value
            zoned = bool(parsed.type.tz)
    except (ValueError, OverflowError):
        message = f"The period has {bound!r}. Write a time such as {grid.origin.format_time(0)}."
        raise InputError(message, "invalid_time") from None
    ends = np.array([start, end])
    if grid.origin.has_zone and not zoned and spec.time_zone:
        # A time that a clock change skips or repeats takes the offset that follows it.
        local = np.array([ends, ends + 2 * HOUR])
        utc = (to_utc(pa.array(pair, pa.timestamp("us")), spec.time_zone) for pair in local)
        shifts = [pc.subtract(a.cast(pa.int64()), b) for a, b in zip(utc, local, strict=True)]
        ends += pc.coalesce(*shifts).to_numpy()
    times = Times(ends, "timestamp", zoned or grid.origin.has_zone)
    if times.has_zone and not grid.origin.has_zone and grid.origin.kind == "timestamp":
        message = f"The period has {bound!r}, with a time zone, but the rows' times have none."
        raise InputError(message, "time_zone_mismatch")
    aligned = times.to_months() if grid.origin.kind == "month" else times
    return (aligned.values - grid.origin.values[0]) / grid.step


def find_rows_from(timeline: Timeline, series: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return the first row at or after each position in its series; else the series' end index."""
    rows = np.empty(len(at), np.int64)
    _search_rows(timeline.ticks, timeline.bounds, series.astype(np.int64), at.astype(float), rows)
    return rows


def find_rows_after(timeline: Timeline, series: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return the first row after each position in its series; else the series' end index."""
    return find_rows_from(timeline, series, np.floor(at) + 1)


@jit_loop
def _search_rows(
    ticks: np.ndarray, bounds: np.ndarray, series: np.ndarray, at: np.ndarray, rows: np.ndarray
) -> None:
    for index, series_index in enumerate(series):
        rows[index] = bisect_left(ticks, bounds[series_index], bounds[series_index + 1], at[index])
