"""One event at one lead, with its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fanobound.alignment.cells import encode_joint_cells
from fanobound.alignment.features import Feature
from fanobound.alignment.pairs import Pairs
from fanobound.estimators.base import TrainingData
from fanobound.estimators.sample import Sample, sample_evenly, sample_pairs
from fanobound.splitters import compute_gap
from fanobound.timeline.blocks import choose_blocks

MAX_TRAINING_ROWS, MAX_TRAINING_VALUES = 2_000_000, 64_000_000
"""These take 0.5 GB, and more would not narrow any interval materially."""
_MIN_EPISODES_PER_STATE = 25
"""With this many, a histogram's bias is about 0.5% of the entropy, and no model does better."""


@dataclass(frozen=True, eq=False)
class PredictionTask:
    """The training pairs of one event and lead, and the variables that may predict it."""

    pairs: Pairs
    observables: Sequence[Feature]
    """Read at a pair's issue row."""
    forecast_features: Sequence[Feature]
    """Read at the pair's row."""
    seed: int
    cutoff: int | None = None
    """If given, nothing is fitted to this time slice or a later one."""

    @property
    def max_rows(self) -> int:
        column_count = len(self.observables) + len(self.forecast_features)
        return min(MAX_TRAINING_ROWS, MAX_TRAINING_VALUES // column_count)

    @cached_property
    def sample(self) -> Sample:
        sample = sample_pairs(self.pairs, self.max_rows)
        return sample if self.cutoff is None else sample.take_rows(sample.time < self.cutoff)

    @cached_property
    def issue_rows(self) -> np.ndarray:
        return self.pairs.issue_lookback.get_source_rows(self.sample.rows)

    @cached_property
    def data(self) -> TrainingData:
        sample, columns = self.sample, self.read_columns(self.sample.rows)
        data = TrainingData(columns, sample.event, sample.weight, sample.time)
        counts = None if self.cutoff is None else data.count_by_slice()
        return replace(data, gap=compute_training_gap(self.pairs, self.observables, counts))

    def read_columns(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the observables, then the forecast features, of the pairs at `rows`."""
        issue_rows = self.pairs.issue_lookback.get_source_rows(rows)
        observed = [read_column(variable, issue_rows) for variable in self.observables]
        return observed + [read_column(variable, rows) for variable in self.forecast_features]

    def filter_available(self, rows: np.ndarray, lookahead: int = 0) -> np.ndarray:
        """Return the `rows` that precede `cutoff`, as do the rows `lookahead` after them."""
        if self.cutoff is None:
            return rows
        slices = self.pairs.timeline.slices
        latest = np.maximum(slices[rows], slices.take(rows + lookahead, mode="clip"))
        return rows[latest < self.cutoff]

    def sample_timeline(self, max_count: int, lookahead: int = 0) -> np.ndarray:
        """Return up to `max_count` evenly spaced timeline rows before `cutoff`."""
        return self.filter_available(sample_evenly(len(self.pairs.timeline), max_count), lookahead)

    def has_few_states(self) -> bool:
        """Return whether the inputs have so few distinct values that a histogram is best."""
        max_states = max(2, len(self.pairs.train.onset_rows) // _MIN_EPISODES_PER_STATE)
        rows = self.sample.rows[sample_evenly(len(self.sample.rows), 4 * max_states + 1000)]
        if any(len(np.unique(column)) > max_states for column in self.read_columns(rows)):
            return False
        cell, _ = encode_joint_cells(column.astype(float) for column in self.data.columns)
        return bool(np.count_nonzero(np.bincount(cell)) <= max_states)


def read_column(variable: Feature, rows: np.ndarray) -> np.ndarray:
    """Return the values at `rows` as an estimator's column. A missing category gets code 0."""
    values = variable.get_values(rows)
    return np.nan_to_num(values + 1).astype(np.int32) if variable.is_categorical else values


def compute_dependency_span(pairs: Pairs, observables: Sequence[Feature]) -> float:
    """Return the number of slices from the earliest input of a pair to its outcome."""
    in_slices = pairs.timeline.to_slice_count
    return in_slices(pairs.lead) + max((in_slices(v.age) for v in observables), default=0)


def compute_training_gap(
    pairs: Pairs, observables: Sequence[Feature], counts: np.ndarray | None = None
) -> int:
    """Return the cross-validation gap in slices.

    `counts`, of shape (2, slices), has the rows and events whose autocorrelation time applies. By
    default they are those of all training pairs.
    """
    span = compute_dependency_span(pairs, observables)
    blocks = pairs.train.time_blocks if counts is None else choose_blocks(counts, span)
    return compute_gap(span, blocks.autocorrelation_time)
