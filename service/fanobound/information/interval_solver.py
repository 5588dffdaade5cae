"""Minimum relative entropy on an interval, by adaptive Gauss-Legendre quadrature."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import leggauss

from fanobound.errors import InputError
from fanobound.information.dual import MAX_STEPS, compute_log_sum_exp, compute_softmax, solve_dual

Function = Callable[[np.ndarray], np.ndarray]

NODES, WEIGHTS = leggauss(12)
MAX_ROUNDS = 40
MAX_FAILURES = 6
MAX_PANELS = 3000
MAX_WORK = 40_000_000
"""Nodes times constraints, summed over the Newton steps. It takes 1 to 2 seconds."""
TARGET_ERROR = 1e-11
TOLERANCE = 1e-6
"""The integration error that is accepted if TARGET_ERROR is not reached."""


@dataclass(frozen=True)
class Density:
    """prior(x) · exp(−multipliers · residuals(x) − log_total), from the first edge to the last."""

    residuals: Function
    log_prior: Function
    edges: np.ndarray
    multipliers: np.ndarray
    log_total: float
    entropy: float
    on_boundary: bool

    def integrate_between(self, cuts: np.ndarray) -> np.ndarray:
        """Return the probability of each subinterval that the sorted `cuts` delimit."""
        edges = merge_edges(self.edges, cuts)
        x, log_widths = _make_nodes(edges)
        log_masses = self.log_prior(x) - self.multipliers @ self.residuals(x) + log_widths
        return np.bincount(cuts.searchsorted(x), compute_softmax(log_masses), len(cuts) + 1)


def make_initial_edges(low: float, high: float, foci: list[float], knots: int = 2) -> np.ndarray:
    """Return panel edges, graded towards the ends and `foci`, where a density may be sharp."""
    distances = (high - low) * 4.0 ** -np.arange(1, 9)
    graded = np.add.outer([low, high, *foci], np.r_[-distances, distances])
    uniform = np.r_[np.linspace(low, high, 9), np.linspace(low, high, knots)]
    edges = merge_edges(np.array([low, high]), np.array(foci))
    return merge_edges(edges, np.r_[uniform, graded.ravel()])


def fit_density(
    residuals: Function, log_prior: Function, edges: np.ndarray, start: np.ndarray
) -> Density:
    """Return the density under which `residuals` has mean zero, or raise InputError.

    Each round solves on the panels' nodes, checks on finer nodes, and splits inaccurate panels.
    """
    multipliers, failure_count, work, best = start, 0, 0, None
    for _ in range(MAX_ROUNDS):
        x, log_widths = _make_nodes(edges)
        prior = log_prior(x)
        allowed = np.isfinite(prior)
        values, log_weights = residuals(x[allowed]), (prior + log_widths)[allowed]
        cost = len(x) * (len(start) + 4)
        max_steps = min(MAX_STEPS, (MAX_WORK - work) // cost)
        solution = solve_dual(values, log_weights, multipliers, max_steps=max_steps)
        work += cost * (solution.steps + 2)
        if solution.converged:
            multipliers, has_mass = solution.multipliers, solution.probabilities > 0
            log_total = compute_log_sum_exp(log_weights - multipliers @ values)
            p = solution.probabilities[has_mass]
            entropy = float(p @ (log_widths[allowed][has_mass] - np.log(p)))
            density = Density(
                residuals, log_prior, edges, multipliers, log_total, entropy, solution.on_boundary
            )
            errors = _estimate_panel_errors(density, np.abs(values) @ solution.probabilities)
            best = density if errors.sum() < TOLERANCE else best
            needs_split = errors > TARGET_ERROR
        else:
            # Constraints may need a peak narrower than the node spacing.
            multipliers, failure_count = start, failure_count + 1
            panel = np.flatnonzero(allowed) // len(NODES)
            needs_split = np.bincount(panel, solution.probabilities, len(edges) - 1) > 1e-3
            needs_split[panel[(solution.multipliers @ values).argmin()]] = True
        finer = _split_panels(edges, needs_split, 4 if solution.converged else 16)
        is_exhausted = failure_count == MAX_FAILURES or work > MAX_WORK
        if is_exhausted or not len(edges) < len(finer) <= MAX_PANELS:
            break
        edges = finer
    if best is not None:
        return best
    if solution.infeasible:
        message = "The constraints cannot be met by any density on this interval."
        raise InputError(message, "infeasible_constraints")
    raise InputError(
        "The constraints cannot be met numerically: they are infeasible, or need a peak that is "
        "extremely narrow relative to the interval. Use a shorter interval, or fewer moments.",
        "not_converged",
    )


def _make_nodes(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the quadrature nodes and the logs of their weights."""
    half_widths = np.diff(edges)[:, None] / 2
    nodes = edges[:-1, None] + half_widths * (1 + NODES)
    return nodes.ravel(), np.log(half_widths * WEIGHTS).ravel()


def _split_panels(edges: np.ndarray, mask: np.ndarray, part_count: int) -> np.ndarray:
    starts, widths = edges[:-1][mask], np.diff(edges)[mask]
    return merge_edges(edges, starts + np.outer(np.arange(1, part_count) / part_count, widths))


def merge_edges(edges: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return `edges` with `others`, except those so close that a node would round to an edge."""
    others = np.unique(others[(others > edges[0]) & (others < edges[-1])])
    after = edges.searchsorted(others)
    before = np.maximum(edges[after - 1], np.r_[-np.inf, others[:-1]])
    is_separated = np.minimum(others - before, edges[after] - others) > 5e-13 * np.abs(others)
    return np.insert(edges, after[is_separated], others[is_separated])


def _estimate_panel_errors(density: Density, residual_scales: np.ndarray) -> np.ndarray:
    """Return how much each panel's mass or expectations change when the panel is halved."""
    edges, panel_count = density.edges, len(density.edges) - 1
    halved = np.insert(edges, np.arange(1, panel_count + 1), (edges[:-1] + edges[1:]) / 2)
    integrals = []
    for x, log_widths in (_make_nodes(edges), _make_nodes(halved)):
        residuals = density.residuals(x)
        exponents = -density.multipliers @ residuals - density.log_total
        log_masses = exponents + density.log_prior(x) + log_widths
        terms = np.vstack([np.ones(len(x)), residuals / (residual_scales[:, None] + 1e-30)])
        masses = np.exp(np.clip(log_masses, -600, 0))
        integrals.append((terms * masses).reshape(len(terms), panel_count, -1).sum(axis=2))
    # Where the exponent is steep, a peak could lie between the nodes of both grids.
    exponent_range = np.ptp(exponents.reshape(panel_count, -1), axis=1)
    log_terms = (log_masses + np.log(np.abs(terms).max(axis=0))).reshape(panel_count, -1)
    peak = np.exp(np.clip(log_terms.max(axis=1) + exponent_range / 50, -600, 0))
    return np.abs(integrals[0] - integrals[1]).max(axis=0) + np.where(exponent_range > 100, peak, 0)
