import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from sklearn.linear_model import LogisticRegression

from fanobound import InputError, audit, rossler
from fanobound.systems.baseline import LogisticBaseline

STATE = ["theta1", "theta2", "theta3"]


@pytest.mark.parametrize(
    ("a", "b", "c", "step"), [(0.1, 0.1, 14, 0.1), (0.2, 0.2, 5.7, 0.25), (0.1, 0.1, 40, 1 / 3)]
)
def test_trajectory_matches_solve_ivp(a, b, c, step):
    table = rossler(a=a, b=b, c=c, step=step, duration=20).table
    times, states = table["t"].to_numpy(), np.array(table.select(STATE)).T

    def compute_rate(t, state):
        x, y, z = state
        return [-y - z, x + a * y, b + z * (x - c)]

    exact = solve_ivp(
        compute_rate, (0, 20), states[:, 0], "DOP853", times, rtol=1e-12, atol=1e-12
    ).y
    np.testing.assert_allclose(states, exact, atol=2e-4)


def test_statistics_and_limits_match_reference_values():
    run = rossler(duration=50_000, horizons=[0.1, 0.2, 1])
    theta3 = run.table["theta3"].to_numpy()
    assert (theta3.mean(), theta3.std()) == pytest.approx((0.941, 3.85), rel=0.005)
    rows = audit(run.table, run.audit).horizons
    assert rows[0].base_rate == pytest.approx(0.0253, abs=0.0005)
    limits = [
        [source.fano_bound.normalized, source.minimum_error.normalized]
        for row in rows
        for source in (row.observed, row.full_state)
    ]
    expected = [0.130, 0.470, 0.004, 0.021, 0.278, 0.886, 0.009, 0.039, 0.959, 1, 0.046, 0.158]
    np.testing.assert_allclose(np.ravel(limits), expected, atol=0.03)
    assert rows[1].models[0].error.normalized == pytest.approx(0.88, abs=0.02)


@pytest.mark.parametrize("lag", [1, 2, 5, 50])
def test_baseline_matches_scikit_learn(lag):
    theta3 = rossler(duration=2000).table["theta3"].to_numpy()
    events = theta3 > 12.5
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    expected = peer.fit(theta3[:-lag, None], events[lag:]).predict_proba(theta3[:, None])[:, 1]
    actual = LogisticBaseline(theta3, events).predict_proba(theta3, lag)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_baseline_is_finite_with_separable_or_no_events():
    ramp = np.linspace(0, 1, 1000)
    separable = LogisticBaseline(ramp, ramp > 0.9).predict_proba(np.array([0.8, 0.95]), 1)
    np.testing.assert_allclose(separable, [0, 1], atol=0.01)
    assert LogisticBaseline(np.ones(1000), ramp > 2).predict_proba(ramp, 1).max() < 0.001


def test_baseline_trains_on_separate_trajectory(monkeypatch):
    training_values = []

    def record_training_data(observable, events):
        training_values.extend(observable)
        return LogisticBaseline(observable, events)

    monkeypatch.setattr("fanobound.systems.rossler.LogisticBaseline", record_training_data)
    theta3 = rossler(duration=1000).table["theta3"].to_pylist()
    assert len(training_values) > 10_000 and set(theta3).isdisjoint(training_values)


@settings(max_examples=25)
@given(
    step=st.sampled_from([0.001, 0.03, 0.07, 0.1, 1 / 3, np.pi / 10, 1, 2.5]),
    rows=st.integers(2, 3000),
)
def test_reference_audit_pairs_every_row_at_any_step(step, rows):
    run = rossler(step=step, duration=rows * step)
    assert run.table.num_rows == rows
    for row in audit(run.table, run.audit).horizons:
        assert row.pairs == rows - round(row.horizon / step)
        assert [model.name for model in row.models] == ["logistic"]


def test_seed_determines_result():
    assert rossler(duration=50).table == rossler(duration=50).table
    assert rossler(duration=50).table != rossler(duration=50, seed=1).table


def test_noise_affects_observables_but_not_events():
    exact, noisy = (rossler(duration=2000, noise=noise) for noise in (0, 0.5))
    assert noisy.table[noisy.audit.event.column] == exact.table["theta3"]
    states = np.array(exact.table.select(STATE))
    residuals = np.array(noisy.table.select(STATE)) - states
    np.testing.assert_allclose(residuals.std(axis=0), states.std(axis=0) / 2, rtol=0.03)


@given(a=st.floats(-1, 1), b=st.floats(-1, 3), c=st.floats(-5, 30))
def test_any_parameters_give_finite_data_or_divergence_error(a, b, c):
    try:
        table = rossler(a=a, b=b, c=c, duration=100).table
    except InputError as error:
        assert error.code == "simulation_diverged"
    else:
        assert all(np.isfinite(column).all() for column in table.columns)


def test_divergence_error_names_parameters():
    with pytest.raises(InputError, match=r"diverges for a = 0\.5, b = 0\.1 and c = 14"):
        rossler(a=0.5)
