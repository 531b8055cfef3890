"""Inputs that are easy to leak, to lose or to mistake for telemetry."""

import os
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from support.leaks import API_KEY, leaks
from support.replaying import program, record, replay

from spanbook.privacy.placeholders import Placeholders
from spanbook.replay.playback.bindings import Bindings

YIELDING = """
    @spanbook.tool
    def read():
        yield from json.loads(os.environ["PIECES"])
    with spanbook.run("reading"):
        print(len(list(read())))
"""


def stored(*planted):
    return leaks(Path(os.environ["SPANBOOK_HOME"]), planted)


@pytest.mark.slow
def test_a_key_that_a_tool_yields_in_pieces_is_not_stored(model, cli, monkeypatch):
    monkeypatch.setenv("PIECES", f'["Use {API_KEY[:12]}", "{API_KEY[12:]}", " today"]')
    output = record(command := program(YIELDING))
    assert stored(API_KEY[12:]) == []
    assert replay(cli, command).output == output


@pytest.mark.slow
def test_a_key_that_a_tool_yields_right_after_a_word_is_not_stored(model, monkeypatch):
    monkeypatch.setenv("PIECES", f'["first line", "{API_KEY}"]')
    record(program(YIELDING))
    assert stored(API_KEY) == []


@pytest.mark.slow
def test_standard_containers_come_back_with_their_behaviour(model, cli):
    command = program("""
        from collections import defaultdict, deque
        @spanbook.tool
        def group():
            return defaultdict(list, a=[1]), defaultdict(int), deque([1, 2], maxlen=2)
        groups, counts, recent = group()
        groups["b"].append(2)
        counts["c"] += 1
        recent.append(3)
        print(groups, counts, recent)
    """)
    output = record(command)
    assert replay(cli, command).output == output


@pytest.mark.slow
def test_reading_an_api_whose_path_is_that_of_telemetry_is_replayed(model, cli, tmp_path):
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1" / "metrics").write_text('{"cpu": 93}')
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        command = program(f"""
            with spanbook.run("on call"):
                print(client.get("http://127.0.0.1:{server.server_port}/v1/metrics").json())
        """)
        threading.Thread(target=server.handle_request, daemon=True).start()
        output = record(command)
    assert replay(cli, command).output == output == "{'cpu': 93}\n"


@pytest.mark.slow
def test_a_program_that_runs_the_code_that_a_tool_gave_it_replays(model, cli):
    command = program("""
        @spanbook.tool
        def read(path):
            return "def parse(token: str):\\n    password = token.strip()\\n    return password, 'logo@2x.jpg'"
        with spanbook.run("coding"):
            exec(read("git@github.com:a/b.git"))
            print(parse(" a "))
    """)
    output = record(command)
    assert replay(cli, command).output == output


@pytest.mark.parametrize(
    ("recorded", "live"),
    [
        ("def parse(token: [redacted:credential_1]\n    pass", "def parse(token: str):\n    pass"),
        ("clone [redacted:email_1]:a/b.git", "clone git@github.com:a/b.git"),
        ("[redacted:email_1]。", "请发邮件到jo@example.com联系我们。"),
        ("cookie = [redacted:credential_1]\nnext", "cookie = jar.get(a, b)\nnext"),
        ('getpass("Password: "[redacted:credential_1]"x")', 'getpass("Password: ") or ask("x")'),
    ],
)
def test_a_recording_whose_rules_took_ordinary_text_still_matches_it(recorded, live):
    assert Bindings({}).fills(recorded, live)
    assert not Bindings({}).fills(recorded, f"{live} and more")


def test_a_prompt_in_which_one_secret_ends_with_another_fills_its_recording():
    prompt = "DB_PASS=hunter2x9\nhooks.slack.com/services/T0AAAAAAA/B0BBBBBBB/hunter2x9\nPORT=1"
    placeholders = Placeholders({})
    placeholders.follow("hunter2x9")
    recorded = placeholders.mask(prompt)
    assert Bindings({}).bind(recorded, prompt)
    assert not Bindings({}).bind(recorded, prompt.replace("PORT=1", "PORT=2"))
