"""Round trips between a request and its form, and the mapping of errors to controls."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from fanobound.resources import FieldError
from fanobound.spec.request import AuditSpec
from fanobound.systems.river import AUDIT_SPEC
from fanobound_api.pages import fields
from fanobound_api.pages.field_errors import map_errors_to_controls
from fanobound_api.pages.form import AuditForm
from fanobound_api.problems import convert_validation_errors
from tests.audits import make_target_spec

STRINGS = st.text(min_size=1) | st.sampled_from(["no", "012", "1e3", "1d", "a, b", "*", " x ", "~"])
SCALARS = STRINGS | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(STRINGS, SCALARS, max_size=3)


def generate_entries(controls):
    names = [*(control.name.partition(".")[0] for control in controls), "where", "seed"]
    return st.dictionaries(st.sampled_from(names), VALUES, max_size=6)


def post_form(form, **overrides):
    posted = {
        group.prefix + name: texts
        for group in form.iter_groups()
        for name, texts in group.texts.items()
    }
    return AuditForm.from_posted(posted | overrides)


@given(
    generate_entries(fields.AUDIT),
    generate_entries(fields.EVENT),
    st.lists(generate_entries(fields.MODEL), min_size=1),
)
def test_form_round_trips_any_request(audit, event, models):
    spec = audit | {"event": event, "models": models}
    assert post_form(AuditForm.from_spec(spec)).to_spec() == (spec, [])


def test_form_round_trips_nested_fields_and_long_lists():
    gate = {"min_skill": 0.2, "baseline": "old"}
    spec = AUDIT_SPEC | {"gate": gate, "models": AUDIT_SPEC["models"] * 1000}
    form = AuditForm.from_spec(spec)
    assert form.audit.get_text("gate.min_skill") == "0.2"
    assert post_form(form).to_spec() == (spec, [])


def test_form_round_trips_target_audit_in_controls():
    spec = make_target_spec("ideal", loss="squared", known_ahead=["holiday"], delay={"x": 2})
    spec |= {"target": {"column": "load", "scaled": True}, "period": {"last": 300}}
    form = AuditForm.from_spec(spec := spec | {"gate": {"max_degradation": 0.1}})
    assert form.audit.get_text("extra") == ""
    assert post_form(form).to_spec() == (spec, [])


def test_form_drops_null_event():
    spec = make_target_spec("ideal")
    assert post_form(AuditForm.from_spec(spec | {"event": None})).to_spec() == (spec, [])


def test_blank_history_is_left_out_and_empty_list_is_kept():
    form = AuditForm.from_spec(make_target_spec(history=[1]))
    assert "history" not in post_form(form, history=[" "]).to_spec()[0]
    assert post_form(form, history=["[]"]).to_spec()[0]["history"] == []


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("time: day", "both in the form and"),
        ("seed: 1\nseed: 2", "twice"),
        ("a: &a [1, 1]\nb: [*a, *a]", "in quotes"),
        ("[" * 5000, "cannot be read"),
        ("x" * 200_000, "exceeds 100,000"),
        ("just words", "on a line of its own"),
    ],
    ids=range(6),
)
def test_form_rejects_invalid_extra_fields(extra, message):
    _, (error,) = post_form(AuditForm.from_spec(AUDIT_SPEC), extra=[extra]).to_spec()
    assert message in error.message


@pytest.mark.parametrize(
    ("path", "control", "prefix"),
    [
        ("event.threshold", "event[0].threshold", ""),
        ("history[1]", "history", ""),
        ("models[1].at", "models[1].at", ""),
        ("series", "series", ""),
        ("target.column", "target.column", ""),
        ("delay.rain", "delay", ""),
        ("observables[1]", "observables", ""),
        ("guidance[0].column", "guidance[0].column", ""),
        ("gate.min_skill", "gate.min_skill", ""),
        ("models[0].where.source", "models[0].extra", "models[0].where.source: "),
        ("models[0].extra", "models[0].extra", ""),
        ("models[0]", "", "models[0]: "),
        ("", "", ""),
    ],
)
def test_error_maps_to_its_control_by_path_alone(path, control, prefix):
    form = AuditForm.from_spec(AUDIT_SPEC | {"guidance": [{"kind": "probability"}]})
    message = "Model 'tuned' needs horizon."
    errors = [FieldError(field=path, message=message)]
    assert map_errors_to_controls(form, errors) == {control: prefix + message}


@pytest.mark.parametrize(
    ("overrides", "paths"),
    [
        ({"event": {"column": "flow", "quantile": 98}}, {"event.quantile"}),
        ({"event": [{"column": "flow", "quantile": 98}]}, {"event[0].quantile"}),
        ({"event": {"column": "flow", "threshold": [1]}}, {"event.threshold"}),
        ({"event": 3}, {"event"}),
    ],
)
def test_union_field_reports_only_the_matching_variant(overrides, paths):
    with pytest.raises(ValidationError) as raised:
        AuditSpec.from_fields(AUDIT_SPEC | overrides)
    assert {error.field for error in convert_validation_errors(raised.value.errors())} == paths
