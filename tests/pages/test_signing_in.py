"""Chromium signs in at npm's oidc-provider, through nginx with TLS and a prefix, with the manual's settings."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.browser import PATIENCE_MS, check
from support.manual import blocks
from support.nginx import behind_nginx
from support.server import eventually, free_port, new_trace
from support.team import Holder, make_key, talk

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api", reason="needs the `browser` extra").expect
expect.set_options(timeout=PATIENCE_MS)

# With what a client must escape.
SECRET = "a+b/c=d:e~%41"


@contextmanager
def real_provider(callback):
    if not (folder := os.environ.get("TEST_OIDC")):
        pytest.skip("needs oidc-provider; see .ci/setup/oidc.sh")
    client = {"client_id": "spanbook", "client_secret": SECRET, "redirect_uris": [callback]}
    setup = {"port": free_port(), "client": client, "groups": {"ann": ["shop-team"], "bob": ["cooks"]}}
    command = [f"{folder}/node/bin/node", Path(__file__).with_name("oidc_provider.mjs"), json.dumps(setup)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert b"listening\n" in process.stdout
            yield f"http://127.0.0.1:{setup['port']}"
        finally:
            process.terminate()


@pytest.fixture
def site(home):
    port = free_port()
    with real_provider(f"https://localhost:{port}/spanbook/signin/callback") as issuer:
        home.mkdir(exist_ok=True)
        settings = next(block for block in blocks("docs/team.md", "toml") if "[oidc]" in block)
        (home / "spanbook.toml").write_text(settings.replace("https://id.example.org", issuer))
        with behind_nginx(home, port=port, SPANBOOK_OIDC_CLIENT_SECRET=SECRET) as proxied:
            yield proxied
    assert proxied.server.errors() == ""


def test_a_person_signs_in_gives_a_verdict_under_their_name_and_signs_out(browser, site):
    admin = Holder(site.server, make_key(site.server.home, "shop", "admin"))
    admin.send(talk(run := new_trace(), "Hello"))
    eventually(lambda: run in admin.runs())
    with browser.new_context(ignore_https_errors=True, timezone_id="UTC") as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.goto(asked := f"{site.url}/w/shop/runs/{run}?view=spans#main")
        check(page)
        page.get_by_role("link", name="Continue with single sign-on").click()
        page.get_by_role("button", name="bob").click()
        expect(page.get_by_role("alert")).to_contain_text("bob@example.org, but none of your groups (cooks)")
        page.set_viewport_size({"width": 390, "height": 800})
        check(page)
        page.set_viewport_size({"width": 1280, "height": 800})

        page.get_by_role("link", name="Use another account").click()
        page.get_by_role("button", name="ann").click()
        expect(page).to_have_url(asked)
        page.get_by_role("button", name="Fail", exact=True).click()
        expect(page.get_by_text("fail by ann@example.org")).to_be_visible()
        [session] = [each for each in context.cookies(asked) if each["httpOnly"]]
        assert (session["path"], session["secure"]) == ("/spanbook", True)

        page.get_by_role("button", name="ann@example.org").click()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        context.add_cookies([session])
        assert page.goto(asked).status == 401
