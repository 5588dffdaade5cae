"""A service with keys, in a real browser."""

import re
from importlib.resources import files

import pytest
from playwright.sync_api import expect

from fanobound.settings import Settings
from fanobound.store import keys, schema
from fanobound.store.database import Database
from support.browsers import click_button
from support.calls import (
    AUDITS,
    DATASETS,
    ROSSLER,
    SPEC,
    expect_problem,
    make_series_table,
    run_job,
    upload_table,
)
from support.servers import run_server
from tests.pages.actions import assert_no_overflow, choose_file, locate_control, wait_for_report

COOKIE = "fanobound_session"


@pytest.fixture(scope="module")
def keyed_server(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("team")) as server:
        server.database = Database(Settings(data_dir=server.data_dir))
        server.key = keys.create_key(server.database, "floods")[1]
        yield server
        server.database.engine.dispose()


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    click_button(page, "Sign in")


def create_session_headers(keyed_server, key):
    with keyed_server.client() as http:
        return {"Cookie": f"{COOKIE}={http.post('/sign-in', data={'key': key}).cookies[COOKIE]}"}


@pytest.mark.parametrize("width", [1280, 390])
def test_sign_in_audit_and_sign_out(open_page, keyed_server, width):
    page = open_page(keyed_server.url, width)
    page.goto("/new")
    assert_no_overflow(page)
    sign_in(page, "fb_wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    sign_in(page, keyed_server.key)
    expect(page.locator("nav")).to_contain_text("Project floods")
    click_button(page, "Take the example")
    click_button(page, "Run the audit")
    wait_for_report(page)
    expect(page.locator("nav")).to_contain_text("Project floods")
    assert_no_overflow(page)
    (cookie,) = page.context.cookies()
    assert cookie["httpOnly"]
    assert keyed_server.key not in cookie["value"]

    report = page.url
    click_button(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")
    page.go_back(wait_until="commit")
    assert page.url == report
    expect(page.locator("h1")).to_have_text("Sign in")
    with keyed_server.client() as http:
        expect_problem(http.get(AUDITS, headers={"Cookie": f"{COOKIE}={cookie['value']}"}), 401)

    sign_in(page, keys.create_key(keyed_server.database, "others")[1])
    expect(page.locator("main")).to_contain_text("There is no audit")
    expect(page.locator("nav")).to_contain_text("Project others")


def test_form_survives_session_end_and_its_tab_never_holds_the_key(open_page, keyed_server):
    page = open_page(keyed_server.url)
    page.goto("/new")
    sign_in(page, keyed_server.key)
    click_button(page, "Take the example")
    locate_control(page, "models[0].name").fill("typed")
    page.context.clear_cookies()
    click_button(page, "Add a model")
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Sign in").click()
    sign_in(popup.value, keyed_server.key)
    expect(popup.value.locator("nav")).to_contain_text("Project floods")
    expect(page.locator("input")).to_have_count(0)
    page.reload()
    expect(locate_control(page, "models[0].name")).to_have_value("typed")


def test_api_reference_posts_with_session(open_page, keyed_server):
    page = open_page(keyed_server.url)
    page.goto("/")
    sign_in(page, keyed_server.key)
    page.get_by_role("link", name="API reference").click()
    page.locator(f".opblock-post [data-path='{ROSSLER}']").click()
    click_button(page, "Try it out")
    with page.expect_response(lambda response: ROSSLER in response.url) as posted:
        click_button(page, "Execute")
    assert posted.value.status == 202


def test_form_on_another_port_cannot_use_session(open_page, keyed_server, server):
    """Cookies count another port as the same site, so the browser does send this one."""
    page = open_page(keyed_server.url)
    page.goto("/")
    sign_in(page, keys.create_key(keyed_server.database, "guarded")[1])
    expect(page.locator("nav")).to_contain_text("guarded")
    for action in ("/new/example", "/sign-out", "/sign-in"):
        page.goto(f"{server.url}/healthz")
        page.set_content(
            f"<form method=post action={keyed_server.url}{action}><button>Go</button></form>"
        )
        click_button(page, "Go")
        expect(page.locator("main")).to_contain_text("other web pages")
    assert page.request.get(DATASETS).json()["items"] == []


def test_origin_is_checked_without_fetch_metadata(keyed_server):
    with keyed_server.client() as http:
        session = create_session_headers(keyed_server, keyed_server.key) | {
            "Host": "audits.example"
        }
        for origin, status in (("https://audits.example", 303), ("https://b.example", 403)):
            response = http.post("/new/example", headers=session | {"Origin": origin})
            assert response.status_code == status
        assert http.get("/", headers=session).headers["cache-control"] == "no-store"
        tls_headers = {"Host": "audits.example", "Origin": "https://audits.example"}
        cookie = http.post("/sign-in", data={"key": keyed_server.key}, headers=tls_headers).headers[
            "set-cookie"
        ]
        assert "Secure" in cookie


@pytest.mark.parametrize(
    "next_url", ["//b.invalid", "/\\b.invalid", "/\t/b.invalid", "http://b.invalid"]
)
def test_sign_in_never_redirects_to_another_site(keyed_server, next_url):
    with keyed_server.client() as http:
        response = http.post("/sign-in", data={"key": keyed_server.key, "next_url": next_url})
    assert response.headers["location"] == "/"


def test_session_ends_on_expiry_and_revocation(keyed_server):
    key_id, key = keys.create_key(keyed_server.database, "brief")
    with keyed_server.client() as http:
        for end_session in (
            lambda: keyed_server.database.write(
                schema.sessions.update().values(expires_at=schema.get_utc_now())
            ),
            lambda: keys.revoke_key(keyed_server.database, key_id),
        ):
            session = create_session_headers(keyed_server, key)
            assert http.get(AUDITS, headers=session).status_code == 200
            end_session()
            expect_problem(http.get(AUDITS, headers=session), 401)


@pytest.mark.parametrize("has_script", [True, False])
def test_stale_tab_cannot_write_to_another_project(open_page, keyed_server, has_script):
    context = open_page(keyed_server.url, java_script_enabled=has_script).context
    sign_in_tab, upload_tab, example_tab, form_tab = (context.new_page() for _ in range(4))
    form_tab.goto("/new")
    sign_in(form_tab, keys.create_key(keyed_server.database, "tempêtes")[1])
    click_button(form_tab, "Take the example")
    click_button(form_tab, "Add a model")
    upload_tab.goto("/new")
    example_tab.goto("/new")
    sign_in_tab.goto("/sign-in")
    sign_in(sign_in_tab, keys.create_key(keyed_server.database, "droughts")[1])
    expect(sign_in_tab.locator("nav")).to_contain_text("Project droughts")

    message = "belongs to project 'tempêtes'"
    choose_file(upload_tab, "storms.csv", "day,wind\n1,2\n")
    if has_script:
        choose_file(form_tab, "incidents.csv", "start\n1\n")
        expect(form_tab.locator("#event-list")).to_contain_text(message)
    else:
        click_button(upload_tab, "Upload")
    click_button(example_tab, "Take the example")
    click_button(form_tab, "Run the audit")
    for tab in (upload_tab, example_tab, form_tab):
        expect(tab.locator("main")).to_contain_text(message)
    for path in (DATASETS, AUDITS):
        assert sign_in_tab.request.get(path).json()["items"] == []


def test_every_post_form_names_its_project():
    templates = (files("fanobound_api.pages") / "templates").iterdir()
    html = "".join(template.read_text(encoding="utf-8") for template in templates)
    tags = re.findall(r'<[^<>]*(?:method="post"|formaction=)[^<>]*>', html)
    actions = {re.search(r'action="(.*?)"', tag)[1] for tag in tags}
    assert {url for url in actions if "{{ project_query }}" not in url} == {"/sign-in", "/sign-out"}


@pytest.fixture(scope="module")
def report_path(keyed_server):
    with keyed_server.client(keyed_server.key) as http:
        job = run_job(http, AUDITS, SPEC | {"dataset": upload_table(http, make_series_table())})
    return f"{AUDITS}/{job['id']}/report"


@pytest.mark.parametrize("has_script", [True, False])
@pytest.mark.parametrize("is_report", [True, False])
def test_back_after_sign_out_shows_sign_in(
    open_page, keyed_server, report_path, is_report, has_script
):
    """Chromium keeps the first page after sign-in cached, even once the cookie is deleted."""
    page = open_page(keyed_server.url, java_script_enabled=has_script)
    path = report_path if is_report else "/"
    page.goto(path)
    sign_in(page, keyed_server.key)
    click_button(page, "Sign out")
    page.wait_for_url("/sign-in")
    page.go_back(wait_until="commit")
    expect(page.locator("h1")).to_have_text("Sign in", timeout=10_000)
    assert page.url == keyed_server.url + path
    expect(page.get_by_label("API key")).to_have_value("")


@pytest.mark.parametrize("is_report", [True, False])
def test_back_after_revocation_shows_sign_in(open_page, keyed_server, report_path, is_report):
    page = open_page(keyed_server.url)
    (key_id, key) = keys.create_key(keyed_server.database, "floods")
    page.goto(report_path if is_report else "/")
    sign_in(page, key)
    page.get_by_role("link", name="New audit").first.click()
    page.wait_for_url("/new")
    keys.revoke_key(keyed_server.database, key_id)
    page.go_back(wait_until="commit")
    expect(page.locator("h1")).to_have_text("Sign in", timeout=10_000)


def test_back_within_a_session_keeps_form_input(open_page, keyed_server, report_path):
    page = open_page(keyed_server.url)
    page.goto("/")
    sign_in(page, keyed_server.key)
    page.get_by_label("Model").fill("typed")
    page.get_by_role("link", name="New audit").first.click()
    page.wait_for_url("/new")
    page.go_back(wait_until="commit")
    expect(page.get_by_label("Model")).to_have_value("typed")
