"""After `forget`, no file holds the run, and nothing brings it back."""

import threading

import pytest
from support.cli import run_python
from support.leaks import EMAIL, PROMPT, leaks
from support.receiver import Receiver
from support.server import Server, protobuf
from support.spans import T0, TRACE, chat, healthy_run, root, tool, write_otlp

import spanbook
from spanbook.model.records import Log
from spanbook.settings import Settings, load_settings
from spanbook.storage import store
from spanbook.storage.store import Store

NAME = "a-private-name"
OTHER = "cd" * 16
NO_DOUBT = {
    "unsearched": 0,
    "shared_deleted": 0,
    "shared_kept": 0,
    "unsure": [],
    "aliases": [],
    "waiting_scores": 0,
    "cases": 0,
    "other_workspaces": [],
}
UNIQUE = "msg_01a2b3c4d5e6f7"


def work(name, text):
    with spanbook.tool(name) as call:
        call.result(text)
    spanbook.log(name)


@pytest.mark.slow
def test_a_run_goes_from_the_files_of_a_program_that_is_still_writing(home, cli):
    spanbook.init("live", record=True)
    with spanbook.run("stays"):
        work("other", "harmless")
    with spanbook.run("goes") as run:
        work(NAME, PROMPT)
        cli("runs")
        work(NAME, PROMPT + "!")
        planted = (NAME, PROMPT)
        assert leaks(home, planted) == list(planted)
        forgotten = cli.json("forget", run.id[:12])
        assert forgotten == {"runs": 1, "other_traces": 0, "spans": 3, "logs": 2, **NO_DOUBT}
        assert leaks(home, (*planted, run.id)) == []
        work(NAME, PROMPT + "?")
    assert [each["name"] for each in cli.json("runs")["runs"]] == ["stays"]
    assert leaks(home, (*planted, run.id)) == []
    assert leaks(home, ["harmless"]) == ["harmless"]
    assert cli.json("check")["damaged_records"] == 0
    assert cli.json("forget", run.id)["runs"] == 0


@pytest.mark.slow
def test_a_run_that_waits_for_delivery_is_never_delivered(home, cli, monkeypatch):
    receiver = Receiver()
    monkeypatch.setenv("SPANBOOK_ENDPOINT", receiver.url)
    try:
        run_python(f"""
            import spanbook
            spanbook.init("offline")
            for name in ("stays", "{NAME}"):
                with spanbook.run(name):
                    pass
        """)
        cli("forget", "last")
        assert leaks(home, [NAME]) == []
        receiver.start()
        run_python("import spanbook; spanbook.init('next'); assert spanbook.flush(60)")
    finally:
        receiver.close()
    assert receiver.names() == ["invoke_agent stays"]


@pytest.mark.slow
def test_importing_it_again_restores_nothing_even_under_another_key(tmp_path, home, cli, monkeypatch):
    spans = [root(), tool("t", 0, 1, name=NAME, result=PROMPT), *healthy_run(OTHER)]
    path = write_otlp(tmp_path / "in.json", spans)
    cli("import", "--record", path)
    cli("prune", "--detail", "1d")
    cli("forget", TRACE)
    monkeypatch.setenv("SPANBOOK_KEY", "another key of some length")
    assert "Refused 2 records" in cli("import", "--record", path).out
    assert cli.rows("SELECT run FROM traces") == [[OTHER]]
    assert leaks(home, (NAME, PROMPT, TRACE)) == []


@pytest.mark.slow
def test_sending_it_to_a_running_collector_again_restores_nothing(home, cli):
    spans = [root(), tool("t", 0, 1, name=NAME, result=PROMPT)]
    with Server(home, SPANBOOK_RECORD="1") as server:
        server.send(spans)
        server.api("runs")
        assert leaks(home, [PROMPT]) == [PROMPT]
        cli("forget", TRACE)
        assert leaks(home, (NAME, PROMPT)) == []
        answer = server.post(protobuf([*spans, *healthy_run(OTHER)]))
        assert answer.status == 200
        assert b"2 records rejected" in answer.body
        assert [each["run"] for each in server.api("runs")["runs"]] == [OTHER]
    assert leaks(home, (NAME, PROMPT, TRACE)) == []


@pytest.mark.parametrize("response", [UNIQUE, None])
def test_a_trace_that_only_repeats_its_call_goes_with_it(tmp_path, home, cli, response):
    lone = chat("wire", 1, 9, None, trace=OTHER, response=UNIQUE, system=PROMPT)
    cli("import", "--record", write_otlp(tmp_path / "in.json", [root(), chat("c", 0, 10, response=response), lone]))
    assert cli.json("forget", TRACE)["other_traces"] == 1
    assert leaks(home, (PROMPT, OTHER)) == []


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "attribute"), [("user", "user.id"), ("session", "gen_ai.conversation.id")])
def test_a_subject_is_forgotten_with_what_is_still_on_its_way(tmp_path, home, cli, kind, attribute):
    def run_of(value, trace):
        return [root(trace=trace, **{attribute: value}), tool("t", 0, 1, trace=trace, name=value[:7], result=value[:9])]

    cli("import", "--record", write_otlp(tmp_path / "a", [*run_of(EMAIL, TRACE), *run_of("someone else", OTHER)]))
    spanbook.init("live")
    spanbook.log(NAME, **{attribute: EMAIL})
    forgotten = cli.json("forget", f"--{kind}", EMAIL)
    assert forgotten == {"runs": 1, "other_traces": 0, "spans": 2, "logs": 1, **NO_DOUBT}
    cli("import", "--record", write_otlp(tmp_path / "b", run_of(EMAIL, "ef" * 16)))
    assert cli.rows("SELECT run FROM traces") == [[OTHER]]
    assert leaks(home, (EMAIL[:7], NAME)) == []

    with spanbook.run("back again", attributes={attribute: EMAIL}):
        pass
    assert cli.total()["runs"] == 2


@pytest.mark.slow
def test_it_returns_only_once_readers_have_let_go_of_the_old_files(home, cli, monkeypatch):
    Store(Settings(home=str(home))).add([*healthy_run(), Log(T0, "INFO", NAME, trace_id=TRACE)])
    reading = Store(load_settings()).read()
    reading.__enter__()
    with monkeypatch.context() as patch:
        patch.setattr(store, "_READERS_SECONDS", 0.05)
        assert "a reader still holds" in cli.error("forget", TRACE)
    threading.Timer(0.3, reading.__exit__, [None] * 3).start()
    cli("forget", TRACE)
    assert leaks(home, (NAME, TRACE)) == []


@pytest.mark.parametrize("arguments", [[], ["--user", ""], ["abc", "--user", "u"], ["0000"]])
def test_it_must_be_told_exactly_what_to_forget(tmp_path, cli, arguments):
    cli("import", write_otlp(tmp_path / "in.json", healthy_run()))
    cli.error("forget", *arguments)
    assert cli.total()["runs"] == 1


@pytest.mark.slow
def test_it_says_when_a_user_may_also_be_stored_under_a_senders_key(cli, monkeypatch):
    for key in ("the sender's own key", "the collector's own key"):
        monkeypatch.setenv("SPANBOOK_KEY", key)
        spanbook.init("svc")
        with spanbook.run("support", user="ann"):
            pass
        spanbook.shutdown()
    answer = cli("forget", "--user", "ann", code=1)
    assert ("Forgot 1 run" in answer.out, "SPANBOOK_KEY" in answer.out) == (True, True)
    monkeypatch.setenv("SPANBOOK_KEY", "the sender's own key")
    assert cli.json("forget", "--user", "ann")["runs"] == 1
