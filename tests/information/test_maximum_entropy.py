import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import integrate, optimize, stats
from scipy.special import digamma, i0, i1, softmax

from fanobound.errors import InputError
from fanobound.information.maximum_entropy import maximum_entropy

pytestmark = pytest.mark.filterwarnings("error")

DIE = [1, 2, 3, 4, 5, 6]
LOADED_DIE_PROBABILITIES = [0.0544, 0.0788, 0.1142, 0.1654, 0.2398, 0.3475]
GAUSSIAN_ENTROPY = stats.norm().entropy()


def make_constraint(function, expectation, **fields):
    return {"function": function, "expectation": expectation, **fields}


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e-30), (-7e20, 1e20)])
def test_jaynes_die_is_solved_at_any_scale(offset, unit):
    support = offset + unit * np.array(DIE)
    result = maximum_entropy(support=support, moments=[offset + unit * 4.5])
    assert result.probabilities == pytest.approx(LOADED_DIE_PROBABILITIES, abs=5e-5)
    assert result.multipliers[0] * unit == pytest.approx(-0.37105, abs=1e-5)
    assert result.relative_entropy == pytest.approx(np.log(6) - result.entropy, abs=1e-6)


def test_no_constraint_returns_prior():
    assert maximum_entropy(support=DIE).probabilities == pytest.approx([1 / 6] * 6)
    result = maximum_entropy(support=DIE, prior=[2, 2, 2, 3, 3, 0])
    assert result.probabilities == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 4, 1 / 4, 0])
    assert result.relative_entropy == pytest.approx(0)


@given(st.lists(st.floats(0.01, 1), min_size=4, max_size=12))
def test_entropy_obeys_grouping_rule(weights):
    def compute_entropy(prior):
        return maximum_entropy(support=range(len(prior)), prior=prior).entropy

    parts = weights[:2], weights[2:]
    fractions = [sum(part) / sum(weights) for part in parts]
    within = sum(
        fraction * compute_entropy(part) for fraction, part in zip(fractions, parts, strict=True)
    )
    assert compute_entropy(weights) == pytest.approx(compute_entropy(fractions) + within)


def test_binomial_prior_tilts_to_binomial():
    support = np.arange(41)
    result = maximum_entropy(support=support, prior=stats.binom.pmf(support, 40, 0.1), moments=[36])
    assert result.probabilities == pytest.approx(stats.binom.pmf(support, 40, 0.9), rel=1e-8, abs=0)
    assert result.relative_entropy == pytest.approx(40 * stats.entropy([0.9, 0.1], [0.1, 0.9]))


def test_general_constraints_match_scipy_primal_solution():
    rng = np.random.default_rng(0)
    functions, prior, feasible = rng.normal(size=(3, 8)), *rng.dirichlet(np.full(8, 3), 2)
    expected = optimize.minimize(
        lambda p: p @ np.log(p / prior),
        feasible,
        method="SLSQP",
        bounds=[(1e-9, 1)] * 8,
        constraints={"type": "eq", "fun": lambda p: np.r_[functions @ (p - feasible), p.sum() - 1]},
        tol=1e-14,
    )
    constraints = [{"values": f, "expectation": f @ feasible} for f in functions]
    result = maximum_entropy(support=range(8), prior=prior, constraints=constraints)
    assert result.probabilities == pytest.approx(expected.x, abs=1e-6)
    rebuilt = prior * np.exp(-(result.multipliers @ functions) - result.log_normalizer)
    assert result.probabilities == pytest.approx(rebuilt)


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([3, 6, 20, 200]))
def test_solution_matches_moments_with_no_less_entropy(seed, order, points):
    rng = np.random.default_rng(seed)
    support = (
        rng.choice([-1, 1], points) * rng.lognormal(0, 1, points) * 10.0 ** rng.integers(-6, 6)
    )
    probabilities = rng.dirichlet(np.full(points, 0.3))
    powers = support ** np.arange(1, order + 1)[:, None]
    result = maximum_entropy(support=support, moments=powers @ probabilities)
    errors = powers @ (result.probabilities - probabilities) / (np.abs(powers) @ probabilities)
    assert np.abs(errors).max() < 1e-6
    assert result.entropy >= stats.entropy(probabilities) - 1e-6


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"moments": [6]}, [0, 0, 0, 0, 0, 1]),
        ({"moments": [3, 9]}, [0, 0, 1, 0, 0, 0]),
        ({"moments": [3.5, 12.5]}, [0, 0, 0.5, 0.5, 0, 0]),
        ({"moments": [3.5, 18.5]}, [0.5, 0, 0, 0, 0, 0.5]),
        ({"constraints": [make_constraint("above", 0, at=2)]}, [0.5, 0.5, 0, 0, 0, 0]),
        (
            {"constraints": [make_constraint("below", 1, at=3)], "moments": [1.2]},
            [0.8, 0.2, 0, 0, 0, 0],
        ),
    ],
)
def test_boundary_constraints_give_exact_zeros_and_no_multipliers(fields, expected):
    result = maximum_entropy(support=DIE, **fields)
    assert result.probabilities == pytest.approx(expected, rel=1e-9, abs=0)
    assert result.relative_entropy == pytest.approx(np.log(6) - stats.entropy(expected))
    assert result.multipliers is None
    assert [note.code for note in result.diagnostics] == ["infinite_multipliers"]


def test_tiny_probability_is_not_rounded_to_zero():
    result = maximum_entropy(support=DIE, constraints=[make_constraint("above", 1e-15, at=5)])
    assert result.probabilities[-1] == pytest.approx(1e-15, rel=1e-9, abs=0)


def test_redundant_constraint_does_not_change_solution():
    duplicate = {"values": DIE, "expectation": 4.5}
    result = maximum_entropy(support=DIE, moments=[4.5], constraints=[duplicate])
    assert result.probabilities == pytest.approx(LOADED_DIE_PROBABILITIES, abs=5e-5)


@pytest.mark.parametrize("half_width", [30, 1e3, 1e9])
@pytest.mark.parametrize("moments", [[1, 5], [1, 5, 13, 73]])
def test_gaussian_moments_give_gaussian(half_width, moments):
    result = maximum_entropy(interval=[-half_width, half_width], moments=moments)
    assert result.entropy == pytest.approx(GAUSSIAN_ENTROPY + np.log(2), abs=1e-9)
    assert result.multipliers[:2] == pytest.approx([-1 / 4, 1 / 8], abs=1e-8)
    cells = np.diff(stats.norm(1, 2).cdf(np.linspace(-half_width, half_width, 201)))
    assert result.probabilities == pytest.approx(cells, abs=1e-9)
    assert result.density == pytest.approx(cells * 100 / half_width, abs=1e-9)


@pytest.mark.parametrize(
    ("interval", "constraints", "entropy"),
    [
        ([2, 5], [], np.log(3)),
        ([0, 1e9], [make_constraint("power", 3)], stats.expon(scale=3).entropy()),
        ([-60, 70], [make_constraint("absolute", 1, at=0.3)], stats.laplace().entropy()),
        (
            [0, 60],
            [make_constraint("power", 0.5), make_constraint("log", digamma(0.5))],
            stats.gamma(0.5).entropy(),
        ),
        (
            [0, 1],
            [
                make_constraint("log", digamma(a) - digamma(3.7), at=at)
                for a, at in ((3, 0), (0.7, 1))
            ],
            stats.beta(3, 0.7).entropy(),
        ),
        (
            [-np.pi, np.pi],
            [make_constraint("cos", i1(2) / i0(2)), make_constraint("sin", 0)],
            stats.vonmises(2).entropy(),
        ),
        ([0, 1], [make_constraint("above", 1, at=0.7)], np.log(0.3)),
        ([1e9 - 10, 1e9 + 10], [make_constraint("power", 1, at=1e9, order=2)], GAUSSIAN_ENTROPY),
        ([-60, 60], [{"values": [60, 0, 60], "expectation": 1}], stats.laplace().entropy()),
    ],
    ids=["uniform", "exponential", "laplace", "gamma", "beta", "von mises", "cut", "far", "table"],
)
def test_classical_densities_have_known_entropy(interval, constraints, entropy):
    result = maximum_entropy(interval=interval, constraints=constraints)
    assert result.entropy == pytest.approx(entropy, abs=1e-7)


def test_prior_on_interval_is_linearly_interpolated():
    result = maximum_entropy(interval=[0, 1], prior=[0, 5], cells=2)
    assert result.probabilities == pytest.approx([0.25, 0.75])
    assert (result.entropy, result.relative_entropy) == pytest.approx((0.5 - np.log(2), 0))


@pytest.mark.parametrize("moments", [[0, 1, 0, 1.2], [0, 1, 0, 5], [2, 5, 14.8, 52]])
def test_four_moments_match_scipy_quadrature(moments):
    result = maximum_entropy(interval=[-6, 10], moments=moments)

    def evaluate_integrand(x):
        powers = x ** np.arange(5)
        return powers * np.exp(-(result.multipliers @ powers[1:]) - result.log_normalizer) / 16

    assert integrate.quad_vec(evaluate_integrand, -6, 10)[0] == pytest.approx(
        [1, *moments], abs=1e-7
    )


def test_information_in_higher_moments_is_additive():
    """P(p, p₂) = P(p, p₄) + P(p₄, p₂), and P(p₄, p₂) = S(p₂) − S(p₄)."""
    x = np.linspace(-5, 5, 401)
    p = softmax(np.logaddexp(-2 * (x + 1) ** 2, -((x - 1.5) ** 2) - 1))
    two, four = (
        maximum_entropy(support=x, moments=[p @ x**k for k in range(1, order + 1)])
        for order in (2, 4)
    )
    added = stats.entropy(four.probabilities, two.probabilities)
    assert added == pytest.approx(two.entropy - four.entropy)
    assert added > 0.1
    divergences = [stats.entropy(p, fit.probabilities) for fit in (two, four)]
    assert divergences[0] == pytest.approx(divergences[1] + added)


@pytest.mark.parametrize(
    "fields",
    [
        {"support": DIE, "moments": [6.001]},
        {"support": DIE, "moments": [3, 2]},
        {"support": DIE, "moments": [3.5, 12.4999]},
        {"support": DIE, "moments": [3.5, 18.6]},
        {"support": DIE, "moments": [5], "prior": [1, 1, 1, 1, 0, 0]},
        {"support": DIE, "moments": [4], "constraints": [{"values": DIE, "expectation": 4.1}]},
        {"support": [2], "moments": [2, 5]},
        {"support": DIE, "moments": [1, 1e-300, 1e100]},
        {"interval": [0, 1], "moments": [1]},
        {"interval": [0, 1], "moments": [0.5, 0.25]},
        {"interval": [0, 1], "moments": [0.5, 0.5]},
        {"interval": [-9, 9], "moments": [0, 1, 0, 1]},
        {"interval": [-9, 9], "moments": [0, 1, 2, 3]},
        {"interval": [0, 1], "constraints": [make_constraint("above", 1.5, at=0.5)]},
    ],
)
def test_infeasible_constraints_are_rejected(fields):
    with pytest.raises(InputError, match="cannot be met") as raised:
        maximum_entropy(**fields)
    assert raised.value.code in ("infeasible_constraints", "not_converged")


def test_raw_moments_with_precision_loss_are_rejected():
    with pytest.raises(InputError, match="central moments"):
        maximum_entropy(interval=[1e8 - 9, 1e8 + 9], moments=[1e8, 1e16 + 2])


def test_undefined_function_error_names_constraint():
    with pytest.raises(InputError, match="undefined or too large at x = 0") as raised:
        maximum_entropy(support=[0, 1, 2], moments=[1], constraints=[make_constraint("log", 0.1)])
    assert "constraints[0]" in str(raised.value)
    assert (raised.value.code, raised.value.field) == ("undefined_function", "constraints[0]")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "either support"),
        ({"support": DIE, "interval": [0, 1]}, "either support"),
        ({"interval": [1, 1]}, "lower end"),
        ({"support": [1, 1]}, "twice"),
        ({"support": DIE, "prior": [1, 2]}, "2 entries for 6 points"),
        ({"support": [1, 2], "prior": [0, 0]}, "zero everywhere"),
        ({"support": DIE, "constraints": [{"expectation": 1}]}, "values or a function"),
        ({"support": DIE, "constraints": [make_constraint("x**2", 1)]}, "'power'"),
        ({"support": range(10_001)}, "at most 10000"),
    ],
)
def test_malformed_requests_are_rejected(fields, message):
    with pytest.raises(ValidationError, match=message):
        maximum_entropy(**fields)


NUMBERS = st.floats(-1e100, 1e100) | st.integers(-5, 5)
CONSTRAINTS = st.builds(
    make_constraint,
    st.sampled_from(["power", "absolute", "log", "cos", "above"]),
    NUMBERS,
    at=NUMBERS,
)


@given(
    st.sampled_from(["support", "interval"]),
    st.lists(NUMBERS, min_size=2, max_size=2, unique=True).map(sorted),
    st.lists(NUMBERS, max_size=4),
    st.lists(CONSTRAINTS, max_size=2),
)
def test_any_request_returns_distribution_or_input_error(kind, bounds, moments, constraints):
    try:
        result = maximum_entropy({kind: bounds}, moments=moments, constraints=constraints)
    except (InputError, ValidationError):
        return
    assert sum(result.probabilities) == pytest.approx(1)
    values = [result.entropy, result.relative_entropy, *(result.multipliers or [])]
    assert np.isfinite(values + (result.density or [])).all()
