"""User actions and assertions that the page tests share."""

from playwright.sync_api import expect


def choose_file(page, name, text):
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.set_input_files("[type=file]", file)


def locate_control(page, name):
    return page.locator(f"[name='{name}']")


def wait_for_report(page):
    expect(page.locator("#terms")).to_be_attached()


def assert_no_overflow(page):
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
