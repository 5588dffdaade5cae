"""Nothing that a forecaster could not have known reaches the challenger or the references."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from fanobound import audit
from tests.audits import make_quantity_table, make_target_spec
from tests.verdicts.rivers import (
    FLOOD_SPEC,
    HISTOGRAM,
    OBSERVABLES,
    make_model_fields,
    make_river_table,
)


@pytest.fixture(scope="module")
def table():
    return make_river_table(site_count=4)


def transform_level(table, function):
    return table.assign(derived=table.groupby("site")["level"].transform(function))


@pytest.mark.parametrize(
    "function",
    [
        lambda level: level.rolling(3, center=True).mean(),
        lambda level: level.rolling(61, center=True, min_periods=1).mean().round(3),
        lambda level: level.shift(-24),
        lambda level: 1.8 * -level.diff(-1).astype("float32") + 32,
    ],
)
def test_observable_computed_from_later_outcomes_is_named(table, function):
    spec = (
        FLOOD_SPEC | HISTOGRAM | make_model_fields("ideal") | {"observables": ["rain", "derived"]}
    )
    result = audit(transform_level(table, function), spec, gate={"min_skill": 0})
    assert "'derived'" in result.horizons[0].models[0].doubt
    assert result.gate.outcome == "inconclusive"


@pytest.mark.parametrize(("lag", "field"), [(-2, "known_ahead"), (0, "known_ahead"), (7, None)])
def test_known_ahead_column_that_holds_its_outcome_is_named(lag, field):
    table = pd.DataFrame(make_quantity_table())
    table["plan"] = table.load.rolling(5).mean().shift(lag)
    (model,) = audit(table, make_target_spec("ideal"), known_ahead=["plan"]).horizons[0].models
    assert model.doubt_field == field


def test_trailing_and_delayed_means_are_not_leaks(table):
    spec = FLOOD_SPEC | HISTOGRAM | make_model_fields("ideal") | {"observables": ["derived"]}
    trailing = transform_level(table, lambda level: level.rolling(5).mean())
    centred = transform_level(table, lambda level: level.rolling(5, center=True).mean())
    for result in (audit(trailing, spec), audit(centred, spec, delay={"derived": "2d"})):
        assert result.horizons[0].models[0].doubt is None


@pytest.mark.parametrize("step", [0.01, 0.05, 0.1])
def test_derivative_in_smooth_system_is_not_a_leak(step):
    def compute_derivative(_, state):
        x, y, z = state
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3

    times = 5 + step * np.arange(2500)
    x, y, _ = solve_ivp(
        compute_derivative, (0, times[-1]), [1, 1, 20], "DOP853", times, rtol=1e-8
    ).y
    spec = {"row_order": True, "event": {"column": "x", "threshold": 8}, "observables": ["y"]}
    (horizon,) = audit({"x": x, "y": y}, spec | HISTOGRAM, horizons=[1]).horizons
    assert "later values" not in (horizon.observed.warning or "")


@pytest.mark.parametrize("delay", ["2d", "25h", {"level": "2d", "rain": "2d"}])
def test_delay_equals_a_longer_lead_for_challenger_and_persistence(table, delay):
    def run_audit(horizon, **fields):
        spec = (
            FLOOD_SPEC
            | OBSERVABLES
            | HISTOGRAM
            | make_model_fields("ideal", horizon=horizon, at="valid")
        )
        (result,) = audit(table, spec, period={"from": "2010-02-01"}, **fields).horizons
        return result.baselines[1].contingency, result.observed.minimum_error.value

    delayed, longer = run_audit("1d", delay=delay), run_audit("3d")
    assert delayed[0] == longer[0]
    assert delayed[1] == pytest.approx(longer[1], rel=0.02)
    assert run_audit("1d")[1] < 0.8 * delayed[1]


def test_onset_uses_the_outcome_last_known():
    table = {"t": np.arange(400), "y": np.arange(400) % 10 == 0}
    spec = {"time": "t", "event": {"column": "y", "onset": True}, "observables": ["y"]}
    event_counts = [
        audit(table, spec | HISTOGRAM, horizons=[9], delay=delay).horizons[0].events
        for delay in (None, 1)
    ]
    assert event_counts == [39, 0]


def test_challenger_does_not_read_outcome_at_lead_zero(table):
    nowcasts = table.assign(ideal=table.groupby("site").ideal.shift(1))
    result = audit(nowcasts, FLOOD_SPEC | OBSERVABLES | make_model_fields("ideal", horizon=0))
    assert result.horizons[0].observed.challenger_error.normalized > 0.2
    assert result.horizons[0].models[0].verdict != "improvable"
    assert any("the outcome itself" in note for note in result.notes)


@pytest.mark.parametrize("rule", [{"quantile": 0.95}, {"sigma": 2}])
@pytest.mark.parametrize("kind", ["probability", "value"])
def test_series_without_threshold_are_not_scored(table, rule, kind):
    spec = FLOOD_SPEC | HISTOGRAM | make_model_fields("ideal", kind=kind, at="valid")
    spec["event"] = {"column": "level", **rule}
    short = table.tail(60).assign(site=100 + np.arange(60) ** 2 // 120, ideal=0.95)
    constant = table.tail(500).assign(site=99, level=0.0)
    before, after = (audit(rows, spec) for rows in (table, pd.concat([table, short, constant])))
    kept = short.groupby("site")["level"].transform("size") >= (20 if "quantile" in rule else 5)
    assert after.horizons[0].pairs == before.horizons[0].pairs + kept.sum()
    assert any("no threshold" in note for note in after.notes)
