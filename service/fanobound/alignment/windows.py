"""Outcomes of `within` events: whether an event occurs in the window after each row."""

import numpy as np

from fanobound.runtime.compiled import jit_loop
from fanobound.spec.leads import Duration
from fanobound.timeline.positions import shift_times
from fanobound.timeline.timeline import Timeline

MIN_REGULAR_STEPS = 12
"""This many equal consecutive steps are a new time step, rather than randomly missing rows."""
STEP_TOLERANCE = 0.15
"""Steps with a smaller relative difference count as equal, like the lengths of months."""


def detect_gaps(timeline: Timeline) -> tuple[np.ndarray, bool]:
    """Return whether rows are missing just before each row, and whether most steps are regular."""
    ticks, bounds = timeline.ticks, timeline.bounds
    starts, lasts = bounds[:-1], bounds[1:] - 1
    starts, lasts = starts[starts < lasts], lasts[starts < lasts]
    has_gap, irregular_count = np.zeros(len(ticks), bool), 0
    # Each series has its own step: one station may report hourly, and later more often.
    is_uneven = ticks[lasts] - ticks[starts] > lasts - starts
    for start, last in zip(starts[is_uneven].tolist(), lasts[is_uneven].tolist(), strict=True):
        steps = np.diff(ticks[start : last + 1]).astype(float)
        expected = np.full(len(steps), np.median(steps))
        irregular_count += _compare_steps(steps, expected, has_gap[start + 1 :])
    return has_gap, bool(2 * irregular_count <= (lasts - starts).sum())


def compute_window_outcomes(
    timeline: Timeline,
    lead: Duration,
    is_event: np.ndarray,
    is_observed: np.ndarray,
    has_gap: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether the window after each row has an event, and whether the window is complete.

    A window with a gap is unobserved even if it has an event: keeping only those would inflate the
    base rate. The window of a series that ends in an event is complete.
    """
    if lead.unit == "business days":
        days = timeline.grid.to_times(timeline.ticks).dates
        has_gap = np.append(False, np.busday_count(days[:-1], days[1:]) > 1)
    ends = shift_times(timeline.grid, timeline.ticks, lead)
    has_event, is_complete = (np.zeros(len(timeline), bool) for _ in range(2))
    _scan_windows(
        timeline.ticks,
        timeline.bounds,
        ends,
        is_event,
        is_observed,
        has_gap,
        has_event,
        is_complete,
    )
    return has_event, is_complete


@jit_loop
def _scan_windows(
    ticks: np.ndarray,
    bounds: np.ndarray,
    ends: np.ndarray,
    is_event: np.ndarray,
    is_observed: np.ndarray,
    has_gap: np.ndarray,
    has_event: np.ndarray,
    is_complete: np.ndarray,
) -> None:
    for series in range(len(bounds) - 1):
        last, stop = bounds[series], bounds[series + 1]
        last_event = last_missing = -1
        for row in range(bounds[series], stop):
            while last + 1 < stop and ticks[last + 1] <= ends[row]:
                last += 1
                last_event = last if is_event[last] else last_event
                last_missing = last if has_gap[last] or not is_observed[last] else last_missing
            is_end_observed = is_event[last] if last + 1 == stop else not has_gap[last + 1]
            is_complete[row] = last > row >= last_missing and (
                ticks[last] == ends[row] or is_end_observed
            )
            has_event[row] = is_complete[row] and last_event > row


@jit_loop
def _compare_steps(steps: np.ndarray, expected: np.ndarray, has_gap: np.ndarray) -> int:
    """Update `expected` in regular runs, fill `has_gap`, and return the count of uneven steps."""
    count, run_end, start, irregular_count = len(steps), 0, 0, 0
    for index in range(1, count + 1):
        if index < count and abs(steps[index] / steps[start] - 1) < STEP_TOLERANCE:
            continue
        if index - start >= MIN_REGULAR_STEPS:
            # Between two regular runs the smaller step applies, unless a single step joins them.
            before = expected[run_end - 1] if run_end else steps[start]
            is_transition = start - run_end == 1
            expected[run_end:start] = (
                max(before, steps[start]) if is_transition else min(before, steps[start])
            )
            expected[start : index + 1] = steps[start]
            run_end = index
        start = index
    if run_end:
        expected[run_end:] = expected[run_end - 1]
    for index in range(count):
        has_gap[index] = steps[index] > 1.5 * expected[index]
        irregular_count += abs(steps[index] / expected[index] - 1) >= STEP_TOLERANCE
    return irregular_count
