"""Chat transcripts are read as runs, and what they lack stays unknown."""

import json
import re
from random import Random

import pytest
from support.server import Server

SECRET = "zebra-marmalade"


def call(identifier, arguments='{"order": 7, "why": "late"}'):
    function = {"name": "find", "arguments": arguments}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": identifier, "function": function}]}


def result(identifier, text="found"):
    return {"role": "tool", "tool_call_id": identifier, "content": text}


def said(role, text, **more):
    return {"role": role, "content": text, **more}


OPENAI = [said("system", "Help"), said("user", SECRET), call("a"), result("a", "Error: no such order")]
OPENAI += [call("b"), result("b"), said("assistant", "It is late"), said("user", "Thanks")]
USES = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("second", "first")]
RESULTS = [
    {"type": "tool_result", "tool_use_id": "first", "content": "no", "is_error": True},
    {"type": "tool_result", "tool_use_id": "second", "content": [{"type": "text", "text": "yes"}]},
]
ANTHROPIC = [said("user", "Hi"), said("assistant", USES), said("user", RESULTS), said("assistant", "Done")]
LEGACY = [
    said("user", "Hi"),
    said("assistant", None, function_call={"name": "find", "arguments": "{}"}),
    said("function", "Error: no", name="find"),
]
RESPONSES = [
    said("user", "Hi"),
    *({"type": "function_call", "call_id": each, "name": "find", "arguments": each} for each in "ab"),
    *({"type": "function_call_output", "call_id": each, "output": "ok"} for each in "ab"),
    said("assistant", "Done"),
]


@pytest.fixture
def write(tmp_path):
    def to_file(*conversations):
        (path := tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, conversations)))
        return path

    return to_file


def rows(cli, sql):
    return [tuple(row.values() if isinstance(row, dict) else row) for row in cli.json("sql", sql)["rows"]]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("messages", "counts"), [(OPENAI, (3, 2, 1)), (ANTHROPIC, (2, 2, 1)), (LEGACY, (1, 1, 1)), (RESPONSES, (2, 2, 0))]
)
@pytest.mark.parametrize("shape", [lambda each: {"messages": each}, lambda each: [{"messages": each}], list])
def test_each_format_gives_its_calls_once(cli, write, messages, counts, shape):
    for _ in range(2):
        cli("import", write(shape(messages)))
    assert rows(cli, "SELECT llm_calls, tool_calls, tool_errors FROM runs") == [counts]


def test_labels_are_read_and_a_later_verdict_replaces_the_first(cli, write):
    for verdict in ("pass", "fail"):
        cli("import", write({"id": 7, "task": "retail/7", "model": "gpt-4.1", "verdict": verdict, "messages": OPENAI}))
    assert rows(cli, "SELECT run, scenario, model, verdict FROM runs") == [("7", "retail/7", "gpt-4.1", "fail")]
    assert [each["code"] for each in cli.json("digest", "7")["findings"]] == ["tool_failure"]
    assert "no result" not in cli("digest", "7").out


def test_spans_keep_the_order_and_the_index_of_their_messages(cli, write):
    cli("import", write({"system": "Help", "messages": ANTHROPIC}))
    index = """json_extract_string(attributes, '$."spanbook.source.message"')"""
    found = rows(cli, f"SELECT name, {index} FROM spans WHERE kind != 'run' ORDER BY start_ns")
    assert found == [("chat", "1"), ("execute_tool second", "1"), ("execute_tool first", "1"), ("chat", "3")]


@pytest.mark.slow
def test_no_command_or_page_invents_a_time_or_a_cost(cli, write, home):
    chats = [{"id": f"{name}{n}", "release": name, "session": "s", "messages": OPENAI} for name in "ab" for n in (1, 2)]
    cli("import", write(*chats), "--record")
    cli("prune", "--summaries", "1d")
    assert cli.json("runs", "--until", "1d")["total"] == 0
    digest = cli.json("digest", "a1")
    assert (digest["started"], digest["duration_ms"], digest["cost"]["usd"]) == (None, None, None)
    commands = [
        "runs",
        "sessions",
        "digest a1",
        "transcript a1",
        "show a1",
        "diff a1 b1",
        "stats --by day",
        "usage --by hour",
    ]
    shown = [cli(*command.split(), *flag).out for command in commands for flag in ([], ["--json"])]
    with Server(home) as server:
        for path in (
            "/",
            "/runs",
            "/sessions",
            "/usage",
            "/runs/a1",
            "/compare?base=a&new=b",
            "/diagnose?base=a&new=b",
        ):
            answer = server.request("GET", path, cookie=f"spanbook-{server.port}={server.token}")
            assert answer.status == 200, path
            shown.append(re.sub("<[^>]*>", " ", answer.body.decode()))
    for text in shown:
        assert not re.search(r"19(70|69)-|Jan 01|\b0(\.\d+)? ?(ms|µs|ns)\b|\$0(?![.\d])|\$0\.00\b", text), text


def test_times_and_tokens_that_the_file_has_are_read(cli, write):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    messages = [
        said(role, "Hi", timestamp=f"2026-05-01T09:0{minute}:00.000Z", usage=usage)
        for role, minute in (("user", 0), ("assistant", 1), ("user", 5), ("assistant", 6))
    ]
    cli("import", write({"model": "gpt-4.1", "messages": messages}))
    digest = cli.json("digest", "last")
    assert (digest["duration_ms"], digest["time"]["model_ms"], digest["findings"]) == (360_000, 120_000, [])
    assert digest["cost"]["usd"] == pytest.approx(0.0056)


def test_different_conversations_with_one_id_stay_apart(cli, write):
    first, second = ({"id": "a", "messages": each} for each in (OPENAI, ANTHROPIC))
    cli("import", write(first))
    assert "1 conversation with another's id" in cli("import", write(second)).out
    cli("import", write(second, first))
    assert rows(cli, "SELECT run[:2], llm_calls FROM runs ORDER BY run") == [("a", 3), ("a~", 2)]


@pytest.mark.parametrize("seed", range(5))
def test_a_recorded_transcript_reads_as_it_was_written(cli, write, seed):
    random, messages, expected = Random(seed), [said("system", "Help")], [("system", "Help")]
    for _ in range(40):
        role, text = random.choice(("user", "assistant", "tool")), random.choice(("yes", "no"))
        messages += [call("same"), result("same", text)] if role == "tool" else [said(role, text)]
        expected.append((role, text))
    cli("import", write({"id": "a", "messages": messages}), "--record")
    assert [(each["role"], each["text"]) for each in cli.json("transcript", "a")["messages"]] == expected


def test_no_text_is_kept_and_equal_arguments_are_still_recognised(cli, write, home):
    spellings = ('{"a": 1, "b": "%s"}', '{"b":"%s","a":1}', '{ "a": 1, "b": "%s" }')
    repeats = [each for text in spellings for each in (call("x", text % SECRET), result("x", SECRET))]
    cli("import", write({"messages": [said("user", SECRET), *repeats, said("user", SECRET)]}))
    assert [each["code"] for each in cli.json("digest", "last")["findings"]] == ["spinning"]
    assert SECRET not in cli("sql", "SELECT * FROM spans", "--json").out
    assert not [path for path in home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(("after", "codes"), [([], []), ([said("assistant", "Done")], ["orphan_tool_call"])])
def test_a_call_without_a_result_is_a_finding_only_if_the_conversation_goes_on(cli, write, after, codes):
    cli("import", write({"messages": [said("user", "Hi"), call("a"), *after]}))
    assert [each["code"] for each in cli.json("digest", "last")["findings"]] == codes


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"messages": [said("user", "Hi"), said("agent", "Hello")]}, "has the role 'agent'"),
        ({"messages": [{"role": "user", "text": "Hi"}]}, "has no `content`"),
        ({"messages": [said("user", "Hi"), "Hello"]}, "has no `role`"),
        ({"messages": [said("assistant", "", tool_calls=["find"])]}, "tool call without a name"),
        ({"response": "Hello"}, "has a reply apart"),
        ({"verdict": "so-so"}, "pass or fail"),
    ],
)
def test_a_conversation_that_would_be_half_understood_is_refused(cli, write, more, cause):
    assert cause in cli.error("import", write({"messages": OPENAI} | more))


def test_prune_says_which_runs_no_age_reaches(cli, write):
    cli("import", write({"id": "a", "messages": OPENAI}), "--record")
    pruned = cli.json("prune", "--content", "0s")
    assert (pruned["content"], pruned["undated"]) == (1, 0)
    for limit in ("--detail", "--summaries"):
        out = cli("prune", limit, "0s").out
        assert "1 run without a date" in out and "everything is kept" not in out
    assert cli.json("prune", "--summaries", "0s", "--dry-run")["undated"] == 1


@pytest.mark.parametrize("identifier", ["c0", "call_Kx81bQ0pZ7wLmN3vRt5YcD2e"])
def test_conversations_that_reuse_an_id_each_keep_their_call(cli, tmp_path, identifier):
    talks = ({"messages": [said("user", f"Order {n}"), call(identifier), result(identifier)]} for n in range(3))
    (tmp_path / "talks.jsonl").write_text("\n".join(map(json.dumps, talks)))
    cli("import", "talks.jsonl")
    assert cli.rows("SELECT tool_calls FROM runs") == [[1]] * 3
