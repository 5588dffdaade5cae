import html
import math
import re
from xml.etree import ElementTree

import pytest
from jinja2 import UndefinedError
from markdown_it import MarkdownIt

from fanobound import audit, flat_metrics, render_report
from fanobound.report.html import get_template_environment
from fanobound.report.junit import render_junit
from fanobound.report.markdown import render_markdown
from fanobound.report.summary import build_headline, list_action_lines
from fanobound.report.terminal import render_text
from fanobound.report.text import escape_control_characters
from tests.audits import (
    MARKUP_NAME,
    make_audit_result,
    make_audit_spec,
    make_error_rate,
    make_forecast_table,
    make_horizon_result,
    make_model_result,
)
from tests.report.cases import attach_gate_result, make_hostile_result

ESCAPED_NAME = escape_control_characters(MARKUP_NAME)


def test_every_format_renders_every_result(any_result):
    for text in (render_text(any_result), render_markdown(any_result)):
        assert "Horizon" in text
        assert not re.search(r"\b(None|nan)\b(?! of)", text)
    assert len(render_markdown(any_result)) < 65_536, "the size limit of a GitHub comment"
    assert "<h1>" in render_report(any_result)
    assert all(map(math.isfinite, flat_metrics(any_result).values()))
    assert set(any_result.to_table()["source"].to_pylist()) >= {"data", "observed"}


@pytest.mark.parametrize(
    ("audited", "sentence"),
    [
        (make_audit_result(), "“m” is near the limit."),
        (
            make_audit_result(
                make_horizon_result("1d", [make_model_result(verdict="improvable")]),
                make_horizon_result("6h"),
            ),
            "“m” can be improved at horizon 1d, and is near the limit at horizon 6h.",
        ),
        (
            make_audit_result(*map(make_horizon_result, range(9))),
            "“m” is near the limit at all 9 horizons.",
        ),
        (
            make_audit_result(
                make_horizon_result(
                    1,
                    [
                        make_model_result("a"),
                        make_model_result("b"),
                        make_model_result("c", verdict="beats_limit"),
                    ],
                )
            ),
            "Of 3 models, 1 knows more than its declared inputs and 2 are near the limit.",
        ),
        (
            make_audit_result(
                make_horizon_result(1, []), make_horizon_result(2, [], warning="Sparse.")
            ),
            "As a share of the trivial error, the lowest error within reach is about 0.40 at "
            "horizon 1.",
        ),
        (
            make_audit_result(make_horizon_result(1, [], warning="Sparse.")),
            "These data cannot tell how well the event could be forecast.",
        ),
    ],
)
def test_headline_summarizes_verdicts(audited, sentence):
    assert build_headline(audited) == sentence


def test_points_list_only_recommended_advice_by_gain():
    def make_advice(column, gain, recommended=True):
        return {
            "action": "add_observable",
            "column": column,
            "text": f"Add {column}.",
            "gain": make_error_rate(gain),
            "recommended": recommended,
        }

    audited = make_audit_result(
        make_horizon_result(
            1, [], advice=[make_advice("a", 0.1), make_advice("noise", 0.5, False)]
        ),
        make_horizon_result(2, [], advice=[make_advice("b", 0.3), make_advice("a", 0.2)]),
    )
    assert list_action_lines(audited) == [
        "Advice at horizon 2: Add b.",
        "Advice at horizon 2: Add a.",
    ]


def test_markdown_escapes_names():
    page = (
        MarkdownIt("commonmark")
        .enable("table")
        .render(render_markdown(make_hostile_result(), MARKUP_NAME))
    )
    tags = set(re.findall(r"<(\w+)", page))
    assert tags == {"h3", "p", "strong", "table", "thead", "tbody", "tr", "th", "td", "ul", "li"}
    cells = [html.unescape(cell) for cell in re.findall("<td>(.*)</td>", page)]
    assert cells[4].replace("\u2060", "") == ESCAPED_NAME
    assert "@all" not in page


def test_terminal_text_has_no_markup_or_escape_codes():
    text = render_text(make_hostile_result())
    assert f"Event: {ESCAPED_NAME}." in text
    assert "\x1b" not in text


def test_junit_counts_inconclusive_check_as_error():
    errors = {
        MARKUP_NAME: make_error_rate(0.9),
        "unsure": make_error_rate(0.5),
        "good": make_error_rate(0.1),
    }
    audited = attach_gate_result(
        make_audit_result(
            make_horizon_result(1, [make_model_result(name, error=e) for name, e in errors.items()])
        )
    )
    (suite,) = ElementTree.fromstring(render_junit(audited.gate))
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [(case.get("classname"), case[0].tag) for case in suite] == [
        (ESCAPED_NAME, "failure"),
        ("unsure", "error"),
        ("good", "system-out"),
    ]


def test_tidy_table_and_metrics_match_result():
    table = make_forecast_table() | {"side": (make_forecast_table()["x"] > 1.5).astype(int)}
    audited = audit(table, make_audit_spec("ideal", group_by="side", gate={"max_excess": 0.1}))
    (row,) = audited.horizons
    frame = audited.to_table().to_pandas()
    assert not frame.duplicated(["horizon", "group", "source", "model", "figure"]).any()
    assert frame[frame.figure == "events"].value.tolist() == [
        part.events for part in (row, *row.groups)
    ]
    errors = frame[(frame.model == "ideal") & (frame.figure == "error") & frame.group.isna()]
    assert errors.normalized_high.tolist() == [row.models[0].error.normalized_high]

    metrics = flat_metrics(audited)
    brier = ((table["ideal"] - table["event"]) ** 2).mean()
    assert metrics["0/model/ideal/brier"] == pytest.approx(brier)
    assert metrics["0/observed/minimum_error.normalized"] == row.observed.minimum_error.normalized
    assert metrics["0/data/events"] == table["event"].sum()
    assert metrics["gate/passed"] == 1


def test_notebook_bundle_embeds_report_in_iframe():
    bundle = make_hostile_result()._repr_mimebundle_(include=None, exclude=None)
    (source,) = re.findall('srcdoc="([^"]*)"', bundle["text/html"])
    assert html.unescape(source) == render_report(make_hostile_result())
    assert bundle["text/plain"] == render_text(make_hostile_result())


def test_template_raises_on_undefined_attribute():
    with pytest.raises(UndefinedError, match="misspelled"):
        get_template_environment().from_string("{{ summary.misspelled }}").render()
