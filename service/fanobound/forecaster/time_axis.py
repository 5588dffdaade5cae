"""The time grid and calendar of the training rows, which apply unchanged to any later rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fanobound.errors import InputError
from fanobound.spec.leads import DAY, HOUR, SECOND, ZERO, Duration
from fanobound.spec.request import AuditSpec
from fanobound.timeline.positions import (
    compute_median_step,
    to_duration,
    to_local_datetimes,
    to_positions,
    to_tick_count,
)
from fanobound.timeline.time_grid import TimeGrid
from fanobound.timeline.timeline import Timeline
from fanobound.timeline.times import NO_TIME, Times

_WEEK, _YEAR = 7 * DAY, round(365.2425 * DAY)
_HARMONICS = {DAY: 3, _WEEK: 1, _YEAR: 1}
_EPOCH = np.datetime64("1970-01-01")
_MAX_TICK_ERROR = 0.25
"""On a regular grid, a time that is further from a tick belongs to another sampling."""


@dataclass(frozen=True)
class TimeAxis:
    """A step is the usual interval between rows. Steps are counted from the grid's origin."""

    grid: TimeGrid
    ticks_per_step: float
    skips_weekends: bool
    cycles: tuple[int, ...]
    """The lengths of the calendar's cycles, in microseconds."""
    seasonal_periods: tuple[int, ...]
    """In steps."""

    @classmethod
    def fit(cls, timeline: Timeline, leads: list[Duration], spec: AuditSpec) -> Self:
        """Return the axis of `timeline`, with the cycles of which it holds about two or more."""
        grid, ticks_per_step = timeline.grid, compute_median_step(timeline)
        grid = replace(grid, origin=replace(grid.origin, diagnostics=()))
        skips_weekends = any(lead.unit == "business days" for lead in leads)
        if not spec.has_whole_past or grid.origin.kind == "number":
            return cls(grid, ticks_per_step, skips_weekends, (), ())
        tick = grid.step * (_YEAR / 12 if grid.origin.kind == "month" else 1)
        step, span = tick * ticks_per_step, tick * grid.last_tick
        seasons = [DAY, 2 * DAY, _WEEK - 2 * DAY * skips_weekends] if step < _WEEK else [_YEAR]
        cycles = tuple(cycle for cycle in _HARMONICS if 2 * step < cycle < span / 1.9)
        periods = tuple(round(season / step) for season in seasons if 3 * step < season < span / 4)
        return cls(grid, ticks_per_step, skips_weekends, cycles, periods)

    def snap_times(self, times: Times) -> tuple[Times, TimeGrid]:
        """Return `times` at their nearest ticks, and the part of the grid that they span."""
        if not (is_present := times.is_present).any():
            raise InputError("No row has a time.", "no_valid_rows", "time")
        positions = to_positions(self.grid, self.grid.align_times(times))
        ticks = np.rint(positions)
        if self.ticks_per_step == 1 and (is_off := abs(positions - ticks) > _MAX_TICK_ERROR).any():
            raise InputError(
                f"Time {times.format_time(int(is_off.argmax()))} is not on the challenger's time "
                f"grid, which has a step of {to_duration(self.grid, 1).canonical} from "
                f"{self.grid.origin.format_time(0)}. Give rows with that sampling.",
                "time_off_grid",
                "time",
            )
        first, last = ticks[is_present].min(), ticks[is_present].max()
        origin = self.grid.to_times(np.array([first]))
        grid = TimeGrid(origin, self.grid.step, int(last - first), self.grid.tolerance)
        snapped = grid.to_times(np.nan_to_num(ticks - first))
        snapped.values[~is_present] = NO_TIME if snapped.values.dtype.kind == "i" else np.nan
        return snapped, grid

    def count_steps(self, duration: Duration) -> int:
        """Return `duration` in steps; at least 1 unless it is zero."""
        if duration.unit == "business days":
            duration = Duration(duration.amount * DAY, "microseconds")
        steps = round(to_tick_count(self.grid, duration) / self.ticks_per_step)
        return max(steps, int(duration != ZERO))

    def to_steps(self, times: Times) -> np.ndarray:
        """Return the nearest step of each of the aligned `times`."""
        elapsed = self._remove_weekends(times) - self._remove_weekends(self.grid.origin)[0]
        return np.floor(elapsed / (self.grid.step * self.ticks_per_step) + 0.5).astype(np.int64)

    def compute_calendar(self, steps: np.ndarray, zone: str | None) -> np.ndarray:
        """Return the harmonics of each cycle, and weekday indicators: shape (columns, steps)."""
        if not self.cycles:
            return np.empty((0, len(steps)), np.float32)
        grid, (steps, inverse) = self.grid, np.unique(steps, return_inverse=True)
        ticks = steps * int(self.ticks_per_step)
        if self.skips_weekends:
            start = self._remove_weekends(grid.origin)[0]
            day_counts, time_of_day = np.divmod(start + ticks * int(grid.step), DAY)
            values = np.busday_offset(_EPOCH, day_counts).view(np.int64) * DAY + time_of_day
            ticks = (values - grid.origin.offset - grid.origin.values[0]) // int(grid.step)
        local, columns = to_local_datetimes(grid, ticks, zone), []
        for cycle in self.cycles:
            phase = 2 * np.pi * (local.view(np.int64) % cycle) / cycle
            orders = range(1, _HARMONICS[cycle] + 1)
            columns += [function(k * phase) for k in orders for function in (np.sin, np.cos)]
        if _WEEK in self.cycles:
            days = local.astype("M8[D]")
            columns += [np.is_busday(days, day) for day in ("Mon", "Fri", "Sat", "Sun")]
        return np.array(columns, np.float32).take(inverse, axis=1)

    def add_lead(self, times: Times, lead: Duration, zone: str | None) -> Times:
        """Return the valid times of the issue `times`. `zone` is their time zone, if known."""
        is_monthly = self.grid.origin.kind == "month" and times.kind != "month"
        if zone and times.has_zone and (self.grid.dst or is_monthly):
            # Rows at a fixed local time keep it across a clock change.
            local = pc.local_timestamp(pa.array(times.values, pa.timestamp("us", zone)))
            shifted = _shift_times(Times(local.cast(pa.int64()).to_numpy(), "timestamp"), lead, 0)
            valid = pa.array(shifted.values, pa.timestamp("us"))
            valid = pc.assume_timezone(valid, zone, ambiguous="earliest", nonexistent="latest")
            return replace(times, values=valid.cast(pa.int64()).to_numpy())
        if not times.has_zone:
            return _shift_times(times, lead, 0)
        if is_monthly:  # Midnight east of Greenwich is on the day before in UTC.
            return _shift_times(
                times, lead, -times.values % DAY * (times.values % DAY >= 10 * HOUR)
            )
        dst_shifts = self.grid.align_times(times).values - times.values
        return _shift_times(times, lead, self.grid.origin.offset + dst_shifts)

    def _remove_weekends(self, times: Times) -> np.ndarray:
        if not self.skips_weekends:
            return times.values
        days, time_of_day = np.divmod(times.values + self.grid.origin.offset, DAY)
        return np.busday_count(_EPOCH, days.view("M8[D]")) * DAY + time_of_day


def _shift_times(times: Times, lead: Duration, offset: int | np.ndarray) -> Times:
    """Return `times` plus `lead`. A month's last day gives a last day. `offset` is from UTC."""
    if times.get_fixed_length(lead) is not None:
        return times.shift_by(lead)
    days, time_of_day = np.divmod(times.values + offset, DAY)
    dates, count = days.view("M8[D]"), int(lead.amount)
    if lead.unit == "business days":
        shifted = np.busday_offset(dates, count, roll="backward")
    else:
        months = dates.astype("M8[M]")
        last_day = (months + count + 1).astype("M8[D]") - 1
        same_day = np.minimum((months + count) + (dates - months), last_day)
        shifted = np.where((dates + 1).astype("M8[M]") > months, last_day, same_day)
    return replace(times, values=shifted.view(np.int64) * DAY + time_of_day - offset)


def convert_times(times: Times, column_type: pa.DataType | None, spec: AuditSpec) -> pa.Array:
    """Return `times` in the type of the time column, or as timestamps if that is text or absent."""
    column_type = column_type or pa.null()
    is_numeric = pa.types.is_integer(column_type) or pa.types.is_floating(column_type)
    values = times.values
    if times.kind != "number":
        datetimes = values.view("M8[M]" if times.kind == "month" else "M8[us]").astype("M8[us]")
        if not (is_numeric and spec.time_unit):
            array = pa.array(datetimes, pa.timestamp("us", "UTC" if times.has_zone else None))
            if not pa.types.is_temporal(column_type):
                return array
            if times.has_zone and not getattr(column_type, "tz", None):
                array = pc.local_timestamp(array.cast(pa.timestamp("us", spec.time_zone or "UTC")))
            return array.cast(column_type, safe=False)
        values = datetimes.view(np.int64) / (SECOND if spec.time_unit == "s" else 1000)
    try:
        return pa.array(values).cast(
            column_type if is_numeric else pa.from_numpy_dtype(values.dtype)
        )
    except pa.ArrowInvalid:  # A valid time may be fractional, or beyond a narrow type's range.
        return pa.array(values)
