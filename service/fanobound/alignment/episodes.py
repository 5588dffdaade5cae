"""Events as time intervals, and the rows whose alerts would cover them."""

from dataclasses import dataclass

import numpy as np

from fanobound.spec.leads import Duration
from fanobound.timeline.positions import (
    compute_median_step,
    find_rows_after,
    find_rows_from,
    shift_times,
)
from fanobound.timeline.timeline import Timeline

MAX_GAP_STEPS = 10
"""A gap of over this many median steps splits a run, even without a non-event row."""


@dataclass(frozen=True)
class Episodes:
    """Closed intervals of time positions, sorted by series and start."""

    series: np.ndarray
    start: np.ndarray
    end: np.ndarray
    gap_start: np.ndarray
    """The position at which the gap after each episode starts."""

    @classmethod
    def from_rows(
        cls, timeline: Timeline, event_rows: np.ndarray, is_observed: np.ndarray
    ) -> "Episodes":
        """Return the runs of `event_rows`. A few unobserved rows do not split a run."""
        series = timeline.get_series(event_rows)
        ticks = timeline.ticks
        step = compute_median_step(timeline)
        observed_indices = event_rows - np.searchsorted(np.flatnonzero(~is_observed), event_rows)
        is_first = mask_run_starts(observed_indices, series)
        is_first[1:] |= np.diff(ticks[event_rows]) > MAX_GAP_STEPS * step
        last = event_rows[np.roll(is_first, -1)]
        ends = (
            ticks[event_rows[is_first]],
            ticks[last],
            np.minimum(
                ticks[np.minimum(last + 1, len(ticks) - 1)], ticks[last] + MAX_GAP_STEPS * step
            ),
        )
        return cls(series[is_first], *(values.astype(float) for values in ends))

    def merge_gaps(self, gap: float) -> "Episodes":
        """Return the episodes joined where they overlap or are at most `gap` ticks apart."""
        end, gap_start = (_accumulate_maximum(x, self.series) for x in (self.end, self.gap_start))
        is_first = np.diff(self.series, prepend=-1) != 0
        is_first[1:] |= self.start[1:] - gap_start[:-1] > gap + 1e-6
        is_last = np.roll(is_first, -1)
        return Episodes(
            self.series[is_first], self.start[is_first], end[is_last], gap_start[is_last]
        )

    def to_onsets(self) -> "Episodes":
        """Return the start of each episode, as an episode of zero length."""
        return Episodes(self.series, self.start, self.start, self.start)

    def find_covering_rows(
        self, timeline: Timeline, lead: Duration, slack: float, *, by_issue: bool, within: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and stop of the rows whose alerts at `lead` would cover each episode.

        `slack` is the tolerance in ticks. With `by_issue`, a pair is indexed by its issue row
        rather than by its valid row.
        """
        grid, earliest, latest = timeline.grid, self.start - slack, self.end + slack
        if by_issue:
            earliest, latest = (shift_times(grid, times, lead, -1) for times in (earliest, latest))
        issue_cutoff = self.end if by_issue else shift_times(grid, self.end, lead)
        stops = find_rows_from(timeline, self.series, issue_cutoff)
        if not within:
            stops = np.minimum(stops, find_rows_after(timeline, self.series, latest))
        starts = find_rows_from(timeline, self.series, earliest)
        return starts, np.maximum(starts, stops)


def mask_run_starts(indices: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return whether each of the ascending `indices` starts a consecutive run in its series."""
    return (np.diff(indices, prepend=-2) > 1) | (np.diff(series, prepend=-1) != 0)


def _accumulate_maximum(values: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return the cumulative maximum of `values` within each series."""
    order = np.lexsort([values, series])
    return values[order[np.maximum.accumulate(np.argsort(order))]]
