import json

import pytest

from fanobound import assert_passes, audit
from tests.audits import make_audit_spec, make_forecast_table


def test_assert_passes_returns_result_for_good_model():
    assert assert_passes(make_forecast_table(), **make_audit_spec("ideal")).gate.outcome == "pass"


@pytest.mark.parametrize(
    ("audit_spec", "message"),
    [
        (make_audit_spec("shuffled"), "Gate: fail.*skill over climatology"),
        (make_audit_spec("shuffled", observables=None), "Gate: fail.*skill"),
        (make_audit_spec("leaking"), "Gate: inconclusive.*leak"),
        (make_audit_spec(), "Gate: inconclusive.*no model"),
    ],
)
def test_assert_passes_applies_default_gate(audit_spec, message):
    with pytest.raises(AssertionError, match=message):
        assert_passes(make_forecast_table(), audit_spec)


def test_default_gate_fails_model_that_never_alerts():
    table = make_forecast_table() | {"silent": make_forecast_table()["ideal"] / 3}
    with pytest.raises(AssertionError, match="Gate: fail"):
        assert_passes(table, make_audit_spec("silent", observables=None))


def test_audit_has_no_default_gate():
    assert audit(make_forecast_table(), make_audit_spec("ideal")).gate is None


def test_baseline_path_is_relative_to_spec_file(tmp_path):
    (tmp_path / "old.json").write_text(
        audit(make_forecast_table(), make_audit_spec("ideal")).model_dump_json()
    )
    gate = {"baseline": "old.json", "max_regression": 0.02}
    (tmp_path / "spec.json").write_text(json.dumps(make_audit_spec("eager", gate=gate)))
    with pytest.raises(AssertionError, match=r"Gate: fail.*earlier audit"):
        assert_passes(make_forecast_table(), tmp_path / "spec.json")
