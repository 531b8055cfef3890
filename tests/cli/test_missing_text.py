"""Where text is missing, each view gives the true reason, and its cure works."""

import pytest
from support.server import Server, new_trace, protobuf

import spanbook
from spanbook.errors import SpanbookError
from spanbook.model import attrs
from spanbook.model.records import SECOND, Span
from spanbook.settings import load_settings

PROMPT = {attrs.INPUT_MESSAGES: '[{"role": "user", "content": "Where is my parcel?"}]'}


def foreign_call(attributes):
    known = {attrs.OPERATION: "chat", attrs.REQUEST_MODEL: "m"} | attributes
    start_ns = 1_700_000_000 * SECOND
    return Span(new_trace(), "ab" * 8, None, "chat m", "llm", start_ns, known, start_ns + SECOND, scope="other")


def hint(cli):
    """The digest's, which the span and the transcript must repeat."""
    why = cli.json("digest")["why_no_text"]
    call = next(each["span"] for each in cli.json("show")["spans"] if each["kind"] == "llm")
    assert cli.json("span", "last", call)["why_no_text"] == why
    assert why in cli.json("transcript")["notes"][0]
    return why


@pytest.mark.slow
def test_an_import_names_its_flag_and_then_retention(cli, tmp_path):
    (file := tmp_path / "spans.pb").write_bytes(protobuf([foreign_call(PROMPT)]))
    cli("import", file)
    assert "imported without `--record`" in hint(cli)
    assert "only Spanbook's SDK makes recordings" in cli.json("replay")["why_no_recording"]
    cli("import", "--record", "content", file)
    assert (cli.json("digest")["request"], cli.json("digest")["why_no_text"]) == ("Where is my parcel?", None)
    cli("prune", "--content", "0s")
    assert "retention has deleted it" in hint(cli)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "attributes", "variables", "expected"),
    [
        ((), PROMPT, {}, "the tracer sent it, but the server ran without `record`"),
        (("--record",), {}, {}, "captured no text"),
        ((), PROMPT, {"SPANBOOK_PRIVACY": "minimal"}, 'the server ran with `privacy = "minimal"`'),
    ],
)
def test_another_tracers_run_on_a_server(cli, home, flags, attributes, variables, expected):
    with Server(home, *flags, **variables) as server:
        server.send([foreign_call(attributes)])
    assert expected in hint(cli)


@pytest.mark.parametrize(
    ("settings", "attributes", "expected"),
    [
        ({}, PROMPT, "without `record`; run the program with SPANBOOK_RECORD=content"),
        ({"privacy": "minimal"}, PROMPT, 'the program ran with `privacy = "minimal"`'),
        ({"record": "content"}, {}, "gave Spanbook no text"),
    ],
)
def test_a_programs_own_run(cli, settings, attributes, expected):
    spanbook.init(**settings)
    with spanbook.run("support"), spanbook.llm("m") as call:
        call.set(attributes)
    spanbook.shutdown()
    assert expected in hint(cli)


@pytest.mark.parametrize(("word", "meant"), [("Content", "content"), ("1", True), ("TRUE", True), ("off", False)])
def test_the_spellings_of_record(monkeypatch, word, meant):
    monkeypatch.setenv("SPANBOOK_RECORD", word)
    assert load_settings().record == meant


def test_a_wrong_word_names_the_choices():
    with pytest.raises(SpanbookError, match="true, false or content, not 'messages'"):
        load_settings(record="messages")
