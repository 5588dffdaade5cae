"""The paper's estimator: event frequencies in cells of finite precision."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fanobound.alignment.cells import encode_joint_cells
from fanobound.alignment.features import Feature, shift_backward
from fanobound.alignment.pairs import Pairs
from fanobound.estimators.base import Columns, TrainingData
from fanobound.estimators.predictions import CrossValPredictions, StateProbabilities
from fanobound.estimators.sample import Sample, sample_pairs
from fanobound.estimators.task import compute_training_gap
from fanobound.predictive import Bernoulli
from fanobound.runtime.compiled import jit_loop
from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.splitters import FOLD_COUNT, PurgedKFold
from fanobound.timeline.timeline import Lookback, Timeline

MIN_SAMPLE_ROWS = 400_000
"""Every pair is counted, but the intervals and the held-out error use a sample of this size."""


@dataclass(frozen=True)
class HistogramModel:
    """The column values of each training cell, and its event probability."""

    cells: Columns
    probability: np.ndarray
    """One entry per cell, then the base rate, which applies to any other cell."""

    def predict_distribution(self, columns: Columns) -> Bernoulli:
        size, pairs = len(self.probability) - 1, zip(self.cells, columns, strict=True)
        cell, cell_count = encode_joint_cells(np.concatenate(pair, dtype=float) for pair in pairs)
        index = np.full(cell_count, size)
        index[cell[:size]] = np.arange(size)
        return Bernoulli(self.probability[index[cell[size:]]])


class HistogramClassifier:
    """Estimates an event frequency for each distinct row of inputs, which should be discrete."""

    def fit(self, data: TrainingData) -> HistogramModel:
        cell, _ = encode_joint_cells(column.astype(float) for column in data.columns)
        _, first, cell = np.unique(cell, return_index=True, return_inverse=True)
        weights = (data.weight, data.weight * data.event)
        probability = _smooth_frequencies(*(np.bincount(cell, w, len(first) + 1) for w in weights))
        return HistogramModel([column[first] for column in data.columns], probability)


def _smooth_frequencies(pairs: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Return frequencies with a prior of one pair at the base rate. Cells are the first axis."""
    ones = np.ones(len(pairs))  # A product is faster than a sum over the first axis.
    return (events + (ones @ events + 0.5) / (ones @ pairs + 1)) / (pairs + 1)


class HistogramChallenger:
    """Cross-validates `HistogramClassifier` for many horizons, from shared counts.

    `alert_threshold` is the probability above which an alert is raised.
    """

    def __init__(
        self, observables: Sequence[Feature], timeline: Timeline, alert_threshold: float
    ) -> None:
        self._observables, self._timeline, self._threshold = observables, timeline, alert_threshold
        self._counts: _FoldCounts | None = None
        self._lock = threading.Lock()

    def cross_validate(
        self,
        pairs: Pairs,
        forecast_features: Sequence[Feature],
        progress: ProgressCallback = ignore_progress,
    ) -> CrossValPredictions:
        train, input_rows = pairs.train, pairs.issue_lookback
        if forecast_features:
            columns = (
                shift_backward(input_rows, variable.get_values()) for variable in self._observables
            )
            counts = _FoldCounts(
                [*columns, *(v.get_values() for v in forecast_features)], self._timeline
            )
            input_rows = Lookback(train.mask, 0)
        else:
            with self._lock:
                columns = (variable.get_values() for variable in self._observables)
                counts = self._counts = self._counts or _FoldCounts(columns, self._timeline)
        sample = sample_pairs(pairs, max(MIN_SAMPLE_ROWS, len(train) // 50))
        rows = input_rows.get_source_rows(sample.rows)
        events = input_rows.get_source_rows(train.event_rows)
        unused = input_rows.find_unused_rows(train.mask, train.excluded_rows)
        gap = compute_training_gap(pairs, self._observables)
        return counts.cross_validate(sample, rows, events, unused, self._threshold, gap)


class _FoldCounts:
    """Counts every row once. A horizon then counts only its events and its unpaired rows."""

    def __init__(self, columns: Iterable[np.ndarray], timeline: Timeline) -> None:
        cell, self._cell_count = encode_joint_cells(columns)
        self._keys = cell.astype(np.uint32) * FOLD_COUNT
        """Each row's flat index by cell and fold, so that one lookup gives both."""
        self._slices, self._row_counts = timeline.slices, timeline.rows_in_slice
        self._split = (0, 0, 0)
        self._lock = threading.Lock()

    def cross_validate(
        self,
        sample: Sample,
        rows: np.ndarray,
        events: np.ndarray,
        unused: np.ndarray,
        alert_threshold: float,
        gap: int,
    ) -> CrossValPredictions:
        """The arrays hold the input rows of the sample, of the events, and of no pair."""
        ends = rows[[sample.time.argmin(), sample.time.argmax()]]
        with self._lock:
            if (split := _round_split(self._slices[ends], gap)) != self._split:
                self._counted, self._split = self._count_rows(*split), split
            keys, gap_bits, counts, fold_totals, is_separate = self._counted
        # Cells without an event are merged into state 0, unless a held-out cell could raise an
        # alert at the base rate: merging would then leak its outcomes.
        if len(events) < (len(keys) - len(unused)) * alert_threshold / 2:
            is_separate = np.zeros(self._cell_count, bool)
            is_separate[keys.take(events) // FOLD_COUNT] = True
        cells, state = np.flatnonzero(is_separate), np.zeros(self._cell_count, np.int32)
        state[cells] = np.arange(1, len(cells) + 1)

        counts = counts.take(cells, axis=0)
        counts = np.vstack([fold_totals - counts.sum(axis=0), counts])
        unused_counts, event_counts = np.zeros((2, *counts.shape), np.int64)
        for subset, out in ((unused, unused_counts), (events, event_counts)):
            _count_states(keys.take(subset), gap_bits.take(self._slices.take(subset)), state, out)
        totals, train = np.empty((2, len(counts))), np.empty((2, len(counts), FOLD_COUNT))
        _sum_training_counts(counts - unused_counts, totals[0], train[0])
        _sum_training_counts(event_counts, totals[1], train[1])
        indices = np.empty(len(rows), np.intp)
        _index_states(keys.take(rows), state, indices)
        fitted = StateProbabilities(totals[1] / np.maximum(totals[0], 1), indices // FOLD_COUNT)
        held_out = StateProbabilities(_smooth_frequencies(*train).ravel(), indices)
        return CrossValPredictions("histogram", sample, fitted, totals[0], held_out)

    def _count_rows(self, start: int, end: int, gap: int) -> tuple[np.ndarray, ...]:
        """Return the keys, the gap bits, the counts by cell, their totals and the occupied cells.

        Bit k of a slice is set if it is in the gap of fold k. The counts have a column for each
        fold's test rows, then one for each fold's gap.
        """
        row_counts = np.zeros_like(self._row_counts)
        row_counts[start:end] = self._row_counts[start:end]
        folds = PurgedKFold(gap).split(row_counts)
        in_gap = ~folds.is_train & (folds.test_fold != np.arange(len(folds))[:, None])
        gap_bits = np.packbits(in_gap, axis=0, bitorder="little")[0]
        keys = np.empty_like(self._keys)
        counts = np.zeros((self._cell_count, 2 * FOLD_COUNT), np.int32)
        _count_cells(self._keys, self._slices, folds.test_fold, gap_bits, keys, counts)
        self._keys = keys
        return keys, gap_bits, counts, counts.sum(axis=0), np.asarray(counts.any(axis=1))


def _round_split(slices: np.ndarray, gap: int) -> tuple[int, int, int]:
    """Return the range of `slices` and `gap`, rounded outwards so similar horizons share counts."""
    first, last = int(slices.min()), int(slices.max())
    unit = 2 ** max((last - first).bit_length() - 5, 0)
    return first // unit * unit, (last // unit + 1) * unit, 2 ** gap.bit_length() - 1


@jit_loop
def _count_cells(
    old_keys: np.ndarray,
    slices: np.ndarray,
    test_fold: np.ndarray,
    gap_bits: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(len(keys)):
        cell, fold = old_keys[row] // FOLD_COUNT, test_fold[slices[row]]
        keys[row], bits = cell * FOLD_COUNT + fold, gap_bits[slices[row]]
        counts[cell, fold] += 1
        for other in range(FOLD_COUNT if bits else 0):
            counts[cell, FOLD_COUNT + other] += bits >> other & 1


@jit_loop
def _index_states(keys: np.ndarray, state: np.ndarray, indices: np.ndarray) -> None:
    """Write each key's flat index by state and fold."""
    for row, key in enumerate(keys):
        indices[row] = state[key // FOLD_COUNT] * FOLD_COUNT + key % FOLD_COUNT


@jit_loop
def _count_states(keys: np.ndarray, bits: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
    for row, key in enumerate(keys):
        row_state = state[key // FOLD_COUNT]
        out[row_state, key % FOLD_COUNT] += 1
        for other in range(FOLD_COUNT if bits[row] else 0):
            out[row_state, FOLD_COUNT + other] += bits[row] >> other & 1


@jit_loop
def _sum_training_counts(counts: np.ndarray, totals: np.ndarray, train: np.ndarray) -> None:
    """Write each state's total count, and its count in each fold's training rows."""
    for state in range(len(counts)):
        total = 0
        for fold in range(FOLD_COUNT):
            total += counts[state, fold]
        totals[state] = total
        for fold in range(FOLD_COUNT):
            train[state, fold] = total - counts[state, fold] - counts[state, FOLD_COUNT + fold]
