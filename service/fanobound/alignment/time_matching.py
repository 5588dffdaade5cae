"""Reconciliation of another table's times with the outcomes': calendar periods and issue times."""

from math import ceil

import numpy as np

from fanobound.spec.leads import Duration
from fanobound.timeline.positions import to_duration, to_positions, to_tick_count
from fanobound.timeline.row_keys import RowKeys
from fanobound.timeline.time_grid import TimeGrid
from fanobound.timeline.times import NO_TIME, Times

_MAX_CLOCK_ERROR = 0.02
"""A job that is due at a row's time may start this fraction of a step before or after it."""


def compute_period_offset(valid: Times, grid: TimeGrid) -> int:
    """Return the months from `valid` to the outcomes' date for the same quarter, half or year.

    It is 0 unless one side is dated by the period's first month. Otherwise the periods may not be
    calendar periods, as with fiscal years, or seasons that start in December.
    """
    if grid.origin.kind != "month" or grid.step not in (3, 6, 12):
        return 0
    phases = np.unique(valid.values[valid.is_present] % int(grid.step))
    outcome_phase = int(grid.origin.values[0] % grid.step)
    is_same_period = len(phases) == 1 and 0 in (phases[0], outcome_phase)
    return outcome_phase - int(phases[0]) if is_same_period else 0


def is_between_steps(lead: Duration, grid: TimeGrid) -> bool:
    """Return whether `lead` has a fixed length that is no multiple of the step of `grid`."""
    return grid.origin.get_fixed_length(lead) is not None and grid.count_steps(lead) is None


def round_up_lead(lead: Duration, grid: TimeGrid) -> Duration:
    """Return the duration from the grid's last time at or before issue to the valid time."""
    is_between = is_between_steps(lead, grid)
    return to_duration(grid, ceil(to_tick_count(grid, lead))) if is_between else lead


def round_down_times(times: Times, grid: TimeGrid) -> Times:
    """Return the grid's last time at or before each of the aligned `times`."""
    ticks, phase = np.divmod(np.nan_to_num(to_positions(grid, times)), 1)
    if (phase[times.is_present] < _MAX_CLOCK_ERROR).any():
        ticks += phase > 1 - _MAX_CLOCK_ERROR
    floored = grid.to_times(ticks)
    floored.values[~times.is_present] = NO_TIME if floored.values.dtype.kind == "i" else np.nan
    return floored


def has_varying_leads(issued: Times, keys: RowKeys, rows: np.ndarray, grid: TimeGrid) -> bool:
    """Return whether the leads of `rows` within one step of `grid` outnumber the runs in a step.

    Four runs a day give each daily outcome four regular leads. One run at a varying time does not.
    """
    issued, valid = issued.take_rows(rows), to_positions(grid, keys.times.take_rows(rows))
    positions = to_positions(grid, issued)
    if not (positions % 1).any():
        return False
    leads = (valid - positions).round(9)
    steps = (valid - to_positions(grid, round_down_times(issued, grid))).round()
    series = np.zeros(len(rows)) if keys.series is None else keys.series[rows]
    run_counts = _count_distinct(leads, [series, valid, steps])
    return bool(_count_distinct(leads, [steps]).max() > np.quantile(run_counts, 0.9))


def mask_superseded(versions: np.ndarray, keys: list[np.ndarray]) -> np.ndarray:
    """Return the mask of the rows that share all `keys` with a row of a higher version."""
    order, starts = _sort_groups(versions, keys)
    ends = np.append(starts[1:], len(order))
    is_superseded = np.empty(len(order), bool)
    is_superseded[order] = versions[order] < np.repeat(versions[order[ends - 1]], ends - starts)
    return is_superseded


def _count_distinct(values: np.ndarray, keys: list[np.ndarray]) -> np.ndarray:
    """Return the number of distinct `values` in each group of rows with equal `keys`."""
    order, starts = _sort_groups(values, keys)
    is_new = np.diff(values[order], prepend=np.nan) != 0
    is_new[starts] = True
    return np.add.reduceat(is_new.astype(np.int64), starts)


def _sort_groups(values: np.ndarray, keys: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the order by `keys` and then `values`, and the start of each group in that order."""
    order = np.lexsort([values, *keys])
    differs = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    return order, np.flatnonzero(np.append(True, differs))
