"""Creating an audit from a file, in a real browser."""

import csv
import io
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fanobound import read_spec
from fanobound.report.text import escape_control_characters
from fanobound.systems.river import AUDIT_SPEC, generate_columns, generate_csv
from support.browsers import click_button
from support.calls import (
    AUDITS,
    DATASETS,
    SPEC,
    expect_success,
    make_multi_horizon_spec,
    make_series_table,
    run_job,
    upload_table,
)
from tests.audits import MARKUP_NAME
from tests.pages.actions import assert_no_overflow, choose_file, locate_control, wait_for_report

DAYS = 3000


def fetch_request(page, http):
    return expect_success(http.get(page.url.removesuffix("/report")))["request"]


@pytest.mark.parametrize("width", [1280, 390])
def test_uploaded_file_reaches_a_verdict(open_page, server, http, width, tmp_path):
    page = open_page(server.url, width)
    page.goto("/")
    page.get_by_role("link", name="New audit").first.click()
    assert_no_overflow(page)
    choose_file(page, "floods.csv", generate_csv(DAYS))
    expect(page.locator("#file td").first).to_have_text("1985-01-01")
    expect(page.locator("#file .facts")).to_contain_text("comma")

    assert_no_overflow(page)
    click_button(page, "flow")
    locate_control(page, "event[0].threshold").fill("150")
    floods = sum(flow >= 150 for flow in generate_columns(DAYS)["flow"])
    expect(page.locator(".caption")).to_contain_text(f"{floods} of 3,000 rows are events")
    assert page.locator(".preview path.threshold").count()
    page.get_by_role("group", name="Model 2").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("group", name="Model 2")).to_have_count(0)
    locate_control(page, "models[0].horizon").fill("1d")
    locate_control(page, "models[0].at").select_option(label="when it was issued")
    expect(page.locator("#spec")).to_contain_text("at: issue")
    (tmp_path / "audit.yaml").write_text(page.locator("#spec").text_content())
    assert_no_overflow(page)

    click_button(page, "Run the audit")
    wait_for_report(page)
    expect(page.locator("h1")).to_contain_text("“simple” can be improved")
    assert_no_overflow(page)
    request = fetch_request(page, http)
    del request["dataset"]
    assert read_spec(tmp_path / "audit.yaml").model_dump(exclude_unset=True) == request


def test_example_reaches_a_verdict_without_javascript(open_page, server):
    page = open_page(server.url, java_script_enabled=False)
    page.goto("/new")
    click_button(page, "Take the example")
    click_button(page, "Run the audit")
    wait_for_report(page)
    expect(page.locator("h1")).to_contain_text("“tuned” is near the limit")

    page.goto("/new")
    choose_file(page, "plain.csv", generate_csv(50))
    click_button(page, "Upload")
    expect(page.locator("#file")).to_contain_text("1985-01-05")


def test_example_matches_river_csv():
    assert (Path(__file__).parents[2] / "examples" / "river.csv").read_text() == generate_csv()


def test_ambiguous_dropped_file_is_read_after_setting_date_order(page):
    page.goto("/new")
    dropped = page.evaluate_handle(
        """text => {
            const files = new DataTransfer();
            files.items.add(new File([text], "ambiguous.csv"));
            return files;
        }""",
        "day,flow\n01/02/2024,1\n03/05/2024,2\n07/06/2024,3\n",
    )
    page.dispatch_event(".dropzone", "drop", {"dataTransfer": dropped})
    expect(page.locator("#error")).to_contain_text("date_order")
    expect(page.locator("#date_order")).to_have_attribute("aria-invalid", "true")
    page.select_option("#date_order", label="day first")
    click_button(page, "Read the file")
    expect(page.locator("#file td").first).to_have_text("2024-02-01")


@pytest.mark.parametrize(
    ("name", "entered", "message"),
    [
        ("miss_cost", "-1", "greater than"),
        ("models[1].horizon", "soon", "not a duration"),
        ("models[1].horizon", "", "needs a horizon"),
        ("group_by", "station", "no column 'station'"),
        ("event[0].quantile", "98", "less than 1"),
        ("history", "[1d", "cannot be read"),
    ],
)
def test_error_is_shown_at_its_control_and_input_is_kept(page, name, entered, message):
    page.goto("/new")
    click_button(page, "Take the example")
    locate_control(page, "models[0].name").fill(" typed <b> ")
    locate_control(page, name).fill(entered)
    form_data = "[...new FormData(document.forms.audit)]"
    before = page.evaluate(form_data)
    locate_control(page, name).press("Enter")
    expect(locate_control(page, name)).to_have_attribute("aria-invalid", "true")
    expect(locate_control(page, name)).to_be_focused()
    expect(page.locator(".field", has=locate_control(page, name))).to_contain_text(message)
    assert page.evaluate(form_data) == before


def test_rerun_preserves_request_and_applies_changes(page, http):
    extra_fields = {"seed": 7, "precision": {"level": 0.2}, "tags": {"run": "01", "a:b": "yes"}}
    models = [SPEC["models"][0] | {"where": {"t": list(range(0, 3000, 2))}}]
    first = run_job(
        http,
        AUDITS,
        SPEC
        | extra_fields
        | {"models": models, "dataset": upload_table(http, make_series_table())},
    )
    page.goto(f"{AUDITS}/{first['id']}/report")
    page.get_by_role("link", name="Run again with changes").click()
    locate_control(page, "miss_cost").fill("4")
    click_button(page, "Run the audit")
    wait_for_report(page)
    assert fetch_request(page, http) == first["request"] | {"miss_cost": 4}

    http.delete(f"{DATASETS}/{first['request']['dataset']}")
    page.goto(f"/new?audit={first['id']}")
    choose_file(page, "newer.csv", "t,level\n1,2\n2,3\n")
    expect(locate_control(page, "event[0].threshold")).to_have_value("1.5")


def test_form_accepts_forecasts_from_another_file(page):
    columns = generate_columns(DAYS)
    rows = zip(columns["date"], columns["simple"], strict=True)
    forecasts = "".join(
        ["issued,chance\n", *(f"{day},{probability}\n" for day, probability in rows)]
    )
    page.goto("/new")
    click_button(page, "Take the example")
    file = {"name": "other.csv", "mimeType": "text/csv", "buffer": forecasts.encode()}
    page.set_input_files("[data-list=models]", file)
    locate_control(page, "models[2].name").fill("other")
    locate_control(page, "models[2].horizon").fill("1d")
    for name, label in (
        ("column", "chance"),
        ("kind", "a probability, 0 to 1"),
        ("at", "when it was issued"),
        ("time", "issued"),
    ):
        locate_control(page, f"models[2].{name}").select_option(label=label)
    expect(page.locator("#spec")).to_contain_text("dataset: other.csv")
    click_button(page, "Run the audit")
    wait_for_report(page)
    expect(page.locator("#errors tr", has_text="other")).to_contain_text("improvable")


def test_form_accepts_incidents_and_guidance_from_other_files(page, http):
    columns = generate_columns(1000)
    floods = [day for day, flow in zip(columns["date"], columns["flow"], strict=True) if flow > 150]
    probabilities = map("{},{}".format, columns["date"], columns["tuned"])

    def add_from_file(kind, lines):
        file = {"name": "other.csv", "mimeType": "text/csv", "buffer": "\n".join(lines).encode()}
        with page.expect_navigation():
            page.set_input_files(f"[data-list={kind}]", file)

    dataset = expect_success(http.post(DATASETS, content="\n".join(["date", *columns["date"]])))[
        "id"
    ]
    page.goto(f"/new?dataset={dataset}")
    click_button(page, "None: the events are listed in another file")
    add_from_file("event", ["began", *floods])
    locate_control(page, "event[0].start").select_option(label="began")
    add_from_file("guidance", ["issued,chance", *probabilities])
    locate_control(page, "guidance[0].name").fill("weather")
    locate_control(page, "guidance[0].horizon").fill("1d")
    for name, label in (
        ("column", "chance"),
        ("kind", "a probability, 0 to 1"),
        ("at", "when it was issued"),
        ("time", "issued"),
    ):
        locate_control(page, f"guidance[0].{name}").select_option(label=label)
    locate_control(page, "horizons").fill("1d")
    click_button(page, "Run the audit")
    wait_for_report(page)
    (row,) = expect_success(http.get(page.url.removesuffix("/report")))["result"]["horizons"]
    assert row["events"] == len(floods)
    assert row["observed"]["minimum_error"]["normalized"] < 0.5


def test_forecast_only_file_prompts_for_outcome_file(page):
    header = "reference_date,horizon,target_end_date,location,output_type,output_type_id,value\n"
    rows = [
        f"2024-01-{day:02},1,2024-01-{day + 7:02},01,quantile,{level},{day + 10 * level}\n"
        for day in (6, 13, 20)
        for level in (0.1, 0.5, 0.9)
    ]
    page.goto("/new")
    choose_file(page, "team.csv", "".join([header, *rows]))
    expect(page.locator("h1")).to_contain_text("what happened")
    choose_file(page, "truth.csv", "date,location,cases\n2024-01-13,01,3\n2024-01-20,01,9\n")
    expect(page.locator("h1")).to_have_text("Audit truth.csv")
    expect(page.locator("#spec")).to_contain_text("dataset: team.csv")


def test_running_audit_shows_progress_and_can_be_cancelled(page, http):
    slow_request = make_multi_horizon_spec(400) | {
        "models": [],
        "dataset": upload_table(http, make_series_table(50_000)),
    }
    job = expect_success(http.post(AUDITS, json=slow_request))
    page.goto(f"{AUDITS}/{job['id']}/report?utm_source=mail")
    page.wait_for_function("() => document.querySelector('progress').value > 0")
    click_button(page, "Cancel the audit")
    expect(page.locator("h1")).to_have_text("The audit was cancelled")
    page.get_by_role("link", name="Run again with changes").click()
    expect(locate_control(page, "time")).to_have_value('"t"')


def test_user_text_is_escaped_on_every_page(open_page, server, http):
    page, name = open_page(server.url, 390), MARKUP_NAME.replace("\x1b", "").replace("\n", " ")
    columns, text = generate_columns(DAYS), io.StringIO()
    header = ["date", f"{name} flow", "rain", f"{name}</textarea>", "tuned"]
    csv.writer(text).writerows([header, *zip(*columns.values(), strict=True)])
    dataset = expect_success(http.post(DATASETS, params={"name": name}, content=text.getvalue()))[
        "id"
    ]
    request = {
        "dataset": dataset,
        "time": "date",
        "event": {"column": header[1], "threshold": 200},
        "observables": header[1:3],
        "models": [AUDIT_SPEC["models"][0] | {"name": MARKUP_NAME, "column": header[3]}],
        "tags": {"</textarea><b>": MARKUP_NAME},
    }
    job = run_job(http, AUDITS, request)

    def assert_is_text(expected):
        assert_no_overflow(page)
        assert page.locator("main script, a[href*='//b.invalid']").count() == 0
        assert escape_control_characters(expected) in page.locator("main").text_content()

    page.goto(f"/?dataset={dataset}")
    assert_is_text(name)
    page.locator(".verdicts a").click()
    assert_is_text(MARKUP_NAME)
    page.locator("main a[href$='/report']").click()
    assert_is_text(MARKUP_NAME)
    for url in ("/new", f"/new?dataset={dataset}", f"/new?audit={job['id']}"):
        page.goto(url)
        assert_is_text(name)
    click_button(page, "Run the audit")
    wait_for_report(page)
    assert fetch_request(page, http) == request
    page.goto(f"{AUDITS}/<script>x/report")
    assert_is_text("<script>x")
