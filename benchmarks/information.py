"""Maximum entropy and the entropy estimators, compared with SciPy implementations."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import integrate, optimize, spatial, special, stats

from benchmarks.timing import Comparison, measure_seconds
from fanobound.information.maximum_entropy import maximum_entropy
from fanobound.information.samples import (
    ValueCounts,
    estimate_differential_entropy,
    estimate_relative_entropy,
)

ROW_COUNT = 1_000_000


def run_comparisons() -> Iterator[Comparison]:
    die, mean = np.arange(1.0, 7), [4.5]
    yield compare_estimates(
        "maximum entropy, a die",
        "scipy.optimize, BFGS on the dual",
        lambda: maximum_entropy(support=die.tolist(), moments=mean).entropy,
        lambda: solve_on_support(die, mean),
        expected=1.6135810981538292,
    )

    # Densities that are exponentials of polynomials, so that their entropy is the answer.
    x = np.linspace(-4, 4, 10_000)
    p = special.softmax(-(x**6) / 20 + x**2 + x / 2)
    moments = [float(p @ x**order) for order in range(1, 7)]
    yield compare_estimates(
        "maximum entropy, 10,000 points, 6 moments",
        "scipy.optimize, BFGS on the dual",
        lambda: maximum_entropy(support=x.tolist(), moments=moments).entropy,
        lambda: solve_on_support(x, moments),
        expected=stats.entropy(p),
    )
    yield compare_estimates(
        "maximum entropy, an interval, 6 moments",
        "scipy.optimize on the dual, with quad_vec",
        lambda: maximum_entropy(interval=[-4, 4], moments=moments).entropy,
        lambda: solve_on_interval(-4, 4, moments),
        expected=stats.entropy(p) + np.log(x[1] - x[0]),
    )

    truth, model = np.random.default_rng(0).normal([[0], [1]], [[1], [2]], (2, ROW_COUNT))
    for kind, values in (("", np.exp(truth)), (", rounded", np.exp(truth).round(2))):
        yield compare_estimates(
            f"entropy of {ROW_COUNT:,} lognormal values{kind}",
            "scipy.stats.differential_entropy",
            lambda values=values: estimate_differential_entropy(ValueCounts.from_column(values)),
            lambda values=values: stats.differential_entropy(values),
            expected=stats.lognorm(1).entropy(),
        )
    yield compare_estimates(
        f"relative entropy between two samples of {ROW_COUNT:,}",
        "nearest neighbours, with scipy's KDTree",
        lambda: estimate_relative_entropy(
            ValueCounts.from_column(truth), ValueCounts.from_column(model)
        )[0],
        lambda: estimate_by_neighbours(truth, model),
        expected=np.log(2) - 1 / 4,
    )


def compare_estimates(
    job: str,
    alternative: str,
    ours: Callable[[], float],
    theirs: Callable[[], float],
    expected: float,
) -> Comparison:
    with np.errstate(all="ignore"):
        note = (
            f"Error in nats: {abs(ours() - expected):.0e}, against {abs(theirs() - expected):.0e}."
        )
        return Comparison(
            job, alternative, measure_seconds(ours), measure_seconds(theirs), target=2, note=note
        )


def solve_on_support(support: np.ndarray, moments: list[float]) -> float:
    residuals = np.vander(support, len(moments) + 1, increasing=True)[:, 1:] - moments

    def evaluate_dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        exponents = -residuals @ multipliers
        return special.logsumexp(exponents), -special.softmax(exponents) @ residuals

    return optimize.minimize(evaluate_dual, np.zeros(len(moments)), jac=True, method="BFGS").fun


def solve_on_interval(low: float, high: float, moments: list[float]) -> float:
    orders = np.arange(1, len(moments) + 1)

    def evaluate_dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        grid = np.linspace(low, high, 100)[:, None] ** orders - moments
        max_exponent = (-grid @ multipliers).max()  # keeps exp from overflowing

        def evaluate_integrand(x: float) -> np.ndarray:
            residuals = x**orders - moments
            return np.append(residuals, 1) * np.exp(-residuals @ multipliers - max_exponent)

        integrals = integrate.quad_vec(evaluate_integrand, low, high)[0]
        return max_exponent + np.log(integrals[-1]), -integrals[:-1] / integrals[-1]

    return optimize.minimize(evaluate_dual, np.zeros(len(moments)), jac=True, method="BFGS").fun


def estimate_by_neighbours(truth: np.ndarray, model: np.ndarray) -> float:
    """Return the nearest-neighbour relative entropy estimate of Wang, Kulkarni and Verdú (2009)."""
    points = np.sort(truth)[:, None]
    truth_distances = spatial.KDTree(points).query(points, k=2, workers=-1)[0][:, 1]
    model_distances = spatial.KDTree(model[:, None]).query(points, workers=-1)[0]
    return float(
        np.log(model_distances / truth_distances).mean() + np.log(len(model) / (len(truth) - 1))
    )
