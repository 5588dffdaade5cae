import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import entropy

from fanobound import audit
from fanobound.limits.bounds import compute_fano_bound, compute_renyi_bound


def compute_binary_entropy(p):
    return entropy([p, 1 - p], base=2, axis=0)


@given(st.floats(1e-12, 0.499))
def test_bounds_invert_their_entropies(p):
    assert compute_fano_bound(np.array([compute_binary_entropy(p)]))[0] == pytest.approx(
        p, rel=1e-4, abs=1e-15
    )
    assert compute_renyi_bound(-np.log2(p**2 + (1 - p) ** 2)) == pytest.approx(p, abs=1e-12)


def test_fano_bound_is_exact_at_zero_and_one_bit():
    assert compute_fano_bound(np.array([0.0, 1.0])).tolist() == [0, 0.5]


@pytest.mark.parametrize("estimator", [{"estimator": "histogram", "precision": 0.1}, {}])
@pytest.mark.parametrize("miss_cost", [0.5, 1, 3, 40])
def test_bounds_match_closed_form_on_exact_counts(miss_cost, estimator):
    p = np.repeat([0.0, 0.1, 0.4, 0.9], [7000, 2000, 600, 400])
    order = np.random.default_rng(0).permutation(len(p))
    table = {"state": p[order], "event": (np.arange(len(p)) % 10 < np.round(10 * p))[order]}
    miss, false_alarm = (1 + miss_cost) / 2, (1 + miss_cost) / (2 * miss_cost)
    risk = np.minimum(miss * p, false_alarm * (1 - p))
    trivial = min(miss * p.mean(), false_alarm * (1 - p.mean()))
    bits = compute_binary_entropy(risk).mean()
    collision = np.log2(risk**2 + (1 - risk) ** 2).mean()
    expected = {
        "conditional_entropy": bits,
        "fano_bound": brentq(lambda x: compute_binary_entropy(x) - bits, 0, 0.5, xtol=1e-15),
        "renyi_bound": brentq(lambda x: np.log2(x**2 + (1 - x) ** 2) - collision, 0, 0.5),
        "minimum_error": risk.mean(),
        "hellman_bound": min(bits / 2, trivial),
    }

    (row,) = audit(
        table,
        event={"column": "event"},
        observables=["state"],
        horizons=[0],
        miss_cost=miss_cost,
        **estimator,
    ).horizons

    assert row.trivial_error == pytest.approx(trivial)
    actual = {name: getattr(row.observed, name).value for name in expected}
    assert actual == pytest.approx(expected, abs=1e-9)


@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(30, 1500),
    sigma=st.floats(-1, 1),
    miss_cost=st.sampled_from([0.2, 1, 5, 100]),
    estimator=st.sampled_from(["auto", "histogram"]),
)
def test_bounds_are_ordered_and_decomposition_sums_to_error(
    seed, rows, sigma, miss_cost, estimator
):
    x, hidden, noise = np.random.default_rng(seed).standard_normal((3, rows))
    (row,) = audit(
        {"x": x, "hidden": hidden, "y": x + hidden + noise},
        event={"column": "y", "sigma": sigma},
        observables=["x"],
        full_state=["x", "hidden"],
        models=[{"name": "m", "column": "x", "kind": "value", "horizon": 0}],
        precision=0.5,
        estimator=estimator,
        miss_cost=miss_cost,
    ).horizons

    for limits in (row.observed, row.full_state):
        rates = (limits.fano_bound, limits.renyi_bound, limits.minimum_error, limits.hellman_bound)
        values = [rate.value for rate in rates]
        assert values == sorted(values)
        assert values[-1] <= row.trivial_error + 1e-12
        assert all(rate.low <= rate.value <= rate.high for rate in rates)
    (model,) = row.models
    for parts in (model.decomposition, model.fano_decomposition):
        total = parts.initial_conditions + parts.unobserved + parts.model
        assert total == pytest.approx(model.error.value)
        assert parts.unobserved >= 0
    assert model.excess.value == pytest.approx(model.decomposition.model)
