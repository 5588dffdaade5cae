import numpy as np
import pytest

import fanobound
from tests.advice.problems import (
    audit_with_advice,
    build_model,
    build_two_cause_table,
    compute_normalized_error,
    get_advice,
    list_recommended,
)

BOTH = {"observables": ["a", "b"]}


@pytest.mark.parametrize("miss_cost", [1, 5])
def test_distorted_probability_gets_threshold_advice_only(miss_cost):
    table = build_two_cause_table()
    table["eager"] = table["ideal"] ** 0.25
    horizon = audit_with_advice(table, **BOTH, models=[build_model("eager")], miss_cost=miss_cost)
    assert list_recommended(horizon) == ["move_threshold", "recalibrate"]
    threshold_advice = get_advice(horizon, "move_threshold")
    assert threshold_advice.alert_above == pytest.approx((1 / (1 + miss_cost)) ** 0.25, abs=0.04)
    current, ideal = (
        compute_normalized_error(table, table[p], miss_cost) for p in ("eager", "ideal")
    )
    assert threshold_advice.gain.normalized == pytest.approx(current - ideal, abs=0.025)

    corrected = [build_model("eager", alert_above=threshold_advice.alert_above)]
    corrected_horizon = audit_with_advice(table, **BOTH, models=corrected, miss_cost=miss_cost)
    assert corrected_horizon.models[0].error.normalized == pytest.approx(ideal, abs=0.02)
    assert list_recommended(corrected_horizon) == []


def test_calibrated_model_with_wrong_threshold_needs_no_recalibration():
    horizon = audit_with_advice(
        build_two_cause_table(), **BOTH, models=[build_model("ideal", alert_above=0.05)]
    )
    assert list_recommended(horizon) == ["move_threshold"]
    assert horizon.advice[0].alert_above == pytest.approx(0.5, abs=0.1)


def test_model_that_ignores_observable_gets_replacement_advice():
    table = build_two_cause_table()
    horizon = audit_with_advice(
        table, **BOTH, models=[build_model("a_alone"), build_model("ideal")]
    )
    assert list_recommended(horizon) == ["change_model"]
    exact = compute_normalized_error(table, table["a_alone"]) - compute_normalized_error(
        table, table["ideal"]
    )
    assert horizon.advice[0].model == "a_alone"
    assert horizon.advice[0].gain.normalized == pytest.approx(exact, abs=0.02)


def test_threshold_and_replacement_gains_add_up():
    table = build_two_cause_table()
    horizon = audit_with_advice(
        table | {"both": table["a_alone"] ** 0.25}, **BOTH, models=[build_model("both")]
    )
    steps = [get_advice(horizon, action) for action in ("move_threshold", "change_model")]
    assert all(step.recommended for step in steps)
    # The new model is judged on the later pairs alone.
    total = sum(step.gain.normalized for step in steps)
    assert total == pytest.approx(horizon.models[0].behind_challenger.normalized, abs=0.03)


def test_replacement_gain_is_backtested_under_drift():
    """In the last two fifths, the cause that mattered stops mattering, and another starts."""
    rng, late = np.random.default_rng(0), np.arange(30_000) >= 18_000
    a, b, noise = rng.standard_normal((3, 30_000))
    table = {"a": a, "b": b, "late": late, "event": np.where(late, b, a) + noise / 5 > 1.5}
    spec = {"event": {"column": "event"}, "horizons": [0], "observables": ["a", "b", "late"]}
    (horizon,) = fanobound.audit(
        table | {"never": 0 * a}, spec, advice=True, models=[build_model("never")]
    ).horizons
    change = get_advice(horizon, "change_model")
    assert change.gain.normalized < horizon.models[0].behind_challenger.normalized - 0.15
    assert "drifted" in change.text


@pytest.mark.parametrize(("sign", "operator", "side"), [(1, ">", "above"), (-1, "<", "below")])
def test_biased_value_forecast_gets_threshold_in_original_units(sign, operator, side):
    table = build_two_cause_table()
    table |= {"level": sign * table["level"], "high": sign * (2 * table["a"] + 2 * table["b"] + 2)}
    event = {"column": "level", "threshold": sign * 5, "operator": operator}
    horizon = audit_with_advice(table, event=event, models=[build_model("high", "value")])
    threshold_advice = get_advice(horizon, "move_threshold")
    assert threshold_advice.recommended
    written = float(threshold_advice.text.split(f" {side} ")[1].split(",")[0])
    assert written == pytest.approx(sign * 7, abs=0.25)
    assert threshold_advice.alert_above == (written if sign > 0 else None)


def test_threshold_gain_is_not_overfitted():
    """In sample, the best of many thresholds always gains; out of sample it gains nothing."""
    gains = []
    for seed in range(20):
        horizon = audit_with_advice(
            build_two_cause_table(seed, rows=2000), models=[build_model("ideal")]
        )
        gains.append(get_advice(horizon, "move_threshold").gain.normalized)
        assert list_recommended(horizon) == []
    assert np.mean(gains) < 0


def test_model_without_skill_is_advised_never_to_alert():
    table = build_two_cause_table()
    table["random"] = np.random.default_rng(0).random(len(table["a"]))
    horizon = audit_with_advice(table, models=[build_model("random")])
    threshold_advice = get_advice(horizon, "move_threshold")
    assert threshold_advice.text.startswith("Never alert") and threshold_advice.alert_above == 1
    assert threshold_advice.gain.normalized == pytest.approx(
        horizon.models[0].error.normalized - 1, abs=0.01
    )


def test_audit_without_observables_gives_model_advice_only():
    table = build_two_cause_table()
    table["siren"] = table["a"] > 1
    horizon = audit_with_advice(
        table, models=[build_model("siren", "alert"), build_model("ideal")], row_order=True
    )
    assert [(a.action, a.model) for a in horizon.advice if a.model != "ideal"] == [
        ("change_model", "siren")
    ]
    assert list_recommended(horizon) == ["change_model"]
    assert horizon.worth == []
