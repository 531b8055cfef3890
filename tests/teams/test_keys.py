"""Making, using and revoking keys."""

import os
import time

import pytest
from support.server import Server, eventually, export_by_grpc, new_trace, protobuf
from support.spans import healthy_run
from support.team import Holder, make_key, talk

import spanbook
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings


def test_a_key_is_shown_once_and_only_its_hash_is_stored(cli, home, each_control):
    made = cli.json(
        "keys", "create", "ci", "--workspace", "Shop", "--role", "sender", "--expires", "2100-01-01", "--tz=UTC"
    )
    assert (made["workspace"], made["expires"]) == ("shop", "2100-01-02T00:00:00Z")
    key = made.pop("key")
    assert cli.json("keys", "list")["keys"] == [made]
    assert not any(key.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert key not in Redactor(Settings(home=""), "secret").text(f"use {key} here", 200)
    assert cli.json("runs", "--workspace", "shop")["runs"] == []


def test_a_name_is_one_valid_key_in_each_workspace(cli, each_control):
    for workspace in ("shop", "bank"):
        cli("keys", "create", "ci", "--workspace", workspace, "--role", "reader")
    assert "another name" in cli.error("keys", "create", "ci", "--workspace=shop", "--role=admin")
    assert "choose one with --workspace" in cli.error("keys", "revoke", "ci")
    assert "is revoked" in cli("keys", "revoke", "ci", "--workspace", "shop").out
    cli("keys", "create", "ci", "--workspace=shop", "--role=admin")
    listed = [(key["role"], key["state"]) for key in cli.json("keys", "list", "--workspace=shop")["keys"]]
    assert listed == [("admin", "valid"), ("reader", "revoked")]
    assert "bank" in cli("keys", "list").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--role=owner"], "the roles are"),
        (["--role=reader", "--workspace=../up"], "no name for a workspace"),
        (["--role=reader", "--expires=2001-01-01"], "in the future"),
        (["--role=reader", "--expires=9999-12-31"], "9999"),
        (["--role=reader", "--expires=soon"], "90d"),
        (["--role=reader", "--origin=https://a.example"], "only a key with the role `feedback`"),
        (["--role=feedback", "--origin=*"], "not an origin"),
        (["--role=feedback", "--origin=https://a.example/shop"], "not an origin"),
    ],
)
def test_a_mistake_makes_no_key(cli, arguments, cause):
    assert cause in cli.error("keys", "create", "ci", *arguments)
    assert cli.json("keys", "list")["keys"] == []


@pytest.mark.slow
def test_a_key_works_at_once_on_every_server_and_stops_within_five_seconds(cli, home, tmp_path, each_control):
    shared = {name: text for name, text in os.environ.items() if name == "SPANBOOK_CONTROL"}
    with Server(home, **shared) as one, Server(tmp_path / "other" if shared else home, **shared) as other:
        old, new = (make_key(home, "shop", "sender", name) for name in ("old", "new"))
        for server in (one, other):
            assert [Holder(server, key).send(healthy_run(new_trace())).status for key in (old, new)] == [200, 200]
        cli("keys", "revoke", "old")
        time.sleep(4.1)
        for server in (one, other):
            assert [Holder(server, key).send(healthy_run(new_trace())).status for key in (old, new)] == [401, 200]


@pytest.mark.slow
def test_while_keys_cannot_be_checked_senders_are_told_to_come_back(home):
    key = make_key(home, "shop", "sender")
    control, whole = home / "control.sqlite", (home / "control.sqlite").read_bytes()
    with Server(home) as server:
        control.write_bytes(b"damaged" * 1000)
        answer = Holder(server, key).send(healthy_run())
        assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
        server.send(healthy_run())
        control.write_bytes(whole)
        assert Holder(server, key).send(healthy_run()).status == 200
    assert "cannot check keys" in server.errors()


@pytest.mark.slow
def test_a_key_decides_the_workspace_over_grpc_and_from_the_sdk(home, tmp_path):
    grpc = pytest.importorskip("grpc", reason="needs the `grpc` extra")
    sender, reader = make_key(home, "shop", "sender"), make_key(home, "shop", "reader")
    with Server(home, grpc=True) as server:
        export_by_grpc(server, protobuf(healthy_run()), metadata=[("authorization", f"Bearer {sender}")])
        with pytest.raises(grpc.RpcError, match="PERMISSION_DENIED"):
            export_by_grpc(server, b"", metadata=[("authorization", f"Bearer {reader}")])
        spanbook.init(home=tmp_path / "program", endpoint=server.url, write_token=sender, exit_seconds=60)
        with spanbook.run("delivered"):
            pass
        spanbook.shutdown()
        eventually(lambda: len(Holder(server, reader).runs()) == 2)
        assert server.api("runs")["runs"] == []


@pytest.mark.slow
def test_scores_notes_and_the_audit_trail_say_who(cli, home):
    admin, trace = make_key(home, "shop", "admin", "ann@example.org"), new_trace()
    with Server(home, "--record") as server:
        ann = Holder(server, admin)
        bob = Holder(server, ann.post("/api/keys_create", {"name": "bob", "role": "reviewer"}).json()["key"])
        ann.send(talk(trace, "hello"))
        ann.post("/api/score", {"run": trace, "name": "stars", "value": 4, "author": "bob"})
        assert bob.request("POST", "/forms/verdict", f"run={trace}&verdict=fail&note=rude").status == 303
        digest = Holder(server, make_key(home, "shop", "viewer")).get(f"/api/runs/{trace}").json()
        assert digest["score_authors"] == {"stars": "ann@example.org", "verdict": "bob"}
        assert bob.get(f"/api/runs/{trace}").json()["score_authors"]["note"] == "bob"
        assert ann.get("/export/run", run=trace).status == 200
        ann.post("/api/keys_revoke", {"name": "bob"})
        revoked = ann.get("/api/keys_list").json()["keys"][-1]
        assert (revoked["created_by"], revoked["revoked_by"]) == ("ann@example.org",) * 2
    trail = cli.json("audit", "--workspace=shop")
    assert trail["ok"]
    assert {(entry["event"], entry["who"]) for entry in trail["latest"]} == {("read", "bob")}


@pytest.mark.slow
def test_a_sender_or_the_write_token_cannot_score_under_a_reviewers_name(home, tmp_path):
    token, trace = "the-servers-write-token", new_trace()
    with Server(home, SPANBOOK_WRITE_TOKEN=token) as server:
        ann = Holder(server, make_key(home, "default", "admin", "ann"))
        ann.send(talk(trace, "hello"))
        Holder(server, token).post("/api/score", {"run": trace, "name": "verdict", "value": "pass", "author": "ann"})
        key = make_key(home, "default", "sender")
        spanbook.init(home=str(tmp_path / "program"), endpoint=server.url, write_token=key)
        spanbook.score("stars", 5, run=trace, author="ann")
        assert spanbook.flush(60)
        spanbook.shutdown()
        authors = server.api(f"runs/{trace}")["score_authors"]
    assert authors == {"verdict": "the write token, as ann", "stars": "a sender, as ann"}
