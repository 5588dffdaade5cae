"""Audits of a quantity whose best forecast is known."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from scipy.stats import norm

from fanobound import InputError, audit
from support.families import generate_red_noise

SPEC = {"time": "day", "series": "site", "target": {"column": "y"}, "observables": ["y", "x"]}
STD = 0.5


@pytest.fixture(scope="module")
def table():
    """The next day's `y` is normal around `ideal`, with standard deviation `STD`."""
    rng = np.random.default_rng(0)
    x, (hidden, noise) = generate_red_noise(rng, 4, 2500, 0.5), rng.normal(size=(2, 10_000))
    table = pd.DataFrame({"site": np.repeat(list("abcd"), 2500), "x": x.ravel()})
    table["day"] = np.tile(pd.date_range("2015-01-01", periods=2500), 4)
    table["y"] = np.roll(table.x + STD * noise, 1)
    width = STD * norm.ppf(0.9)
    return table.assign(
        ideal=table.x,
        biased=table.x + 0.4,
        noisy=table.x + 0.4 * hidden,
        other=table.x + 0.4 * rng.normal(size=10_000),
        leak=0.6 * table.x + 0.4 * table.y.shift(-1).fillna(0),
        low=table.x - width,
        high=table.x + width,
    )


def declare_models(*names):
    entry = {"kind": "value", "horizon": "1d", "at": "issue"}
    return {"models": [{"name": name, "column": name, **entry} for name in names]}


@pytest.fixture(scope="module")
def result(table):
    models = declare_models("ideal", "biased", "noisy")
    return audit(table, SPEC | models, group_by=["site"], gate={}, save_challenger=True)


def test_minimum_and_fano_bound_match_closed_forms(result):
    limits, expected = result.horizons[0].observed, STD * np.sqrt(2 / np.pi)
    assert limits.minimum_error.low <= expected <= limits.minimum_error.high
    assert limits.minimum_error.value == pytest.approx(expected, rel=0.03)
    fano = np.exp(norm(scale=STD).entropy()) / (2 * np.e)
    assert limits.fano_bound.value == pytest.approx(fano, rel=0.03)
    for entry in (result.horizons[0], *result.horizons[0].groups):
        names = ("fano_bound", "minimum_error", "challenger_error")
        assert (np.diff([getattr(entry.observed, name).value for name in names]) >= 0).all()
        assert (entry.events, entry.base_rate, entry.models[0].alarms) == (0, None, None)


def test_verdict_headroom_and_next_step_of_each_model(result):
    ideal, biased, noisy = result.horizons[0].models
    assert [m.verdict for m in (ideal, biased, noisy)] == ["near_limit", "improvable", "improvable"]
    assert (biased.next_step.action, noisy.next_step.action) == ("recalibrate", "change_model")
    assert noisy.headroom.value == pytest.approx(1 - STD / np.hypot(STD, 0.4), abs=0.025)
    assert f"Its MAE is {noisy.error.value:.3f}." in noisy.explanation
    failed = {check.model for check in result.gate.checks if check.outcome == "fail"}
    assert failed == {"biased", "noisy"}


def test_exported_forecasts_reproduce_challenger_error(result):
    forecasts = result.challenger_forecasts.to_pandas()
    expected = result.horizons[0].observed.challenger_error.value
    assert (forecasts.forecast - forecasts.outcome).abs().mean() == pytest.approx(expected)


def test_models_with_independent_errors_get_equal_blend_weights(table):
    (horizon,) = audit(table, SPEC | declare_models("noisy", "other"), loss="squared").horizons
    assert horizon.blend.weights == pytest.approx({"noisy": 0.5, "other": 0.5}, abs=0.05)
    assert horizon.blend.error.value == pytest.approx(STD**2 + 0.08, rel=0.05)


def test_leaking_model_beats_limit(table):
    result = audit(table, SPEC | declare_models("leak"), gate={})
    assert (result.horizons[0].models[0].verdict, result.gate.outcome) == (
        "beats_limit",
        "inconclusive",
    )


def test_quantiles_default_to_pinball_loss_and_gate_on_coverage(table):
    model = {"name": "m", "kind": "quantiles", "quantiles": {0.1: "low", 0.5: "ideal", 0.9: "high"}}
    gate = {"scores": {"coverage_80": {"min": 0.75}, "mae": {"max": 0.3}}}
    result = audit(table, SPEC, models=[model | {"horizon": "1d", "at": "issue"}], gate=gate)
    expected = STD * norm.pdf(norm.ppf([0.1, 0.5, 0.9])).mean()
    assert result.loss == "pinball"
    assert result.horizons[0].observed.minimum_error.value == pytest.approx(expected, rel=0.03)
    assert [check.outcome for check in result.gate.checks] == ["pass", "fail"]


def test_scaled_error_is_mase_whatever_the_units_of_a_series(table):
    factor = np.where(table.site == "a", 1000, 1)
    tables = table, table.assign(y=table.y * factor, ideal=table.ideal * factor)
    spec = SPEC | declare_models("ideal") | {"target": {"column": "y", "scaled": True}}
    plain, rescaled = (audit(rows, spec, observables=None).horizons[0].models[0] for rows in tables)
    assert rescaled.error.value == pytest.approx(plain.error.value)
    assert rescaled.error.value == pytest.approx(rescaled.scores["mase"].value)


def test_last_weeks_value_has_no_skill():
    rng = np.random.default_rng(0)
    y = np.cumsum(0.2 * rng.normal(size=(300, 7)), axis=0) + 5 * rng.normal(size=7)
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=2100), "y": y.ravel()})
    spec = {"time": "day", "target": {"column": "y"}} | declare_models("m")
    (model,) = audit(table.assign(m=table.y.shift(6)), spec).horizons[0].models
    assert (model.reference, model.skill.value) == ("seasonal_naive", pytest.approx(0, abs=1e-9))
    assert model.verdict == "no_skill"


def test_regression_limit_is_a_fraction_of_the_error(table):
    spec = SPEC | {"observables": None}
    earlier = audit(table, spec | declare_models("ideal"))
    outcomes = [
        audit(
            table,
            spec | declare_models("noisy"),
            baseline=earlier,
            gate={"baseline": "earlier", "max_regression": limit},
        ).gate.outcome
        for limit in (0.17, 0.27)
    ]
    assert outcomes == ["fail", "pass"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"event": {"column": "y", "threshold": 1}}, "either event"),
        ({"loss": "brier"}, "needs an event"),
        ({"loss": "pinball"}, "has kind 'value'"),
        ({"miss_cost": 3}, "miss_cost applies to an event"),
    ],
)
def test_contradictory_request_is_rejected(table, fields, message):
    with pytest.raises(ValidationError, match=message):
        audit(table, SPEC | declare_models("ideal") | fields)


def test_text_target_is_rejected_by_field(table):
    with pytest.raises(InputError) as error:
        audit(table.assign(y=table.site), SPEC | declare_models("ideal"))
    assert error.value.field == "target.column"


def test_without_inputs_another_models_error_is_within_reach(table):
    fields = {key: value for key, value in SPEC.items() if key != "observables"}
    (horizon,) = audit(table.head(1200), fields | declare_models("ideal", "noisy")).horizons
    ideal, noisy = horizon.models
    assert horizon.observed.minimum_error.value <= ideal.error.value
    assert noisy.verdict == "improvable" and noisy.backtest.agrees
