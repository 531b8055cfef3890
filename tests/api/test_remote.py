"""The command line, Python and MCP, asking a server."""

import asyncio
import json
import os
import shlex
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import msgspec
import pytest
from support.asking import EXAMPLES, HEALTHY, LOOPING, TASKS, fill
from support.nginx import behind_nginx
from support.replaying import program, replay
from support.server import Server, free_port
from support.spans import healthy_run, write_otlp

import spanbook
from spanbook.errors import NotFound, SpanbookError
from spanbook.features.shared.discovery import operations
from spanbook.features.shared.remote import Remote
from spanbook.features.shared.schemas import result_forms, result_type
from spanbook.interfaces.cli.main import main
from spanbook.interfaces.mcp import tools
from spanbook.settings import load_settings
from spanbook.storage.store import Store

KEY = "a-key-that-is-never-printed"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(fill(tmp_path_factory.mktemp("remote") / "store"), TZ="UTC") as running:
        yield running
    assert running.errors() == ""


@pytest.fixture
def ask(monkeypatch, home):
    """Points the settings at a server. The local store must stay untouched."""

    def point_at(url, key):
        monkeypatch.setenv("SPANBOOK_REMOTE", url)
        monkeypatch.setenv("SPANBOOK_REMOTE_KEY", key)

    yield point_at
    assert not (home / "manifest.json").exists()


def make_key(cli, server, role, workspace="default"):
    name = f"{role}-{os.urandom(2).hex()}"
    return cli.json("keys", "create", name, "--role", role, "--workspace", workspace, "--home", server.home)["key"]


@contextmanager
def answering(status, headers=(), body=b""):
    """Yield the address of a server that always gives this answer, and the requests that it has had."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.headers)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}", requests
        finally:
            http.shutdown()


@pytest.mark.mostly_slow
@pytest.mark.parametrize(("name", "parameters", "command"), EXAMPLES, ids=[each[0] for each in EXAMPLES])
def test_each_question_has_the_answer_that_it_has_locally(server, ask, capfd, monkeypatch, name, parameters, command):
    def answers(open_source):
        code, (text, errors) = main(command), capfd.readouterr()
        printed = code, json.loads(text) if text.startswith("{") else text, errors
        as_json = main([*command, "--json"]), json.loads(capfd.readouterr().out)
        from_tool = json.loads(tools.call(name, parameters, open_source)[0].splitlines()[2])
        return printed, as_json, getattr(spanbook.open(), name)(**parameters), from_tool

    Path("tasks.toml").write_text(TASKS)
    with monkeypatch.context() as locally:
        locally.setenv("SPANBOOK_HOME", str(server.home))
        expected = answers(lambda: Store(load_settings()))
    ask(server.url, server.token)
    assert expected[0][1]
    assert answers(lambda: Remote(load_settings())) == expected


def test_the_result_of_every_operation_can_be_decoded():
    forms = [form for kind in operations().values() for form in result_forms(result_type(kind))]
    assert all(map(msgspec.json.Decoder, forms))


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["Pacific/Auckland", "XYZ-12"])
def test_days_are_those_of_the_machine_that_asks(server, zone):
    def days(**settings):
        command = [sys.executable, "-m", "spanbook", "usage", "--by=day"]
        return subprocess.run(command, env=os.environ | {"TZ": zone} | settings, capture_output=True, check=True).stdout

    local = days(SPANBOOK_HOME=str(server.home))
    assert days(SPANBOOK_REMOTE=server.url, SPANBOOK_REMOTE_KEY=server.token) == local
    assert local != days(SPANBOOK_HOME=str(server.home), TZ="UTC")


@pytest.mark.slow
def test_a_key_decides_the_workspace_and_what_may_be_changed(home, cli, ask):
    with Server(fill(home.with_name("served"))) as server:
        reviewer, viewer, shop = (
            make_key(cli, server, *each) for each in (["reviewer"], ["viewer"], ["reader", "shop"])
        )
        ask(server.url, viewer)
        assert "reviewer" in cli.error("score", HEALTHY, "verdict", "fail")
        assert "reader" in cli.error("export", HEALTHY, "--format=recording")

        ask(server.url, reviewer)
        cli("score", HEALTHY, "verdict", "fail")
        assert [each.run for each in spanbook.open().runs(verdict="fail").runs] == [HEALTHY]
        Path("cases.csv").write_text("id,input,expected\none,Größe?,42\n")
        cli("dataset", "import", "sizes", "cases.csv")
        cli("dataset", "edit", "sizes", "one", "--expected", "43")
        for form in ("csv", "jsonl"):
            export = ("dataset", "export", "sizes", f"--format={form}")
            assert "43" in cli(*export).out == cli(*export, "--home", server.home).out

        ask(server.url, make_key(cli, server, "admin"))
        made = cli.json("keys", "create", "new", "--role=viewer")["key"]
        assert "new" in cli("keys", "list").out and spanbook.open(server.url, key=made).runs().total
        cli("keys", "revoke", "new")

        assert spanbook.open(server.url, key=shop).runs().total == 0
        assert spanbook.open(server.url, key=shop, workspace="shop").runs().total == 0
        assert "shop" in cli.error("runs", "--workspace=shop")


def test_what_cannot_work_remotely_says_so(server, ask, cli, home):
    write_otlp(Path("trace.json"), healthy_run())
    ask(server.url, server.token)
    for command in (
        "sql 'SELECT 1'",
        "import trace.json",
        "export",
        "export last --format recording --release v1",
        "prune",
        "forget --session chat-1",
        "audit",
        "doctor",
        "reprice",
        "backup copy",
        "serve --port 0",
        "run -- true",
        "diagnose v1 v2 --rerun true",
        f"diff trace.json {HEALTHY}",
        "runs --prices prices.toml",
        f"runs --remote {server.url} --home {home}",
    ):
        assert "does not work with a remote server" in cli.error(*shlex.split(command)), command
    with pytest.raises(SpanbookError, match="does not work with a remote server"):
        spanbook.open().sql("SELECT 1")
    assert cli.json("digest", "trace.json")["findings"] == []
    assert cli.json("runs", "--remote=off")["total"] == cli.json("runs", "--home", home)["total"] == 0


def test_pruning_another_store_leaves_this_one_alone(cli):
    write_otlp(Path("trace.json"), healthy_run())
    cli("import", "trace.json")
    assert "does not work with a remote server" in cli.error("prune", "--summaries=1s", "--remote=http://127.0.0.1:1")
    assert "shpo" in cli.error("prune", "--summaries=1s", "--workspace=shpo")
    assert cli.json("runs")["total"] == 1


def test_a_suggested_command_asks_the_same_server(server, cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_REMOTE_KEY", server.token)
    digest = cli.json("digest", LOOPING, "--remote", server.url)
    for command in (digest["next"], digest["findings"][0]["next"]):
        assert command.endswith(server.url) and cli(*command.split()[1:]).out
    with pytest.raises(NotFound, match="ffff"):
        spanbook.open(server.url).digest("ffff")
    assert repr(spanbook.open(server.url)) == f"spanbook.open('{server.url}')"


def test_the_key_does_not_follow_a_redirect(ask, cli):
    with answering(200) as (other, seen), answering(307, [("Location", f"{other}/{KEY}/api/runs")]) as (url, _):
        ask(url, KEY)
        assert f"redirects to {other}/[key], where the key is not sent" in cli.error("runs")
    assert seen == []


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((200, [], b"<html>Sign in</html>"), "is not Spanbook"),
        ((502, [], KEY.encode()), "answered 502"),
        ((200, [("Spanbook-Version", "9")], b'{"runs": 1}'), "install the server's version"),
        ((400, [("Spanbook-Version", "9")], json.dumps({"message": f"no {KEY}"}).encode()), "no [key]"),
    ],
)
def test_an_odd_answer_is_an_error_without_the_key(ask, cli, answer, said):
    with answering(*answer) as (url, _):
        ask(url, KEY)
        assert said in (error := cli.error("runs")) and KEY not in error


def test_a_wrong_address_or_key_is_named_and_not_repeated(server, ask, cli):
    for url, key, said in (
        (server.url, KEY, "does not take this key"),
        (server.url, "", "needs a key"),
        (server.url, f"Bearer {KEY}", "copy it again"),
        (f"{server.url}/other", server.token, "check the address"),
        (f"{server.url}/?token={KEY}", KEY, "without a password or a query"),
        (f"http://me:{KEY}@127.0.0.1", KEY, "without a password or a query"),
        ("localhost:4318", KEY, "such as https://"),
        (f"http://127.0.0.1:{free_port()}", KEY, "cannot reach"),
    ):
        ask(url, key)
        assert said in (error := cli.error("runs")) and KEY not in error, url


@pytest.mark.slow
def test_a_production_run_is_read_and_replayed_on_a_laptop_through_nginx(home, cli, ask, model, monkeypatch):
    agent = program("""
        spanbook.init("shop")
        with spanbook.run("support"):
            print(ask("Where is my parcel?"))
    """)
    with behind_nginx(home.with_name("served"), "--record") as site:
        sender, reader = (make_key(cli, site.server, role, "shop") for role in ("sender", "reader"))
        production = {
            "SPANBOOK_HOME": "production",
            "SPANBOOK_RECORD": "1",
            "SPANBOOK_SEND_CONTENT": "1",
            "SPANBOOK_EXIT_SECONDS": "60",
            "SPANBOOK_ENDPOINT": site.url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{sender}",
            "SSL_CERT_FILE": str(site.certificate),
        }
        printed = subprocess.run(agent, env=os.environ | production, capture_output=True, check=True, text=True).stdout
        ask(site.url, reader)
        assert "is not trusted" in cli.error("runs")
        monkeypatch.setenv("SSL_CERT_FILE", str(site.certificate))
        monkeypatch.setenv("SPANBOOK_WORKSPACE", "shop")
        assert "Where is my parcel?" in cli("transcript").out
        assert printed in replay(cli, agent, "last").output
        assert cli.json("export", "last", "--format=recording", "-o", "run.jsonl")["calls"] == 1
        with monkeypatch.context() as laptop:
            laptop.setenv("SPANBOOK_HOME", "laptop")
            live = json.loads(cli("replay", "last", "--json", "--live", "--model=other", "--", *agent).out)
            assert spanbook.open("laptop", workspace="default").digest().run == live["new_run"]
    assert printed in replay(cli, agent, "run.jsonl").output


def test_an_mcp_client_reaches_the_server(server):
    mcp = pytest.importorskip("mcp", reason="needs the `mcp` extra")

    async def digest():
        arguments = ["-m", "spanbook", "mcp", "--remote", server.url]
        environment = os.environ | {"SPANBOOK_REMOTE_KEY": server.token}
        program = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=environment)
        # The default log is the captured stream of whichever test first imported `mcp`.
        async with mcp.Client(mcp.stdio_client(program, sys.__stderr__)) as client:
            return await client.call_tool("digest", {"run": LOOPING})

    assert "spinning" in asyncio.run(digest()).content[0].text
