"""An error keeps only what is known to be safe. The whole of it is content."""

import json
import logging
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cli import run_python
from support.leaks import PROMPT, leaks, leaks_outside_content
from support.model_server import Turn
from support.spans import T0, chat, root, tool, write_otlp
from support.wire import ask

import spanbook
from spanbook.model.records import Event
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings

REDACTOR = Redactor(Settings(home=""), "a key")
NAME, ILLNESS, ORDER = "Jane Roe", "diabetes", 48213
PRIVATE = ("Jane", "Roe", ILLNESS, "张伟", "planted prompt", "divorce")

REDUCED = [
    (f"cannot refund {NAME}, who has {ILLNESS}", "cannot […]"),
    ("无法为张伟退款", "[…]"),
    ("no such order 48213", "no such order […]"),
    ("order 404 not found", "[…] not found"),
    ("404", "[…]"),
    ("timed out on order #412", "timed out on order […]"),
    ("503 exceeds the limit of 404", "[…] exceeds the limit of […]"),
    ("verification code 482 is invalid", "[…] is invalid"),
    ("Client error '404 Not Found' for url 'http://127.0.0.1/jane'", "Client error '404 Not Found' for url […]"),
    ("cannot open /user/account/blocked", "cannot open […]"),
    ("'blocked'", "[…]"),
    ("Bill is not allowed to access this resource", "[…] is not allowed to access this resource"),
    ("Max exceeded the limit", "[…] exceeded the limit"),
    ("user grant not found", "[…] not found"),
    ("request from An failed", "request from […] failed"),
    ("my account was blocked after the failed transaction", "[…]"),
    ("Rejected: the result was wrong again", "Rejected: […]"),
    ("Could not parse LLM output: the request failed", "Could not parse LLM output: […]"),
    (f"cannot parse 'it's 'odd': {PROMPT}' as a date", "cannot parse […]"),
    (f"invalid literal for int() with base 10: '{PROMPT}'", "invalid literal for int() with base 10: […]"),
    (f"Error code: 400 - {{'error': {{'message': 'Bad input', 'text': '{PROMPT}'}}}}", "Error code: 400 - Bad input"),
    ("'Chart' object has no attribute 'jane_roe'", "'Chart' object has no attribute […]"),
    ("f() got an unexpected keyword argument 'JaneRoe'", "f() got an unexpected keyword argument […]"),
    ("No module named 'diabetes'", "No module named […]"),
    ("name 'diabetes' is not defined", "[…]"),
    (f"Read timed out\n{PROMPT}", "Read timed out"),
    (f'Traceback (most recent call last):\n  File "a.py", line 1, in f\nKeyError: {NAME!r}', "KeyError: […]"),
]
WHOLE = [
    "Expecting value: line 1 column 1 (char 0)",
    "Rate limit reached for gpt-4o: 30000 tokens per minute. Try again in 1.2s.",
    "This model's maximum context length is 8192 tokens, and you can't exceed it",
    "'NoneType' object has no attribute 'choices'",
    "search() got an unexpected keyword argument 'limit'",
    "unsupported operand type(s) for +: 'int' and 'str'",
    "Invalid value for 'messages[0].role'",
    "No module named 'yaml'",
    "[Errno 111] Connection refused",
    "connect ECONNRESET",
    "HTTP 503",
    "Unexpected response: 503 Service Unavailable",
    "Max turns (10) exceeded",
    "rate_limit_exceeded",
    "killed by SIGKILL",
    "exit code 1",
]


@pytest.mark.parametrize(("message", "kept"), REDUCED)
def test_what_is_not_known_to_be_safe_is_left_out(message, kept):
    assert REDACTOR.error_message(message) == kept


@pytest.mark.parametrize("message", WHOLE)
def test_technical_words_codes_and_a_programs_names_are_kept(message):
    assert REDACTOR.error_message(message) == message


pieces = st.sampled_from([*"'\"`{}:=?. \\n", "value", "failed ", "503", " tokens", "Max ", '{"error": {"message": "'])


@given(st.lists(pieces | st.sampled_from([f" {NAME} ", *WHOLE]), max_size=12).map("".join))
def test_a_name_never_survives_and_passing_twice_changes_nothing(message):
    once = REDACTOR.error_message(message)
    assert "Jane" not in once
    assert REDACTOR.error_message(once) == once


def with_f_string(name, illness):
    raise ValueError(f"cannot refund {name}, who has {illness}")


def with_a_variable(name, illness):
    _elsewhere = "Jane"
    message = "no bed for {} ({})".format(name, illness)  # noqa: UP032
    raise ValueError(message)


def in_chinese(name, illness):
    raise ValueError(f"无法为{name}退款")


def with_a_number(name, illness):
    raise LookupError(f"order {ORDER} has shipped")


def with_a_key(name, illness):
    return {}[name]


def with_a_literal_key(name, illness):
    return {}["price"]


def with_an_attribute(name, illness):
    return getattr(object(), illness)


def with_a_keyword(name, illness):
    in_chinese(**{illness: True})


def with_a_literal_keyword(name, illness):
    in_chinese(colour=True)


def with_a_calculator(name, illness):
    eval(illness)


def with_a_misspelt_name(name, illness):
    return colour  # noqa: F821


def with_a_plugin(name, illness):
    __import__(illness)


def with_an_import(name, illness):
    import colour_wheel.hues  # noqa: F401


def with_a_cause(name, illness):
    try:
        with_f_string(name, illness)
    except ValueError as error:
        raise RuntimeError(f"the desk said no: {error}") from error


class NoSeatError(Exception):
    def __init__(self, name):
        super().__init__(f"no seat for {name} on this flight")


def with_its_own_class(name, illness):
    raise NoSeatError(name)


def from_generated_code(name, illness):
    exec(f"raise ValueError('{name} is ill')")


def by_saying_so(name, illness):
    spanbook.current().fail(f"{name} owes us money")


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("work", "kept"),
    [
        (with_f_string, "cannot refund […], who has […]"),
        (with_a_variable, "no bed for […] ([…])"),
        (in_chinese, "无法为[…]退款"),
        (with_a_number, "order […] has shipped"),
        (with_a_key, "[…]"),
        (with_a_literal_key, "'price'"),
        (with_an_attribute, "'object' object has no attribute […]"),
        (with_a_keyword, "in_chinese() got an unexpected keyword argument […]"),
        (with_a_literal_keyword, "in_chinese() got an unexpected keyword argument 'colour'"),
        (with_a_calculator, "[…]"),
        (with_a_misspelt_name, "name 'colour' is not defined"),
        (with_a_plugin, "No module named […]"),
        (with_an_import, "No module named 'colour_wheel'"),
        (with_a_cause, "the desk said no: cannot refund […], who has […]"),
        (with_its_own_class, "no seat for […] on this flight"),
        (from_generated_code, "[…]"),
        (by_saying_so, "[…] owes us money"),
    ],
)
def test_the_sdk_also_keeps_the_literals_of_the_raising_statement(work, kept, home, cli):
    spanbook.init("svc")
    with suppress(Exception), spanbook.run("r"):
        work("张伟" if work is in_chinese else NAME, ILLNESS)
    assert cli.rows("SELECT message FROM spans") == [[kept]]
    assert leaks(home, PRIVATE) == []


@pytest.mark.parametrize("format", ["jsonl", "otlp", "otlp-json"])
def test_literals_survive_a_second_redaction(format, tmp_path, cli, monkeypatch):
    spanbook.init("svc")
    with pytest.raises(ValueError), spanbook.run("r"), spanbook.tool("refund") as call:
        call.retry(f"the desk was shut to {NAME}")
        with_f_string(NAME, ILLNESS)
    query = "SELECT message, attributes ->> '$.\"spanbook.error.text\"', events FROM spans ORDER BY name"
    before = cli.rows(query)
    assert "the desk was shut to […]" in str(before)
    cli("export", "--format", format, "-o", "out")
    monkeypatch.setenv("SPANBOOK_HOME", str(tmp_path / "second"))
    cli("import", "out")
    assert cli.rows(query) == before


def test_an_exception_in_a_log_or_an_attribute_is_reduced_too(home, cli):
    spanbook.init("svc")
    logger = logging.Logger("app")
    logger.addHandler(spanbook.logging_handler())
    error = ValueError(f"timed out for {NAME}")
    with spanbook.run("r") as run:
        logger.error("gave up", exc_info=error)
        spanbook.log("gave up", error=error)
        run.set(cause=error)
    assert cli.rows("SELECT count(*) FROM logs WHERE attributes::TEXT LIKE '%timed out for […]%'") == [[2]]
    assert leaks(home, PRIVATE) == []


def test_a_refusal_loses_the_prompt_and_so_does_the_exception_that_the_client_makes_of_it(home, cli, model):
    reply = {"error": {"message": f"Invalid prompt for {PROMPT}"}}
    model.script(Turn(status=400, chunks=[json.dumps(reply).encode()]))
    spanbook.init("svc")
    with pytest.raises(RuntimeError), spanbook.run("r"):
        raise RuntimeError(f"Error code: 400 - {ask(model, messages=[{'role': 'user', 'content': PROMPT}]).json()}")
    assert cli.rows("SELECT count(*) FROM spans WHERE message LIKE '%Invalid prompt for%[…]'") == [[2]]
    assert leaks(home, PRIVATE) == []


def foreign_errors(tmp_path):
    said = f"timed out for {NAME}"
    stack = f"Error: {said}\n    at noon with {NAME} 12:30\n    at refund (/app/tools.js:7:11)"
    event = Event("exception", T0, {"exception.message": f"{said}\nwho has {ILLNESS}", "exception.stacktrace": stack})
    spans = [
        root(status="error", message=said),
        chat("c", 0, 1, status="error", events=(Event("exception", T0, {"exception.type": said}),)),
        tool("t", 1, 2, error_type=said, status="error", message=said, events=(event,)),
    ]
    return write_otlp(tmp_path / "in.json", spans)


def test_another_tracers_errors_are_reduced_in_every_field(tmp_path, home, cli):
    cli("import", foreign_errors(tmp_path))
    assert "timed out for […]" in cli("digest").out
    assert "at refund (/app/tools.js:7:11)" in str(cli.rows("SELECT events FROM spans"))
    assert leaks(home, PRIVATE) == []


def test_the_record_switch_keeps_every_line_of_another_tracers_error(tmp_path, home, cli):
    cli("import", "--record", foreign_errors(tmp_path))
    [[span]] = cli.rows("SELECT span_id FROM spans WHERE kind = 'tool'")
    assert f"who has {ILLNESS}" in cli("show", "--span", span).out
    assert leaks_outside_content(home, PRIVATE) == []


def test_the_record_switch_keeps_every_line_of_an_error_and_of_a_retrys(home, cli):
    spanbook.init("svc", record=True)
    with spanbook.run("r") as run:
        run.retry(ValueError(NAME))
        run.fail(ValueError(f"timed out\n{PROMPT}"))
    shown = cli("show", "--span", run.context.span_id).out
    assert PROMPT in shown
    assert NAME in shown
    assert f"timed out {PROMPT}" in cli("digest").out
    assert leaks_outside_content(home, PRIVATE) == []


def test_the_record_switch_keeps_an_errors_notes_cause_and_members(home, cli):
    spanbook.init("svc", record=True)
    member = ValueError("bad row")
    member.add_note(NAME)
    with pytest.raises(RuntimeError), spanbook.run("r") as run:
        raise RuntimeError("timed out") from ExceptionGroup("batch", [member, KeyError(ILLNESS)])
    shown = cli("show", "--span", run.context.span_id).out
    assert NAME in shown
    assert f"KeyError: '{ILLNESS}'" in shown
    assert cli.rows("SELECT message FROM spans") == [["timed out"]]
    assert leaks_outside_content(home, PRIVATE) == []


def test_a_typed_command_vouches_for_its_own_literals_and_not_for_those_that_it_evaluates(cli, monkeypatch):
    monkeypatch.setenv("CODE", f"raise ValueError('{NAME} is ill')")
    run_python("""
        import contextlib, os, spanbook
        spanbook.init("svc")
        with contextlib.suppress(ValueError), spanbook.run("typed"):
            raise ValueError("the desk is shut")
        with contextlib.suppress(ValueError), spanbook.run("evaluated"):
            exec(os.environ["CODE"])
    """)
    assert cli.rows("SELECT message FROM spans ORDER BY name") == [["[…]"], ["the desk is shut"]]
