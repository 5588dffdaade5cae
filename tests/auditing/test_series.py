"""Panels of series on different scales, whose true event probabilities are known."""

import numpy as np
import pytest
from scipy.special import ndtr

from fanobound import audit
from support.families import compute_normalized_limits, generate_red_noise

STATIONS, DAYS, AUTOCORRELATION = 60, 1500, 0.95
PANEL = {"time": "day", "series": "station", "horizons": [1]}


def make_panel(series, days, **columns):
    index = {"station": np.repeat(np.arange(series), days), "day": np.tile(np.arange(days), series)}
    return index | {name: column.ravel() for name, column in columns.items()}


def make_models(*names, kind="probability"):
    return [{"name": name, "column": name, "kind": kind, "at": "issue"} for name in names]


def simulate_rivers(transform):
    rng = np.random.default_rng(0)
    state = generate_red_noise(rng, STATIONS, DAYS, AUTOCORRELATION)
    threshold = np.quantile(state, 0.975, axis=1, keepdims=True)
    ideal = ndtr((AUTOCORRELATION * state - threshold) / np.sqrt(1 - AUTOCORRELATION**2))
    flow = transform(state, *rng.standard_normal((2, STATIONS, 1)))
    return make_panel(
        STATIONS, DAYS, flow=flow, flood=state >= threshold, ideal=ideal, biased=ideal**4
    )


def scale_lognormally(state, log_scale, _):
    return np.exp(1.5 * log_scale + 0.6 * state)


def shift_and_scale(state, log_scale, offset):
    return 8 * offset + np.exp(log_scale / 2) * state


@pytest.mark.parametrize("transform", [scale_lognormally, shift_and_scale])
def test_per_series_thresholds_give_true_limits(transform):
    table, event = simulate_rivers(transform), {"column": "flow", "quantile": 0.975}
    spec = PANEL | {
        "event": event,
        "observables": ["flow"],
        "models": make_models("ideal", "biased"),
    }
    (row,) = audit(table, spec).horizons
    limits = row.observed.fano_bound.normalized, row.observed.minimum_error.normalized
    assert limits == pytest.approx(compute_normalized_limits(table["ideal"]), abs=0.025)
    assert [model.verdict for model in row.models] == ["near_limit", "improvable"]


def test_value_forecasts_are_recalibrated_per_series():
    table, event = simulate_rivers(scale_lognormally), {"column": "flow", "quantile": 0.975}
    table["low"] = table["flow"] * 0.7
    (row,) = audit(table, PANEL, event=event, models=make_models("low", kind="value")).horizons
    assert row.models[0].verdict == "improvable"


def test_label_event_uses_series_only_if_visible():
    table = simulate_rivers(shift_and_scale)
    spec = PANEL | {"event": {"column": "flood"}, "models": make_models("ideal")}
    (without_series,) = audit(table, spec, observables=["flow"], history=[]).horizons
    assert without_series.models[0].verdict == "beats_limit"
    assert "add 'station' to the observables" in without_series.models[0].explanation
    minimum = compute_normalized_limits(table["ideal"])[1]
    for inputs in ({"observables": ["flow", "station"], "history": []}, {"observables": ["flow"]}):
        (with_series,) = audit(table, spec | inputs).horizons
        assert with_series.observed.minimum_error.normalized == pytest.approx(minimum, abs=0.05)
        assert with_series.models[0].verdict != "beats_limit"


def test_single_row_series_does_not_prevent_audit():
    table = {"station": [0] * 9 + [1], "day": [*range(9), 0], "flow": np.arange(10.0)}
    event = {"column": "flow", "quantile": 0.8}
    (row,) = audit(table, PANEL, event=event, observables=["flow"]).horizons
    assert (row.pairs, row.events) == (8, 2)


def test_series_scaling_does_not_leak_future_of_trend():
    # Each machine wears steadily from an unknown start, and fails in its own last days.
    rng = np.random.default_rng(0)
    start, age = rng.integers(0, 5000, (300, 1)), np.tile(np.arange(200), (300, 1))
    table = make_panel(300, 200, wear=age + rng.uniform(0, 20_000, (300, 1)), failure=age >= 190)
    table["day"] = (start + age).ravel()
    spec = PANEL | {"event": {"column": "failure"}, "observables": ["wear", "station"]}
    assert audit(table, spec, history=[]).horizons[0].observed.minimum_error.normalized > 0.9
