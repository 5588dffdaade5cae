"""Confidence intervals from sums over blocks of time.

This is a block bootstrap. A statistic is written once, as a function of totals, and is evaluated
on *draws*: an array whose first entry is for the original data and whose others are for resamples
of the blocks. Draws from one `Resampler` are paired, so they can be divided and subtracted.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import isfinite
from typing import TypeVar

import numpy as np
from scipy.special import ndtr, stdtrit

from fanobound.schema import Estimate

RESAMPLE_COUNT = 1000

AnyEstimate = TypeVar("AnyEstimate", bound=Estimate)


@dataclass(frozen=True)
class Resampler:
    """A bootstrap over blocks that are long enough to be nearly independent."""

    blocks: int
    """The number of blocks."""
    confidence: float = 0.95
    seed: int = 0

    @property
    def weights(self) -> np.ndarray:
        """How often each draw counts each block: shape (1 + RESAMPLES, blocks)."""
        return _draw_weights(self.blocks, self.seed)

    def resample_totals(self, sums: np.ndarray) -> np.ndarray:
        """Return draws of the total of `sums`, whose first axis is the block."""
        return (self.weights @ sums.reshape(len(sums), -1)).reshape(-1, *sums.shape[1:])

    def estimate_interval(self, draws: np.ndarray) -> Estimate:
        """Return the first draw, with the percentile interval of the others."""
        if not isfinite(value := float(draws[0])):
            return Estimate()
        resampled = draws[1:][np.isfinite(draws[1:])]
        if self.blocks < 2 or len(resampled) < RESAMPLE_COUNT / 2:
            return Estimate(value=value)
        resampled.sort()
        tail_count = int(self._tail_probability * len(resampled))
        low, high = resampled.item(tail_count), resampled.item(-1 - tail_count)
        return Estimate(value=value, low=min(low, value), high=max(high, value))

    def estimate_paired_ratio(self, differences: np.ndarray, sizes: np.ndarray) -> Estimate:
        """Return the ratio of two totals over blocks, the first a difference of two forecasts.

        The interval is that of the ratio over random halves of the blocks (Hartigan, 1969). It
        excludes 0 exactly when a sign-flip test rejects, so one block with a large loss cannot
        hide the others, and a few blocks cannot make a difference significant.
        """
        if not (total := sizes.sum()):
            return Estimate()
        value, halves = float(differences.sum() / total), _draw_halves(self.blocks, self.seed)
        if self.blocks < 2:
            return Estimate(value=value)
        ratios = np.sort(halves @ differences / (halves @ sizes))
        tail_count = int((1 - self.confidence) / 2 * len(ratios))
        return Estimate(
            value=value,
            low=min(ratios[tail_count], value),
            high=max(ratios[-1 - tail_count], value),
        )

    @cached_property
    def _tail_probability(self) -> float:
        """Hesterberg's expanded percentile: plain percentiles are too narrow for few blocks."""
        student = stdtrit(self.blocks - 1, (1 - self.confidence) / 2)
        return float(ndtr(student * np.sqrt(self.blocks / (self.blocks - 1))))


def merge_intervals(first: AnyEstimate, *others: AnyEstimate) -> AnyEstimate:
    """Return `first`, with the smallest interval that also contains those of `others`."""
    ends = dict(vars(first))
    for end, value in ends.items():
        if value is not None and end.endswith(("low", "high")):
            values = [value, *(x for other in others if (x := getattr(other, end)) is not None)]
            ends[end] = min(values) if end.endswith("low") else max(values)
    return type(first)(**ends)


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, NaN where it is undefined."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


@lru_cache(maxsize=32)
def _draw_weights(blocks: int, seed: int) -> np.ndarray:
    indices = np.random.default_rng(seed).integers(blocks, size=(RESAMPLE_COUNT, blocks))
    indices += blocks * np.arange(RESAMPLE_COUNT)[:, None]
    counts = np.bincount(indices.ravel(), minlength=indices.size).reshape(indices.shape)
    weights = np.vstack([np.ones(blocks), counts])
    weights.flags.writeable = False
    return weights


@lru_cache(maxsize=32)
def _draw_halves(blocks: int, seed: int) -> np.ndarray:
    """Each comes with its complement, so that swapping two forecasts only mirrors an interval."""
    halves = np.random.default_rng(seed).integers(2, size=(RESAMPLE_COUNT, blocks))
    halves = np.vstack([halves, 1 - halves]).astype(float)
    halves = halves[halves.any(axis=1)]
    halves.flags.writeable = False
    return halves
