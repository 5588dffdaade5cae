"""The predictability horizon, the ignorance split, signal and dispersion, and the challenger."""

import numpy as np
import pytest
from scipy.special import entr, ndtr, rel_entr

import fanobound
from support.families import compute_normalized_limits, generate_red_noise
from tests.advice.problems import (
    PAIRED,
    build_model,
    build_two_cause_table,
    compute_normalized_error,
)

BITS = 1 / np.log(2)
AHEAD = {"event": {"column": "x", "threshold": 1.5}, "observables": ["x"], "row_order": True}


def test_predictability_horizon_matches_exact_probabilities():
    (x,) = generate_red_noise(np.random.default_rng(0), 1, 40_000, 0.9)
    leads = [30, 1, 3, 15]
    exact = {
        lead: compute_normalized_limits(ndtr((0.9**lead * x - 1.5) / np.sqrt(1 - 0.81**lead)))[1]
        for lead in leads
    }
    assert exact[3] < 0.95 and exact[15] > 0.999
    result = fanobound.audit({"x": x}, AHEAD, horizons=leads)
    assert (result.best_lead, result.predictability_horizon) == (1, 3)
    assert "From 15 on" in result.predictability


def test_best_lead_equals_precursor_delay():
    cause, noise = generate_red_noise(np.random.default_rng(0), 2, 20_000, 0.7)
    table = {"cause": cause, "x": np.roll(cause, 6) + 0.2 * noise}
    result = fanobound.audit(table, AHEAD, observables=["cause"], horizons=[0, 5, 6, 7, 20])
    assert (result.best_lead, result.predictability_horizon) == (6, 7)


def test_noise_has_no_best_lead_or_predictability_horizon():
    table = {"x": np.random.default_rng(0).standard_normal(10_000)}
    result = fanobound.audit(table, AHEAD, horizons=[1, 2, 3])
    assert (result.best_lead, result.predictability_horizon) == (None, None)


@pytest.mark.parametrize("miss_cost", [1, 4])
def test_ignorance_decomposes_exactly_on_discrete_states(miss_cost):
    p = np.repeat([0.05, 0.3, 0.8], [8000, 1400, 600])
    q = np.repeat([0.1, 0.2, 0.5], [8000, 1400, 600])
    order = np.random.default_rng(0).permutation(len(p))
    event = np.arange(len(p)) % 20 < np.round(20 * p)
    table = {"true": p[order], "off": q[order], "event": event[order]}
    models = [build_model("true"), build_model("off")]
    result = fanobound.audit(
        table,
        PAIRED,
        observables=["true"],
        models=models,
        miss_cost=miss_cost,
        estimator="histogram",
        precision=0.1,
    )
    true, miscalibrated = result.horizons[0].models
    assert miscalibrated.ignorance.unknowable.value == pytest.approx(
        BITS * np.mean(entr(p) + entr(1 - p))
    )
    divergence = BITS * np.mean(rel_entr(p, q) + rel_entr(1 - p, 1 - q))
    assert miscalibrated.ignorance.relative_entropy.value == pytest.approx(divergence)
    assert true.ignorance.relative_entropy.value == pytest.approx(0, abs=1e-9)
    total = (
        miscalibrated.ignorance.unknowable.value + miscalibrated.ignorance.relative_entropy.value
    )
    assert total == pytest.approx(miscalibrated.scores["log_score"].value)


def test_relative_entropy_equals_information_in_dropped_observable():
    table = build_two_cause_table()
    p, q = table["ideal"], table["a_alone"]
    result = fanobound.audit(table, PAIRED, observables=["a", "b"], models=[build_model("a_alone")])
    split = result.horizons[0].models[0].ignorance
    assert split.unknowable.low < BITS * np.mean(entr(p) + entr(1 - p)) < split.unknowable.high
    divergence = BITS * np.mean(rel_entr(p, q) + rel_entr(1 - p, 1 - q))
    assert split.relative_entropy.low < divergence < split.relative_entropy.high


def test_gaussian_signal_and_dispersion_match_closed_form():
    draws = np.random.default_rng(0).standard_normal((3, 5000))
    truth, first, second = ((row - row.mean()) / row.std() for row in draws)
    table = {"x": truth, "m1": 1 + 2 * first, "m2": 1 + 2 * second}
    models = [build_model("m1", "value"), {"name": "both", "kind": "ensemble", "members": ["m*"]}]
    result = fanobound.audit(table, AHEAD, observables=None, horizons=[0], models=models)
    for item in result.horizons[0].models:
        assert item.gaussian.signal.value == pytest.approx(BITS / 8)
        assert item.gaussian.dispersion.value == pytest.approx(BITS * (np.log(4) - 0.75) / 2)


@pytest.mark.parametrize("estimator", [{}, {"estimator": "histogram", "precision": 0.5}])
def test_saved_forecasts_reproduce_challenger_error(estimator):
    x = generate_red_noise(np.random.default_rng(0), 2, 4000)
    days = np.datetime64("2000-01-01") + np.arange(4000)
    table = {"x": x.ravel(), "day": np.tile(days, 2), "site": np.repeat(["north", "south"], 4000)}
    request = (
        AHEAD | estimator | {"row_order": False, "time": "day", "series": "site", "miss_cost": 3}
    )
    result = fanobound.audit(table, request, horizons=["1d", "3d"], save_challenger=True)
    saved = result.challenger_forecasts.to_pandas()
    for horizon in result.horizons:
        rows = saved[saved.horizon == horizon.horizon]
        day = (rows.time.to_numpy().astype("M8[D]") - days[0]).astype(int)
        event = x[(rows.series == "south").to_numpy(int), day] >= 1.5
        assert len(rows) == horizon.pairs
        assert (rows.event == event).all()
        assert (rows.alert == (rows.probability > 0.25)).all()
        recounted = compute_normalized_error(
            {"event": event}, rows.probability.to_numpy(), miss_cost=3
        )
        assert recounted == pytest.approx(horizon.observed.challenger_error.normalized)
