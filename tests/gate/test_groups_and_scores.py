"""Gates on groups, scores and references, tested through complete audits."""

import numpy as np
import pytest
from pydantic import ValidationError

from fanobound import audit
from fanobound.gate.rules import apply_gate
from fanobound.report.terminal import render_text
from fanobound.spec.gate import Gate
from tests.verdicts.rivers import FLOOD_SPEC, OBSERVABLES, make_model_fields, make_river_table


@pytest.fixture(scope="module")
def table():
    table = make_river_table(day_count=4000)
    return table.assign(broken=table.ideal.where(table.site != 7, 0), weak=table.ideal**0.1)


@pytest.fixture(scope="module")
def ideal(table):
    return audit(table, FLOOD_SPEC | OBSERVABLES | make_model_fields("ideal"), group_by=["site"])


def test_one_broken_group_fails_the_gate_and_is_named(table):
    spec = FLOOD_SPEC | OBSERVABLES | make_model_fields("broken") | {"gate": {"min_skill": 0.3}}
    assert audit(table, spec).gate.outcome == "pass"
    result = audit(table, spec, group_by=["site"])
    assert [check.group for check in result.gate.checks if check.outcome == "fail"] == [
        {"site": "7"}
    ]
    assert "in site=7" in result.gate.reason
    assert "The worst group is site=7" in render_text(result)


def test_group_is_compared_with_same_group_of_baseline_audit(table, ideal):
    gate = {"baseline": "earlier", "max_regression": 0.15}
    result = audit(
        table,
        FLOOD_SPEC | make_model_fields("broken"),
        group_by=["site"],
        gate=gate,
        baseline=ideal,
    )
    assert [(c.outcome, c.group) for c in result.gate.checks] == [
        ("pass", None),
        ("fail", {"site": "7"}),
    ]


def test_the_weakest_of_many_equal_groups_does_not_fail_by_chance():
    table = make_river_table(site_count=60, day_count=1200)
    spec = (
        FLOOD_SPEC
        | make_model_fields("ideal")
        | {"group_by": ["site"], "estimator": "histogram", "precision": 1}
    )
    result = audit(table, spec, confidence=0.8)
    (row,) = result.horizons
    skill = row.models[0].skill.low
    assert any(not g.models[0].doubt and g.models[0].skill.high < skill for g in row.groups)
    assert apply_gate(Gate(min_skill=skill), result).outcome == "pass"


@pytest.mark.parametrize(
    ("scores", "outcome"),
    [
        ({"brier_skill": {"min": 0.2}, "hit_rate": {"min": 0.5}}, "pass"),
        ({"bias": {"min": 0.5, "max": 0.6}}, "fail"),
        ({"caught_share": {"min": 0.5}, "time_in_alert": {"max": 0.1}}, "pass"),
        ({"false_alarms": {"max": 3}}, "fail"),
        ({"median_warning": {"min": "24h"}, "false_alarm_every": {"min": "1w"}}, "pass"),
        ({"median_warning": {"min": "2d"}}, "fail"),
        ({"median_warning": {"min": 2}}, "inconclusive"),
    ],
)
def test_score_rules_apply_to_scores_and_alarms(ideal, scores, outcome):
    assert apply_gate(Gate(scores=scores), ideal).outcome == outcome


def test_score_rule_is_inconclusive_if_interval_spans_limit(ideal):
    hit_rate = ideal.horizons[0].models[0].scores["hit_rate"].value
    assert apply_gate(Gate(scores={"hit_rate": {"min": hit_rate}}), ideal).outcome == "inconclusive"


@pytest.mark.parametrize("scores", [{"hit_rat": {"min": 1}}, {"csi": {}}, {"csi": {"min": "1h"}}])
def test_invalid_score_rule_is_rejected(scores):
    with pytest.raises(ValidationError):
        Gate(scores=scores)


@pytest.mark.parametrize("reference", ["trivial", "climatology", "persistence", "weak"])
def test_skill_rule_uses_named_reference(table, reference):
    gate = {"min_skill": 0.1, "reference": reference}
    result = audit(table, FLOOD_SPEC | make_model_fields("ideal", "weak"), gate=gate)
    (row,) = result.horizons
    errors = {item.name: item.error.normalized for item in row.models + row.baselines}
    skill = 1 - errors["ideal"] / errors.get(reference, 1)
    assert f"is {skill:.3f}" in result.gate.checks[0].reason
    assert len(result.gate.checks) == 2 - (reference == "weak")


def test_default_gate_checks_skill_and_challenger_gap(table, ideal):
    assert [check.rule for check in apply_gate(Gate(), ideal).checks] == [
        "min_skill",
        "max_behind_challenger",
    ]
    assert apply_gate(Gate(), ideal).outcome == "pass"
    conservative = table.assign(timid=np.where(table.ideal > 0.95, 1.0, 0.0))
    checks = audit(
        conservative, FLOOD_SPEC | OBSERVABLES | make_model_fields("timid"), gate={}
    ).gate.checks
    assert [check.outcome for check in checks] == ["pass", "fail"]


def test_model_name_may_equal_reference_name(table):
    assert (
        audit(
            table.assign(best=table.weak), FLOOD_SPEC | make_model_fields("ideal", "best"), gate={}
        ).gate.outcome
        == "fail"
    )


def test_a_group_with_few_events_can_fail_by_its_false_alarms(table):
    is_low_rate_site = table.site == 3
    table = table.assign(level=table.level - 1.5 * is_low_rate_site)
    result = audit(table, FLOOD_SPEC | make_model_fields("ideal"), group_by=["site"], gate={})
    assert result.horizons[0].groups[3].episodes < 20
    assert [check.group for check in result.gate.checks if check.outcome == "fail"] == [
        {"site": "3"}
    ]


@pytest.mark.parametrize("gate", [{"min_skill": 0.05}, {}])
def test_model_that_never_alerts_in_one_group_fails_default_limits(gate):
    table = make_river_table(site_count=4, day_count=1500)
    table["dead"] = table.ideal.where(table.site != 2, 0)
    dead, ideal = (
        audit(table, FLOOD_SPEC | make_model_fields(name), group_by=["site"], gate=gate).gate
        for name in ("dead", "ideal")
    )
    assert [check.group for check in dead.checks if check.outcome == "fail"] == [{"site": "2"}]
    assert ideal.outcome == "pass"
