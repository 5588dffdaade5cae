"""The outputs of a target audit, and the sentences on information, degradation and next steps."""

import html
import re

import pytest

from fanobound import flat_metrics, render_report
from fanobound.report.charts import plot_horizon_errors
from fanobound.report.junit import render_junit
from fanobound.report.markdown import render_markdown
from fanobound.report.summary import (
    build_headline,
    build_summary_table,
    describe_information,
    list_action_lines,
)
from fanobound.report.terminal import render_text
from fanobound.report.text import format_quantity
from fanobound.report.trace_chart import plot_trace
from fanobound.spec.result import Trace
from tests.audits import make_audit_result, make_error_rate, make_horizon_result, make_model_result
from tests.report.cases import make_quantile_result, make_target_limit_result, make_target_result

EVENT_TERMS = re.compile(r"\b(event|episode|alert|alarm|miss\b|trivial|hellman)", re.IGNORECASE)


def render_visible_text(result):
    return html.unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", render_report(result)))


def make_single_model_result(**fields):
    return make_audit_result(make_horizon_result(1, [make_model_result(**fields)]))


@pytest.mark.parametrize(
    ("make_result", "loss"),
    [
        (make_target_result, "MAE"),
        (make_quantile_result, "pinball loss"),
        (make_target_limit_result, "scaled MSE"),
    ],
)
def test_target_outputs_name_the_loss_and_no_event_terms(make_result, loss):
    result = make_result()
    for text in (render_text(result), render_markdown(result), render_visible_text(result)):
        assert loss in text
        assert not EVENT_TERMS.findall(text)
    names = [*flat_metrics(result), *result.to_table()["figure"].to_pylist()]
    assert not EVENT_TERMS.findall(" ".join(names))
    assert set(result.to_table()["loss"].to_pylist()) == {result.loss}


def test_target_junit_has_no_event_terms():
    assert not EVENT_TERMS.findall(render_junit(make_target_result().gate))


def test_summary_table_gives_target_errors_in_its_units():
    result = make_target_result()
    header, row, *_ = build_summary_table(result)
    cells, model = dict(zip(header, row, strict=True)), result.horizons[0].models[0]
    assert float(cells["MAE"]) == pytest.approx(model.scores["mae"].value, abs=0.5)
    assert float(cells["Naive"]) == pytest.approx(result.horizons[0].trivial_error, abs=0.5)
    assert cells["Headroom"].startswith(f"{model.headroom.value:.0%} (")


def test_outputs_give_blend_weights_and_degradation():
    result = make_target_result()
    weight = result.horizons[0].blend.weights["first"]
    for text in (render_text(result), render_markdown(result), render_visible_text(result)):
        assert f"{weight:.2f} × “first”" in text
        assert "“decayed” is surely worse than before." in text


def test_error_chart_positions_are_in_target_units():
    result = make_quantile_result()
    plot = plot_horizon_errors(result, result.horizons, bounds=False)
    heights = [plot.top * (1 - marker.y / 100) for marker in plot.markers]
    assert heights == pytest.approx([h.models[0].error.value for h in result.horizons], rel=0.01)


def test_trace_positions_follow_times_and_values():
    trace = Trace(times=[0, 1, 4], outcomes=[-10, 0, 10], challenger=[0, 0, 0], models={})
    path = plot_trace(trace, "y", {}).shapes[-1].path
    assert "0.0,96.3 25.0,50.0 100.0,3.7" in path


def test_quantile_report_shows_calibration_and_coverage():
    text = render_visible_text(make_quantile_result())
    assert "Quantile level" in text
    assert "Coverage of the 80% interval" in text


@pytest.mark.parametrize(
    ("value", "expected"), [(1.7, "1.70"), (99.96, "100"), (12345.6, "12,346"), (-0.0, "0.00")]
)
def test_format_quantity_keeps_three_significant_digits(value, expected):
    assert format_quantity(value) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "sees flow at issue time only."),
        ({"history": ["1d", "2d"]}, "sees flow, now and 1d and 2d earlier."),
        ({"whole_past": True}, "sees the whole past of flow; the calendar and the series."),
        ({"observables": None, "known_ahead": ["tide"]}, "sees tide up to the valid time."),
        ({"observables": None}, "sees only the audited forecasts."),
        ({"delay": "6h"}, "a delay of 6h for each value."),
        ({"delay": {"flow": "1d"}}, "a delay of 1d for flow."),
    ],
)
def test_every_output_states_the_information_of_the_limit(fields, expected):
    result = make_audit_result(**fields)
    assert describe_information(result).endswith(expected)
    for text in (render_text(result), render_markdown(result), render_visible_text(result)):
        assert expected in text


@pytest.mark.parametrize(("low", "is_reported"), [(0.01, True), (0, False), (-0.1, False)])
def test_headline_reports_degradation_only_if_its_interval_is_positive(low, is_reported):
    result = make_single_model_result(degradation=make_error_rate(0.2, low, 0.4))
    assert ("surely worse than before" in build_headline(result)) == is_reported


def test_next_step_is_shown_for_inconclusive_model_without_repetition():
    step = {"action": "add_data", "text": "Audit more."}
    for explanation in ("Too few.", "Too few. Audit more."):
        fields = {"verdict": "inconclusive", "explanation": explanation, "next_step": step}
        (line,) = list_action_lines(make_single_model_result(**fields))
        assert line.count("Audit more.") == 1


def test_report_qualifies_minimum_that_a_model_scored_below():
    result = make_single_model_result(error=make_error_rate(0.3), excess=make_error_rate(-0.1))
    assert "“m” scored below it" in render_visible_text(result)
    assert not re.search("(out of|within) reach", render_report(result), re.IGNORECASE)
    assert "scored below" not in render_visible_text(make_audit_result())


def test_report_shows_backtest():
    backtest = {
        "start": "2020-01-01",
        "pairs": 1200,
        "gain": make_error_rate(0.02),
        "agrees": False,
    }
    text = render_visible_text(make_single_model_result(backtest=backtest))
    assert "1,200 pairs from 2020-01-01; does not agree" in text


def test_brier_report_does_not_mention_cost_of_alerts():
    text = render_visible_text(make_audit_result(loss="brier"))
    assert "base rate's Brier score" in text
    assert "A miss costs" not in text
