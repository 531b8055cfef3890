"""Content reaches a server only if both ends agree, and keeps the promises of delivery."""

import json
import os
import subprocess

import pytest
from support.leaks import leaks
from support.receiver import Receiver
from support.replaying import program, replay
from support.server import Server, free_port
from support.wire import traced

from spanbook.journal.unsent_content import content_log
from spanbook.otlp.encode import logs_request

WORD = "marzipan"
AGENT = """
    import random, time
    spanbook.init("shop")
    @spanbook.tool()
    def look_up(order):
        return {"order": order, "filling": "marzipan"}
    for customer in ("first", "second"):
        with spanbook.run("support"):
            history = [{"role": "user", "content": f"Is there marzipan in {customer} ACME-123456?"}]
            for turn in range(3):
                history += [{"role": "assistant", "content": ask(history)}]
                history += [{"role": "user", "content": json.dumps([turn, look_up(random.randrange(10**4))])}]
    if os.environ.get("CRASH"):
        os._exit(0)
"""


def run(command, url, record="content", **more):
    settings = {"SPANBOOK_ENDPOINT": url, "SPANBOOK_RECORD": record, "SPANBOOK_SEND_CONTENT": "1"}
    environment = os.environ | settings | {"SPANBOOK_EXIT_SECONDS": "60"} | more
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stderr


def holding(folder, text=WORD):
    return [file for file in folder.rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


@pytest.fixture
def agent(model):
    return program(AGENT)


@pytest.fixture
def team(tmp_path):
    """The server's home, whose key is not the program's."""
    return tmp_path / "team"


@pytest.mark.slow
@pytest.mark.parametrize("grpc", [False, True])
def test_a_run_is_read_and_replayed_from_the_server(agent, team, cli, grpc):
    if grpc:
        pytest.importorskip("grpc")
    with Server(team, "--record", grpc=grpc) as server:
        assert run(agent, f"grpc://{server.grpc_address}" if grpc else server.url, "1") == ""
    assert "Is there marzipan in second" in cli("transcript", "--home", team).out
    assert replay(cli, agent, "last", "--home", team).result["calls_served"] == 12


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "variables", "warning", "hint"),
    [
        (
            (),
            {"SPANBOOK_RECORD": "", "SPANBOOK_SEND_CONTENT": ""},
            "",
            "SPANBOOK_RECORD=content SPANBOOK_SEND_CONTENT=1",
        ),
        (
            ("--record",),
            {"SPANBOOK_SEND_CONTENT": ""},
            "",
            "without `send_content`; run the program with SPANBOOK_SEND",
        ),
        ((), {}, "does not keep content", "the server ran without `record`; start the server with"),
        (("--record",), {"SPANBOOK_HEAD_SAMPLE": "0"}, "", "head sampling"),
    ],
)
def test_without_both_ends_agreeing_the_server_has_no_text(agent, team, home, cli, flags, variables, warning, hint):
    with Server(team, *flags) as server:
        errors = run(agent, server.url, **variables)
        assert not leaks(team, [WORD])
    assert (warning in errors, errors.count("\n")) == (True, bool(warning))
    digest = cli.json("digest", "--home", team)
    assert (digest["llm_calls"], digest["request"], hint in digest["why_no_text"]) == (3, None, True)
    assert bool(leaks(home, [WORD])) == ("SPANBOOK_RECORD" not in variables)


@pytest.mark.slow
def test_a_server_that_keeps_only_messages_says_why_it_cannot_replay(agent, team, cli):
    with Server(team, "--record", "content") as server:
        assert "no recordings" in run(agent, server.url, "1")
    assert WORD in cli.json("digest", "--home", team)["request"]
    assert "`spanbook serve --record`" in cli.error("replay", "--home", team, "--", *agent)


@pytest.mark.slow
def test_forked_workers_send_their_own_content(model, team, cli):
    command = program(
        """
        import multiprocessing
        spanbook.init("pool")
        def work(number):
            with spanbook.run("job"):
                httpx2.post(URL, json=body(f"marzipan {number}"), verify=False)
        work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, (1, 2, 3))
        """
    )
    with Server(team, "--record=content") as server:
        run(command, server.url, PYTHONWARNINGS="ignore")
    requests = sorted(each["request"] for each in cli.json("runs", "--home", team)["runs"])
    assert requests == [f"marzipan {number}" for number in range(4)]


def test_another_back_end_is_sent_no_text(agent):
    receiver = Receiver().start()
    try:
        assert "not a Spanbook server" in run(agent, receiver.url, "1")
    finally:
        receiver.close()
    assert receiver.requests
    assert WORD not in repr(receiver.requests)


@pytest.mark.slow
def test_content_outlasts_an_outage_and_a_crash_but_not_forget(agent, team, home, cli):
    url = f"http://127.0.0.1:{(port := free_port())}"
    run(agent, url, CRASH="1")
    assert b"".join(map(type(home).read_bytes, holding(home / "outbox"))).count(b"marzipan in first") == 1
    cli("forget", cli.json("digest")["run"])
    assert not holding(home / "outbox", "in second")
    later = program('spanbook.init("later")', "later.py")
    with Server(team, "--record", port=port):
        run(later, url, SPANBOOK_SEND_CONTENT="0")
        assert "has not arrived" in cli.json("digest", "--home", team)["why_no_text"]
        run(later, url)
    assert "in first" in cli.json("digest", "--home", team)["request"]
    assert not holding(home / "outbox")


@pytest.mark.slow
def test_prune_reaches_content_that_waits(agent, home, cli):
    run(agent, f"http://127.0.0.1:{free_port()}")
    assert holding(home / "outbox")
    cli("prune", "--content", "0s")
    assert not holding(home / "outbox")


@pytest.mark.slow
def test_a_full_queue_refuses_content_and_the_server_says_so(agent, team, home, cli):
    flood = program(
        """
        spanbook.init("flood")
        for number in range(12):
            with spanbook.run("long"):
                ask(f"{number} " + "word " * 40_000)
        """
    )
    url = f"http://127.0.0.1:{(port := free_port())}"
    assert "content is not being sent" in run(flood, url, SPANBOOK_QUEUE_MB="1")
    assert sum(file.stat().st_size for file in home.glob("outbox/*-content/*")) < 1.1 * 2**20
    with Server(team, "--record", port=port):
        run(program('spanbook.init("later")', "later.py"), url)
    assert "`queue_mb`" in cli.json("digest", "--home", team)["why_no_text"]
    assert cli.json("digest")["content_missing"] is None


@pytest.mark.slow
def test_the_server_applies_its_own_scrub_rules(agent, team, cli):
    team.mkdir()
    (team / "spanbook.toml").write_text("[scrub]\naccount = 'ACME-\\d{6}'")
    with Server(team, "--record") as server:
        run(agent, server.url, "1")
        assert not leaks(team, ["ACME-123456"])
    assert "[redacted:account]" in cli.json("digest", "--home", team)["request"]
    assert "scrub rules" in cli.error("replay", "--home", team, "--", *agent)


@pytest.mark.slow
def test_the_server_refuses_what_is_forgotten_or_names_another_runs_files(agent, team, cli):
    process = {"type": "process", "version": 1, "run": "other", "started_ns": 1, "command": "", "from_start": True}
    piece = {"fingerprint": f"fp:0000:{'0' * 16}", "value": "nougat"}
    with Server(team, "--record") as server:
        run(agent, server.url)
        cli("forget", gone := server.api("digest?run=last")["run"], "--home", team)
        for part, owner, line, why in [
            ("piece", gone, piece, b"forgotten"),
            ("piece", "mine", piece | {"fingerprint": "nougat"}, b"damaged"),
            ("recording", "mine", process, b"not its own"),
            ("outside", "a" * 16, {"type": "listed", "activity": "b" * 32}, b"not its own"),
            ("outside", "a" * 16, {"type": "listed", "file": "../key"}, b"not its own"),
        ]:
            body = logs_request([content_log(part, owner, json.dumps(line).encode(), 1)]).SerializeToString()
            assert why in server.post(body, "content").body
        assert not leaks(team, ["nougat"])


@pytest.mark.slow
def test_record_content_patches_nothing_and_says_how_to_replay(agent, cli):
    source = """
        import random, time
        ask("marzipan")
        print(type(time.time).__name__, type(random.random).__name__, "spanbook.replay" in sys.modules)
    """
    command = program(source)
    printed = traced(*command, flags=["--record", "content"]).stdout
    assert printed.split() == ["builtin_function_or_method"] * 2 + ["False"]
    assert cli.json("digest")["request"] == WORD
    assert "only messages; run the program with SPANBOOK_RECORD=1" in cli.error("replay", "--", *command)
