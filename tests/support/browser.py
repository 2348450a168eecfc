"""Chromium from PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

NAMES = "chromium", "chromium-browser", "google-chrome"


def find_chromium():
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Playwright itself turns off updates, sync and the other background traffic.
        browser = playwright.chromium.launch(
            executable_path=find_chromium(), args=["--disable-gpu", "--disable-quic"]
        )
        try:
            yield browser
        finally:
            browser.close()
