"""Input formats and validation of events, labels, missing-value codes and probabilities."""

import json

import numpy as np
import pytest
from pydantic import ValidationError

from fanobound import InputError, audit
from fanobound.spec.event import Event
from fanobound.spec.model import ForecastSpec


def run_audit(table, event, **fields):
    fields = {"observables": ["y"], "horizons": [0]} | fields
    return audit(table, event={"column": "y"} | event, **fields)


def count_pairs_and_events(table, event, **fields):
    (row,) = run_audit(table, event, **fields).horizons
    return row.pairs, row.events


@pytest.mark.parametrize("code", [-999, 999, -9999.0, np.float32(-999.9), -99, -99.9, 65535])
def test_outlying_code_is_rejected_until_declared(code):
    table, event = {"y": np.array([0, 3, 20, code], type(code))}, {"threshold": 10}
    with pytest.raises(InputError, match=f"'y' has {code:g} in row 4"):
        run_audit(table, event)
    assert count_pairs_and_events(table, event, missing=[round(float(code), 1)]) == (3, 1)
    assert count_pairs_and_events(table, event, missing=[]) == (4, 1 + (code > 0))


def test_undeclared_code_is_rejected_when_another_is_declared():
    with pytest.raises(InputError, match="has 999"):
        run_audit({"y": [0, 3, -999, 999]}, {"threshold": 1}, missing=[-999])


def test_adjacent_codes_are_still_detected():
    with pytest.raises(InputError, match="has -999"):
        run_audit({"y": [0, 3, -999, -888]}, {"threshold": 1})


def test_999_within_data_range_is_not_a_code():
    assert count_pairs_and_events(
        {"y": [999, 1004, 1013]}, {"threshold": 1000, "operator": "<"}
    ) == (3, 1)


def test_text_among_numbers_is_rejected_until_declared():
    table = {"x": [*map(str, range(30)), "M"], "y": [0, 1] * 15 + [0]}
    with pytest.raises(InputError, match="'M'"):
        run_audit(table, {}, observables=["x"])
    assert count_pairs_and_events(table, {}, observables=["x"], missing=["M"]) == (31, 15)


@pytest.mark.parametrize(
    "labels",
    [
        ["Yes", "no", " NO", None],
        ["TRUE", "false", "False", ""],
        [1.0, 0.0, 0.0, np.nan],
        [True, False, False, None],
    ],
)
def test_label_formats_are_equivalent(labels):
    assert count_pairs_and_events({"y": labels}, {}) == (3, 1)


@pytest.mark.parametrize(("labels", "third"), [(["yes", "no", "maybe"], "maybe"), ([0, 1, 2], "2")])
def test_third_label_is_rejected_with_its_value(labels, third):
    with pytest.raises(InputError, match=f"row 3 has '?{third}"):
        run_audit({"y": labels}, {})


@pytest.mark.parametrize(("value", "hint"), [(35, "percent"), (-0.01, "missing")])
def test_out_of_range_probability_is_rejected(value, hint):
    models = [{"name": "m", "column": "p", "kind": "probability"}]
    with pytest.raises(InputError, match=f"'p' has {value} in row 2.*{hint}"):
        run_audit({"y": [0, 1], "p": [0.1, value]}, {}, models=models)


def test_small_percentages_are_rejected_as_probabilities(tmp_path):
    (tmp_path / "f.csv").write_text("y,p\n0,0.2%\n1,0.9%\n")
    with pytest.raises(InputError, match="per cent"):
        run_audit(
            tmp_path / "f.csv", {}, models=[{"name": "m", "column": "p", "kind": "probability"}]
        )


def test_percentages_and_complements_give_same_scores():
    table = {"y": [0, 1, 1], "p": [0.1, 0.3, 0.8], "percent": [10, 30, 80], "q": [0.9, 0.7, 0.2]}
    models = [
        {"name": "p", "column": "p", "kind": "probability", "alert_above": 0.3},
        {"name": "percent", "column": "percent", "kind": "percent", "alert_above": 0.3},
        {"name": "q", "column": "q", "kind": "probability", "alert_above": 0.3, "complement": True},
    ]
    for model in run_audit(table, {}, models=models).horizons[0].models:
        assert model.scores["brier"].value == pytest.approx((0.01 + 0.49 + 0.04) / 3)
        assert model.contingency.hits == 1


def test_missing_members_are_excluded_from_ensemble():
    table = {"y": [5.0, 5.0], "m1": [1, np.nan], "m2": [3, np.nan], "m3": [np.nan, np.nan]}
    models = [{"name": "e", "members": ["m*"], "kind": "ensemble"}]
    (row,) = run_audit(table, {"threshold": 2}, models=models).horizons
    assert row.dropped == {"no_forecast": 1}
    assert row.models[0].scores["brier"].value == 0.25


def test_integer_and_float_columns_give_same_result():
    x, noise = np.random.default_rng(0).integers(0, 30, (2, 3000))
    integers = {"t": np.arange(3000), "x": x, "y": x + noise}
    models = [{"name": "m", "column": "x", "kind": "value", "horizon": 0}]
    results = [
        run_audit(table, {"quantile": 0.9}, time="t", observables=["x"], models=models)
        for table in (integers, {name: column.astype(float) for name, column in integers.items()})
    ]
    assert results[0] == results[1]


def test_float32_value_equal_to_threshold_does_not_exceed_it():
    table = {"y": np.array([0.1, 0.2, 0.3], np.float32)}
    assert count_pairs_and_events(table, {"threshold": 0.2, "operator": ">"}) == (3, 1)


def test_quantile_that_makes_every_row_an_event_is_rejected():
    table = {"y": [0] * 97 + [1, 2, 3]}
    with pytest.raises(InputError, match="every row would be an event"):
        run_audit(table, {"quantile": 0.9})
    assert count_pairs_and_events(table, {"quantile": 0.9, "operator": ">"}) == (100, 3)


def test_sigma_threshold_supports_lower_tail_and_per_series():
    table = {"y": [0, 10, 100, 300], "s": ["a", "a", "b", "b"]}
    result = run_audit(table, {"sigma": 0.5, "operator": "<="}, series="s")
    assert [(t.series, t.value) for t in result.thresholds] == [("a", 2.5), ("b", 150)]
    assert result.horizons[0].events == 2
    pooled = run_audit(table, {"sigma": 0, "per_series": False}, series="s")
    assert [(t.series, t.value) for t in pooled.thresholds] == [(None, 102.5)]


@pytest.mark.parametrize("labels", [[0] * 500, [1] * 500, [1]])
def test_constant_outcome_is_inconclusive_with_null_estimates(labels):
    result = run_audit({"y": labels}, {}, models=[{"name": "m", "column": "y", "kind": "alert"}])
    (row,) = result.horizons
    assert row.models[0].verdict == "inconclusive"
    assert row.observed.minimum_error.value is row.models[0].error.normalized is None
    json.dumps(result.model_dump(), allow_nan=False)


def test_infinity_and_unknown_column_errors_name_the_column():
    with pytest.raises(InputError, match="'y' is infinite in row 2"):
        run_audit({"y": [1, np.inf]}, {"threshold": 1})
    with pytest.raises(InputError, match="Did you mean 'Flow'"):
        run_audit({"y": [0, 1], "Flow": [1, 2]}, {}, observables=["flow"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"horizon": [1]}, "Extra inputs"),
        ({"miss_cost": float("nan")}, "finite"),
        ({"horizons": ["6m"]}, "not a duration"),
        ({"horizons": [-1]}, "negative"),
        ({"horizons": ["1d", "24h"]}, "twice"),
        ({"horizons": list(range(501))}, "at most 500"),
        ({"estimator": "histogram"}, "precision"),
        ({"models": [{"name": "m", "column": "y", "kind": "alert", "horizon": 1}]}, "needs at"),
        ({"models": [{"name": "m", "column": "y", "kind": "value"}]}, "needs a threshold"),
    ],
)
def test_invalid_request_is_rejected(fields, message):
    with pytest.raises(ValidationError, match=message):
        run_audit({"y": [0, 1]}, {}, **fields)


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({"column": "y", "sigma": 0, "quantile": 0.9}, "conflicting_fields", "sigma"),
        ({"column": "y", "operator": "<"}, "missing_field", "threshold"),
        ({"dataset": "d"}, "missing_field", "start"),
        ({"dataset": "d", "start": "t", "column": "y"}, "conflicting_fields", "column"),
        ({"dataset": "d", "start": "t", "threshold": 0}, "conflicting_fields", "threshold"),
        ({"column": "y", "end": "t"}, "inapplicable_field", "end"),
        ({}, "missing_field", "column"),
    ],
)
def test_event_errors_have_code_and_field(fields, code, field):
    with pytest.raises(ValidationError) as raised:
        Event(**fields)
    error = raised.value.errors()[0]["ctx"]["error"]
    assert (error.code, error.field) == (code, field)


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({"column": None}, "missing_field", "column"),
        ({"members": ["m*"]}, "inapplicable_field", "members"),
        ({"kind": "ensemble"}, "missing_field", "members"),
        ({"horizon": 0, "issue_time": "t"}, "conflicting_fields", "horizon"),
        ({"horizon_unit": "h"}, "missing_field", "horizon_column"),
        ({"issue_time": "t", "at": "issue"}, "conflicting_fields", "at"),
        ({"kind": "score", "complement": True}, "inapplicable_field", "complement"),
        ({"kind": "alert", "alert_above": 0}, "inapplicable_field", "alert_above"),
        ({"alert_above": 30}, "out_of_range", "alert_above"),
    ],
)
def test_model_errors_have_code_and_field(fields, code, field):
    with pytest.raises(ValidationError) as raised:
        ForecastSpec(**{"name": "m", "column": "p", "kind": "probability"} | fields)
    error = raised.value.errors()[0]["ctx"]["error"]
    assert (error.code, error.field) == (code, field)
