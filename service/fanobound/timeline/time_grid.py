"""The regular grid of the outcomes' times, on which times are matched as integer ticks."""

from dataclasses import dataclass, replace

import numpy as np

from fanobound.errors import InputError
from fanobound.runtime.compiled import jit_loop
from fanobound.schema import Diagnostic
from fanobound.spec.leads import DAY, HOUR, Duration, Unit
from fanobound.timeline.jitter import MAX_JITTER, JitterGrid, find_jitter_grid
from fanobound.timeline.times import Times


@dataclass(frozen=True)
class TimeGrid:
    """The origin and step of the time axis: tick `n` is at `origin + n * step`."""

    origin: Times
    """The earliest time, tick 0."""
    step: float
    """In the units of `origin.values`."""
    last_tick: int
    """The tick of the latest time."""
    tolerance: float = 0.0
    """The maximum distance, in steps, at which a time matches a tick."""
    dst: tuple[int, int] | None = None
    """For rows at a fixed local time: their period, and their phase in daylight saving time."""
    jitter_grid: JitterGrid | None = None
    """For times with jitter: the grid that they are snapped to."""

    def align_times(self, times: Times) -> Times:
        """Return another column's `times` in this grid's representation, to shift and match."""
        origin = self.origin
        type_differs = (times.kind == "number") != (origin.kind == "number")
        is_utc = all(side.has_zone or side.epoch for side in (times, origin))
        zone_differs = times.has_zone != origin.has_zone and not is_utc
        if type_differs or (zone_differs and origin.kind == "timestamp"):
            epochs = "".join(f" One calendar is {t.epoch}." for t in (times, origin) if t.epoch)
            raise InputError(
                f"Times such as {times.format_time(int(times.is_present.argmax()))} cannot be "
                f"matched with the outcomes' times, such as {origin.format_time(0)}. Both "
                "must be numbers, or both timestamps; if only one side names its zone, give the "
                f"other's as time_zone.{epochs}",
                "time_type_mismatch" if type_differs else "time_zone_mismatch",
                None if type_differs else "time_zone",
            )
        if origin.kind == "month":
            return times.to_months()
        if origin.kind == "number" and "" != times.epoch != origin.epoch != "":
            times = times.to_epoch(origin.epoch)
        times = self.jitter_grid.snap_times(times) if self.jitter_grid else times
        return _remove_dst(replace(times, offset=self.origin.offset), self.dst)

    def to_ticks(self, times: Times) -> np.ndarray:
        """Return the ticks of aligned `times`; -1 if missing, off the grid or out of range."""
        ticks = np.empty(len(times.values), np.int32 if self.last_tick < 2**31 - 1 else np.int64)
        origin = self.origin.values[0]
        if times.values.dtype.kind == "i" and self.origin.values.dtype.kind == "i":
            _match_ticks(times.values, origin, int(self.step), self.last_tick, ticks)
        else:
            values, tolerance = times.values.astype(float, copy=False), max(self.tolerance, 1e-6)
            _round_ticks(values, float(origin), float(self.step), self.last_tick, tolerance, ticks)
        return ticks

    def to_times(self, ticks: np.ndarray) -> Times:
        """Return the times at `ticks`."""
        values = self.origin.values[0] + ticks.astype(np.int64) * self.step
        return replace(self.origin, values=values)

    def count_steps(self, duration: Duration) -> int | None:
        """Return `duration` in ticks, or None unless that is a constant integer."""
        if (length := self.origin.get_fixed_length(duration)) is None:
            return None
        ticks = round(length / self.step)
        return ticks if abs(length / self.step - ticks) <= max(self.tolerance, 1e-6) else None

    @property
    def max_rounding_error(self) -> float:
        """The maximum rounding error of a time difference, also past the outcomes' end."""
        return self.step * max(2 * self.tolerance, min(8 * self.tolerance, 0.4), 2e-6)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """A note that the times were snapped to the grid, if they were."""
        if self.jitter_grid:
            lengths: tuple[float, float] = self.jitter_grid.max_shift, self.jitter_grid.step
        elif 1e-5 < self.tolerance < 0.5:
            lengths = float(f"{self.tolerance * self.step / 2:.2g}"), float(f"{self.step:.4g}")
        else:
            return []
        unit: Unit = "number" if self.origin.kind == "number" else "microseconds"
        shift, step = (Duration.from_amount(length, unit).canonical for length in lengths)
        message = f"Times lie up to {shift} off a regular step of {step}, and were snapped to it."
        return [Diagnostic(message, "times_snapped", "time")]

    def snap_length(self, length: float) -> float:
        """Return a time difference without rounding error: 0.05 for float32's 0.0500011."""
        snapped = round(length / self.step) * self.step
        if not 1e-6 < self.tolerance < 0.5 or abs(length - snapped) > self.max_rounding_error:
            return length
        roundings = (float(f"{snapped:.{digits}g}") for digits in range(1, 18))
        return next(x for x in roundings if abs(x - snapped) <= self.tolerance * self.step / 2)


def infer_time_grid(times: Times, series: np.ndarray | None, leads: list[Duration]) -> TimeGrid:
    """Return the coarsest grid that contains all of `times`, which has no missing values.

    `series` is the series index of each row. The units of `leads` decide whether rows about a month
    apart are counted in calendar months.
    """
    ordered = times.values if is_ascending(times.values) else np.sort(times.values)
    if ordered.dtype.kind == "f":
        step, tolerance = _infer_numeric_step(ordered)
        last = round((ordered[-1] - ordered[0]) / step)
        return TimeGrid(replace(times, values=ordered[:1].copy()), step, last, tolerance)

    step, min_gap, gap_count = _compute_gap_statistics(ordered)
    # Times with jitter occupy few points of the grid of their greatest common divisor.
    sparse = gap_count < 2 * MAX_JITTER * (ordered[-1] - ordered[0]) / step
    if jitter_grid := find_jitter_grid(times, series) if sparse and times.kind != "month" else None:
        ordered = np.sort(jitter_grid.snap_times(times).values)
        step, min_gap, _ = _compute_gap_statistics(ordered)
    times, dst = replace(times, values=ordered), None
    units = {duration.unit for duration in leads}
    if times.kind == "timestamp" and min_gap >= 26 * DAY and "microseconds" not in units:
        if "months" in units or step < 7 * DAY:
            times = times.to_months()
    elif times.has_zone and min_gap > HOUR >= step:
        dst = _detect_dst(ordered, min_gap)
        times = _remove_dst(times, dst)
    if times.has_zone:
        times = replace(times, offset=_infer_utc_offset(times.values))
    if times.values is not ordered:
        step, *_ = _compute_gap_statistics(times.values)
    first, end = int(times.values[0]), int(times.values[-1])
    origin = replace(times, values=np.array([first]))
    return TimeGrid(origin, step, (end - first) // step, 0, dst, jitter_grid)


def _infer_utc_offset(micros: np.ndarray) -> int:
    """Return the UTC offset nearest to 0 at which no row is on a weekend, in microseconds.

    Monday in Tokyo starts on Sunday in UTC.
    """
    hours = np.flatnonzero(np.bincount(micros[:1_000_000] // HOUR % (7 * 24)))
    for shift in sorted(range(-12, 15), key=abs):
        if np.is_busday(((hours + shift) // 24).view("M8[D]")).all():
            return shift * HOUR
    return 0


def _detect_dst(ordered: np.ndarray, min_gap: int) -> tuple[int, int] | None:
    """Return the period and daylight saving phase of rows at a fixed local time, or None.

    In UTC, such rows have two phases in their period, one hour apart.
    """
    for period in (min_gap, min_gap + HOUR):
        phases = np.unique(ordered % period)
        if period >= 3 * HOUR and len(phases) == 2:
            for dst, standard in (phases, phases[::-1]):
                changes = np.count_nonzero(np.diff(ordered % period))
                years = (ordered[-1] - ordered[0]) / (365 * DAY)
                if (dst + HOUR) % period == standard and changes <= 2 * years + 2:
                    return period, int(dst)
    return None


def _remove_dst(times: Times, dst: tuple[int, int] | None) -> Times:
    """Return `times` with those at the daylight saving phase moved to the standard phase."""
    if dst is None:
        return times
    period, phase = dst
    is_dst = times.is_present & (times.values % period == phase)
    return replace(times, values=times.values + HOUR * is_dst)


def _infer_numeric_step(ordered: np.ndarray) -> tuple[float, float]:
    """Return the grid's step and tolerance, or a step fine enough to separate irregular times."""
    resolution = 10.0 ** (np.floor(np.log10(max(abs(ordered[0]), abs(ordered[-1]), 1e-100))) - 13)
    gaps = np.diff(ordered[:1_000_000])
    gaps = gaps[gaps > 10 * resolution]
    if len(gaps):
        step, max_error = _fit_grid(ordered, gaps[gaps < 1.5 * gaps.min()].mean())
        if max_error <= MAX_JITTER:
            return step, 2 * max_error
    return float(resolution), 0.5


def is_ascending(values: np.ndarray) -> bool:
    """Return whether `values` is sorted in non-decreasing order."""
    return not (values[1:] < values[:-1]).any()


@jit_loop
def _fit_grid(ordered: np.ndarray, initial_step: float) -> tuple[float, float]:
    """Return the step near `initial_step` that divides the range, and its maximum error."""
    count = 0
    for row in range(1, len(ordered)):
        count += int((ordered[row] - ordered[row - 1]) * (1 / initial_step) + 0.5)
    step, max_error = (ordered[-1] - ordered[0]) / count, 0.0
    for value in ordered:
        position = (value - ordered[0]) * (1 / step)
        max_error = max(max_error, abs(position - np.rint(position)))
    return step, max_error


@jit_loop
def _compute_gap_statistics(ordered: np.ndarray) -> tuple[int, int, int]:
    """Return the greatest common divisor, the minimum and the count of the non-zero gaps."""
    step = min_gap = count = 0
    for row in range(1, len(ordered)):
        gap = ordered[row] - ordered[row - 1]
        count += gap > 0
        if gap and gap != min_gap:
            min_gap = gap if gap < min_gap or not min_gap else min_gap
            while gap:
                step, gap = gap, step % gap
    return step or 1, min_gap, count


@jit_loop
def _match_ticks(values: np.ndarray, origin: int, step: int, last: int, ticks: np.ndarray) -> None:
    for row, value in enumerate(values):
        tick = (value - origin) // step if value >= origin else -1
        ticks[row] = tick if tick <= last and origin + tick * step == value else -1


@jit_loop
def _round_ticks(
    values: np.ndarray, origin: float, step: float, last: int, tolerance: float, ticks: np.ndarray
) -> None:
    for row in range(len(values)):
        position = (values[row] - origin) / step
        tick = np.rint(position)
        ticks[row] = int(tick) if 0 <= tick <= last and abs(position - tick) <= tolerance else -1
