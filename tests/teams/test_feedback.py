"""A key with the role `feedback`, which anybody can read in a web page."""

import pytest
from support.server import Server, new_trace
from support.team import Holder, make_key, talk

SITE = "https://shop.example"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("feedback") / "store", "--record") as running:
        yield running


@pytest.fixture(scope="module")
def admin(server):
    return Holder(server, make_key(server.home, "shop", "admin"))


@pytest.fixture(scope="module")
def page(server):
    return Holder(server, make_key(server.home, "shop", "feedback", "web", origins=["HTTPS://Shop.example:443/"]))


@pytest.fixture
def run(admin):
    admin.send(talk(trace := new_trace(), "hello"))
    admin.post("/api/score", {"run": trace, "name": "verdict", "value": "fail"})
    return trace


@pytest.mark.slow
def test_it_scores_a_run_learns_nothing_of_it_and_its_comment_is_content(admin, page, run, cli):
    given = {"run": run, "name": "thumbs", "value": "down", "comment": "mail me at ann@example.org", "author": "boss"}
    answer = page.post("/api/score", given, origin=SITE)
    assert answer.headers["Access-Control-Allow-Origin"] == SITE
    assert (answer.json()["verdict"], answer.json()["author"], answer.json()["comment_kept"]) == (None, "web", True)
    assert admin.get(f"/api/runs/{run}").json()["score_comments"]["thumbs"].startswith("mail me at [email:")
    assert "mail me" not in cli("export", "--home", admin.server.home, "--workspace", "shop").out


def test_without_record_a_comment_is_not_kept(cli, home):
    assert "not kept" in cli("score", new_trace(), "stars", "1", "--comment", "a private remark").out
    assert not any(b"private" in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("changed", "status"),
    [
        ({"run": "last"}, 403),
        ({"run": "a"}, 403),
        ({"name": "verdict", "value": "pass"}, 403),
        ({"name": "note"}, 403),
        ({"name": "note 2"}, 400),
        ({"withdraw": True, "value": None}, 403),
        ({"value": "a sentence that a viewer would see"}, 400),
        ({"comment": "long" * 2000}, 400),
    ],
)
def test_it_can_do_nothing_else(admin, page, run, changed, status):
    assert page.post("/api/score", {"run": run, "name": "stars", "value": 1} | changed, origin=SITE).status == status
    assert admin.get(f"/api/runs/{run}").json()["scores"] == {"verdict": "fail"}


def test_only_its_own_origins_and_only_that_route_are_open(server, admin, page, run):
    given = {"run": run, "name": "stars", "value": 1}
    make_key(server.home, "bank", "feedback", origins=["https://bank.example"])
    for origin in ({}, {"origin": "https://bank.example"}, {"origin": "null"}, {"origin": f"{SITE}.invalid"}):
        assert page.post("/api/score", given, **origin).status == 403
    assert admin.post("/api/score", given, origin=SITE).status == 403
    assert server.request("POST", f"/api/score?token={server.token}", origin=SITE).status == 403
    assert server.request("OPTIONS", "/api/score", origin=SITE).status == 204
    for path, origin in (("/api/runs", SITE), ("/v1/traces", SITE), ("/api/score", "https://other.example")):
        answer = server.request("OPTIONS", path, origin=origin)
        assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (403, None)


def test_past_its_rate_it_is_told_when_to_come_back(server, run):
    slow = Holder(server, make_key(server.home, "shop", "feedback", "slow", rate=1))
    first, second = (slow.post("/api/score", {"run": run, "name": "stars", "value": 1}) for _ in range(2))
    assert (first.status, second.status) == (200, 429)
    assert 1 <= int(second.headers["Retry-After"]) <= 60


@pytest.mark.slow
def test_it_replaces_other_feedback_but_not_a_reviewers_score(server, admin, page, run):
    admin.post("/api/score", {"run": run, "name": "quality", "value": 1})
    assert page.post("/api/score", {"run": run, "name": "quality", "value": 5}, origin=SITE).status == 403
    page.post("/api/score", {"run": run, "name": "stars", "value": 2}, origin=SITE)
    rotated = Holder(server, make_key(server.home, "shop", "feedback", "next"))
    rotated.post("/api/score", {"run": run, "name": "stars", "value": 3})
    assert admin.get(f"/api/runs/{run}").json()["scores"] == {"verdict": "fail", "quality": 1, "stars": 3}
