"""An unmarked tool runs again in a replay, so its side effects must be refused."""

import os
import socket
import sys

import pytest
from support.model_server import Turn
from support.replaying import program, record, replay

SWALLOWED = """
import http.client, multiprocessing, pathlib, shutil, socket, sqlite3, subprocess, sys, os
PORT = int(sys.argv[1])
def unmarked():
    {}
for attempt in range(3):
    try:
        unmarked()
    except BaseException:
        pass
"""


@pytest.fixture
def nothing(tmp_path):
    """A recording of no inputs."""
    (tmp_path / "nothing.jsonl").write_text('{"spanbook_recording":1}\n')
    return "nothing.jsonl"


def script(tmp_path, source):
    (tmp_path / "agent.py").write_text(source)
    return [sys.executable, "agent.py"]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("action", "said"),
    [
        ("open('made', 'w')", "write to made"),
        ("socket.socket().connect(('127.0.0.1', PORT))", "open a connection to 127.0.0.1"),
        ("subprocess.run([sys.executable, '-c', 'open(\"made\", \"w\")'])", "start a process"),
        slow("http.client.HTTPConnection('127.0.0.1', PORT).request('POST', '/')", "reach 127.0.0.1"),
        slow("pathlib.Path('kept').unlink()", "write to kept"),
        slow("os.rename('kept', 'made')", "write to kept"),
        slow("os.mkdir('made')", "write to made"),
        slow("sqlite3.connect('made').execute('CREATE TABLE t(x)')", "write to made"),
        slow("import duckdb; duckdb.connect('made')", "write to made"),
        slow("import psycopg; psycopg.connect(f'host=127.0.0.1 port={PORT} connect_timeout=2')", "psycopg"),
        slow(
            "import grpc; grpc.insecure_channel(f'127.0.0.1:{PORT}').unary_unary('/a/b')(b'', timeout=2)",
            "through grpc",
        ),
        slow("os.system('echo > made')", "start a process"),
        slow(
            "multiprocessing.get_context('spawn').Process(target=open, args=('made', 'w')).start()", "start a process"
        ),
    ],
)
def test_a_side_effect_stops_the_replay_even_if_it_is_swallowed(action, said, nothing, cli, tmp_path):
    (tmp_path / "kept").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*script(tmp_path, SWALLOWED.format(action)), listener.getsockname()[1]]
        stop = replay(cli, command, nothing, status="diverged").stop
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (stop["cause"], stop["place"]) == ("side_effect", "unmarked, agent.py line 5")
    assert said in stop["message"]
    assert "@spanbook.tool" in stop["advice"]
    assert (os.path.exists("kept"), os.path.exists("made")) == (True, False)


def test_reading_scratch_files_and_allowed_paths_pass(nothing, cli, tmp_path):
    source = """
import os, platform, sqlite3, tempfile
open(__file__).read(), open(os.devnull, "w"), platform.platform(), sqlite3.connect(":memory:")
os.makedirs(".", exist_ok=True)
with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile():
    open(os.path.join(folder, "draft"), "w").close()
open("agent.log", "a").write("kept")
"""
    replay(cli, script(tmp_path, source), nothing, "--allow-write", "agent.log")
    assert (tmp_path / "agent.log").read_text() == "kept"


@pytest.mark.slow
def test_neither_generation_of_httpx_goes_live(model, cli):
    pytest.importorskip("httpx")
    source = """
        import httpx
        for library in (httpx, httpx2):
            print(library.post(URL, json=body("Hello"), verify=False).json()["id"])
    """
    output = record(command := program(source))
    assert replay(cli, command).output == output
    for library in ("httpx", "httpx2"):
        longer = program(f"{source}    {library}.post(URL, json=body('More'), verify=False)", "longer.py")
        assert replay(cli, longer, "last", status="diverged").stop["cause"] == "unrecorded_call"
    assert len(model.received) == 2


@pytest.mark.slow
def test_a_client_that_is_not_recorded_fails_loudly_and_never_goes_live(model, cli):
    source = """
        import http.client
        connection = http.client.HTTPConnection(os.environ["MODEL_URL"].removeprefix("http://"))
        connection.request("POST", "/v1/chat/completions", json.dumps(body("Hello")))
        connection.getresponse().read()
    """
    command = program(source)
    record(command)
    assert replay(cli, command, status="diverged").stop["cause"] == "side_effect"
    assert len(model.received) == 1


@pytest.mark.slow
def test_a_framework_that_turns_exceptions_into_tool_results_cannot_hide_a_side_effect(model, cli, tmp_path):
    pytest.importorskip("agents")
    source = """
        from agents import Agent, Runner, function_tool
        @function_tool
        def save(text: str) -> str:
            with open("notes.txt", "a") as notes:
                return str(notes.write(text))
        print(Runner.run_sync(Agent(name="clerk", model="gpt-4.1", tools=[save]), "Save it").final_output)
    """
    model.script(Turn(tools=[("save", {"text": "once"})]))
    record(command := program(source))
    assert replay(cli, command, status="diverged").stop["place"].startswith("save, agent.py line")
    assert (tmp_path / "notes.txt").read_text() == "once"


def test_a_tool_block_cannot_be_skipped_so_it_is_counted_or_if_it_writes_refused(nothing, cli, tmp_path):
    source = """
import spanbook
with spanbook.tool("look"):
    print("looked")
with spanbook.tool("pay", side_effect="write"):
    print("paid")
"""
    outcome = cli("replay", nothing, "--", *script(tmp_path, source), code=1)
    assert outcome.err == "looked\n"
    assert ("ran again: look (1 time)" in outcome.out, "The tool pay writes" in outcome.out) == (True, True)
