"""An error keeps its own words, and none of the prompt or arguments that it repeats."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.leaks import EMAIL, PROMPT, leaks
from support.model_server import Turn
from support.spans import T0, chat, root, tool, write_otlp
from support.wire import ask

import spanbook
from spanbook.model.records import Event
from spanbook.privacy.gate import Gate
from spanbook.settings import Settings

GATE = Gate(Settings(home=""), "a key")
PARTS = ("planted prompt", "divorce")

SET_OFF = [
    (f"invalid literal for int() with base 10: '{PROMPT}'", "invalid literal for int() with base 10: […]"),
    (f"'{PROMPT}' is too long", "[…] is too long"),
    (f"cannot parse 'it's 'odd': {PROMPT}' as a date", "cannot parse […] as a date"),
    (f'unknown city "{PROMPT}\nand more"', "unknown city […]"),
    (f"cannot decode b'{PROMPT}'", "cannot decode […]"),
    (f"無法處理「{PROMPT}」", "無法處理[…]"),
    (f"Could not parse LLM output: {PROMPT}", "Could not parse LLM output: […]"),
    (f"Not a number [input_value={PROMPT}]", "Not a number [input_value=[…]"),
    (f"Invalid 'messages[0].content' parameter, got: {PROMPT}", "Invalid […] parameter, got: […]"),
    (f"cannot send {{'message': '{PROMPT}'}} twice", "cannot send […] twice"),
    ("404 for http://127.0.0.1/find?q=my+divorce after 2 s", "404 for http://127.0.0.1/find?[…] after 2 s"),
    (
        f"Error code: 400 - {{'error': {{'message': \"Tool call failed: '{PROMPT}'\", 'generation': '{PROMPT}'}}}}",
        "Error code: 400 - Tool call failed: […]",
    ),
    (f"body: {{'message': 'Too long', 'param': '{PROMPT}'}}", "Too long"),
    (f'{{"error": "model not found", "prompt": "{PROMPT}"}}', "model not found"),
    (f"Server error '504 Gateway Timeout' for url '{PROMPT}'", "Server error '504 Gateway Timeout' for url […]"),
]  # fmt: skip
OWN_WORDS = [
    "Expecting value: line 1 column 1 (char 0)",
    "Rate limit reached for gpt-4o: 30000 tokens per minute. Try again in 1.2s.",
    "This model's maximum context length is 8192 tokens, and you can't exceed it",
    "'NoneType' object has no attribute 'choices'",
    "search() got an unexpected keyword argument 'limit'",
    "The model `gpt-9` does not exist",
    "Invalid value for 'messages[0].role'",
    "No module named 'yaml'",
    "[Errno 111] Connection refused",
    "Unexpected response: 503 Service Unavailable",
    "'price'",
]


@pytest.mark.parametrize(("message", "kept"), SET_OFF)
def test_a_value_that_is_set_off_is_left_out(message, kept):
    assert GATE.error_message(message) == kept


@pytest.mark.parametrize("message", OWN_WORDS)
def test_an_errors_own_words_and_a_programs_names_are_kept(message):
    assert GATE.error_message(message, [[{"role": "model", "content": f"Try again. {PROMPT}"}]]) == message


@pytest.mark.parametrize(
    ("message", "given", "kept"),
    [
        (f"flagged {PROMPT} as unsafe", f"Read {PROMPT}, please", "flagged […] as unsafe"),
        ("no city named Oslo in Osloland", '{"city": "Oslo"}', "no city named […] in Osloland"),
        (f"lost my divorce {EMAIL} papers today", [f"my divorce {EMAIL} papers today"], "lost […] [email] […]"),
        ("無法回答我的離婚問題", {"text": "請看我的離婚問題"}, "無法回答[…]"),
    ],
)  # fmt: skip
def test_what_the_work_was_given_is_left_out_though_nothing_sets_it_off(message, given, kept):
    assert GATE.error_message(message, [given]) == kept.replace("[email]", GATE.first_line(EMAIL))


pieces = st.sampled_from([*"'\"`{}:=? \\n", "value", "attribute ", "x", "a=b", PROMPT, '{"error": {"message": "'])


@given(st.lists(pieces, max_size=12).map("".join))
def test_passing_twice_changes_nothing(message):
    once = GATE.error_message(message, [PROMPT])
    assert GATE.error_message(once) == once


def test_a_tools_error_loses_its_arguments_on_every_span_that_it_unwinds(home, cli):
    @spanbook.tool
    def search(question):
        spanbook.current().retry(f"nothing on {question} yet")
        raise LookupError(f"nothing on {question} in the index")

    spanbook.init("svc")
    with pytest.raises(LookupError), spanbook.run("r"), spanbook.step():
        search(PROMPT)
    assert "in execute_tool search (nothing on […] in the index)" in cli.json("digest")["findings"][0]["fact"]
    assert leaks(home, PARTS) == []


def test_a_refusal_loses_the_prompt_and_so_does_the_exception_that_the_client_makes_of_it(home, cli, model):
    reply = {"error": {"message": f"We flagged {PROMPT} as unsafe"}}
    model.script(Turn(status=400, chunks=[json.dumps(reply).encode()]))
    spanbook.init("svc")
    with pytest.raises(RuntimeError), spanbook.run("r"):
        raise RuntimeError(f"Error code: 400 - {ask(model, messages=[{'role': 'user', 'content': PROMPT}]).json()}")
    assert cli.rows("SELECT count(*) FROM spans WHERE message LIKE '%We flagged […] as unsafe'") == [[2]]
    assert leaks(home, PARTS) == []


def test_another_tracers_errors_lose_their_spans_inputs(tmp_path, home, cli):
    said = f"cannot handle {PROMPT} today"
    failed = {"status": "error", "message": said, "events": (Event("exception", T0, {"exception.message": said}),)}
    spans = [
        root(status="error", message=f"bad input: {PROMPT}"),
        chat("c", 0, 1, **failed, **{"gen_ai.input.messages": json.dumps([{"role": "user", "content": PROMPT}])}),
        tool("t", 1, 2, arguments=json.dumps({"q": PROMPT}), error_type=said, **failed),
    ]
    cli("import", write_otlp(tmp_path / "in.json", spans))
    assert "cannot handle […] today" in cli("digest").out
    assert leaks(home, PARTS) == []


def test_the_record_switch_keeps_the_whole_error_as_content(home, cli):
    spanbook.init("svc", record=True)
    with spanbook.run("r") as run:
        run.fail(ValueError(f"cannot parse '{PROMPT}'"))
    assert PROMPT in cli("show", "--span", run.context.span_id).out
    assert leaks(home / "segments", PARTS) == []
