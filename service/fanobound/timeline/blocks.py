"""Blocks for the block bootstrap: time intervals long enough to be nearly independent.

The time axis is divided into *slices*: short intervals of about equal row count, shared by all
series, so that stations under the same weather always fall in the same block.
"""

from dataclasses import dataclass

import numpy as np

MAX_BLOCKS = 100
"""More would not narrow a confidence interval noticeably, and longer blocks are conservative."""
MIN_BLOCKS = 10
AUTOCORRELATION_TIMES_PER_BLOCK = 10
"""A block's variance is underestimated by about its autocorrelation time over its length."""
MIN_EVENT_BLOCKS = 6
"""No paired test can be significant if the events lie in fewer blocks."""
SEASONAL_BLOCKS = 40
"""The number of event-balanced blocks, used where fewer than `MIN_EVENT_BLOCKS` hold the events."""
MIN_SERIES = 20
"""Fewer series would give too few blocks, and too little evidence of their cross-correlation."""
MAX_DISPERSION = 1.35
"""A higher dispersion index of the onsets indicates a common cause. In a long record, independent
series stay below it 95% of the time; series that share 10% of their storms seldom do."""
_MAX_FFT_POINTS = 2048


@dataclass(frozen=True)
class Blocks:
    """A partition of the pairs into resampling blocks, with the outcome counts of each block."""

    slice_blocks: np.ndarray
    """The block index of each slice."""
    counts: np.ndarray
    """Counts of non-events and events, indexed [block, outcome]."""
    autocorrelation_time: float
    """The autocorrelation time of the event rate, in slices."""
    series_blocks: np.ndarray | None = None
    """Where whole series are resampled instead of time intervals, the block index of each."""

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def pair_counts(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @property
    def event_counts(self) -> np.ndarray:
        return self.counts[:, 1]


def choose_blocks(by_slice: np.ndarray, horizon: float) -> Blocks:
    """Return time blocks of about equal pair count, or event count if the events are seasonal.

    `by_slice` has shape (2, slice count): the pairs and events of each slice. `horizon` is in
    slices.
    """
    pairs, events = by_slice
    nonempty = np.flatnonzero(pairs)
    extent = nonempty[-1] - nonempty[0] + 1
    residuals = (events - pairs * (events.sum() / pairs.sum()))[nonempty]
    stride = -(-len(nonempty) // _MAX_FFT_POINTS)
    coarse = np.add.reduceat(residuals, np.arange(0, len(nonempty), stride))
    correlation_time = _estimate_autocorrelation_time(coarse) * extent / len(coarse)
    length = max(AUTOCORRELATION_TIMES_PER_BLOCK * correlation_time, 2 * horizon, 1)
    block_count = int(np.clip(extent / length, MIN_BLOCKS, MAX_BLOCKS))

    labels = np.minimum((np.cumsum(pairs) - pairs) * block_count // pairs.sum(), block_count - 1)
    even = _build_blocks(labels, by_slice, correlation_time)
    if (even_count := _count_event_blocks(even)) >= MIN_EVENT_BLOCKS:
        return even

    # The autocorrelation time is then a season's, which does not describe its separate episodes.
    event_slices = np.flatnonzero(events)
    run_count = max(int(np.sum(np.diff(event_slices, prepend=-2) > 1)), 1)
    mean_run = len(event_slices) / run_count * extent / len(nonempty)
    min_length = max(extent / MAX_BLOCKS, 2 * horizon, 3 * mean_run, 1)
    segment = ((np.arange(len(pairs)) - nonempty[0]).clip(0) // min_length).astype(int)
    weights = np.bincount(segment, 0.8 * events / max(events.sum(), 1) + 0.2 * pairs / pairs.sum())
    labels = ((np.cumsum(weights) - weights) * SEASONAL_BLOCKS).astype(int)[segment]
    by_events = _build_blocks(labels, by_slice, correlation_time)
    return by_events if _count_event_blocks(by_events) > 1.5 * even_count else even


def _count_event_blocks(blocks: Blocks) -> float:
    """Return the effective number of blocks with events (Kish's effective sample size)."""
    return float(blocks.event_counts.sum() ** 2 / max(blocks.event_counts @ blocks.event_counts, 1))


def _build_blocks(labels: np.ndarray, by_slice: np.ndarray, correlation_time: float) -> Blocks:
    """Return the blocks that `labels` assigns to the slices, renumbered without empty ones."""
    used = np.bincount(labels, by_slice[0]) > 0
    of_slice = np.minimum(np.cumsum(used) - used, used.sum() - 1).astype(np.uint8)[labels]
    return Blocks(of_slice, _count_outcomes(of_slice, by_slice), correlation_time)


def _count_outcomes(block_index: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return `Blocks.counts`, from the block index and the pair and event `counts` of each unit."""
    pairs, events = counts
    return np.column_stack([np.bincount(block_index, part) for part in (pairs - events, events)])


def choose_series_blocks(
    by_time: Blocks, by_series: np.ndarray, pairs: np.ndarray, onsets: np.ndarray, *, aging: bool
) -> Blocks:
    """Return blocks of whole series if they are independent and far more; else `by_time`.

    `by_series` has shape (2, series count): pairs and events. `pairs` is the pair count of each
    slice, and `onsets` the slice index of each onset. With `aging`, each series may have its own
    time origin, so a smooth trend common to all is no evidence of a common cause.
    """
    of_series = ((np.cumsum(by_series[0] > 0) - 1).clip(0) % MAX_BLOCKS).astype(np.uint8)
    counts = _count_outcomes(of_series, by_series)
    min_blocks = max(MIN_SERIES, 2 * int(np.count_nonzero(by_time.event_counts)))
    has_gain = np.count_nonzero(counts[:, 1]) >= min_blocks
    if not has_gain or _compute_dispersion(pairs, onsets, aging) > MAX_DISPERSION:
        return by_time
    return Blocks(by_time.slice_blocks, counts, by_time.autocorrelation_time, of_series)


def _compute_dispersion(pairs: np.ndarray, onsets: np.ndarray, aging: bool) -> float:
    """Return the variance of the onset counts in time bins, relative to Poisson variance."""
    first, last = int(onsets.min()), int(onsets.max())
    bin_count, pairs = min(len(onsets) // 3, MAX_BLOCKS), pairs[first : last + 1]
    bin_index = (np.cumsum(pairs) - pairs) * bin_count // pairs.sum()
    exposure = np.bincount(bin_index, pairs)
    counts = np.bincount(bin_index[onsets - first], minlength=len(exposure))[exposure > 0]
    if len(counts) < MIN_BLOCKS:
        return np.inf
    # The Anscombe transform gives a Poisson count a variance of 1.
    scale, stabilized = np.sqrt(exposure[exposure > 0]), 2 * np.sqrt(counts + 3 / 8)
    trend = np.vander(np.linspace(-1, 1, len(counts)), 4 if aging else 1) * scale[:, None]
    residuals = stabilized - trend @ np.linalg.lstsq(trend, stabilized)[0]
    return float(residuals @ residuals / (len(counts) - trend.shape[1]))


def _estimate_autocorrelation_time(series: np.ndarray) -> float:
    """Return the autocorrelation time Σ|k|·ρ(k) / Σρ(k), as in Politis and White (2004).

    The sums end before the first non-positive autocovariance.
    """
    power = np.abs(np.fft.rfft(series, 2 * _MAX_FFT_POINTS)) ** 2
    covariance = np.fft.irfft(power)[: len(series)]
    if covariance[0] < 1e-9:
        return 0.0
    # Adjacent lags are summed in pairs (Geyer 1992), so that one noisy lag does not end the sum.
    paired = np.add.reduceat(covariance, np.arange(0, len(series), 2))
    positive = covariance[: 2 * int(np.argmax(np.append(paired, 0) <= 0))]
    total = 2 * positive.sum() - covariance[0]
    return max(float(2 * np.arange(len(positive)) @ positive), 0.0) / max(total, covariance[0])
