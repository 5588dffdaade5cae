"""The rows that a sequence model reads, and lookups among them by time."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

_MAX_ROW_WEIGHT = 50
_MAX_FILLED_STEPS = 16
"""A longer gap is filled with this many blank rows, which bounds the cost of sparse records."""


class SequenceTask(NamedTuple):
    """What a sequence model forecasts. Durations are in time steps."""

    leads: tuple[int, ...]
    quantity_column: int = -1
    """The quantity's index among the observables, or -1 if it is not one of them."""
    window_sign: int = 0
    """1 to forecast the maximum up to each lead, -1 the minimum, and 0 the value at the lead."""
    seasonal_periods: tuple[int, ...] = ()
    delay: int = 0
    """The age of the observed quantity at issue time."""


@dataclass(frozen=True, eq=False)
class SequenceData:
    """Rows sorted by series, then time. The last axis of every array is the row; NaN is a blank."""

    series: np.ndarray
    """The code of each row's series, from 0."""
    step: np.ndarray
    """The row's time as an integer number of time steps, shared by all series."""
    quantity: np.ndarray
    """What is forecast: a number, or a label of 0 and 1. It is never read as an input."""
    observables: np.ndarray
    """Shape (columns, rows). Read up to the issue time."""
    categories: np.ndarray
    """Integer codes, shape (columns, rows), or -1 for a blank. Read up to the issue time."""
    known_ahead: np.ndarray
    """Shape (columns, rows). Read up to the valid time."""
    calendar: np.ndarray
    """Shape (columns, rows), of about unit scale. Read at the issue time and the valid time."""
    guidance: np.ndarray
    """Other forecasts, by issue row: shape (leads, columns, rows)."""
    is_target: np.ndarray
    """Whether to train on the outcome of each lead and issue row: shape (leads, rows)."""
    labels: np.ndarray
    """Outcomes in that shape, if they cannot be derived from `quantity`. Else (0, rows)."""
    is_scheduled: np.ndarray
    """Whether forecasts are issued at each row. If few are, training gives them half its weight."""
    has_memory: bool = True
    """If false, a forecast reads neither earlier rows nor the series."""

    @classmethod
    def from_arrays(cls, quantity: np.ndarray, **arrays: Any) -> Self:
        """Return data whose omitted fields describe one evenly spaced series without inputs."""
        row_count = len(quantity)
        empty = np.empty((0, row_count), np.float32)
        defaults: dict[str, Any] = dict.fromkeys(
            ("observables", "known_ahead", "calendar", "labels"), empty
        )
        defaults |= {"series": np.zeros(row_count, int), "step": np.arange(row_count)}
        defaults |= {"categories": empty.astype(int), "guidance": empty[None]}
        defaults |= {
            "is_target": np.ones((1, row_count), bool),
            "is_scheduled": np.ones(row_count, bool),
        }
        return cls(quantity=quantity, **defaults | arrays)

    def __len__(self) -> int:
        return len(self.step)

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the data at the ascending indices `rows`."""
        names = [field.name for field in fields(self) if field.name != "has_memory"]
        return replace(self, **{name: getattr(self, name).take(rows, -1) for name in names})

    def fill_gaps(self) -> tuple[Self, np.ndarray]:
        """Return the data with blank rows at missing steps, and the new index of each old row."""
        is_continued = (np.diff(self.series, append=-1) == 0) & self.has_memory
        counts = np.where(is_continued, np.diff(self.step, append=0), 1)
        counts = counts.clip(1, _MAX_FILLED_STEPS + 1)
        indices = np.cumsum(counts) - counts
        if counts.max() == 1:
            return self, indices
        filled = self.select_rows(np.repeat(np.arange(len(self)), counts))
        offsets = np.arange(len(filled)) - np.repeat(indices, counts)
        blanked: dict[str, Any] = {
            name: np.where(offsets > 0, blank, getattr(filled, name))
            for name in (
                "quantity",
                "observables",
                "categories",
                "known_ahead",
                "guidance",
                "labels",
            )
            for blank in [-1 if name == "categories" else np.nan]
        }
        return replace(filled, step=filled.step + offsets, **blanked), indices

    @cached_property
    def series_start(self) -> np.ndarray:
        """The earliest row that each row may read."""
        is_first = (np.diff(self.series, prepend=-1) != 0) | (not self.has_memory)
        return np.maximum.accumulate(np.where(is_first, np.arange(len(self)), 0))

    @cached_property
    def row_weights(self) -> np.ndarray:
        """The whole number of times that each row counts in training."""
        fraction = max(self.is_scheduled.mean(), 1 / _MAX_ROW_WEIGHT)
        return np.where(self.is_scheduled, max(round(1 / fraction - 1), 1), 1)

    def shift_values(self, values: np.ndarray, offset: int, rows: np.ndarray) -> np.ndarray:
        """Return `values` at `offset` steps after `rows`, or NaN where the series has no row."""
        last = self._find_last_rows(offset, rows)
        is_exact = self._keys[last] == self._keys[rows] + offset
        return np.where(is_exact, values.take(last, -1), np.nan)

    def reduce_windows(
        self, reduction: np.ufunc, values: np.ndarray, lead: int, rows: np.ndarray
    ) -> np.ndarray:
        """Return `reduction` over the `lead` steps after `rows`, or NaN if a step has no row."""
        last = self._find_last_rows(lead, rows)
        edges = np.column_stack([rows + 1, last + 1]).ravel()
        padded = np.concatenate([values, values[..., :1]], axis=-1)
        reduced = reduction.reduceat(padded, edges, axis=-1)[..., ::2]
        return np.where(last - rows >= lead, reduced, np.nan)

    def compute_outcomes(self, lead: int, window_sign: int, rows: np.ndarray) -> np.ndarray:
        """Return what the forecasts issued at `rows` are for. See `SequenceTask.window_sign`."""
        if not (window_sign and lead):
            return self.shift_values(self.quantity, lead, rows)
        reduction = np.maximum if window_sign > 0 else np.minimum
        return self.reduce_windows(reduction, self.quantity, lead, rows)

    def compute_targets(self, task: SequenceTask, rows: np.ndarray) -> np.ndarray:
        """Return the outcomes to train on, or NaN: shape (leads, rows)."""
        outcomes = [self.compute_outcomes(lead, task.window_sign, rows) for lead in task.leads]
        return np.where(
            self.is_target[:, rows], self.labels[:, rows] if len(self.labels) else outcomes, np.nan
        )

    def add_history(self, rows: np.ndarray, row_count: int) -> np.ndarray:
        """Return the ascending `rows` and up to `row_count` rows of its series before each."""
        starts = np.maximum(rows - row_count, self.series_start[rows])
        size = len(self) + 1
        changes = np.bincount(starts, minlength=size) - np.bincount(rows + 1, minlength=size)
        return np.flatnonzero(np.cumsum(changes))

    def find_restarts(self, rows: np.ndarray) -> np.ndarray:
        """Return whether each of `rows` does not continue the one before it."""
        return (np.diff(rows, prepend=-2) != 1) | (self.series_start[rows] == rows)

    @cached_property
    def _keys(self) -> np.ndarray:
        """Ascending keys, in which no shift reaches from one series into the next."""
        return (self.series.astype(np.int64) << 40) + (self.step - self.step.min())

    def _find_last_rows(self, offset: int, rows: np.ndarray) -> np.ndarray:
        keys, last = self._keys[rows] + offset, (rows + offset).clip(0, len(self) - 1)
        is_irregular = self._keys[last] != keys
        last[is_irregular] = np.searchsorted(self._keys, keys[is_irregular], "right") - 1
        return last.clip(0)
