import os
import shutil

import pytest
from support.browser import PATIENCE_MS


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the `browser` extra")
    if not (shutil.which("chromium") and os.path.exists(os.environ.get("TEST_AXE", ""))):
        pytest.skip("needs Chromium and axe-core; see .ci/setup/browser.sh")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a server's printed link, or a file. A console error, a dialog or a request elsewhere fails the test."""
    contexts, faults = [], []

    def open_page(server, path="/", *, expects_refusals=False, **options):
        options = {"viewport": {"width": 1024, "height": 768}, "timezone_id": "Asia/Kolkata"} | options
        contexts.append(context := browser.new_context(base_url=server.url, **options))
        context.set_default_timeout(PATIENCE_MS)
        allowed = (server.url + "/", "data:", "file:")
        context.on("request", lambda each: each.url.startswith(allowed) or faults.append(each.url))
        # Chromium's verbose lines are advice for password managers.
        context.on("console", lambda each: expects_refusals or each.type == "verbose" or faults.append(each.text))
        context.on("weberror", lambda each: faults.append(each.error))
        context.on("dialog", lambda each: faults.append(each.message))
        page = context.new_page()
        # The first page tells the server the zone, and is then loaded again.
        page.goto(f"/sessions?token={server.token}&name=none")
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        # Closing a context in the middle of a navigation can hang.
        for page in context.pages:
            page.wait_for_load_state()
        context.close()
    assert faults == []
