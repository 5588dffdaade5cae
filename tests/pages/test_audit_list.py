"""The audit list, the model history page and the error pages."""

import pytest
from playwright.sync_api import expect

from fanobound.systems.river import AUDIT_SPEC, generate_csv
from support.browsers import click_button
from support.calls import AUDITS, DATASETS, expect_success, run_job
from tests.pages.actions import assert_no_overflow


@pytest.fixture(scope="module")
def audits(server):
    """Return two audits of a model named `../v2`: the simple forecast, then the tuned one."""
    with server.client() as http:
        dataset = expect_success(
            http.post(DATASETS, params={"name": "found.csv"}, content=generate_csv())
        )["id"]
        request = AUDIT_SPEC | {"dataset": dataset}
        return [
            run_job(
                http,
                AUDITS,
                request | {"models": [m | {"name": "../v2"}], "tags": {"is": m["name"]}},
            )
            for m in AUDIT_SPEC["models"]
        ]


def get_listed_ids(page):
    page.wait_for_load_state()
    links = page.locator(".audits a.name").evaluate_all("links => links.map(link => link.href)")
    return [link.split("/")[-2] for link in links]


@pytest.mark.parametrize("width", [1280, 390])
def test_audit_list_applies_each_filter(open_page, server, audits, width):
    page, (old, new) = open_page(server.url, width), (audit["id"] for audit in audits)
    page.goto("/?utm_source=mail")
    page.get_by_label("Model").fill("../v2")
    click_button(page, "Filter")
    assert (page.url, get_listed_ids(page)) == (f"{server.url}/?model=..%2Fv2", [new, old])
    assert page.locator(".verdicts .badge").all_text_contents() == ["near limit", "improvable"]
    assert_no_overflow(page)
    page.get_by_label("Verdict").select_option("improvable")
    click_button(page, "Filter")
    assert get_listed_ids(page) == [old]
    page.get_by_label("To", exact=True).fill("2001-01-01")
    click_button(page, "Filter")
    expect(page.locator("main")).to_contain_text("No audit matches")

    page.get_by_role("link", name="Show all").click()
    page.get_by_label("Dataset").select_option(audits[0]["request"]["dataset"])
    click_button(page, "Filter")
    assert get_listed_ids(page) == [new, old]
    page.get_by_role("link", name="is: tuned").click()
    assert get_listed_ids(page) == [new]
    page.goto("/?model=../v2&limit=1")
    page.get_by_role("link", name="Older audits").click()
    assert get_listed_ids(page) == [old]


@pytest.mark.parametrize("width", [1280, 390])
def test_model_page_shows_error_and_limit_per_audit(open_page, server, audits, width):
    page = open_page(server.url, width)
    page.goto("/?tag=is:tuned")
    page.get_by_role("link", name="../v2").click()
    expect(page.locator("h1")).to_have_text("../v2")
    rows = [audit["result"]["horizons"][0] for audit in reversed(audits)]
    for label, errors in (
        ("Error", [row["models"][0]["error"] for row in rows]),
        ("Minimum error", [row["observed"]["minimum_error"] for row in rows]),
    ):
        cells = page.locator(f"td[data-label='{label}']")
        expect(cells).to_contain_text([f"{error['normalized']:.2f}" for error in errors])
    first, second = (marker.bounding_box() for marker in page.locator("#history circle").all())
    assert first["x"] < second["x"]
    assert first["y"] < second["y"]
    assert_no_overflow(page)


@pytest.mark.parametrize(
    ("url", "status", "message"),
    [
        (f"{AUDITS}/absent/report", 404, "There is no audit 'absent'"),
        (f"{AUDITS}/absent", 404, "There is no audit 'absent'"),
        ("/new?dataset=absent", 404, "There is no dataset 'absent'"),
        ("/nowhere", 404, "does not exist"),
        ("/?verdict=fine", 422, "verdict"),
    ],
)
def test_error_is_html_for_browser_and_json_for_program(page, http, url, status, message):
    assert page.goto(url).status == http.get(url).json()["status"] == status
    expect(page.locator("main")).to_contain_text(message)


def test_downloaded_report_is_self_contained_with_absolute_links(page, server, audits, tmp_path):
    audit = audits[0]
    page.goto(f"{AUDITS}/{audit['id']}/report")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    download.value.save_as(saved := tmp_path / download.value.suggested_filename)
    page.set_content(saved.read_text(encoding="utf-8"))
    expect(page.locator("main")).to_contain_text(audit["id"])
    expect(page.locator("header")).to_contain_text(audit["created_at"][:10])
    assert page.locator("script, form, img, link[rel=stylesheet]").count() == 0
    for name, path in (("All audits", "/"), ("JSON", f"{AUDITS}/{audit['id']}")):
        expect(page.get_by_role("link", name=name)).to_have_attribute("href", server.url + path)
