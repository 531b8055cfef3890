"""Signing in with keys, the admin page, the switcher, and feedback from another site, in Chromium."""

import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from support.browser import PATIENCE_MS, check
from support.manual import blocks
from support.server import Server, new_trace
from support.team import Holder, make_key, talk

pytestmark = pytest.mark.slow
TRACE = new_trace()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("team") / "store", "--record", "--path-prefix", "/spanbook") as running:
        for name in ("shop", "bank"):
            Holder(running, make_key(running.home, name, "sender")).send(talk(TRACE, f"{name} talk", f"{name}-agent"))
        yield running
    assert running.errors() == ""


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1100, "height": 700}) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


@pytest.fixture
def site():
    """A site on another origin, which serves the test's folder."""
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as other:
        threading.Thread(target=other.serve_forever).start()
        yield other.server_port
        other.shutdown()


def sign_in(page, server, path, key):
    page.goto(f"{server.url}/spanbook{path}")
    page.get_by_label("Key or read token").fill(key)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_title("Workspace and account").wait_for()
    # The first page tells the server the zone, and is then loaded again.
    page.wait_for_load_state("networkidle")


def test_signing_in_keeps_the_anchor_of_an_alerts_link(server, page):
    sign_in(page, server, "/w/shop/incidents?since=7d#c4c6dc76abea", make_key(server.home, "shop", "reader", "paged"))
    assert page.url.endswith("/spanbook/w/shop/incidents?since=7d#c4c6dc76abea")


def test_an_admin_makes_and_revokes_a_key(server, page):
    sign_in(page, server, "/keys", make_key(server.home, "shop", "admin", "ann"))
    page.get_by_label("Name").fill("new-reader")
    page.get_by_label("Role").select_option("reader")
    check(page)
    page.get_by_role("button", name="Make the key").click()
    reader = Holder(server, page.locator("#new-key").inner_text())
    check(page)
    assert reader.runs() == [TRACE]
    page.get_by_role("link", name="Back to the keys").click()
    page.get_by_label("Role").select_option("feedback")
    page.get_by_role("button", name="Revoke new-reader").click()
    page.get_by_role("button", name="Revoke it").click()
    page.get_by_text("revoked by ann").wait_for()
    assert page.url == f"{server.url}/spanbook/w/shop/keys"


def test_the_switcher_moves_between_workspaces_and_signs_out(server, page):
    sign_in(page, server, f"/w/shop/runs/{TRACE}", make_key(server.home, "shop", "viewer"))
    assert page.url.endswith(f"/spanbook/w/shop/runs/{TRACE}")
    assert "shop talk" not in page.content()
    assert page.get_by_role("button", name="Pass").count() == page.get_by_role("link", name="Keys").count() == 0
    page.get_by_title("Workspace and account").click()
    page.get_by_label("A key of another workspace").fill(make_key(server.home, "bank", "reviewer", "bob"))
    page.get_by_role("button", name="Add", exact=True).click()
    page.get_by_role("link", name="Runs", exact=True).first.click()
    page.locator("a.row-link").click()
    page.get_by_role("button", name="Fail").click()
    page.get_by_text("fail by bob").wait_for()
    page.get_by_title("Workspace and account").click()
    check(page)
    page.get_by_role("link", name="shop", exact=True).click()
    page.get_by_role("link", name="Runs", exact=True).first.click()
    page.locator("a.row-link", has_text="shop-agent").wait_for()
    page.set_viewport_size({"width": 390, "height": 700})
    page.get_by_title("Workspace and account").click()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("heading", name="Sign in").wait_for()
    assert page.goto(f"{server.url}/spanbook/w/bank/runs").status == 401


def test_the_manuals_script_gives_feedback_from_a_listed_site_only(server, page, site):
    key = make_key(server.home, "shop", "feedback", "shop-page", origins=[f"http://127.0.0.1:{site}"])
    [source] = blocks("docs/team.md", "js")
    source = source.replace("https://spanbook.example.org", f"{server.url}/spanbook")
    script = f"async ([key, run]) => {{ try {{ const answer = {source} return answer.status }} catch {{ return 0 }} }}"
    for host, status in (("localhost", 0), ("127.0.0.1", 200)):
        page.goto(f"http://{host}:{site}/")
        assert page.evaluate(script, [key, TRACE]) == status
    assert page.evaluate(script, [key, "last"]) == 403
    sign_in(page, server, f"/runs/{TRACE}", make_key(server.home, "shop", "reader"))
    page.get_by_text("down by shop-page That is not my order").wait_for()
    check(page)
