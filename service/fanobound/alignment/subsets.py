"""Subsets of one lead's pairs: the training pairs, the scored pairs, or those of a group."""

from functools import cached_property

import numpy as np

from fanobound.alignment.episodes import mask_run_starts
from fanobound.alignment.events import Outcomes
from fanobound.spec.leads import Duration
from fanobound.timeline.blocks import Blocks, choose_blocks
from fanobound.timeline.timeline import Timeline, count_codes


class Subset:
    """A set of timeline rows, given as a mask or as ascending indices.

    A mask is counted through its excluded rows, which are usually few.
    """

    def __init__(
        self, timeline: Timeline, outcomes: Outcomes, lead: Duration, rows: np.ndarray
    ) -> None:
        self._timeline, self._outcomes, self._lead = timeline, outcomes, lead
        self._index, self._is_mask = rows, rows.dtype == bool

    def __len__(self) -> int:
        return len(self._index) - len(self.excluded_rows) if self._is_mask else len(self._index)

    def take_values(self, values: np.ndarray) -> np.ndarray:
        """Return the subset's elements of `values` (by timeline row), as a view if contiguous."""
        if values.strides == (0,):
            return values[: len(self)]
        if self._is_mask:
            start = int(self._index.argmax())
            if self._index[start : start + len(self)].all():
                return values[start : start + len(self)]
        return values[self._index]

    def get_first_rows(self, count: int) -> np.ndarray:
        """Return the first `count` row indices."""
        if self._is_mask:
            return np.flatnonzero(self._index[: count + len(self.excluded_rows)])[:count]
        return self._index[:count]

    @property
    def boundary_rows(self) -> np.ndarray:
        """The first and last row of each series, which include the earliest and the latest."""
        series = np.flatnonzero(self.series_counts[0])
        indices = self.count_rows_before(self._timeline.bounds)
        indices = np.concatenate([indices[series], indices[series + 1] - 1])
        if not self._is_mask:
            return self._index[indices]
        excluded = self.excluded_rows
        return indices + np.searchsorted(excluded - np.arange(len(excluded)), indices, side="right")

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self._index) if self._is_mask else self._index

    @cached_property
    def mask(self) -> np.ndarray:
        if self._is_mask:
            return self._index
        mask = np.zeros(len(self._timeline), bool)
        mask[self._index] = True
        return mask

    @cached_property
    def excluded_rows(self) -> np.ndarray:
        """The indices of the excluded rows."""
        return np.flatnonzero(~self.mask)

    @cached_property
    def event_rows(self) -> np.ndarray:
        if self._is_mask:
            return self._outcomes.event_rows[self._index[self._outcomes.event_rows]]
        return self.filter_rows(self._outcomes.is_event)

    def filter_rows(self, mask: np.ndarray) -> np.ndarray:
        """Return the indices of the subset's rows where `mask` is true."""
        if mask.strides == (0,) and not mask[0]:
            return np.empty(0, np.intp)
        return (
            np.flatnonzero(self._index & mask)
            if self._is_mask
            else self._index[self.take_values(mask)]
        )

    def count_rows_before(self, rows: np.ndarray) -> np.ndarray:
        """Return how many of the subset's rows precede each of `rows`."""
        if self._is_mask:
            return rows - np.searchsorted(self.excluded_rows, rows)
        return np.searchsorted(self._index, rows)

    def find_indices_in(self, rows: np.ndarray) -> np.ndarray:
        """Return the indices into the ascending `rows` of those that are in the subset."""
        if self._is_mask:
            return np.flatnonzero(self._index[rows])
        indices = np.searchsorted(rows, self._index).clip(max=len(rows) - 1)
        return indices[rows[indices] == self._index]

    @cached_property
    def onset_rows(self) -> np.ndarray:
        """The first row of each run of consecutive event pairs in a series."""
        events = self.event_rows
        return events[
            mask_run_starts(self.count_rows_before(events), self._timeline.get_series(events))
        ]

    @cached_property
    def slice_counts(self) -> np.ndarray:
        """The pair and event counts of each time slice, with shape (2, slices)."""
        slices, rows = self._timeline.slices, self._timeline.rows_in_slice
        counts = count_codes(
            slices[self.excluded_rows if self._is_mask else self._index], len(rows)
        )
        events = count_codes(slices[self.event_rows], len(rows))
        return np.stack([rows - counts if self._is_mask else counts, events])

    @property
    def series_counts(self) -> np.ndarray:
        """The pair and event counts of each series, with shape (2, series)."""
        bounds = self._timeline.bounds
        return np.diff([self.count_rows_before(bounds), np.searchsorted(self.event_rows, bounds)])

    @cached_property
    def time_blocks(self) -> Blocks:
        """The time blocks. They depend only on times and outcomes, so audits can share them."""
        return choose_blocks(self.slice_counts, self._timeline.to_slice_count(self._lead))
