"""Launches the installed Chromium, with its background traffic disabled."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
LAUNCH_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def launch_chromium():
    """Yield a headless Playwright browser."""
    with sync_playwright() as playwright:
        # Users' browsers have the back/forward cache, which Playwright disables by default.
        yield playwright.chromium.launch(
            executable_path=CHROMIUM_PATH,
            args=LAUNCH_ARGUMENTS,
            ignore_default_args=["--disable-back-forward-cache"],
        )


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()
