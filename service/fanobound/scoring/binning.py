"""Passes over the rows that compute the sufficient statistics of every score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fanobound.runtime.compiled import jit_loop
from fanobound.runtime.threads import map_in_threads

CHUNK_ROWS = 1 << 19
SORT_BATCH_ROWS = 1 << 23
"""Rows are sorted in batches, so that a large table is never copied whole."""
QUANTILE_BINS = 24
"""The number of equal-frequency bins of the events. Non-events add half as many."""
MAX_DISCRETE = 21
"""A forecast with no more distinct values than this has a bin for each."""
BIN_TOLERANCE = 1e-7
"""The relative tolerance of bin edges, so that 1 − 0.7 and 0.3 share a bin, in float32 too."""


@dataclass(frozen=True)
class BinnedStatistics:
    """Sufficient statistics of one forecast. An outcome axis is (non-event, event)."""

    levels: np.ndarray
    """Counts (level, outcome) in ascending order of forecast, merged only if no score changes."""
    edges: np.ndarray
    """The inclusive upper edge of each bin."""
    counts: np.ndarray
    """Row counts of shape (block, bin, outcome)."""
    forecast_sums: np.ndarray
    """The sum of the forecasts in each bin."""
    squared_errors: np.ndarray
    """The sum in each block, as is `log_losses` (in bits)."""
    log_losses: np.ndarray
    is_discrete: bool
    """Whether each bin holds one value."""

    @classmethod
    def from_constant(cls, probability: float, outcomes: np.ndarray) -> Self:
        """Return the statistics of a constant forecast, from `outcomes` (block, outcome)."""
        errors = np.array([probability, 1 - probability])
        with np.errstate(divide="ignore"):
            losses = np.where(outcomes > 0, -np.log2(errors[::-1]), 0)
        return cls(
            levels=outcomes.sum(axis=0)[None],
            edges=np.array([probability]),
            counts=outcomes[:, None],
            forecast_sums=np.array([probability * outcomes.sum()]),
            squared_errors=outcomes @ errors**2,
            log_losses=(outcomes * losses).sum(axis=1),
            is_discrete=True,
        )

    @classmethod
    def from_rows(
        cls,
        event: np.ndarray,
        forecast: np.ndarray,
        block: np.ndarray,
        block_count: int,
        fixed_edges: np.ndarray | None,
    ) -> Self:
        """Return the statistics of `forecast`, in bins that never straddle `fixed_edges`.

        If `fixed_edges` is None, `forecast` is a ranking and not a probability.
        """
        events = np.sort(forecast[event])
        distinct, event_counts = np.unique(events, return_counts=True)
        below = np.zeros((2, len(distinct)), np.int64)
        unique, quantiles = _sample_distinct(events), []
        for start in range(0, len(event), SORT_BATCH_ROWS):
            batch = slice(start, start + SORT_BATCH_ROWS)
            (non_events := forecast[batch][~event[batch]]).sort()
            below += [non_events.searchsorted(distinct, side) for side in ("left", "right")]
            unique = np.union1d(unique, _sample_distinct(non_events))
            quantiles.append(select_quantiles(non_events, QUANTILE_BINS // 2))
        values, non_events = unique.astype(float), np.sort(np.concatenate(quantiles))
        is_discrete = len(values) <= MAX_DISCRETE
        if not is_discrete:
            by_outcome = (
                select_quantiles(events, QUANTILE_BINS),
                select_quantiles(non_events, QUANTILE_BINS // 2),
            )
            values = np.concatenate(by_outcome).astype(float)
        if fixed_edges is not None:
            values = (values if is_discrete else np.r_[values, fixed_edges]) * (1 + BIN_TOLERANCE)
        edges = np.unique(values)

        def sum_chunk(event: np.ndarray, forecast: np.ndarray, block: np.ndarray) -> np.ndarray:
            (doubles := forecast.astype(float, copy=False)).flags.writeable = False
            sums = np.zeros((block_count, len(edges), 5))
            _accumulate_bins(event, doubles, block, edges, fixed_edges is not None, sums)
            return sums

        sums = sum_over_chunks(sum_chunk, event, forecast, block)
        is_filled = sums[..., :2].any(axis=(0, 2))
        edges, sums = edges[is_filled], sums[:, is_filled]
        return cls(
            levels=_build_levels(below, event_counts, len(event) - len(events)),
            edges=edges,
            counts=sums[..., :2],
            forecast_sums=sums[..., 2].sum(axis=0),
            squared_errors=sums[..., 3].sum(axis=1),
            log_losses=sums[..., 4].sum(axis=1),
            is_discrete=is_discrete,
        )


def count_alerts(
    event: np.ndarray, alert: np.ndarray, block: np.ndarray, block_count: int
) -> np.ndarray:
    """Return row counts of shape (block, alert, event)."""

    def sum_chunk(event: np.ndarray, alert: np.ndarray, block: np.ndarray) -> np.ndarray:
        copies = np.zeros((4, 4 * block_count), np.int32)
        _accumulate_alerts(event, alert, block, copies)
        return copies.sum(axis=0, dtype=float).reshape(block_count, 2, 2)

    return sum_over_chunks(sum_chunk, event, alert, block)


def sum_over_chunks(function: Callable[..., np.ndarray], *columns: np.ndarray) -> np.ndarray:
    """Return the sum of `function` over chunks of `columns`, computed in threads.

    Chunks have a fixed size, so rounding does not depend on the thread count.
    """

    def process_chunk(start: int) -> np.ndarray:
        chunks = [np.ascontiguousarray(column[start : start + CHUNK_ROWS]) for column in columns]
        for chunk in chunks:
            chunk.flags.writeable = False  # numba would recompile for each combination of flags
        return function(*chunks)

    return np.sum(map_in_threads(process_chunk, range(0, len(columns[0]), CHUNK_ROWS)), axis=0)


def _build_levels(below: np.ndarray, events: np.ndarray, non_events: int) -> np.ndarray:
    """Return a level for each forecast value with events, and for non-events between two.

    `below` counts the non-events below each such value, and those up to and including it.
    """
    levels = np.zeros((2 * len(events) + 1, 2))
    levels[:, 0], levels[1::2, 1] = np.diff(below.T.ravel(), prepend=0, append=non_events), events
    return levels[levels.any(axis=1)]


def _sample_distinct(sorted_values: np.ndarray) -> np.ndarray:
    """Return the smallest distinct values, at most `MAX_DISCRETE + 1` of them."""
    values: list[float] = []
    start = 0
    while start < len(sorted_values) and len(values) <= MAX_DISCRETE:
        values.append(sorted_values[start])
        start = int(sorted_values.searchsorted(values[-1], side="right"))
    return np.array(values)


def select_quantiles(sorted_values: np.ndarray, count: int) -> np.ndarray:
    """Return `count + 1` values evenly spaced in rank, including the minimum and the maximum."""
    if not len(sorted_values):
        return sorted_values
    return sorted_values[np.arange(count + 1) * (len(sorted_values) - 1) // count]


def count_in_bands(
    thresholds: np.ndarray,
    probabilities: np.ndarray,
    state: np.ndarray,
    event: np.ndarray,
    weight: np.ndarray,
    block: np.ndarray,
    block_count: int,
) -> np.ndarray:
    """Return weighted row counts of shape (block, band, event).

    A row's band is the number of `thresholds` that `probabilities[state]` exceeds. Band 0 holds
    most rows, and is skipped.
    """
    band = (probabilities > thresholds[:, None]).sum(axis=0, dtype=np.uint8)
    counts = np.zeros((block_count, len(thresholds) + 1, 2))
    _accumulate_bands(band, state, event, weight, block, counts)
    return counts


@jit_loop
def _accumulate_bands(
    band: np.ndarray,
    state: np.ndarray,
    event: np.ndarray,
    weight: np.ndarray,
    block: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(len(event)):
        row_band = band[state[row]]
        if row_band:
            counts[block[row], row_band, 1 if event[row] else 0] += weight[row]


@jit_loop
def _accumulate_alerts(
    event: np.ndarray, alert: np.ndarray, block: np.ndarray, copies: np.ndarray
) -> None:
    # Adjacent rows usually increment the same cell; four copies break that dependency chain.
    for row in range(len(event)):
        copies[row & 3, np.uint64(4 * block[row] + 2 * alert[row] + event[row])] += 1


@jit_loop
def _accumulate_bins(
    event: np.ndarray,
    forecast: np.ndarray,
    block: np.ndarray,
    edges: np.ndarray,
    is_probability: bool,
    sums: np.ndarray,
) -> None:
    """Add non-events, events, forecasts, squared errors and log losses to `sums[block, bin]`."""
    for row in range(len(event)):
        value, is_event = forecast[row], event[row]
        index, length = 0, len(edges)
        while length > 1:  # a binary search with no branch to mispredict
            half = length >> 1
            index += half * (edges[np.uint64(index + half - 1)] < value)
            length -= half
        sums[block[row], index, 1 if is_event else 0] += 1
        if is_probability:
            sums[block[row], index, 2] += value
            sums[block[row], index, 3] += (value - is_event) * (value - is_event)
            sums[block[row], index, 4] -= np.log2(value if is_event else 1 - value)
