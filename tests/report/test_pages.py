"""The report in a real browser, which is offline and may request nothing but the page itself."""

from itertools import pairwise

import pytest

from fanobound import render_report
from fanobound.report.summary import build_headline
from fanobound.report.text import escape_control_characters
from fanobound.schema import ErrorRate
from tests.audits import (
    MARKUP_NAME,
    make_audit_result,
    make_error_rate,
    make_horizon_result,
    make_model_result,
    make_station_groups,
)
from tests.report.cases import make_alarms, make_hostile_result


@pytest.fixture
def page(browser):
    """Fails the test on any console message, or any request but for a document."""
    with browser.new_context(viewport={"width": 1100, "height": 800}) as context:
        page, errors = context.new_page(), []
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("request", lambda r: r.resource_type == "document" or errors.append(r.url))
        yield page
        assert errors == []


@pytest.fixture
def open_html(page, tmp_path):
    def load_page(html):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        page.context.set_offline(True)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    return load_page


def test_report_fits_wide_and_narrow_viewports(open_html, any_result):
    html = render_report(any_result)
    assert len(html) < 1_000_000
    page = open_html(html)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.locator("h1").text_content() == escape_control_characters(
        build_headline(any_result)
    )
    for width in (1100, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        labels = (
            page.locator("#limit .chart")
            .first.locator("text[y='100%']:visible")
            .evaluate_all("labels => labels.map(label => label.getBoundingClientRect().toJSON())")
        )
        assert labels or not any_result.horizons[0].events or any_result.loss == "brier"
        assert all(a["right"] < b["left"] for a, b in pairwise(labels))


def test_report_escapes_names(open_html):
    page = open_html(render_report(make_hostile_result(), MARKUP_NAME))
    assert page.locator("script, a").count() == 0
    assert page.title().startswith(escape_control_characters(MARKUP_NAME))
    assert page.locator("#errors td.name").text_content() == escape_control_characters(MARKUP_NAME)


def test_chart_positions_match_axis(open_html):
    split = {"irreducible": 0.04, "model": 0.035}
    poor = make_model_result(error=make_error_rate(0.75), decomposition=split)
    page = open_html(render_report(make_audit_result(make_horizon_result(1, [poor]))))
    heights = page.locator("#limit .grid").evaluate_all(
        "lines => lines.map(line => line.getBoundingClientRect().y)"
    )
    zero, one = heights[0], heights[4]
    assert page.locator("#limit text[x='-8']").nth(4).text_content() == "1"

    def get_bounding_box(selector):
        return page.locator(selector).first.evaluate("e => e.getBoundingClientRect().toJSON()")

    dot, region = get_bounding_box("#limit circle"), get_bounding_box("#limit .unreachable")
    assert (zero - dot["y"] - dot["height"] / 2) / (zero - one) == pytest.approx(0.75, abs=0.01)
    assert region["height"] / (zero - one) == pytest.approx(0.4, abs=0.01)
    parts = [
        get_bounding_box(f".bar .part-{part}")["width"] / get_bounding_box(".bar")["width"]
        for part in split
    ]
    assert parts == pytest.approx([0.4, 0.35], abs=0.01)


def test_unreliable_limit_is_not_drawn(open_html):
    page = open_html(
        render_report(make_audit_result(make_horizon_result(warning="The cells are too sparse.")))
    )
    assert page.locator(".unreachable, .part-irreducible").count() == 0
    assert "too sparse" in page.locator("header .banner").text_content()


def test_missing_error_is_drawn_as_gap(open_html):
    rows = (
        make_horizon_result(1),
        make_horizon_result(2, [make_model_result(error=ErrorRate())]),
        make_horizon_result(3),
    )
    page = open_html(render_report(make_audit_result(*rows)))
    assert page.locator("#limit circle").count() == 2
    assert page.locator("#limit path.model").first.get_attribute("d").count("M") == 2


def test_episodes_are_drawn_at_their_times(open_html):
    row = make_horizon_result(
        1, [make_model_result(alarms=make_alarms([10, 90], [50]))], start=0, end=200
    )
    page = open_html(render_report(make_audit_result(row)))
    assert page.locator("path.caught").get_attribute("d") == "M5.0,.1V.95M45.0,.1V.95"
    assert page.locator("path.missed").get_attribute("d").startswith("M25.0,")
    assert "caught 2 of 3" in page.locator(".strips").text_content()


def test_strip_ends_where_episode_list_is_truncated(open_html):
    truncated = make_alarms([0, 40], [20, 100], caught=1500, episodes=1502)
    page = open_html(
        render_report(
            make_audit_result(make_horizon_result(1, [make_model_result(alarms=truncated)]))
        )
    )
    assert page.locator("path.missed").get_attribute("d").count("M") == 1
    assert page.locator(".strips rect").get_attribute("width") == "40.0"


def test_header_shows_notes_and_worst_group(open_html):
    page = open_html(
        render_report(
            make_audit_result(make_station_groups(broken=7), notes=["Half the rows were dropped."])
        )
    )
    assert "Half the rows were dropped." in page.locator("header").inner_text()
    assert "station 7" in page.locator("header").inner_text()
    assert page.locator("#groups [scope=row]").first.inner_text().strip() == "station 7"


def test_tables_do_not_overflow_viewport(open_html):
    advice = [
        {
            "action": "recalibrate",
            "text": "Do " * 40,
            "gain": make_error_rate(0.2),
            "recommended": True,
        }
    ]
    models = [make_model_result(f"gradient_boosting_version_{n}") for n in range(5)]
    page = open_html(
        render_report(make_audit_result(make_horizon_result(1, models, advice=advice)))
    )
    overflow = "tables => tables.map(table => table.scrollWidth - table.parentNode.clientWidth)"
    for width, tables in ((1280, "table"), (390, "table:not(.scores)")):
        page.set_viewport_size({"width": width, "height": 800})
        assert max(page.locator(tables).evaluate_all(overflow)) <= 0
    assert page.locator("td .recommended").is_visible()


def test_badge_colours_differ_and_dark_theme_applies(open_html):
    unskilled = [
        make_model_result("a", error=make_error_rate(1)),
        make_model_result("b", verdict="no_skill"),
    ]
    page = open_html(
        render_report(make_audit_result(make_horizon_result(1, [make_model_result(), *unskilled])))
    )
    colours = "badges => badges.map(badge => getComputedStyle(badge).color)"
    green, *others = page.locator("#errors .badge").evaluate_all(colours)
    assert len({green, *others}) == 3
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 28)"
