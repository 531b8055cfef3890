"""Every route, page, form and export, as every role, with no key or a dead one, and from another workspace."""

import re
import time
from collections import deque
from unittest.mock import Mock
from urllib.parse import urlencode, urlsplit

import pytest
from support.agent_logs import Claude
from support.asking import EXAMPLES, HEALTHY, LOOPING, fill
from support.pages import Html
from support.postgres import new_database
from support.server import Server, eventually
from support.spans import hex_id
from support.team import Holder, make_key, talk

from spanbook.features.keys.managing import revoke_key
from spanbook.features.shared.discovery import forms, operations, pages
from spanbook.interfaces.cli.main import main
from spanbook.interfaces.http.access import ANYBODY, RouteWithRole
from spanbook.interfaces.http.app import server_routes
from spanbook.interfaces.http.oidc.routes import SingleSignOn
from spanbook.interfaces.http.otlp_http import EXPORT_PATHS
from spanbook.model.roles import ROLES
from spanbook.settings import load_settings

# Written out, so that a mistake in the product's own table shows.
ALLOWED = {
    "sender": {"sender", "admin"},
    "feedback": {"feedback", "reviewer", "admin"},
    "viewer": {"viewer", "reader", "reviewer", "admin"},
    "reader": {"reader", "reviewer", "admin"},
    "reviewer": {"reviewer", "admin"},
    "admin": {"admin"},
}
SESSION = "11111111-2222-4333-8444-555555555555"
# Both workspaces have a run of this id. What they say is `shoptext` and `banktext`, and their names differ likewise.
TALK = "c3" * 16
ASKED = [
    *((name, parameters) for name, parameters, _ in EXAMPLES),
    *((name, {"run": run}) for run in (TALK, SESSION) for name in ("digest", "transcript", "show", "replay", "logs")),
    ("span", {"run": TALK, "span": hex_id("talk")}),
    ("diff", {"before": TALK, "after": SESSION}),
    ("stats", {"by": "score:note"}),
    ("stats", {"by": "name"}),
    ("runs", {"sort": "score:note"}),
    ("runs", {"score": "note"}),
    ("runs", {"search": "assistant"}),
    ("runs", {"name": "absent"}),
    ("sessions", {"search": "user"}),
    ("dataset_show", {"dataset": "kept"}),
    ("dataset_show", {"dataset": "absent"}),
    ("keys_list", {}),
]


def fill_workspace(home, name, patch):
    patch.setenv("SPANBOOK_WORKSPACE", name)
    fill(home)
    session = Claude(logs := home.with_name(f"{name}-logs"), session=SESSION)
    session.ask(f"{name}text in a coding session")
    session.tool("Bash", f"{name}text", command=f"echo {name}text")
    session.answer({"type": "text", "text": f"{name}text"})
    assert main(["import", str(logs), "--home", str(home)]) == 0


@pytest.fixture(scope="module", params=["embedded", pytest.param("shared", marks=pytest.mark.slow)])
def team(request, tmp_path_factory):
    """Holders of keys, by workspace and role. The shared store is on ClickHouse and PostgreSQL."""
    home, environment = tmp_path_factory.mktemp("team") / "store", {}
    if request.param == "shared":
        database = request.getfixturevalue("clickhouse_server").database()
        environment["SPANBOOK_STORE"] = database.__enter__().url
        request.addfinalizer(lambda: database.__exit__(None, None, None))
        environment["SPANBOOK_CONTROL"] = new_database(request.getfixturevalue("postgres_server"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (environment | {"HOME": str(home.with_name("home"))}).items():
            patch.setenv(name, value)
        keys = {name: {role: make_key(home, name, role) for role in ROLES} for name in ("shop", "bank")}
        dead = {"expired": make_key(home, "shop", "admin", "expired", expires="1s"), "unknown": "sbk_" + "0" * 48}
        dead |= {"revoked": make_key(home, "shop", "admin", "revoked"), "none": None}
        revoke_key(load_settings(home=str(home), workspace="shop"), "revoked")
        for name in keys:
            fill_workspace(home, name, patch)
    with Server(home, "--record", "--allow-host", "team.example", **environment) as server:
        holders = {name: {role: Holder(server, key) for role, key in each.items()} for name, each in keys.items()}
        for name, each in holders.items():
            assert each["sender"].send(talk(TALK, f"{name}text", f"{name}name")).status == 200
            eventually(lambda each=each: TALK in each["reader"].runs())
            for path, values in (
                ("score", {"run": TALK, "name": "note", "value": f"{name}text in a note"}),
                ("score", {"run": TALK, "name": "stars", "value": 2, "comment": f"{name}text in a comment"}),
                ("dataset_add", {"dataset": "kept", "runs": [TALK]}),
            ):
                assert (answer := each["reviewer"].post(f"/api/{path}", values)).status == 200, answer.body
        time.sleep(1)
        yield holders | {"dead": {name: Holder(server, key) for name, key in dead.items()}}
    assert server.errors() == ""


def all_routes():
    return server_routes(Mock(), Mock(), SingleSignOn(Mock(oidc=None), Mock()))


def everything():
    """Each way in, with the role that it needs. No parameters are given, so nothing is changed."""
    routes = [route for route in all_routes() if route.needs != ANYBODY]
    return [
        *((min(route.methods), re.sub("{.*}", TALK, route.path), route.needs) for route in routes),
        *(("GET", re.sub("{.*}", TALK, path), page.operation.needs) for path, page in pages().items()),
        *(("POST", f"/forms/{name}", form.needs) for name, form in forms().items()),
        *(("POST", path, "sender") for path in EXPORT_PATHS),
    ]


def answers(holder):
    """The text of the answer to every question, and of every page that links lead to."""
    for name, parameters in ASKED:
        has_body = operations()[name].has_body
        answer = holder.post(f"/api/{name}", parameters) if has_body else holder.get(f"/api/{name}", **parameters)
        assert answer.status < 500, (name, answer.body)
        yield f"{name} {parameters}", answer.body.decode()
    yield "/metrics", holder.get("/metrics").body.decode()
    starts = [f"{path}?{urlencode(given, doseq=True)}" for name, given in ASKED for path in pages_of(name)]
    starts += [f"/runs/{run}{view}" for run in (TALK, SESSION) for view in ("", "?view=spans", "?view=transcript")]
    waiting, seen = deque([*starts, *(path for path in pages() if "{" not in path)]), set()
    while waiting:
        answer = holder.request("GET", url := waiting.popleft(), accept="text/html")
        assert answer.status < 500, url
        yield url, answer.body.decode()
        for link in Html(answer.body).values("href"):
            # One link to each kind of page.
            if link.startswith("/w/") and (kind := re.sub("/runs/.*", "/runs/", urlsplit(link).path)) not in seen:
                seen.add(kind)
                waiting.append(link)


def pages_of(name):
    return [path for path, page in pages().items() if page.operation.command == name and "{" not in path]


def test_everything_states_its_role():
    routes = all_routes()
    assert all(isinstance(route, RouteWithRole) for route in routes)
    assert [each for each in everything() if each[2] not in ROLES] == []
    assert {route.path for route in routes if route.needs == ANYBODY} == {
        *(*EXPORT_PATHS, "/healthz", "/forms/{name}", "/static/{edition}/{name:path}"),
        *("/signin", "/signin/oidc", "/signin/callback", "/signout"),
    }
    assert {kind.needs for kind in operations().values() if kind.writes} <= {"feedback", "reviewer", "admin"}
    assert {form.needs for form in forms().values()} <= {"reviewer", "admin"}


@pytest.mark.slow
@pytest.mark.parametrize("role", ROLES)
def test_a_role_is_let_in_exactly_where_it_is_enough(team, role):
    for method, path, needs in everything():
        status = team["shop"][role].request(method, path).status
        assert (status not in (401, 403) and status < 500) if role in ALLOWED[needs] else status == 403, (path, status)


@pytest.mark.mostly_slow
@pytest.mark.parametrize("role", ROLES)
def test_no_key_gets_a_session_from_the_routes_of_single_sign_on(team, role):
    for path, status in (("/signin/oidc", 404), ("/signin/callback?code=a&state=b", 400)):
        answer = team["shop"][role].request("GET", path)
        assert (answer.status, answer.headers["set-cookie"]) == (status, None)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["none", "unknown", "expired", "revoked"])
def test_nothing_is_open_without_a_valid_key(team, key):
    for method, path, _ in everything():
        for place in ("", "/w/shop"):
            assert team["dead"][key].request(method, place + path).status == 401, path


def test_an_admin_has_no_role_in_another_workspace_nor_learns_whether_it_exists(team):
    for method, path, _ in everything():
        refusals = {
            name: team["bank"]["admin"].request(method, f"/w/{name}{path}") for name in ("shop", "default", "no")
        }
        assert {answer.status for answer in refusals.values()} == {403}, path
        assert refusals["shop"].body.replace(b"shop", b"no") == refusals["no"].body


def test_the_tokens_reach_only_the_default_workspace(team):
    server = team["shop"]["admin"].server
    for token in (server.token, (server.home / "write-token").read_text()):
        for method, path, _ in everything():
            assert Holder(server, token).request(method, f"/w/shop{path}").status in (401, 403), path
    assert Holder(server, server.token).runs() == []


@pytest.mark.slow
def test_nothing_of_another_workspace_shows_though_the_ids_are_the_same(team):
    for path in ("/api/runs", "/runs", f"/runs/{TALK}", "/api/triage", "/api/prompts", "/metrics"):
        team["bank"]["admin"].get(path)
    found = dict(answers(team["shop"]["admin"]))
    assert [asked for asked, text in found.items() if "bank" in text] == []
    assert team["shop"]["admin"].get("/api/runs", search="banktext").json()["runs"] == []
    for own in (
        "shopname",
        "shoptext from the user",
        "shoptext in a note",
        "shoptext in a comment",
        "shoptext in a cod",
    ):
        assert any(own in text for text in found.values()), own


@pytest.mark.slow
def test_a_viewer_sees_figures_and_no_text_even_after_a_reader_has_asked(team):
    viewer = team["shop"]["viewer"]
    assert team["shop"]["reader"].get("/api/runs", search="shoptext").json()["total"] == 2
    assert [asked for asked, text in answers(viewer) if "shoptext" in text] == []
    assert viewer.get("/api/runs", search="shoptext").json()["total"] == 0
    assert viewer.get("/api/runs", score="note=shoptext in a note").json().get("runs", []) == []
    assert {TALK, HEALTHY, LOOPING} <= set(viewer.runs())
    digest = viewer.get(f"/api/runs/{TALK}").json()
    assert (digest["scores"], digest["llm_calls"]) == ({"stars": 2}, 1)
    assert "`viewer`" in digest["why_no_text"]


@pytest.mark.slow
def test_an_operation_that_states_no_role_is_denied_to_an_admin(home):
    forgetful = """from spanbook.features.fields.operations import Fields; Fields.needs = None
import sys; from spanbook.interfaces.cli.main import main; sys.exit(main())"""
    key = make_key(home, "default", "admin")
    with Server(home, program=("-c", forgetful)) as server:
        for holder in (Holder(server, key), Holder(server, server.token)):
            assert (holder.get("/api/fields").status, holder.get("/api/runs").status) == (403, 200)
