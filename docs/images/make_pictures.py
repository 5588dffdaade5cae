"""Follows the tutorial in Chromium, and saves the manual's pictures of the pages.

From the project's root: python -m docs.images.make_pictures
"""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import expect

from support.browsers import click_button, launch_chromium
from support.servers import run_server

OUTPUT_DIRECTORY = Path(__file__).parent


def save_screenshot(page, name, top_selector, bottom_selector):
    """Save the region from the top of `top_selector` to the bottom of `bottom_selector`."""
    page.evaluate("document.activeElement.blur(); scrollTo(0, 0)")
    top, bottom = (
        page.locator(selector).first.bounding_box() for selector in (top_selector, bottom_selector)
    )
    start, end = max(top["y"] - 12, 0), bottom["y"] + bottom["height"] + 16
    clip = {"x": 0, "y": start, "width": page.viewport_size["width"], "height": end - start}
    image = Image.open(io.BytesIO(page.screenshot(clip=clip, full_page=True))).convert("RGB")
    image.quantize(256, Image.Quantize.MEDIANCUT).save(OUTPUT_DIRECTORY / name, optimize=True)


def run_audit(page):
    click_button(page, "Run the audit")
    page.wait_for_selector("#terms")


def capture_tutorial(page):
    page.goto("/new")
    page.set_input_files("[type=file]", OUTPUT_DIRECTORY.parents[1] / "examples" / "gauges.csv")
    click_button(page, "flow")
    page.get_by_role("textbox", name="Threshold").fill("flood_level")
    for card in (page.get_by_role("group", name=f"Model {number}") for number in (1, 2)):
        card.get_by_label("Name", exact=True).fill("current")
        card.get_by_label("A row's time is").select_option(label="when it was issued")
    page.get_by_label("Also this long before").fill("1d")
    page.get_by_label("Also report by").fill("gauge")
    expect(page.locator("#spec")).to_contain_text("group_by", timeout=60_000)
    save_screenshot(page, "form.png", "#event-list h2", "#event-list .card")
    run_audit(page)
    save_screenshot(page, "report.png", "nav", "#groups")

    page.goto("/new")
    click_button(page, "Take the example")
    run_audit(page)
    page.goto("/")
    save_screenshot(page, "audits.png", "nav", ".audits")


with (
    TemporaryDirectory() as directory,
    run_server(directory) as server,
    launch_chromium() as browser,
):
    viewport = {"width": 1000, "height": 800}
    context = browser.new_context(base_url=server.url, viewport=viewport, device_scale_factor=1.5)
    context.set_default_timeout(600_000)
    capture_tutorial(context.new_page())
