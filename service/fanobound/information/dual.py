"""Minimum relative entropy on weighted points, by Newton's method on the dual.

`residuals` has shape (constraints, points): each constraint's function minus its target
expectation. The solution is p ∝ weights · exp(−λ·residuals), at the λ that minimizes the log
normalizer.
"""

from dataclasses import dataclass, replace

import numpy as np

MAX_STEPS = 300
TARGET_ERROR = 1e-12
TOLERANCE = 1e-7
"""The relative error of each expectation that is accepted if TARGET_ERROR is not reached."""


@dataclass(frozen=True)
class Solution:
    """The Lagrange multipliers and the probabilities at which the solver stopped."""

    multipliers: np.ndarray
    probabilities: np.ndarray
    steps: int
    converged: bool
    """Whether the constraints are satisfied."""
    infeasible: bool = False
    """Whether infeasibility is proved. The certificate is multipliers · residuals > 0."""
    on_boundary: bool = False
    """Whether the constraints force some probabilities to 0, making the multipliers infinite."""


def solve_dual(
    residuals: np.ndarray,
    log_weights: np.ndarray,
    start: np.ndarray,
    *,
    slack: np.ndarray | float = 0.0,
    max_steps: int = MAX_STEPS,
) -> Solution:
    """Return the solution, starting from the multipliers `start`.

    `slack` is the possible rounding error of each target expectation.
    """
    solution = _run_newton(residuals, log_weights, start, slack, max_steps)
    if solution.infeasible:
        return solution
    # On the boundary of the feasible set, Newton converges only in the limit: solve on that face.
    for negligible in (1e-11,) if solution.converged else (1e-11, 1e-6):
        face = _find_face(residuals, solution.probabilities, negligible)
        if face.all():
            continue
        reduced = _run_newton(
            residuals[:, face], log_weights[face], solution.multipliers, slack, 10
        )
        probabilities = np.zeros(len(face))
        probabilities[face] = reduced.probabilities
        # It is a face only if the multipliers give the other points negligible probability.
        exponents = log_weights - reduced.multipliers @ residuals
        if reduced.converged and compute_softmax(exponents)[~face].sum() < 1e-5:
            return replace(
                reduced, probabilities=probabilities, steps=solution.steps, on_boundary=True
            )
    return solution


def _run_newton(
    residuals: np.ndarray,
    log_weights: np.ndarray,
    start: np.ndarray,
    slack: np.ndarray | float,
    max_steps: int,
) -> Solution:
    multipliers, exponents = start, log_weights - start @ residuals
    probabilities, abs_residuals = compute_softmax(exponents), np.abs(residuals)
    steps = steps_within_tolerance = 0
    while True:
        means, magnitudes = residuals @ probabilities, abs_residuals @ probabilities + 1e-300
        error = _compute_error(means, magnitudes, slack)
        if error <= TARGET_ERROR or steps >= max_steps or steps_within_tolerance == 10:
            break
        steps += 1
        steps_within_tolerance += error <= TOLERANCE
        step = _compute_newton_step(residuals, probabilities, means, 1e-14 * magnitudes + slack)
        change = step @ residuals
        # A linear combination of residuals that is positive everywhere cannot have mean zero.
        for certificate, combined in ((multipliers, multipliers @ residuals), (step, change)):
            if combined.min() <= 0:
                continue
            if (combined > np.abs(certificate) @ (1e-14 * abs_residuals.T + slack).T).all():
                return Solution(certificate, probabilities, steps, converged=False, infeasible=True)
        length, next_probabilities = _search_line(exponents, change, probabilities @ change)
        if not length:
            break
        # Updated, not recomputed: large multipliers that nearly cancel would lose precision.
        multipliers, exponents = multipliers + length * step, exponents - length * change
        exponents -= exponents.max()
        probabilities = next_probabilities
    return Solution(multipliers, probabilities, steps, converged=error <= TOLERANCE)


def compute_softmax(exponents: np.ndarray) -> np.ndarray:
    """Return exp(`exponents`), normalized to sum to 1."""
    weights = exponents - exponents.max()
    if weights.min() > -600:
        np.exp(weights, out=weights)
    else:  # exp is many times slower where it underflows
        weights = np.exp(np.maximum(weights, -600)) * (weights > -600)
    weights *= 1 / weights.sum()
    return weights


def compute_log_sum_exp(exponents: np.ndarray) -> float:
    """Return ln Σ exp(`exponents`), without overflow."""
    argmax = exponents.argmax()
    return float(exponents[argmax] - np.log(compute_softmax(exponents)[argmax]))


def _compute_error(means: np.ndarray, magnitudes: np.ndarray, slack: np.ndarray | float) -> float:
    """Return the largest relative error of an expectation, beyond what `slack` explains."""
    errors = (np.abs(means) - np.minimum(slack, magnitudes)) / magnitudes
    shared_slack = np.minimum(slack, 1e-4 * magnitudes) / magnitudes
    return float(errors.max(initial=0) - shared_slack.sum())


def _compute_newton_step(
    residuals: np.ndarray, probabilities: np.ndarray, means: np.ndarray, rounding: np.ndarray
) -> np.ndarray:
    centered = residuals - means[:, None]
    covariance = (centered * probabilities) @ centered.T
    scales = np.sqrt(covariance.diagonal() + means**2) + 1e-150
    variances, axes = np.linalg.eigh(covariance / scales / scales[:, None])
    if variances[0] > 1e-6:
        return axes @ ((means / scales) @ axes / variances) / scales

    # Nearly singular. A QR factor keeps twice the digits that the covariance does.
    factor = np.linalg.qr((centered * np.sqrt(probabilities)).T, mode="r")
    _, singular_values, axes = np.linalg.svd(factor / scales)
    stds = np.r_[singular_values, np.zeros(len(axes) - len(singular_values))]
    gradient = axes @ (means / scales)
    # Ignore components at rounding level: constraints may be redundant, or barely feasible.
    gradient[(np.abs(gradient) < np.abs(axes) @ (rounding / scales)) & (stds < 1e-3)] = 0
    return (gradient / np.maximum(stds, 1e-13) ** 2) @ axes / scales


def _search_line(
    exponents: np.ndarray, change: np.ndarray, initial_derivative: float
) -> tuple[float, np.ndarray]:
    """Return a step length near the dual's minimum along the step, and the probabilities there.

    It tests the directional derivative, since rounding hides the last changes in the dual's value.
    """
    lower, upper, length = 0.0, np.inf, 1.0
    for _ in range(100 if initial_derivative > 0 else 0):
        probabilities = compute_softmax(exponents - length * change)
        derivative = probabilities @ change
        if abs(derivative) <= 0.2 * initial_derivative or (derivative > 0 and length > 1e3):
            return length, probabilities
        lower, upper = (length, upper) if derivative > 0 else (lower, length)
        if lower and upper < np.inf:
            length = np.sqrt(lower * upper)
        else:
            length = 2 * lower if lower else upper * min(0.5, np.sqrt(upper))
    return lower, compute_softmax(exponents - lower * change)


def _find_face(residuals: np.ndarray, probabilities: np.ndarray, negligible: float) -> np.ndarray:
    """Return the mask of points in the affine hull of those with non-negligible probability."""
    has_mass = probabilities > negligible
    if has_mass.all():
        return has_mass
    offsets = residuals - residuals[:, [probabilities.argmax()]]
    offsets = offsets / (np.abs(offsets[:, has_mass]).max(axis=1, keepdims=True) + 1e-100)
    _, singular_values, axes = np.linalg.svd(np.linalg.qr(offsets[:, has_mass].T, mode="r"))
    normals = axes[np.count_nonzero(singular_values > 1e-10) :]
    return (np.abs(normals @ offsets) <= 1e-9 * (np.abs(normals) @ np.abs(offsets) + 1)).all(axis=0)
