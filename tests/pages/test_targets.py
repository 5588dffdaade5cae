"""A target audit through the form, its model's history page, and the project's metrics."""

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from fanobound.settings import Settings
from fanobound.store import keys
from fanobound.store.database import Database
from support.browsers import click_button
from support.calls import AUDITS, expect_problem, expect_success, run_job, upload_table
from support.servers import run_server
from tests.audits import MARKUP_NAME, make_quantity_table, make_target_spec
from tests.pages.actions import assert_no_overflow, locate_control, wait_for_report


def run_target_audit(http, column, name, **fields):
    request = make_target_spec(column, **fields)
    request["models"][0]["name"] = name
    dataset = upload_table(http, pa.table(make_quantity_table()))
    return run_job(http, AUDITS, request | {"dataset": dataset})


def fetch_samples(http, path, **params):
    response = http.get(path, params=params)
    assert response.status_code == 200
    return [s for family in text_string_to_metric_families(response.text) for s in family.samples]


def test_form_turns_event_into_target_and_reruns_it(page, http):
    event = {"target": None, "event": {"column": "load", "threshold": 5400}}
    first = run_target_audit(http, "first", "from form", **event)
    page.goto(f"/new?audit={first['id']}")
    click_button(page, "Audit the column's value instead")
    locate_control(page, "loss").select_option(label="quantity: MSE")
    locate_control(page, "history").fill("")
    locate_control(page, "delay").fill("{load: 1}")
    page.locator("#known_ahead").get_by_label("second").check()
    assert_no_overflow(page)
    click_button(page, "Run the audit")
    wait_for_report(page)
    request = expect_success(http.get(page.url.removesuffix("/report")))["request"]
    expected = {k: v for k, v in first["request"].items() if k not in ("event", "history")}
    expected |= {"target": {"column": "load"}, "loss": "squared", "delay": {"load": 1}}
    assert request == expected | {"known_ahead": ["second"]}
    expect(page.locator("#information")).to_contain_text("second up to the valid time")

    page.get_by_role("link", name="Run again with changes").click()
    click_button(page, "Run the audit")
    wait_for_report(page)
    assert expect_success(http.get(page.url.removesuffix("/report")))["request"] == request

    page.goto("/model?name=from form")
    expect(page.locator("#history h3")).to_have_text(["MSE of load at horizon 1", "At horizon 1"])
    assert_no_overflow(page)


def test_form_drafts_target_and_can_turn_it_into_event(page, http):
    table, days = make_quantity_table(), np.datetime64("2020-01-01") + np.arange(1500)
    columns = {"unique_id": ["a"] * 1499, "ds": days[1:], "cutoff": days[:-1]}
    columns |= {"y": table["load"][1:], "ARIMA": table["ideal"][:-1]}
    page.goto(f"/new?dataset={upload_table(http, pa.table(columns))}")
    expect(page.locator("#spec")).to_contain_text("target: {column: y}")
    click_button(page, "Audit a threshold on the quantity instead")
    expect(page.locator("#spec")).to_contain_text("event: {column: y}")
    expect(page.locator("#spec")).not_to_contain_text("target")
    click_button(page, "Audit the column's value instead")
    click_button(page, "Run the audit")
    wait_for_report(page)
    expect(page.locator("#errors h2")).to_have_text("How low can the MAE go?")


def test_history_page_shows_default_loss_in_target_units(page, http):
    job = run_target_audit(http, "first", "in units")
    model = job["result"]["horizons"][0]["models"][0]
    (entry,) = expect_success(http.get("/v1/history?model=in units"))["items"]
    assert (entry["loss"], entry["target"]["column"]) == ("absolute", "load")
    assert entry["horizons"][0]["next_step"] == model["next_step"]
    page.goto("/model?name=in units")
    expect(page.locator("[data-label=Error]")).to_contain_text(f"MAE {model['error']['value']:.0f}")
    headroom = f"{model['headroom']['value']:.0%}"
    expect(page.locator("[data-label=Headroom]")).to_contain_text(headroom)


@pytest.fixture
def keyed_server(tmp_path):
    with run_server(tmp_path) as server:
        database = Database(Settings(data_dir=server.data_dir))
        server.keys = [keys.create_key(database, project)[1] for project in ("grid", "others")]
        database.engine.dispose()
        yield server


def test_project_metrics_hold_latest_audit_and_need_the_project_key(keyed_server):
    fields = {"period": {"last": 300}, "gate": {"max_degradation": 0.2}}
    with keyed_server.client(keyed_server.keys[0]) as http:
        run_target_audit(http, "ideal", MARKUP_NAME, tags={"run": "first"}, **fields)
        run_target_audit(http, "first", "ungated")
        (horizon,) = run_target_audit(http, "decayed", MARKUP_NAME, **fields)["result"]["horizons"]
        samples = fetch_samples(http, "/v1/metrics")
        tagged = fetch_samples(http, "/v1/metrics", tag="run:first")
        expect_problem(http.get("/v1/metrics?tags=run:first"), 422)

    def get_gate_outcomes(samples):
        gates = (s for s in samples if s.name == "fanobound_model_gate" and s.value)
        return [(s.labels["model"], s.labels["outcome"]) for s in gates]

    assert get_gate_outcomes(samples) == [(MARKUP_NAME, "fail")]
    assert get_gate_outcomes(tagged) == [(MARKUP_NAME, "pass")]
    assert {sample.labels["model"] for sample in samples} == {MARKUP_NAME, "ungated"}
    labels = {
        "model": MARKUP_NAME,
        "horizon": "1",
        "event": "",
        "target": "load",
        "loss": "absolute",
    }
    values = {
        s.name.removeprefix("fanobound_model_"): s.value for s in samples if s.labels == labels
    }
    assert values["error"] == horizon["models"][0]["error"]["value"]
    assert values["minimum_error"] == horizon["observed"]["minimum_error"]["value"]
    assert values["degradation_low"] > 0

    with keyed_server.client(keyed_server.keys[1]) as other, keyed_server.client() as anonymous:
        assert fetch_samples(other, "/v1/metrics") == []
        expect_problem(anonymous.get("/v1/metrics"), 401)
        text = anonymous.get("/metrics").text
        assert not [word for word in ("fanobound_model", "ungated", "grid") if word in text]


def test_open_metrics_count_failed_jobs(http):
    def fetch_failed_count():
        return next(
            s.value for s in fetch_samples(http, "/metrics") if s.name == "fanobound_failed_jobs"
        )

    # Bad data fails as a job only in an audit that is too large to be checked on submission.
    dataset = upload_table(http, pa.table({"step": range(250_000), "load": ["text"] * 250_000}))
    before = fetch_failed_count()
    request = make_target_spec(observables=["load"], horizons=[1], dataset=dataset)
    run_job(http, AUDITS, request, "failed")
    assert fetch_failed_count() == before + 1
