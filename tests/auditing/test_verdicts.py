"""Verdicts on a series whose true event probabilities are known."""

import numpy as np
import pytest
from scipy.special import ndtr

from fanobound import audit, rossler
from fanobound.estimators import task
from support.families import generate_red_noise


def generate_series(rows, seed=0, autocorrelation=0.9):
    (x,) = generate_red_noise(np.random.default_rng(seed), 1, rows + 1, autocorrelation)
    ideal = ndtr((autocorrelation * x[:-1] - 1.8) / np.sqrt(1 - autocorrelation**2))
    return {"x": x[:-1], "event": x[1:] >= 1.8, "ideal": ideal}


def audit_models(table, *columns, **fields):
    models = [{"name": name, "column": name, "kind": "probability"} for name in columns]
    spec = {"event": {"column": "event"}, "observables": ["x"], "horizons": [0], "models": models}
    return audit(table, spec, **fields).horizons[0]


@pytest.fixture(scope="module")
def table():
    table = generate_series(60_000)
    return table | {"eager": table["ideal"] ** 0.3, "leak": table["event"] * 0.9}


def test_ideal_biased_and_leaking_models_get_expected_verdicts(table):
    row = audit_models(table, "ideal", "eager", "leak")
    assert [model.verdict for model in row.models] == ["skilful", "improvable", "beats_limit"]
    assert audit_models(table, "ideal", "eager").models[0].verdict == "near_limit"
    assert "outcome itself" in row.models[2].explanation
    ideal, eager, _ = row.models
    difference = eager.comparisons[0].difference
    assert difference.value == pytest.approx(eager.error.value - ideal.error.value)
    assert difference.low > 0


def test_verdict_is_not_near_limit_without_observables(table):
    assert audit_models(table, "ideal", observables=None).models[0].verdict == "skilful"
    assert audit_models(table, "eager", observables=None).models[0].verdict == "improvable"


def test_selective_missingness_makes_all_models_inconclusive(table):
    is_hard = table["event"] & (table["ideal"] < 0.1)
    row = audit_models(table | {"shy": np.where(is_hard, np.nan, table["ideal"])}, "shy", "ideal")
    assert [model.verdict for model in row.models] == ["inconclusive"] * 2
    assert all("'shy' skips" in model.doubt for model in row.models)
    assert row.models[0].coverage.events == pytest.approx(1 - is_hard.sum() / table["event"].sum())
    assert row.models[1].coverage.events == 1


@pytest.mark.parametrize("drops_misses", [False, True])
def test_model_with_errors_removed_gets_doubt(table, drops_misses):
    alert, event = table["ideal"] > 0.5, table["event"]
    is_missing = alert & ~event
    if drops_misses:
        # Drop an equal fraction of the non-events, so that the coverage is balanced.
        is_missing |= np.where(event, ~alert, np.random.default_rng(0).random(len(event)) < 0.54)
    (model,) = audit_models(table | {"m": np.where(is_missing, np.nan, table["ideal"])}, "m").models
    assert "mistakes had been removed" in model.doubt


def test_missingness_explained_by_observables_raises_no_doubt(table):
    partial = np.where(table["x"] < 0, np.nan, table["ideal"])
    assert audit_models(table | {"calm": partial}, "calm").models[0].doubt is None


def test_harmful_model_on_noise_is_told_that_alerts_do_harm(table):
    noise = np.random.default_rng(0).random((2, len(table["x"])))
    (model,) = audit_models(table | {"x": noise[0], "m": noise[1] ** 20}, "m").models
    assert model.verdict == "improvable"
    assert "alerts do harm" in model.explanation


def test_random_or_leading_missingness_raises_no_doubt(table):
    is_missing = (np.random.default_rng(1).random(60_000) < 0.3) | (np.arange(60_000) < 10_000)
    (model,) = audit_models(table | {"m": np.where(is_missing, np.nan, table["ideal"])}, "m").models
    assert model.doubt is None
    assert model.coverage.quiet == pytest.approx(0.7, abs=0.01)


def test_few_episodes_give_inconclusive_verdict_and_full_interval():
    row = audit_models(generate_series(400), "ideal")
    assert row.models[0].verdict == "inconclusive"
    assert "too few" in row.models[0].explanation
    limit = row.observed.minimum_error
    assert (limit.normalized_low, limit.normalized_high) == (0, 1)


@pytest.mark.parametrize("rows", [100, 5000])
def test_duplicated_series_do_not_narrow_intervals(rows):
    one = generate_series(rows, seed=3)
    many = {name: np.tile(column, 30) for name, column in one.items()}
    many["station"] = np.repeat(np.arange(30), rows)
    single = audit_models(one, "ideal").models[0]
    copied = audit_models(many, "ideal", series="station").models[0]
    assert (copied.doubt is None) == (single.doubt is None)
    assert copied.error.low == pytest.approx(single.error.low)


def test_error_intervals_cover_truth_under_strong_autocorrelation():
    def estimate_error(table):
        alert = {"name": "m", "column": "alert", "kind": "alert", "horizon": 0}
        table["alert"] = table["x"] > 0.5
        return audit(table, event={"column": "event"}, models=[alert]).horizons[0].models[0].error

    truth = estimate_error(generate_series(4_000_000, seed=999, autocorrelation=0.98)).value
    errors = [
        estimate_error(generate_series(20_000, seed, autocorrelation=0.98)) for seed in range(100)
    ]
    assert np.mean([rate.low <= truth <= rate.high for rate in errors]) >= 0.9


def test_subsampling_gives_unbiased_limits_and_exact_errors(monkeypatch):
    tables = [generate_series(60_000, seed) for seed in range(8)]
    unsampled = [audit_models(table, "ideal") for table in tables]
    monkeypatch.setattr(task, "MAX_TRAINING_ROWS", 20_000)
    sampled = [audit_models(table, "ideal") for table in tables]
    assert [row.models[0].error for row in sampled] == [row.models[0].error for row in unsampled]
    limits = [
        [row.observed.minimum_error.normalized for row in rows] for rows in (sampled, unsampled)
    ]
    # The sampling standard deviation is 0.014 for one difference, and 0.005 for the mean of eight.
    assert abs(np.subtract(*limits).mean()) < 0.015


def test_result_is_independent_of_thread_count(table, monkeypatch):
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("FANOBOUND_THREADS", threads)
        results.append(audit_models(table, "ideal", observables=["x", "eager"]))
    assert results[0] == results[1]


def test_rossler_logistic_model_is_improvable_only_with_history():
    spec = {
        "time": "t",
        "event": {"column": "theta3", "sigma": 3},
        "observables": ["theta3"],
        "horizons": [0.2],
        "models": [{"name": "m", "column": "logistic_0.2", "kind": "probability", "at": "issue"}],
    }
    table = rossler(duration=10_000, step=0.1).table
    assert audit(table, spec, history=[]).horizons[0].models[0].verdict != "improvable"
    assert audit(table, spec, history=[0.2]).horizons[0].models[0].verdict == "improvable"
