"""Nonparametric estimators of entropy and relative entropy, from sorted samples."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.special import digamma, entr

MAX_DISCRETE_VALUES = 30
"""The maximum number of distinct values in a discrete column."""


@dataclass(frozen=True)
class ValueCounts:
    """Distinct values in ascending order, with their row counts."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_column(cls, column: np.ndarray) -> Self:
        """Return the counts, without NaN. Values equal up to rounding (0.3, 0.1 + 0.2) merge."""
        ordered = np.sort(column)
        ordered = ordered[: ordered.searchsorted(np.nan)]
        is_new = np.ones(len(ordered), bool)
        is_new[1:] = np.diff(ordered) > 1e-15 * np.abs(ordered[1:])
        starts = np.flatnonzero(is_new)
        return cls(ordered[starts], np.diff(starts, append=len(ordered)))

    @property
    def row_count(self) -> int:
        return int(self.counts.sum())

    @property
    def mode(self) -> float:
        return float(self.values[self.counts.argmax()])

    @property
    def kind(self) -> Literal["continuous", "discrete", "mixed"]:
        if len(self.values) <= min(MAX_DISCRETE_VALUES, max(self.row_count // 2, 1)):
            return "discrete"
        for index in np.flatnonzero(self.counts >= max(10, 0.02 * self.row_count)):
            # A rounded column has common values too, but their neighbours are common as well.
            neighbours = self.counts[max(index - 3, 0) : index + 4].sum() - self.counts[index]
            if self.counts[index] > 3 * neighbours:
                return "mixed"
        return "continuous"

    @property
    def step(self) -> float | None:
        """The grid spacing that the values were rounded to, if rounding left many ties."""
        if not 1 < len(self.values) <= self.row_count / 2:
            return None
        spacings = np.diff(self.values)
        step = float(np.quantile(spacings, 0.25, method="lower"))
        return step if np.isclose(spacings, step, rtol=1e-3, atol=0).mean() >= 0.25 else None


def compute_shannon_entropy(sample: ValueCounts) -> float:
    """Return the plug-in Shannon entropy of a discrete sample, in nats."""
    return float(entr(sample.counts / sample.row_count).sum())


def estimate_differential_entropy(sample: ValueCounts) -> float:
    """Return a spacing estimate (after Vasicek, 1976) of the differential entropy, in nats.

    The density is taken as uniform within each window of sorted values. A window's log width has a
    sampling bias that depends on its number of spacings for continuous values, and on its row count
    for rounded values. Weighting the two by the irregularity of the spacings makes the estimate
    robust to rounding and to repeated rows.
    """
    spacings, row_count = np.diff(sample.values), sample.row_count
    contrasts = np.square(np.diff(spacings) / (spacings[:-1] + spacings[1:]))  # mean 1/3 if random
    irregularity = min(3 * np.average(contrasts, weights=sample.counts[1:-1]), 1)
    repeats = 1 + irregularity * (row_count / len(sample.values) - 1)
    ranks = sample.counts.cumsum() - sample.counts / 2
    edge_ranks = (_make_window_edges(row_count / repeats) + 0.5) * repeats
    edges = np.unique(np.r_[0, ranks[:-1].searchsorted(edge_ranks), len(spacings)])
    widths, row_counts = np.diff(sample.values[edges]), np.diff(ranks[edges])
    bias = irregularity * _compute_log_bias(np.diff(edges))
    bias += (1 - irregularity) * _compute_log_bias(row_counts)
    mean_log_spacing = np.average(np.log(widths / row_counts) - bias, weights=row_counts)
    return float(mean_log_spacing + digamma(row_count + 1))


def _make_window_edges(row_count: float) -> np.ndarray:
    """Return the ranks of the window edges, which are denser in the tails."""
    length = min(round(row_count ** (1 / 3)), 32)
    tail = np.geomspace(1, 4 * length, 20).round()
    middle = np.arange(5 * length, row_count - 5 * length, length)
    return np.r_[tail, middle, row_count - 1 - tail[::-1]]


def _compute_log_bias(count: np.ndarray) -> np.ndarray:
    """Return E[ln S] − ln E[S], where S is a sum of `count` exponential spacings."""
    return digamma(count) - np.log(count)


def estimate_relative_entropy(truth: ValueCounts, model: ValueCounts) -> tuple[float, int]:
    """Return the estimate, and the number of the truth's rows outside the model's support.

    Both samples are binned by pooled rank, which is invariant under monotone transformations.
    ψ(a) − ψ(b + 1) replaces ln(a / b), whose bias in small bins it removes (Grassberger, 2003).
    """
    values = np.r_[truth.values, model.values]
    order = values.argsort(kind="stable")  # merges the two sorted runs
    values, counts = values[order], np.r_[truth.counts, model.counts][order]
    starts = np.flatnonzero(np.r_[True, np.diff(values) > 1e-15 * np.abs(values[1:])])
    if len(starts) > MAX_DISCRETE_VALUES:
        tie_counts = np.add.reduceat(counts, starts)
        row_count = truth.row_count + model.row_count
        # Bins narrow towards both ends, where a model's errors in the extremes appear.
        angles = np.linspace(0, np.pi, 2 * round(row_count ** (1 / 3)) + 2)[:-1]
        ranks = tie_counts.cumsum() - tie_counts / 2
        cuts = ranks.searchsorted(row_count * (1 - np.cos(angles)) / 2)
        starts = starts[np.unique(cuts[cuts < len(starts)])]
    truth_counts = np.add.reduceat(np.where(order < len(truth.values), counts, 0), starts)
    model_counts = np.add.reduceat(counts, starts) - truth_counts

    covered = model_counts > 0
    runs = np.flatnonzero(covered | np.r_[True, covered[:-1]])  # Merges uncovered bins.
    a, b = np.add.reduceat(truth_counts, runs), model_counts[runs]
    log_ratios = digamma(np.maximum(a, 1)) - digamma(b + 1)
    log_ratios += np.log(model.row_count / truth.row_count)
    return max(float(a @ log_ratios) / truth.row_count, 0.0), int(truth_counts[~covered].sum())


def round_to_grid(fine: ValueCounts, coarse: ValueCounts) -> ValueCounts | None:
    """Return `fine` rounded to the grid of `coarse`, or None unless `coarse` has a coarser grid."""
    step = coarse.step
    if step is None or (fine.step or 0) > 0.9 * step:
        return None
    midpoints = (coarse.values[:-1] + coarse.values[1:]) / 2
    nearest = coarse.values[midpoints.searchsorted(fine.values)]
    grid = np.round((fine.values - coarse.mode) / step) * step + coarse.mode
    values = np.where(np.abs(nearest - fine.values) <= 0.501 * step, nearest, grid)
    distinct, index = np.unique(values, return_inverse=True)
    return ValueCounts(distinct, np.bincount(index, fine.counts).astype(int))
