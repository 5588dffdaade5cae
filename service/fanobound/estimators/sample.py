"""The pairs that an estimator uses: all of them, or a weighted sample of a very large table."""

from dataclasses import dataclass

import numpy as np

from fanobound.alignment.pairs import Pairs
from fanobound.alignment.subsets import Subset
from fanobound.runtime.compiled import jit_loop
from fanobound.timeline.blocks import Blocks


@dataclass(frozen=True)
class Sample:
    """Weighted pairs. Each array has one entry per sampled row."""

    rows: np.ndarray
    """Ascending rows of the timeline."""
    event: np.ndarray
    time: np.ndarray
    """The time slice of each row."""
    block: np.ndarray
    time_blocks: Blocks
    """The blocks that `block` indexes."""
    weight: np.ndarray
    """The number of pairs that each row represents."""

    @property
    def block_count(self) -> int:
        return len(self.time_blocks)

    def take_rows(self, index: np.ndarray) -> "Sample":
        arrays = (self.rows, self.event, self.time, self.block, self.weight)
        rows, event, time, block, weight = (array[index] for array in arrays)
        return Sample(rows, event, time, block, self.time_blocks, weight)

    def sum_by_block(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted sum of `values`, one per sampled row, in each block."""
        return np.bincount(self.block, self.weight * values, self.block_count)


def sample_pairs(pairs: Pairs, size: int) -> Sample:
    """Return about `size` training pairs. If few are scored, those form a separate stratum."""
    train, scored = pairs.train, pairs.scored
    if len(train) <= size or 2 * len(scored) > len(train):
        return _sample_subset(pairs, train, size)
    strata = scored, pairs.select_rows(train.mask & ~scored.mask)
    parts = [_sample_subset(pairs, stratum, size // 2) for stratum in strata]
    order = np.argsort(np.concatenate([part.rows for part in parts]))
    rows, event, time, weight = (
        np.concatenate([getattr(part, name) for part in parts])[order]
        for name in ("rows", "event", "time", "weight")
    )
    return Sample(
        rows, event, time, train.time_blocks.slice_blocks[time], train.time_blocks, weight
    )


def _sample_subset(pairs: Pairs, subset: Subset, size: int) -> Sample:
    """Return about `size` rows, evenly spaced in time. The rarer class is subsampled last."""
    blocks, is_pair, event_rows = subset.time_blocks, subset.mask, subset.event_rows
    event, slices = pairs.outcomes.is_event, pairs.timeline.slices
    non_events, events = blocks.counts.sum(axis=0)
    non_event_stride = max(1.0, non_events / max(size / 2, size - events))
    event_stride = max(1.0, events / max(size / 2, size - non_events))
    if event_stride > 1:
        event_rows = event_rows[_sample_strata(len(event_rows), event_stride)]
    candidates = _sample_strata(len(is_pair), non_event_stride)
    rows = np.empty(len(event_rows) + len(candidates), np.int64)
    rows = rows[: _merge_rows(event_rows, candidates, is_pair, event, rows)]
    outcome, time = event.take(rows), slices.take(rows)
    block = blocks.slice_blocks.take(time).astype(np.uint8, copy=False)
    cell = 2 * block + outcome
    counts = np.bincount(cell, minlength=blocks.counts.size).reshape(-1, 2)
    weight = (blocks.counts / np.maximum(counts, 1)).take(cell)
    return Sample(rows, outcome, time, block, blocks, weight)


def sample_evenly(row_count: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` evenly spaced, ascending indices below `row_count`."""
    return _sample_strata(row_count, max(1.0, row_count / max_count))


def _sample_strata(row_count: int, stride: float) -> np.ndarray:
    """Return one pseudorandom index per `stride`, which avoids aliasing with periodic data."""
    indices = np.empty(int(row_count / stride), np.int64)
    _choose_indices(row_count, stride, indices)
    return indices


@jit_loop
def _choose_indices(row_count: int, stride: float, indices: np.ndarray) -> None:
    state = np.uint64(0)
    for index in range(len(indices)):
        start, end = int(index * stride), min(int((index + 1) * stride), row_count)
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        indices[index] = start + ((np.int64(state >> np.uint64(40)) * (end - start)) >> 24)


@jit_loop
def _merge_rows(
    event_rows: np.ndarray,
    candidates: np.ndarray,
    is_pair: np.ndarray,
    event: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Merge the events and the non-event `candidates` into `rows`, and return their count."""
    size = merged = 0
    for row in candidates:
        while merged < len(event_rows) and event_rows[merged] < row:
            rows[size] = event_rows[merged]
            size, merged = size + 1, merged + 1
        rows[size] = row
        size += is_pair[row] & ~event[row]
    for index in range(merged, len(event_rows)):
        rows[size] = event_rows[index]
        size += 1
    return size
