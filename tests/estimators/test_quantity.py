"""The models of the quantity, against ensembles of the true equations."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

import fanobound
from fanobound.estimators.regressor.crossfit import CrossValidationData
from fanobound.estimators.regressor.regression import NetworkConfig, RegressionData, fit_regression
from fanobound.splitters import PurgedKFold
from support.chaos import DEVELOPMENT
from support.families import compute_normalized_limits, generate_red_noise

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TENTS = replace(DEVELOPMENT["coupled tent maps"], variables=4, noise=0.005)


@pytest.fixture(scope="module")
def table():
    return TENTS.generate_table(np.random.default_rng(0), 40_000)


@pytest.fixture(scope="module")
def truth(table):
    return TENTS.estimate_limits(table, np.random.default_rng(1))


def estimate_limits(table, request, **fields):
    return fanobound.audit(table, request, **fields).horizons[0].observed


def build_label_table(table, order):
    """Return a table and request in which the user has already shifted the label."""
    rows = np.flatnonzero(table["t"][TENTS.lead :] - table["t"][: -TENTS.lead] == TENTS.lead)
    rows, threshold = order(rows), TENTS.make_spec(table)["event"]["threshold"]
    paired = {name: table[name][rows] for name in TENTS.names}
    request = {"event": {"column": "event"}, "observables": TENTS.names, "horizons": [0]}
    return paired | {"event": table["x0"][rows + TENTS.lead] >= threshold}, request


def test_chaotic_limits_match_truth_on_any_thread_count(table, truth, monkeypatch):
    limits, fractions = [], []
    for threads in ("1", "3"):
        monkeypatch.setenv("FANOBOUND_THREADS", threads)
        limits.append(estimate_limits(table, TENTS.make_spec(table), progress=fractions.append))
    assert limits[0] == limits[1]
    assert limits[0].fano_bound.normalized == pytest.approx(truth[0], abs=0.02)
    assert limits[0].minimum_error.normalized == pytest.approx(truth[1], abs=0.04)
    assert len({round(fraction, 2) for fraction in fractions}) > 20


def test_shifted_label_uses_proxy_target(table, truth):
    limits = estimate_limits(*build_label_table(table, np.asarray))
    assert limits.minimum_error.normalized == pytest.approx(truth[1], abs=0.05)


def test_shuffled_label_is_still_learning_and_intervals_cover_truth(table, truth):
    limits = estimate_limits(*build_label_table(table, np.random.default_rng(0).permutation))
    assert limits.still_learning and limits.minimum_error.normalized > truth[1] + 0.1
    assert limits.fano_bound.normalized_low < truth[0]
    assert limits.minimum_error.normalized_low < truth[1]
    gain = limits.gain_from_twice_the_rows
    assert 0 == gain.normalized_low < gain.normalized < gain.normalized_high < 0.3


def test_window_minimum_in_many_series_with_missing_values_matches_truth(table):
    rng, threshold = np.random.default_rng(2), np.quantile(table["x0"], 0.01)
    states = np.stack([table[name] for name in TENTS.names])[:, ::4]
    x = np.repeat(states, 50, axis=1)
    lowest = np.min([(x := TENTS.advance_states(x, rng))[0] for _ in range(TENTS.lead)], axis=0)
    _, minimum = compute_normalized_limits((lowest <= threshold).reshape(-1, 50).mean(axis=1))

    run, t = np.divmod(np.arange(len(table["t"])), 800)
    irregular = table | {"t": t, "run": np.char.add("run ", run.astype(str))}
    irregular |= {"x2": np.where(rng.random(len(t)) < 0.01, np.nan, table["x2"])}
    irregular |= {"shift": np.where(run % 2, "day", "night")}
    is_kept = rng.random(len(t)) > 0.01
    event = {"column": "x0", "threshold": threshold, "operator": "<=", "within": True}
    request = TENTS.make_spec(table) | {"event": event, "observables": [*TENTS.names, "shift"]}
    limits = estimate_limits(
        {name: column[is_kept] for name, column in irregular.items()}, request, series="run"
    )
    assert limits.minimum_error.normalized == pytest.approx(minimum, abs=0.04)


def test_short_record_is_more_accurate_with_quantity_than_with_label():
    x = np.random.default_rng(0).standard_normal((21, 3000))
    mean = x[1:].sum(axis=0) / np.sqrt(20)
    table = {f"x{index}": column for index, column in enumerate(x[1:])}
    request = {"observables": list(table), "horizons": [0]}
    table |= {"level": mean + 0.2 * x[0], "flood": mean + 0.2 * x[0] >= 2.2}
    best = np.mean((mean >= 2.2) != table["flood"]) / table["flood"].mean()
    by_quantity, by_label = (
        estimate_limits(table, request, event=event)
        for event in ({"column": "level", "threshold": 2.2}, {"column": "flood"})
    )
    assert (
        by_quantity.challenger_error.normalized < best + 0.1 < by_label.challenger_error.normalized
    )
    expected = compute_normalized_limits(ndtr((mean - 2.2) / 0.2))[1]
    assert by_quantity.minimum_error.normalized == pytest.approx(expected, abs=0.07)


def test_autocorrelated_noise_gives_no_skill():
    for seed in range(3):
        level, *others = generate_red_noise(np.random.default_rng(seed), 6, 4000, 0.98)
        table = {f"x{index}": column for index, column in enumerate(others)}
        request = {"observables": list(table), "event": {"column": "level", "quantile": 0.95}}
        request |= {"horizons": [3], "row_order": True, "history": []}
        limits = estimate_limits(table | {"level": level}, request)
        assert limits.minimum_error.normalized > 0.97 and limits.fano_bound.normalized_high > 0.97


def test_regression_fits_nonlinear_mean_and_varying_scale():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.standard_normal((3, 12_000)), np.ones(12_000)]).astype(np.float32)
    mean, scale = x[0] * x[1], 0.2 * np.exp(x[2] / 2)
    y = np.where(rng.random(12_000) < 0.1, np.nan, rng.normal(mean, scale)).astype(np.float32)
    train, validation = (
        RegressionData(x, y[None]).take_rows(rows) for rows in np.split(np.arange(12_000), [10_000])
    )
    means, scales = fit_regression(train, validation, NetworkConfig(2, 16, 300), rng)(x)
    assert np.median(np.abs(means[0] - mean)) < 0.03
    assert np.median(np.abs(np.log(scales[0] / scale))) < 0.1


def test_training_and_validation_sets_exclude_test_fold():
    time = np.arange(1000)
    folds = PurgedKFold(gap=20).split(np.ones(1000))
    data = CrossValidationData(RegressionData(time[None], time[None]), time, folds, seed=0)
    for subsample in (False, True):
        train, validation = (set(part.x[0]) for part in data.split(2, subsample=subsample))
        assert train and validation and not train & validation
        assert not (train | validation) & set(range(380, 620))


SHAPES = {
    "plain": lambda x: x,
    "rain": lambda x: np.maximum(x, 0),
    "counts": lambda x: np.round(2 * x),
    "half missing": lambda x: np.where(np.sin(40 * x) > 0, np.nan, x),
    "huge": lambda x: 1e28 * x,
    "skewed": lambda x: np.exp(20 * x),
    "single": lambda x: x.astype(np.float32),
}


@settings(max_examples=12, deadline=None)
@given(
    rows=st.sampled_from([40, 300, 1300]),
    shapes=st.lists(st.sampled_from(list(SHAPES)), min_size=3, max_size=3),
    series=st.sampled_from([1, 4, 20]),
    within=st.booleans(),
    lead=st.sampled_from([0, 1, 3, 20]),
    seed=st.integers(0, 1000),
)
def test_limits_are_ordered_for_any_quantity(rows, shapes, series, within, lead, seed):
    rng = np.random.default_rng(seed)
    x = generate_red_noise(rng, 3, rows)
    x[0, 1:] += np.sin(2 * x[1, :-1]) * x[2, :-1]
    table = {name: SHAPES[shape](c) for name, shape, c in zip("abc", shapes, x, strict=True)}
    table |= {"site": np.arange(rows) % series, "t": np.arange(rows) // series}
    event = {"column": "a", "threshold": float(np.nanquantile(table["a"], 0.85)), "within": within}
    request = {"time": "t", "series": "site", "observables": list("abc"), "event": event}
    for row in fanobound.audit(table, request, horizons=sorted({0, lead})).horizons:
        limits = row.observed
        if limits.minimum_error.normalized is not None:
            assert 0 <= limits.fano_bound.normalized <= limits.minimum_error.normalized <= 1
