"""`spanbook transcript`, and the request and answer in lists and digests."""

import json

import pytest
from support.agent_logs import Claude
from support.pages import Html
from support.server import Server
from support.spans import T0, healthy_run, hex_id, root, write_otlp
from support.talk import HOSTILE, assistant, exchange, long_talk, model_call, refund, user

from spanbook.features.conversations import wording
from spanbook.features.conversations.markdown import as_html
from spanbook.features.runs import texts
from spanbook.model.records import Log
from spanbook.otlp.encode import as_json, logs_request

A, B, C = "a1" * 16, "b2" * 16, "c3" * 16


@pytest.fixture
def store(cli, tmp_path):
    return lambda spans: cli("import", "--record", write_otlp(tmp_path / "spans.json", spans))


def said(cli, *arguments):
    return [each["text"] for each in cli.json("transcript", *arguments)["messages"]]


def reads(cli):
    return cli.rows("SELECT count(*) FROM audit WHERE event LIKE '%read%'")[0][0]


def test_a_tool_has_its_arguments_result_findings_and_errors(cli, store):
    store(refund(A))
    messages = cli.json("transcript", A)["messages"]
    assert [each["role"][0] for each in messages] == list("suattttuaa")
    first, second, _, asked = messages[3:7]
    assert (asked["tool"], asked["arguments"]) == ("ask", {"question": "Is it allowed?"})
    assert (asked["text"], asked["run"], asked["span"]) == ('{"allowed":true}', A, hex_id("ask"))
    assert [each["index"] for each in messages if each["findings"] or each["errors"]] == [3, 4, 5]
    assert "3 times" in first["findings"][0]["fact"] and second["findings"][0]["fact"] is None
    assert [each["text"] for each in second["errors"]] == ["409 Conflict"]
    assert [each["usd"] for each in messages if each["model"]] == [0.000056] * 3


def test_an_error_without_a_message_is_at_the_last_one_before_it_and_only_once(cli, store):
    failed = {"trace": A, "status": "error", "message": "529 Overloaded"}
    first = model_call("first", 0, [user("Hi")], assistant("Hello"), trace=A)
    store([root(0, 300, **failed), first, model_call("second", 200, None, None, **failed)])
    assert [[each["name"] for each in m["errors"]] for m in cli.json("transcript")["messages"]] == [[], ["second"]]


def test_the_terminal_folds_and_cuts_until_asked_for_all(cli, store):
    store(refund(A, HOSTILE + "\nline" * 300 + "\nThe end."))
    short, whole = cli("transcript").out, cli("transcript", "--all").out
    assert "Sub-agent policy  2 messages" in short and "→ 409 Conflict" in short
    assert [text in short for text in ("It is allowed.", "The end.", "--all shows")] == [False, False, True]
    assert "│   It is allowed." in whole and "The end." in whole and "--all" not in whole
    assert "\x1b" not in whole and "\x07" not in whole


@pytest.mark.slow
def test_a_session_says_each_thing_once_even_if_it_is_said_twice(cli, store):
    system, yes, sure = {"role": "system", "content": "Be brief."}, user("Yes"), assistant("Sure?")
    store(
        exchange(C, [system, yes], "Sure?", 0, "s")
        + exchange(B, [system, yes, sure, yes], None, 1000, "s")
        + exchange(A, [system, yes, sure, yes, user("Hello?")], "Done.", 2000, "s")
        + healthy_run("d4" * 16, session="s")
    )
    assert said(cli, "--session", " s ") == ["Be brief.", "Yes", "Sure?", "Yes", "Hello?", "Done."]
    assert said(cli, "--session", "s", "--offset", 4, "--limit", 1) == ["Hello?"]
    result = cli.json("transcript", "--session", "s")
    assert (result["totals"]["llm_calls"], result["totals"]["cost"]["usd"]) == (5, 0.00028)
    assert "1 of 4 runs" in result["notes"][0]
    [listed] = cli.json("sessions")["sessions"]
    assert (listed["request"], listed["answer"]) == ("Yes", "Done.")
    assert "see `spanbook sessions`" in cli.error("transcript", "--session", "t")
    assert "not both" in cli.error("transcript", A, "--session", "s")


def test_a_file_is_read_with_its_text_and_nothing_is_stored(cli, tmp_path, home):
    assert said(cli, write_otlp(tmp_path / "one.json", exchange(A, [user("Hi")], "Zebra"))) == ["Hi", "Zebra"]
    assert not any(b"Zebra" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_a_prompt_in_a_log_of_any_name_is_the_request(cli, store, tmp_path):
    log = Log(T0, "INFO", "prompt", {"gen_ai.input.messages": [user("Where is it?")]}, A, hex_id("first"))
    (file := tmp_path / "logs.json").write_bytes(as_json(logs_request([log])))
    store(healthy_run(A))
    cli("import", "--record", file)
    assert cli.json("digest")["request"] == "Where is it?"


@pytest.mark.slow
def test_a_coding_session_is_read_from_its_log_and_not_stored(cli, tmp_path, home):
    log = Claude(tmp_path / "claude")
    log.ask("Which animal?")
    log.answer({"type": "text", "text": "A zebra, says ann@example.com"})
    cli("import", log.path)
    request, answer = said(cli)
    assert request == "Which animal?" and answer.startswith("A zebra, says [email:")
    for result in (cli.json("runs")["runs"][0], cli.json("sessions")["sessions"][0], cli.json("digest")):
        assert (result["request"], result["answer"]) == (request, answer)
    assert not any(b"zebra" in file.read_bytes() for file in home.rglob("*") if file.is_file())
    log.path.unlink()
    assert (said(cli), cli.json("runs")["runs"][0]["answer"]) == ([], None)


@pytest.mark.slow
def test_lists_and_digests_have_the_request_and_answer_while_the_content_lasts(cli, store):
    store(exchange(A, [user("Which\n animal?")], "Zebra. " * 100, 2000) + healthy_run(B))
    with_text, without = cli.json("runs")["runs"]
    assert (with_text["request"], len(with_text["answer"])) == ("Which animal?", 400)
    assert (without["request"], without["answer"]) == (None, None)
    assert "  > Which animal?\n  < Zebra." in cli("runs").out
    assert "Answered  Zebra." in cli("digest", A).out
    assert "Zebra" not in cli("sql", "SELECT * FROM runs").out + cli("export", A, "--format", "html").out
    cli("prune", "--content", "0m")
    assert "Zebra" not in cli("runs").out + cli("digest", A).out + cli("transcript", A).out
    assert "retention" in cli.json("transcript", A)["notes"][0]


def test_a_list_says_when_runs_were_too_long_to_read(cli, store, monkeypatch):
    monkeypatch.setattr(texts, "_MOST_SPANS", 300)
    store(long_talk(A, 201) + long_talk(B, 202) + long_talk(C, 3))
    listed = cli.json("runs")
    assert [each["answer"] for each in listed["runs"]] == ["Answer **200**", None, "Answer **2**"]
    assert "1 long run" in listed["notes"][0]


@pytest.mark.parametrize(
    ("command", "entries"),
    [(["transcript", A], 1), (["digest", A], 1), (["runs"], 1), (["diff", A, B], 2), (["transcript", C], 0)],
)
def test_a_command_is_one_read_of_each_run_that_it_shows(cli, store, command, entries):
    store(refund(A) + refund(B) + healthy_run(C))
    cli(*command)
    assert reads(cli) == entries


@pytest.mark.slow
def test_a_page_is_one_read_and_watching_a_list_is_none(cli, home):
    with Server(home, "--record") as server:
        server.send(refund(A))
        assert server.api("runs")["runs"][0]["answer"]
        assert "Refund my order" in Html(server.read(f"/runs/{A}").body).text
        [watch] = Html(server.read("/runs").body).values("data-watch")
        assert server.read(watch).status == 204
        assert reads(cli) == 3
        server.send(exchange(B, [user("Another")], "One"))
        server.api("stats")
        assert "Another" in Html(server.read(watch).body).text


def test_markdown_is_inert():
    page = Html(as_html(HOSTILE).encode())
    assert {each["tag"] for each in page.elements} == {"p", "strong", "a", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.values("href") == ["http://127.0.0.1:9/p.png", "https://example.com/a"]
    assert not page.values("style")
    assert "https://example.com/hidden" in page.text and "<script>" in page.text
    assert page.text.replace("\n", "").isprintable()


def test_escaped_letters_in_json_are_shown_as_letters_and_the_rest_stays_escaped():
    value = {"city": "Köln 退款 😀", "path": "C:\\u00fc\\ü", "raw": '\x1b\u202e"\n'}
    shown = wording.as_json(json.dumps(value))
    assert "Köln 退款 😀" in shown and "\\\\ü" in shown and "\\u001b\\u202e" in shown
    assert json.loads(shown) == value


@pytest.mark.slow
def test_the_page_of_a_coding_session_parses_its_log_once(cli, tmp_path, home):
    log = Claude(tmp_path / "claude")
    log.ask("Mend the fence")
    log.answer()
    cli("import", tmp_path / "claude")
    noisy = """import sys
from spanbook.features.shared import log_text
from spanbook.interfaces.cli.main import main
read = log_text.read_session
log_text.read_session = lambda *given, **named: print("parsed", file=sys.stderr) or read(*given, **named)
sys.exit(main())"""
    with Server(home, program=("-c", noisy)) as server:
        assert "Mend the fence" in Html(server.read(f"/runs/{log.session}").body).text
        assert server.errors().count("parsed") == 1
