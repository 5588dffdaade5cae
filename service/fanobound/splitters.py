"""Cross-validation splitters for time series.

They split time slices, not rows, so all series share the folds and a split costs no pass over
the table. A slice is a short time interval; `Timeline.slices` gives the slice of each row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

FOLD_COUNT = 5
"""Each fold trains on 80% of the rows. More folds would cost time and gain little accuracy."""
_AUTOCORRELATION_TIMES_IN_GAP = 3
"""After three autocorrelation times, the autocorrelation has decayed to about 5%."""


def compute_gap(dependency_span: float, autocorrelation_time: float = 0.0) -> int:
    """Return the number of slices to exclude between training rows and test rows.

    `dependency_span` runs from the earliest input of a row to its outcome: the longest lag plus
    the lead. `autocorrelation_time` is that of the outcomes. Both are in slices.
    """
    return int(np.ceil(dependency_span + _AUTOCORRELATION_TIMES_IN_GAP * autocorrelation_time))


class Splitter(Protocol):
    """Assigns time slices to training sets and test sets."""

    def split(self, row_counts: np.ndarray, event_counts: np.ndarray | None = None) -> "Folds":
        """Return the folds, given the number of rows and of events in each slice."""


@dataclass(frozen=True)
class Folds:
    """A split of the time slices. It is also a `Splitter` that returns this predefined split."""

    test_fold: np.ndarray
    """The fold that tests each slice; negative for a slice that is never tested."""
    is_train: np.ndarray
    """Whether each fold trains on each slice: shape (folds, slices)."""

    def __len__(self) -> int:
        return len(self.is_train)

    def split(self, row_counts: np.ndarray, event_counts: np.ndarray | None = None) -> Self:
        return self

    def iter_indices(self, time: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold's training indices and test indices, given the slice of each row."""
        for fold, is_train in enumerate(self.is_train):
            yield np.flatnonzero(is_train[time]), np.flatnonzero(self.test_fold[time] == fold)


@dataclass(frozen=True)
class PurgedKFold:
    """Contiguous test folds, each trained on both sides beyond `gap` slices (López de Prado, 2018).

    Folds balance the rows, and the events too if `event_counts` is given. A trend has an unbounded
    autocorrelation time, so `gap` is capped at half a fold's length to leave training rows.
    """

    gap: int = 0
    fold_count: int = FOLD_COUNT

    def split(self, row_counts: np.ndarray, event_counts: np.ndarray | None = None) -> Folds:
        test_fold, starts = _partition_slices(row_counts, event_counts, self.fold_count)
        slices = np.arange(len(row_counts))
        ends = np.append(starts[1:], len(slices))
        gap = min(self.gap, len(slices) // (2 * self.fold_count))
        is_train = (slices < starts[:, None] - gap) | (slices >= ends[:, None] + gap)
        return Folds(test_fold.astype(np.uint8), is_train)


@dataclass(frozen=True)
class ExpandingWindow:
    """Contiguous test folds, each trained only on slices that precede it by more than `gap`.

    The rows are cut into `part_count` equal parts, of which the first `initial_part_count` are
    never tested. `event_counts` is ignored, so that later outcomes cannot move an earlier fold.
    """

    gap: int = 0
    part_count: int = FOLD_COUNT
    initial_part_count: int = 2

    def split(self, row_counts: np.ndarray, event_counts: np.ndarray | None = None) -> Folds:
        part, starts = _partition_slices(row_counts, None, self.part_count)
        is_train = np.arange(len(part)) < starts[self.initial_part_count :, None] - self.gap
        return Folds(part - self.initial_part_count, is_train)


def _partition_slices(
    row_counts: np.ndarray, event_counts: np.ndarray | None, part_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the part of each slice and the first slice of each of at most `part_count` parts."""
    mass = row_counts / row_counts.sum()
    if event_counts is not None:
        mass = (mass + event_counts / max(event_counts.sum(), 1)) / 2
    part = np.minimum(((np.cumsum(mass) - mass / 2) * part_count).astype(int), part_count - 1)
    # An empty slice must not form a separate part.
    part = np.maximum.accumulate(np.where(row_counts > 0, part, part[row_counts > 0][0]))
    _, starts, part = np.unique(part, return_index=True, return_inverse=True)
    return part, starts
