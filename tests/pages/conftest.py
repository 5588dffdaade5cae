import pytest
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


@pytest.fixture
def open_page(browser):
    """Yield a factory of pages that fail the test on a console error or a non-loopback request."""
    contexts, errors = [], []

    def create_page(url, width=1280, **options):
        viewport = {"width": width, "height": 800}
        contexts.append(context := browser.new_context(base_url=url, viewport=viewport, **options))
        context.set_default_timeout(120_000)
        context.route(
            lambda url: not url.startswith("http://127.0.0.1:"),
            lambda route: (errors.append(route.request.url), route.abort()),
        )
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on(
            "console", lambda message: "status of 4" in message.text or errors.append(message.text)
        )
        return page

    yield create_page
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page(open_page, server):
    return open_page(server.url)


@pytest.fixture
def http(server):
    with server.client() as client:
        yield client
