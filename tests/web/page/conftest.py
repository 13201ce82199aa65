import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.page.driver import Tab


@pytest.fixture(scope="package")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert executable, "These tests need Chromium on the PATH: apt-get install chromium."
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])


@pytest.fixture
def context(browser):
    """A browser profile that fails the test on an uncaught exception or a Content-Security-Policy violation."""
    with browser.new_context(viewport={"width": 1280, "height": 720}, reduced_motion="reduce") as context:
        context.clock.install()
        errors = []
        context.on("weberror", lambda event: errors.append(event.error.stack))
        context.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield context
        assert not errors


@pytest.fixture
def tab(context):
    return Tab(context.new_page())
