from functools import cache

import numpy as np
import pytest

from fanobound import InputError, audit
from fanobound.gate.baseline_audit import estimate_paired_difference
from fanobound.gate.rules import apply_gate
from fanobound.spec.request import Gate
from tests.audits import (
    make_audit_result,
    make_audit_spec,
    make_forecast_table,
    make_horizon_result,
    make_model_result,
)

GATE = Gate(baseline="earlier", max_regression=0.02)


@cache
def run_audit(*columns, miss_cost=1):
    return audit(make_forecast_table(), make_audit_spec(*columns, miss_cost=miss_cost))


@pytest.mark.parametrize("miss_cost", [1, 5])
def test_paired_difference_across_audits_matches_single_audit(miss_cost):
    current = run_audit("eager", miss_cost=miss_cost)
    previous = run_audit("ideal", miss_cost=miss_cost)
    (a,), (b,) = current.horizons, previous.horizons
    difference = estimate_paired_difference(current, a, a.models[0], b, b.models[0])

    joint_model = run_audit("eager", "ideal", miss_cost=miss_cost).horizons[0].models[0]
    assert dict(difference) == pytest.approx(dict(joint_model.comparisons[0].difference))
    table = make_forecast_table()
    event = table["event"] == 1

    def compute_cost(column):
        alert = table[column] > 1 / (1 + miss_cost)
        return miss_cost * np.sum(event & ~alert) + np.sum(alert & ~event)

    expected = (compute_cost("eager") - compute_cost("ideal")) / (miss_cost * event.sum())
    assert difference.normalized == pytest.approx(expected)


def test_regression_rule_fails_only_worse_model():
    assert apply_gate(GATE, run_audit("eager"), run_audit("ideal")).outcome == "fail"
    assert apply_gate(GATE, run_audit("ideal"), run_audit("eager")).outcome == "pass"
    strict = Gate(baseline="earlier", max_regression=0)
    assert apply_gate(strict, run_audit("ideal"), run_audit("ideal")).outcome == "pass"


def test_baseline_model_is_matched_by_name():
    earlier = run_audit("eager", "ideal")
    assert apply_gate(GATE, run_audit("eager"), earlier).outcome == "pass"
    assert apply_gate(GATE, run_audit("shuffled"), earlier).outcome == "inconclusive"


def test_leaking_or_missing_baseline_is_inconclusive():
    assert apply_gate(GATE, run_audit("ideal"), run_audit("leaking")).outcome == "inconclusive"
    assert apply_gate(GATE, run_audit("ideal"), None).outcome == "inconclusive"


def test_baseline_with_other_outcomes_costs_or_thresholds_is_rejected():
    flipped = make_forecast_table()["event"].copy()
    flipped[100] ^= 1
    other = audit(make_forecast_table() | {"event": flipped}, make_audit_spec("ideal"))
    with pytest.raises(InputError, match="other times or outcomes"):
        apply_gate(GATE, run_audit("ideal"), other)
    with pytest.raises(InputError, match="miss_cost 5"):
        apply_gate(GATE, run_audit("ideal"), run_audit("ideal", miss_cost=5))
    with pytest.raises(InputError, match="other thresholds"):
        apply_gate(GATE, make_audit_result(), make_audit_result(thresholds=[{"value": 201}]))


def test_horizons_are_matched_by_duration():
    def make_result(lead):
        blocks = {"fingerprint": "f", "pairs": [1000] * 10, "events": [100] * 10}
        return make_audit_result(
            make_horizon_result(lead, [make_model_result(block_errors=[40.0] * 10)], blocks=blocks)
        )

    assert apply_gate(GATE, make_result("24h"), make_result("1d")).outcome == "pass"
    assert apply_gate(GATE, make_result("24h"), make_result("2d")).outcome == "inconclusive"
