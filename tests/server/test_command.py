"""Starting and stopping, and the API beside the command line."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from support.leaks import EMAIL, leaks
from support.server import Server, eventually, new_trace
from support.spans import healthy_run, otlp_json, root, write_otlp

WITHOUT_GRPC = "import sys; sys.modules['grpc'] = None; from spanbook.interfaces.cli.main import main; sys.exit(main())"


@pytest.mark.slow
def test_a_new_store_answers_and_without_grpcio_the_server_says_so(home):
    with Server(home, grpc=True, program=("-c", WITHOUT_GRPC)) as server:
        assert (server.serving["grpc"], "`grpc` extra" in server.serving["notes"][0]) == (None, True)
        assert server.request("GET", "/healthz").json() == {"status": "ok"}
        assert server.api("runs") == {"runs": [], "total": 0, "notes": [], "sort_values": {}, "total_at_least": False}
        assert [group["runs"] for group in server.api("stats")["groups"]] == [0]
        assert (server.read("/api/runs/last").status, server.read("/metrics").status) == (404, 200)
        os.killpg(server.process.pid, signal.SIGINT)
        assert (server.process.wait(60), server.errors()) == (0, "")


@pytest.mark.slow
def test_it_prints_a_link_for_a_person():
    command = [sys.executable, "-m", "spanbook", "serve", "--port", "0", "--no-grpc"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            label, link = process.stdout.readline().split()
        finally:
            process.terminate()
    assert (label, link.startswith("http://127.0.0.1:"), "/?token=" in link) == ("Open", True, True)


@pytest.mark.slow
def test_what_stops_it_from_starting_is_one_line(cli, home, tmp_path):
    serve = ("serve", "--no-grpc", "--port")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "choose another --host or --port" in cli.error(*serve, port)
        command = [sys.executable, "-m", "spanbook", "serve", "--port", "0", "--grpc-port", str(port)]
        refused = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (refused.returncode, refused.stderr.count("\n"), "--grpc-port" in refused.stderr) == (2, 1, True)
    assert "65535" in cli.error(*serve, 70_000)
    assert "cannot read" in cli.error(*serve, 0, "--tls-cert", "missing.pem")
    (tmp_path / "cert.pem").write_text("not a certificate")
    assert "PEM" in cli.error(*serve, 0, "--tls-cert", "cert.pem")
    assert "not a host name" in cli.error(*serve, 0, "--allow-host", "https://spanbook.example/")
    (home / "manifest.json").write_text('{"version": 999}')
    assert "newer Spanbook" in cli.error(*serve, 0)


@pytest.mark.slow
def test_the_api_gives_the_json_of_the_commands(server, cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_HOME", str(server.home))
    name = new_trace()
    for trace in (name, new_trace()):
        server.send(healthy_run(trace, slice=name, session=name, verdict="pass"))
    for path, command in [
        (f"runs?slice={name}&limit=1", ("runs", "--slice", name, "--limit", 1)),
        (f"runs/{name[:12]}", ("digest", name)),
        (f"stats?by=release,slice&slice={name}", ("stats", "--by", "release,slice", "--slice", name)),
        (f"usage?by=model&session={name}", ("usage", "--by", "model", "--session", name)),
    ]:
        assert server.api(path) == cli.json(*command)
    assert server.api(f"runs?slice={name}")["total"] == 2


@pytest.mark.slow
def test_retention_runs_in_the_server_and_recorded_content_is_scrubbed(home, cli, tmp_path):
    cli("import", write_otlp(tmp_path / "old.json", healthy_run()))
    with Server(home, "--record", SPANBOOK_RETAIN_SUMMARIES="1d") as server:
        eventually(lambda: server.api("runs")["total"] == 0)
        server.send([root(trace=(trace := new_trace()), request=f"help {EMAIL}")])
        assert server.api(f"runs/{trace}")["request"].startswith("help [email:")


def test_a_forgotten_run_leaves_no_file_and_does_not_come_back(server, cli):
    run = healthy_run(trace := new_trace(), slice=(label := f"planted-{trace[:8]}"))
    server.send(run)
    cli("forget", trace, "--home", server.home)
    assert leaks(server.home, [label]) == []
    again = server.post_json(otlp_json(run)).json()["partialSuccess"]
    assert (again["rejectedSpans"], "forgotten" in again["errorMessage"]) == (str(len(run)), True)
    assert leaks(server.home, [label]) == []
    assert server.read(f"/api/runs/{trace}").status == 404


def test_the_servers_zone_does_not_move_a_time(server):
    server.send(healthy_run(trace := new_trace()))
    assert server.api(f"runs/{trace}")["started"] == "2026-09-21T14:13:20Z"


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("relase=1", "relase"),
        ("limit=0", "limit"),
        ("since=soon", "soon"),
        ("tz=Mars", "Mars"),
        ("slice=a&slice=b", "once"),
    ],
)
def test_a_wrong_parameter_is_refused_by_name(server, query, cause):
    answer = server.read(f"/api/runs?{query}")
    assert (answer.status, cause in answer.json()["message"]) == (400, True)
