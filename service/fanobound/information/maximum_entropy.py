"""The least biased distribution with given expectations (Chen and Majda, 2016)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from fanobound.errors import InputError
from fanobound.information.constraints import ROUNDING_ERROR, Moments, evaluate_function
from fanobound.information.dual import compute_log_sum_exp, solve_dual
from fanobound.information.interval_solver import fit_density, make_initial_edges, merge_edges
from fanobound.information.requests import MaximumEntropyRequest
from fanobound.information.results import MaximumEntropyResult

MAX_SLACK = 1e-4
"""The largest relative rounding error of the standardized moments that is accepted."""


def maximum_entropy(
    request: MaximumEntropyRequest | dict[str, Any] | None = None, **fields: Any
) -> MaximumEntropyResult:
    """Return the maximum entropy distribution for `request`, with `fields` replacing its fields.

    Raises InputError if the constraints are infeasible.

    >>> die = maximum_entropy(support=[1, 2, 3, 4, 5, 6], moments=[4.5])
    >>> round(die.probabilities[-1], 4)
    0.3475
    """
    request = MaximumEntropyRequest.from_fields(request, **fields)
    domain = request.support or request.interval or []
    low, high = min(domain), max(domain)
    moments = Moments.from_raw(request.moments, low, high)
    _check_moments(request, moments, low, high)
    # Far from zero, x has too little precision to distinguish the quadrature nodes.
    origin = low if request.interval and min(abs(low), abs(high)) > high - low else 0
    problem = _Problem(request, moments, origin, low - origin, high - origin)
    with np.errstate(all="ignore"):  # Non-finite values raise an InputError of their own.
        return _solve_on_interval(problem) if request.interval else _solve_on_support(problem)


@dataclass(frozen=True)
class _Problem:
    """A request in the solver's coordinates: x, `low` and `high` are measured from `origin`."""

    request: MaximumEntropyRequest
    moments: Moments
    origin: float
    low: float
    high: float

    @property
    def expectations(self) -> np.ndarray:
        constraints = [constraint.expectation for constraint in self.request.constraints]
        return np.array(self.request.moments + constraints)

    def interpolate_values(self, values: list[float] | np.ndarray, x: np.ndarray) -> np.ndarray:
        if self.request.support:
            return np.array(values)
        return np.interp(x, np.linspace(self.low, self.high, len(values)), values)

    def compute_residuals(self, x: np.ndarray) -> np.ndarray:
        rows = [self.moments.compute_residuals(x - (self.moments.center - self.origin))]
        for constraint in self.request.constraints:
            if constraint.values:
                values = self.interpolate_values(constraint.values, x)
            else:
                values = evaluate_function(constraint, x - (constraint.at - self.origin))
            rows.append(values - constraint.expectation)
        residuals = np.vstack(rows)
        if not (is_finite := np.abs(residuals) < 1e150).all():
            row, point = np.argwhere(~is_finite)[0]
            count = len(self.request.moments)
            field = f"moments[{row}]" if row < count else f"constraints[{row - count}]"
            message = (
                f"The function of {field} is undefined or too large at "
                f"x = {x[point] + self.origin:g}. Exclude that point, or rescale x."
            )
            raise InputError(message, "undefined_function", field)
        return residuals

    def compute_log_prior(self, x: np.ndarray) -> np.ndarray:
        prior, width = self.request.prior, self.high - self.low
        if prior is None:
            return np.full(len(x), -np.log(len(x) if self.request.support else width))
        weights = np.divide(prior, max(prior))
        mean = np.trapezoid(weights) / max(len(prior) - 1, 1)
        total = weights.sum() if self.request.support else mean * width
        return np.log(self.interpolate_values(weights, x)) - np.log(total)

    def build_result(
        self, multipliers: np.ndarray, log_total: float, on_boundary: bool, **fields: Any
    ) -> MaximumEntropyResult:
        count = len(self.request.moments)
        raw = np.r_[self.moments.to_raw_multipliers(multipliers[:count]), multipliers[count:]]
        log_normalizer = log_total - raw @ self.expectations
        result = MaximumEntropyResult(
            relative_entropy=max(0.0, -log_total), multipliers=None, log_normalizer=None, **fields
        )
        if on_boundary:
            message = "The constraints force some probabilities to 0: the multipliers are infinite."
            result.add_note(message, "infinite_multipliers")
        elif not np.isfinite(log_normalizer):
            result.add_note("The multipliers overflow. Rescale x.", "multiplier_overflow")
        else:
            result.multipliers, result.log_normalizer = raw.tolist(), float(log_normalizer)
        return result


def _check_moments(
    request: MaximumEntropyRequest, moments: Moments, low: float, high: float
) -> None:
    """Raise InputError with a specific message for the most common mistakes in `moments`."""
    margin = ROUNDING_ERROR * max(abs(low), abs(high))
    if request.moments and not low - margin <= moments.center <= high + margin:
        cause = f"the mean {moments.center:g} lies outside the range of x, {low:g} to {high:g}"
        raise _make_infeasible_error(cause, "moments[0]")
    if len(request.moments) < 2:
        return
    if moments.targets[1] < -moments.slack[1]:
        cause = "the variance would be negative. moments[1] is E[x²], the variance plus mean²"
        raise _make_infeasible_error(cause, "moments[1]")
    if (moments.slack > MAX_SLACK * np.maximum(np.abs(moments.targets), 1)).any():
        message = (
            "The mean is so large relative to the standard deviation that raw moments lose "
            "precision. Subtract it from x, or give central moments as constraints, such as "
            f'{{"function": "power", "at": {moments.center}, "order": 2, "expectation": …}}.'
        )
        raise InputError(message, "precision_loss", "moments")
    if request.interval and moments.targets[1] <= 16 * moments.slack[1]:
        raise _make_infeasible_error("a density cannot have zero variance", "moments[1]")


def _make_infeasible_error(cause: str, field: str) -> InputError:
    return InputError(f"The constraints cannot be met: {cause}.", "infeasible_constraints", field)


def _solve_on_support(problem: _Problem) -> MaximumEntropyResult:
    support = np.array(problem.request.support)
    log_prior = problem.compute_log_prior(support)
    allowed = np.isfinite(log_prior)
    residuals = problem.compute_residuals(support).compress(allowed, axis=1)
    slack = ROUNDING_ERROR * np.abs(problem.expectations)
    slack[: len(problem.moments.slack)] = problem.moments.slack
    solution = solve_dual(residuals, log_prior[allowed], np.zeros(len(residuals)), slack=slack)
    if not solution.converged:
        domain = "this support" if allowed.all() else "the points that the prior allows"
        caveat = "" if solution.infeasible else ", or only by one too extreme to compute"
        message = f"The constraints cannot be met by any distribution on {domain}{caveat}."
        code = "infeasible_constraints" if solution.infeasible else "not_converged"
        raise InputError(message, code)
    probabilities = np.zeros(len(support))
    probabilities[allowed] = solution.probabilities
    return problem.build_result(
        solution.multipliers,
        compute_log_sum_exp(log_prior[allowed] - solution.multipliers @ residuals),
        solution.on_boundary,
        support=support.tolist(),
        probabilities=probabilities.tolist(),
        entropy=entr(probabilities).sum(),
    )


def _solve_on_interval(problem: _Problem) -> MaximumEntropyResult:
    request, moments = problem.request, problem.moments
    foci = [c.at - problem.origin for c in request.constraints if c.function]
    foci += [moments.center - problem.origin] if request.moments else []
    tables = [request.prior, *(constraint.values for constraint in request.constraints)]
    knot_count = max(len(values or ()) for values in tables)
    edges = make_initial_edges(problem.low, problem.high, foci, knot_count)
    start = np.zeros(len(problem.expectations))
    if len(request.moments) > 1:
        start[1] = 0.5  # Start from the Gaussian.
        edges = merge_edges(edges, foci[-1] + moments.scale * np.arange(-10, 11, 2))
    density = fit_density(problem.compute_residuals, problem.compute_log_prior, edges, start)
    cuts = np.linspace(problem.low, problem.high, request.cells + 1)
    midpoints = (cuts[:-1] + cuts[1:]) / 2
    probabilities = density.integrate_between(cuts[1:-1])
    return problem.build_result(
        density.multipliers,
        density.log_total,
        density.on_boundary,
        support=(midpoints + problem.origin).tolist(),
        probabilities=probabilities.tolist(),
        density=(probabilities / np.diff(cuts)).tolist(),
        entropy=density.entropy,
    )
