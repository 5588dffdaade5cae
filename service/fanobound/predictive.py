"""Predictive distributions: what an estimator returns and what a loss acts on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np


class PredictiveDistribution(Protocol):
    """One distribution of the outcome for each row. Every method returns shape (rows,)."""

    def mean(self) -> np.ndarray:
        """Return the expected outcome."""

    def quantile(self, level: float) -> np.ndarray:
        """Return the smallest outcome whose `cdf` is at least `level`."""

    def cdf(self, value: float | np.ndarray) -> np.ndarray:
        """Return the probability of an outcome of at most `value`."""


@dataclass(frozen=True)
class Bernoulli:
    """The distribution of a binary outcome that is 1 with `probability`."""

    probability: np.ndarray

    def mean(self) -> np.ndarray:
        return self.probability

    def quantile(self, level: float) -> np.ndarray:
        return (1 - self.probability < level).astype(float)

    def cdf(self, value: float | np.ndarray) -> np.ndarray:
        return np.where(value >= 1, 1.0, np.where(value >= 0, 1 - self.probability, 0.0))


@dataclass(frozen=True)
class Ensemble:
    """The empirical distribution of `members`. With one member it is a point mass."""

    members: np.ndarray
    """Shape (rows, members), sorted within each row. NaN, for a blank member, comes last."""

    @cached_property
    def member_counts(self) -> np.ndarray:
        return np.count_nonzero(~np.isnan(self.members), axis=1)

    def mean(self) -> np.ndarray:
        return np.nansum(self.members, axis=1, dtype=float) / self.member_counts

    def quantile(self, level: float) -> np.ndarray:
        """Where the `cdf` equals `level` between two members, return their midpoint."""
        rank, rows = level * self.member_counts, np.arange(len(self.members))
        lower, upper = (
            self.members[rows, np.floor(rank + shift).astype(int).clip(0, self.member_counts - 1)]
            for shift in (-1e-9, 1e-9)
        )
        return (lower.astype(float) + upper) / 2

    def cdf(self, value: float | np.ndarray) -> np.ndarray:
        return (self.members <= np.reshape(value, (-1, 1))).sum(axis=1) / self.member_counts


@dataclass(frozen=True)
class Quantiles:
    """A distribution known at some `levels`, linear between them and with no mass beyond them."""

    levels: np.ndarray
    values: np.ndarray
    """Shape (rows, levels)."""

    def mean(self) -> np.ndarray:
        ends = self.values[:, [0, -1]] @ [self.levels[0], 1 - self.levels[-1]]
        return np.trapezoid(self.values, self.levels) + ends

    def quantile(self, level: float) -> np.ndarray:
        position = float(np.interp(level, self.levels, np.arange(len(self.levels))).round(9))
        lower, upper = self.values[:, int(position)], self.values[:, int(np.ceil(position))]
        return lower + position % 1 * (upper.astype(float) - lower)

    def cdf(self, value: float | np.ndarray) -> np.ndarray:
        value, widths = np.reshape(value, (-1, 1)), np.diff(self.values)
        fractions = np.divide(
            value - self.values[:, :-1],
            widths,
            1.0 * (value >= self.values[:, 1:]),
            where=widths > 0,
        )
        ends = (value >= self.values[:, [0, -1]]) @ [self.levels[0], 1 - self.levels[-1]]
        return fractions.clip(0, 1) @ np.diff(self.levels) + ends


def compute_quantiles(distribution: PredictiveDistribution, levels: Sequence[float]) -> np.ndarray:
    """Return the quantiles of `distribution` at `levels`: shape (rows, levels)."""
    if compute_all := getattr(distribution, "compute_quantiles", None):
        return compute_all(levels).T
    return np.column_stack([distribution.quantile(level) for level in levels])
