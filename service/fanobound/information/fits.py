"""Maximum entropy distributions that match a sample's first moments."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import entr, ndtr

from fanobound.errors import InputError
from fanobound.information.constraints import Moments
from fanobound.information.dual import compute_log_sum_exp, solve_dual
from fanobound.information.gaussian import compute_gaussian_entropy
from fanobound.information.interval_solver import fit_density, make_initial_edges
from fanobound.information.samples import ValueCounts

MIN_HALF_WIDTH = 8.0
"""Fits extend at least this many standard deviations each way, where a Gaussian is negligible."""
OPERATORS = {">=": np.greater_equal, ">": np.greater, "<=": np.less_equal, "<": np.less}


@dataclass(frozen=True)
class EventThreshold:
    """An event: the values on one side of a threshold."""

    threshold: float
    operator: str

    def is_event(self, values: np.ndarray) -> np.ndarray:
        """Return the mask of `values` that are events."""
        return OPERATORS[self.operator](values, self.threshold)


@dataclass(frozen=True)
class Fit:
    """A maximum entropy fit, with the multipliers of the standardized values' powers."""

    multipliers: np.ndarray
    log_normalizer: float
    entropy: float
    event_probability: float | None
    has_boundary_mass: bool = False


@dataclass(frozen=True)
class MomentFitter:
    """A sample's moments, up to `order`, and the fits to them."""

    sample: ValueCounts
    order: int

    @cached_property
    def mean(self) -> float:
        return float(np.average(self.sample.values, weights=self.sample.counts))

    @cached_property
    def std(self) -> float:
        if len(self.sample.values) == 1:
            return 0.0
        squares = np.square(self.sample.values - self.mean)
        return float(np.sqrt(np.average(squares, weights=self.sample.counts)))

    @cached_property
    def moments(self) -> np.ndarray:
        """The moments of the standardized values, of orders 1 to `order`."""
        z = self.standardize_values(self.sample.values)
        powers = self.sample.counts / self.sample.row_count
        return np.array([np.multiply(powers, z, out=powers).sum() for _ in range(self.order)])

    @property
    def interval(self) -> np.ndarray:
        """The interval of the continuous fits, in standardized units."""
        low, high = self.standardize_values(self.sample.values[[0, -1]])
        return np.array([min(low, -MIN_HALF_WIDTH), max(high, MIN_HALF_WIDTH)])

    def standardize_values(self, values: np.ndarray) -> np.ndarray:
        """Return the z-scores of `values`."""
        return (values - self.mean) / self.std

    def compute_max_contribution(self, order: int) -> float:
        """Return the fraction of the even moment `order` that is due to the most extreme row."""
        farthest = np.abs(self.standardize_values(self.sample.values[[0, -1]])).max()
        return float(farthest**order / self.sample.row_count / self.moments[order - 1])

    def fit_discrete(self, order: int, event: EventThreshold | None) -> Fit | None:
        """Return the fit on the sample's distinct values, or None if it does not converge."""
        residuals = self._compute_residuals(order, self.standardize_values(self.sample.values))
        solution = solve_dual(residuals, np.zeros(residuals.shape[1]), np.zeros(order))
        if not solution.converged:
            return None
        multipliers, probabilities = solution.multipliers, solution.probabilities
        return Fit(
            multipliers,
            compute_log_sum_exp(-multipliers @ residuals) - multipliers @ self.moments[:order],
            entr(probabilities).sum(),
            probabilities[event.is_event(self.sample.values)].sum() if event else None,
        )

    def fit_continuous(self, order: int, event: EventThreshold | None) -> Fit | None:
        """Return the fit on `interval`, or None if it does not converge."""
        gaussian = np.r_[0, 0.5, np.zeros(order - 2)]
        z = self.standardize_values(np.array([event.threshold if event else 0.0]))
        is_upper_tail = event is not None and ">" in event.operator
        if order == 2:
            tail = ndtr(-z[0] if is_upper_tail else z[0]) if event else None
            entropy = compute_gaussian_entropy(1) + np.log(self.std)
            return Fit(gaussian, np.log(2 * np.pi) / 2, entropy, tail)
        low, high = self.interval
        residuals = partial(self._compute_residuals, order)
        edges = make_initial_edges(low, high, [0])
        try:
            density = fit_density(residuals, np.zeros_like, edges, gaussian)
        except InputError:
            return None
        powers = np.arange(1, order + 1)
        outward_slopes = self.interval[:, None] ** powers @ (-powers * density.multipliers)
        end_masses = density.integrate_between(0.99 * self.interval)[[0, -1]]
        end_fractions = end_masses * self.interval**order / self.moments[order - 1]
        return Fit(
            density.multipliers,
            density.log_total - density.multipliers @ self.moments[:order],
            density.entropy + np.log(self.std),
            density.integrate_between(z)[int(is_upper_tail)] if event else None,
            has_boundary_mass=bool(((outward_slopes > 0) & (end_fractions > 0.01)).any()),
        )

    def _compute_residuals(self, order: int, z: np.ndarray) -> np.ndarray:
        moments = Moments(center=0, scale=1, targets=self.moments[:order], slack=np.zeros(order))
        return moments.compute_residuals(z)
