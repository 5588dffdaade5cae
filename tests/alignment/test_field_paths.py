"""Errors and diagnostics name the request field to change."""

import pytest
from pydantic import ValidationError

from fanobound import InputError
from fanobound.alignment.audit_data import AuditData
from fanobound.spec.request import AuditSpec
from fanobound.tables.load import load

TABLE = {"t": [1, 2, 3, 4], "y": [0, 2, 0, 2], "p": [0.1, 0.9, 0.2, 0.8], "site": [*"aabb"]}
EVENT = {"name": "high", "column": "y", "threshold": 1}
MODEL = {"name": "m", "kind": "probability", "column": "p", "horizon": 0}
OTHER = MODEL | {"name": "other"}
SPEC = {"time": "t", "event": EVENT, "models": [MODEL]}


def load_data(**fields):
    return AuditData(AuditSpec.from_fields(SPEC | fields), load(TABLE), {})


@pytest.mark.parametrize(
    ("fields", "code", "path"),
    [
        ({"observables": ["x"]}, "unknown_column", "observables"),
        ({"event": EVENT | {"threshold": "x"}}, "unknown_column", "event.threshold"),
        ({"event": [EVENT, {"name": "b", "column": "y"}]}, "invalid_label", "event[1].column"),
        ({"models": [MODEL, OTHER | {"column": "x"}]}, "unknown_column", "models[1].column"),
        ({"models": [MODEL, OTHER | {"column": "t"}]}, "out_of_range", "models[1].column"),
        ({"models": [MODEL, MODEL]}, "duplicate_value", "models[1].horizon"),
        ({"models": [MODEL | {"where": {"site": "c"}}]}, "no_matching_rows", "models[0].where"),
        ({"guidance": [OTHER | {"dataset": "runs"}]}, "unknown_dataset", "guidance[0].dataset"),
        ({"group_by": ["time.hour"]}, "time_type_mismatch", "group_by"),
    ],
)
def test_data_error_has_code_and_path(fields, code, path):
    with pytest.raises(InputError) as raised:
        data = load_data(**fields)
        data.build_pairs(data.targets[0], 0)
    assert (raised.value.code, raised.value.field) == (code, path)


def test_spec_error_has_code_and_path():
    with pytest.raises(ValidationError) as raised:
        AuditSpec.from_fields(SPEC | {"guidance": [OTHER | {"horizon": 1}]})
    error = raised.value.errors()[0]["ctx"]["error"]
    assert (error.code, error.field) == ("missing_field", "guidance[0].at")


def test_no_pairs_error_names_period():
    error = load_data(period={"from": 10}).build_no_pairs_error()
    assert (error.code, error.field) == ("no_pairs", "period")


def test_diagnostic_has_code_and_path():
    (diagnostic,) = load_data(where={"site": ["a", "c"]}).diagnostics
    assert (diagnostic.code, diagnostic.field) == ("unmatched_value", "where")
