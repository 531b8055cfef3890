"""Signing in through OpenID Connect, with a real server and a provider that misbehaves on request."""

import json
import subprocess
import sys
from html import unescape
from urllib.parse import parse_qsl, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from joserfc import jwt
from support.mock_provider import ANN, SECRET, MockProvider, Visitor, base64url, new_key
from support.server import JSON, Server, eventually, free_port, new_trace
from support.team import Holder, make_key, talk

from spanbook.errors import SpanbookError
from spanbook.interfaces.http.oidc.settings import parse_oidc
from spanbook.interfaces.http.signing_in import return_to
from spanbook.model.roles import Caller

DISCOVERY = "/.well-known/openid-configuration"
SETTINGS = """
[oidc]
issuer = "{issuer}/"
client_id = "spanbook"
{more}
[oidc.roles.shop]
everybody = "viewer"
shop-leads = "admin"
shop-team = "reviewer"
[oidc.roles.bank]
shop-leads = "viewer"
"""


def serve(home, issuer, more="", secret=SECRET, **options):
    home.mkdir(parents=True, exist_ok=True)
    (home / "spanbook.toml").write_text(SETTINGS.format(issuer=issuer, more=more))
    return Server(home, "--record", SPANBOOK_OIDC_CLIENT_SECRET=secret, **options)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with MockProvider() as provider, serve(tmp_path_factory.mktemp("sso") / "store", provider.url) as server:
        yield server, provider
    assert "Traceback" not in server.errors() and SECRET not in server.errors()


@pytest.fixture
def provider(site):
    site[1].reset()
    return site[1]


@pytest.fixture
def visitor(site, provider):
    return Visitor(*site)


def text(answer):
    return unescape(answer.body.decode())


def score(visitor, name="stars", value=1, run=None, workspace="shop"):
    body = json.dumps({"run": run or new_trace(), "name": name, "value": value, "author": "someone else"})
    return visitor.request("POST", f"/w/{workspace}/api/score", body, content_type=JSON)


def assert_refused(visitor, answer, status, why):
    assert answer.status == status and why in text(answer), text(answer)
    assert "spanbook" not in visitor.cookies and visitor.get("/runs").status == 401


@pytest.mark.slow
def test_the_request_has_pkce_a_state_and_a_nonce_that_are_new_each_time(visitor):
    urls = [visitor.get(f"/signin/oidc{query}").headers["location"] for query in ("", "?again=1")]
    first, second = (dict(parse_qsl(urlsplit(url).query)) for url in urls)
    assert all(first[name] != second[name] for name in ("state", "nonce", "code_challenge"))
    assert (first["response_type"], first["code_challenge_method"]) == ("code", "S256")
    assert (first["scope"], first["redirect_uri"]) == ("openid email profile", "http://localhost/signin/callback")
    assert (first.get("prompt"), second["prompt"]) == (None, "login")


@pytest.mark.slow
def test_notes_and_the_audit_trail_name_the_person(visitor):
    sender = Holder(visitor.server, make_key(visitor.server.home, "shop", "admin"))
    sender.send(talk(run := new_trace(), "Hello"))
    eventually(lambda: run in sender.runs())
    assert visitor.sign_in(f"/runs/{run}?view=transcript").headers["location"] == f"/w/shop/runs/{run}?view=transcript"
    assert list(visitor.cookies) == ["spanbook"]
    assert "Hello from the user" in text(visitor.get(f"/runs/{run}?view=transcript"))
    assert score(visitor, "note", "Too curt", run).json()["author"] == ANN["email"]
    audit = [sys.executable, "-m", "spanbook", "audit", "--json", "--workspace", "shop", "--home", visitor.server.home]
    eventually(lambda: ANN["email"] in subprocess.run(audit, capture_output=True, text=True, check=True).stdout)


@pytest.mark.slow
def test_no_key_can_take_a_persons_name(site):
    with pytest.raises(SpanbookError, match="cannot have an @"):
        make_key(site[0].home, "shop", "reviewer", ANN["email"])


@pytest.mark.parametrize(
    ("groups", "statuses"),
    [
        (["everybody"], [200, 403, 403, 403, 403]),
        ("shop-team", [200, 200, 403, 403, 403]),
        (["shop-team", "shop-leads", "everybody", "other", {}], [200, 200, 200, 200, 403]),
    ],
)
def test_a_person_has_the_highest_role_of_their_groups_in_each_workspace(visitor, provider, groups, statuses):
    provider.claims["groups"] = groups
    visitor.sign_in()
    pages = [visitor.get(path) for path in ("/w/shop/api/keys_list", "/w/bank/runs", "/w/default/runs")]
    assert [each.status for each in (visitor.get("/w/shop/runs"), score(visitor), *pages)] == statuses
    assert score(visitor, workspace="bank").status == 403


@pytest.mark.parametrize(
    ("claims", "userinfo", "name"),
    [
        ({"email_verified": False}, {}, "subject:u1"),
        ({"email_verified": "false"}, {}, "subject:u1"),
        ({"email_verified": None}, {"email_verified": True}, "subject:u1"),
        ({"email_verified": None, "xms_edov": True}, {}, ANN["email"]),
        ({"email": None, "groups": None}, ANN | {"email_verified": "true"}, ANN["email"]),
    ],
)
def test_the_name_is_a_verified_address_or_the_subject(visitor, provider, claims, userinfo, name):
    provider.claims |= claims
    provider.userinfo |= userinfo
    visitor.sign_in()
    assert score(visitor).json()["author"] == name


@pytest.mark.parametrize(
    ("claims", "userinfo", "status", "why"),
    [
        ({"groups": ["<b>cooks"]}, ANN, 403, "you are ann@example.org, but none of your groups (<b>cooks) has a role"),
        ({"groups": None}, {}, 403, "named no group of yours"),
        ({"groups": None, "_claim_names": {"groups": "src1"}}, {}, 403, "too many groups"),
        ({"groups": None, "_claim_names": 1}, {}, 403, "named no group"),
        ({"groups": None}, ANN | {"sub": "u2"}, 502, "sub does not match"),
        ({"exp": 1000}, {}, 502, "expired"),
        ({"aud": "another"}, {}, 502, "'aud'"),
        ({"iss": "http://127.0.0.1/another"}, {}, 502, "'iss'"),
        ({"nonce": "another"}, {}, 502, "'nonce'"),
        ({"nonce": None}, {}, 502, "'nonce'"),
        ({"sub": None}, {}, 502, "'sub'"),
    ],
)
def test_wrong_claims_are_refused_with_the_reason(visitor, provider, claims, userinfo, status, why):
    provider.claims |= claims
    provider.userinfo |= userinfo
    assert_refused(visitor, answer := visitor.sign_in(), status, why)
    assert b"<b>cooks" not in answer.body


@pytest.mark.parametrize(
    "sign",
    [
        lambda claims: jwt.encode({"alg": "ES256", "kid": "one"}, claims, new_key()),
        lambda claims: ".".join(base64url(json.dumps(part).encode()) for part in ({"alg": "none"}, claims)) + ".",
        lambda claims: "no token",
    ],
)
def test_a_token_that_the_provider_did_not_sign_is_refused(visitor, provider, sign):
    provider.sign = sign
    assert_refused(visitor, visitor.sign_in(), 502, "ID token is not valid")


def test_a_callback_counts_once_and_only_with_its_state_in_its_browser(visitor, site):
    callback, stranger = visitor.begin(), Visitor(*site)
    stranger.begin()
    assert_refused(stranger, stranger.get(callback), 400, "did not begin in this browser")
    for wrong in (callback + "x", callback.partition("&state")[0]):
        assert_refused(visitor, visitor.get(wrong), 400, "did not begin in this browser")
    stranger.cookies = dict(visitor.cookies)
    assert visitor.get(callback).status == 303
    assert_refused(stranger, stranger.get(callback), 502, "invalid_grant")


def test_two_tabs_each_return_to_their_page(visitor):
    callbacks = [visitor.begin(page) for page in ("/w/shop/runs?search=a%3Ab+%22c%22", "/runs?q=" + "x" * 5000)]
    answers = [visitor.request("GET", each, origin="null") for each in callbacks]
    assert [each.headers["location"] for each in answers] == ["/w/shop/runs?search=a%3Ab+%22c%22", "/w/shop/"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["/", "\\", "%2F", "%5C", "\t", "\r\n", "https:", "a.example", "?", "/w/default"])))
def test_the_return_never_leaves_the_site(parts):
    location = return_to("".join(parts), Caller("ann", {"default": "viewer"})).headers["location"]
    assert location[0] == "/" and location[1:2] not in ("/", "\\") and location.isprintable()


def test_the_providers_own_refusal_is_shown(visitor):
    callback = visitor.begin().replace("code=", "error=access_denied&error_description=Not+assigned&other=")
    assert_refused(visitor, visitor.get(callback), 403, "access_denied: Not assigned")


@pytest.mark.parametrize(
    ("path", "answer", "why"),
    [
        (DISCOVERY, (404, {}), f"answered 404 at {DISCOVERY}"),
        (DISCOVERY, (200, b"<html>"), "does not answer as an OpenID provider"),
        (DISCOVERY, (200, {"issuer": "http://127.0.0.1/another"}), "another address"),
        ("/token", (None, None), "cannot be reached"),
        ("/token", (401, {"error": "invalid_client"}), "SPANBOOK_OIDC_CLIENT_SECRET"),
        ("/token", (200, {"access_token": "a"}), "no ID token"),
        ("/keys", (200, []), "does not answer as an OpenID provider"),
    ],
)
def test_a_provider_that_fails_is_named_and_works_again_at_once(visitor, provider, path, answer, why):
    callback, provider.answers[path] = visitor.begin(), answer
    assert_refused(visitor, visitor.get(callback), 502, why)
    provider.reset()
    provider.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    assert visitor.sign_in().status == 303


def test_the_next_person_in_a_browser_inherits_nothing(visitor, provider):
    provider.claims["groups"] = ["shop-leads"]
    visitor.sign_in()
    earlier = dict(visitor.cookies)
    provider.claims["groups"] = ["everybody"]
    visitor.sign_in()
    assert visitor.get("/w/bank/runs").status == 403
    visitor.cookies = earlier
    assert visitor.get("/w/bank/runs").status == 401


@pytest.mark.slow
def test_any_server_finishes_a_sign_in_and_honours_a_sign_out(provider, tmp_path, postgres_server):
    from support.postgres import new_database

    shared = {"SPANBOOK_CONTROL": new_database(postgres_server)}
    with serve(tmp_path / "a", provider.url, **shared) as first, serve(tmp_path / "b", provider.url, **shared) as other:
        visitor = Visitor(first, provider)
        callback, visitor.server = visitor.begin(), other
        assert visitor.get(callback).status == 303
        copied, visitor.server = dict(visitor.cookies), first
        assert visitor.get("/runs").status == 200
        visitor.request("POST", "/signout")
        assert visitor.cookies == {}
        visitor.cookies, visitor.server = copied, other
        eventually(lambda: visitor.get("/runs").status == 401)


@pytest.mark.slow
def test_a_session_expires_and_the_claim_has_any_name(provider, home):
    provider.claims |= {"groups": None, "https://example.org/roles": ["everybody"]}
    with serve(home, provider.url, 'session = "5s"\ngroups_claim = "https://example.org/roles"') as server:
        (visitor := Visitor(server, provider)).sign_in()
        assert visitor.get("/api/nothing").status == 404
        eventually(lambda: visitor.get("/api/nothing").status == 401)


_WITHOUT_AUTHLIB = "import sys; sys.modules['authlib'] = None; from spanbook.interfaces.cli.main import main; main()"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "status", "why"),
    [
        ({}, 502, "cannot be reached"),
        ({"more": "scope = 1"}, 503, "unknown field"),
        ({"secret": ""}, 503, "SPANBOOK_OIDC_CLIENT_SECRET"),
        ({"program": ("-c", _WITHOUT_AUTHLIB)}, 503, "install Spanbook again"),
    ],
)
def test_a_fault_in_the_setup_is_explained_and_stops_neither_ingest_nor_keys(home, options, status, why):
    with serve(home, f"http://127.0.0.1:{free_port()}", **options) as server:
        visitor = Visitor(server, None)
        assert_refused(visitor, visitor.get("/signin/oidc"), status, why)
        assert any(why in note for note in server.serving["notes"]) == (status == 503)
        admin, run = Holder(server, make_key(home, "default", "admin")), new_trace()
        assert admin.send(talk(run, "Hello")).status == 200
        eventually(lambda: run in admin.runs())


@pytest.mark.parametrize(
    ("wrong", "why"),
    [
        ({"issuer": "http://id.example.org"}, "https://"),
        ({"issuer": "id.example.org"}, "https://"),
        ({"client_id": " "}, "is empty"),
        ({"client_secret": "s"}, "SPANBOOK_OIDC_CLIENT_SECRET"),
        ({"roles": {}}, "nobody could sign in"),
        ({"roles": {"shop": {"team": "sender"}}}, "or reader, reviewer or admin"),
        ({"roles": {"team": "admin"}}, "oidc.roles.WORKSPACE"),
        ({"roles": {"a b": {"team": "admin"}}}, "no name for a workspace"),
        ({"session": "soon"}, "an age such as"),
        ({"session": "999999w"}, "at most 365d"),
    ],
)
def test_a_wrong_setting_is_named(wrong, why):
    table = {"issuer": f"https://id.example.org{DISCOVERY}", "client_id": "a", "roles": {"shop": {"team": "admin"}}}
    assert parse_oidc(table).issuer == "https://id.example.org"
    with pytest.raises(SpanbookError, match=why):
        parse_oidc(table | wrong)


@pytest.mark.slow
def test_a_server_without_the_table_offers_no_single_sign_on_and_needs_no_authlib(home):
    with Server(home, program=("-c", _WITHOUT_AUTHLIB)) as server:
        page = Visitor(server, None).get("/runs")
        assert page.status == 401 and "single sign-on" not in text(page) and server.serving["notes"] == []


@pytest.mark.slow
def test_an_admin_ends_a_persons_sessions_in_their_own_workspace_and_the_operator_in_all(site, provider, cli):
    provider.claims |= {"email": "gone@example.org", "groups": ["shop-leads"]}
    browsers, home = [Visitor(*site) for _ in range(2)], site[0].home
    for each in browsers:
        each.sign_in()
    admin = Holder(site[0], make_key(home, "shop", "admin", "staying"))
    assert "gone@example.org" in text(admin.get("/keys"))
    assert admin.post("/api/keys_revoke", {"name": "Gone@example.org"}).json()["state"] == "revoked"
    eventually(lambda: [each.get("/w/shop/runs").status for each in browsers] == [403, 403])
    assert "gone@example.org" not in text(admin.get("/keys"))
    assert browsers[0].get("/w/bank/runs").status == 200
    assert "signed in" in cli("keys", "list", "--home", home, "--workspace", "bank").out
    browsers[1].sign_in()
    assert "bank, shop" in cli("keys", "revoke", "gone@example.org", "--home", home).out
    eventually(lambda: [each.get("/w/bank/runs").status for each in browsers] == [401, 401])
