import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fanobound.gate.rules import apply_gate
from fanobound.schema import ErrorRate
from fanobound.spec.request import Gate
from tests.audits import make_audit_result, make_error_rate, make_horizon_result, make_model_result

LENIENT_GATES = [Gate(max_excess=100), Gate(min_skill=-100)]


def evaluate_gate(gate, *models, **fields):
    return apply_gate(
        gate, make_audit_result(make_horizon_result(models=list(models), **fields))
    ).outcome


@pytest.mark.parametrize(
    ("excess", "verdict", "expected"),
    [
        (make_error_rate(0.05, 0.0, 0.1), "inconclusive", "pass"),
        (make_error_rate(0.05, 0.0, 0.1001), "near_limit", "inconclusive"),
        (make_error_rate(0.2, 0.1, 0.3), "improvable", "inconclusive"),
        (make_error_rate(0.2, 0.1001, 0.3), "improvable", "fail"),
        (make_error_rate(0.2, 0.1001, 0.3), "inconclusive", "inconclusive"),
    ],
)
def test_excess_rule_uses_both_interval_bounds(excess, verdict, expected):
    assert (
        evaluate_gate(Gate(max_excess=0.1), make_model_result(excess=excess, verdict=verdict))
        == expected
    )


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (make_error_rate(0.4, 0.3, 0.5), "pass"),
        (make_error_rate(0.45, 0.3, 0.55), "inconclusive"),
        (make_error_rate(0.6, 0.51, 0.7), "fail"),
    ],
)
def test_skill_is_one_minus_the_normalized_error(error, expected):
    assert evaluate_gate(Gate(min_skill=0.5), make_model_result(error=error)) == expected


@pytest.mark.parametrize("gate", LENIENT_GATES)
@pytest.mark.parametrize(
    "fields",
    [
        {"doubt": "Too few events."},
        {"verdict": "beats_limit"},
        {"error": ErrorRate(), "excess": ErrorRate()},
        {"error": ErrorRate(normalized=0.1), "excess": ErrorRate(normalized=0)},
        {"error": make_error_rate(math.nan), "excess": make_error_rate(math.nan)},
        {"error": make_error_rate(math.nan, 0, 0.1), "excess": make_error_rate(0, math.nan, 0.1)},
    ],
)
def test_unreliable_or_undefined_error_is_inconclusive(gate, fields):
    assert evaluate_gate(gate, make_model_result()) == "pass"
    assert evaluate_gate(gate, make_model_result(**fields)) == "inconclusive"


def test_unreliable_limit_affects_only_excess_rule():
    assert [
        evaluate_gate(gate, make_model_result(), warning="Sparse.") for gate in LENIENT_GATES
    ] == [
        "inconclusive",
        "pass",
    ]


def test_every_model_needs_a_forecast_at_every_gated_horizon():
    audit = make_audit_result(
        make_horizon_result("24h", [make_model_result("a"), make_model_result("b")]),
        make_horizon_result("48h", [make_model_result("a")]),
    )
    verdict = apply_gate(Gate(min_skill=0), audit)
    assert verdict.outcome == "inconclusive"
    assert "Model 'b' at horizon 48h" in verdict.reason
    assert apply_gate(Gate(min_skill=0, horizons=["1d"]), audit).outcome == "pass"
    assert apply_gate(Gate(min_skill=0, horizons=["1d", "3d"]), audit).outcome == "inconclusive"


def test_gate_without_checks_is_inconclusive():
    assert evaluate_gate(Gate(min_skill=0)) == "inconclusive"
    assert (
        evaluate_gate(Gate(baseline="m", max_regression=1), make_model_result("m"))
        == "inconclusive"
    )
    empty = make_audit_result().model_copy(update={"horizons": []})
    assert apply_gate(Gate(min_skill=0), empty).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("difference", "old", "expected"),
    [
        (make_error_rate(-0.1), {}, "pass"),
        (make_error_rate(0.02), {}, "inconclusive"),
        (make_error_rate(0.1), {}, "fail"),
        (make_error_rate(0.1), {"verdict": "beats_limit"}, "inconclusive"),
        (make_error_rate(-0.1), {"doubt": "It skips events."}, "inconclusive"),
    ],
)
def test_regression_rule_compares_with_baseline_model(difference, old, expected):
    new = make_model_result("new", comparisons=[{"other": "old", "difference": difference}])
    gate = Gate(baseline="old", max_regression=0.02)
    assert evaluate_gate(gate, new, make_model_result("old", **old)) == expected
    assert evaluate_gate(gate, new) == "inconclusive"


def test_baseline_model_is_exempt_from_rules():
    new = make_model_result(
        "new", comparisons=[{"other": "old", "difference": make_error_rate(-0.5)}]
    )
    gate = Gate(baseline="old", max_regression=0, min_skill=0.5)
    assert evaluate_gate(gate, new, make_model_result("old", error=make_error_rate(0.9))) == "pass"


@given(st.lists(st.sampled_from(["pass", "inconclusive", "fail"]), min_size=1, max_size=6))
def test_gate_outcome_is_worst_check_outcome(outcomes):
    errors = {
        "pass": make_error_rate(0.1),
        "inconclusive": make_error_rate(0.5),
        "fail": make_error_rate(0.9),
    }
    models = [
        make_model_result(str(n), error=errors[expected]) for n, expected in enumerate(outcomes)
    ]
    verdict = apply_gate(Gate(min_skill=0.5), make_audit_result(make_horizon_result(models=models)))
    assert [check.outcome for check in verdict.checks] == outcomes
    assert verdict.outcome == min(outcomes, key=["fail", "inconclusive", "pass"].index)
