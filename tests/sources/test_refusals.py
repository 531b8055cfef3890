"""A file that is only half understood is refused by name, and nothing of it is stored."""

import json

import pytest
from support.agent_logs import Claude
from support.spans import healthy_run, write_otlp

START, END = "2026-10-19T09:00:00.000Z", "2026-10-19T09:00:02.000Z"
SESSION = "0b9d7c52-6f0e-4c55-9a41-3d2f8e6a7b10"
IDS = {"trace_id": "t", "id": "a"}
CHAT = {"sessionId": SESSION, "uuid": "u", "parentUuid": None, "type": "user", "timestamp": START}

FORMATS = [
    (
        "without their observations",
        [{"data": [{"id": "t", "timestamp": START, "htmlPath": "/", "observations": ["a"]}]}],
    ),
    ("without their spans", [{"traces": [{"trace_id": "tr-1", "request_time": START, "trace_metadata": {}}]}]),
    ("version 1", [[{"traceId": "t", "id": "a", "timestamp": 1792400400000000, "binaryAnnotations": []}]]),
    ("Braintrust", [{"span_id": "a", "root_span_id": "a", "span_attributes": {"type": "llm"}}]),
    ("Weave", [IDS | {"op_name": "weave:///team/shop/op/answer:1", "started_at": START, "ended_at": END}]),
    ("Datadog", [[{"trace_id": 1, "span_id": 2, "service": "s", "resource": "r", "start": START, "duration": 9}]]),
    ("Logfire", [IDS | {"span_name": "chat", "start_timestamp": START, "end_timestamp": END}]),
    ("one record to a line", [[CHAT | {"message": {"role": "user", "content": "Hi"}}]]),
    ("resourceSpans", [{"resource_spans": []}]),
    ("without the request", [{"traceId": "t", "spanId": "a", "attributes": [{"key": "k", "value": {}}]}]),
    ("iFlow", [CHAT | {"sessionId": f"session-{SESSION}", "message": {"content": "Hi"}}]),
    ("Qwen Code", [{"sessionId": SESSION, "projectHash": "p", "messages": [{"type": "user"}, {"type": "qwen"}]}]),
    ("Qoder", [{"type": "runtime-config", "sessionId": SESSION}, CHAT | {"message": {"content": "Hi"}}]),
    ("Cursor", [{"role": "user", "message": {"content": [{"type": "text", "text": "Hi"}]}}]),
    (
        "one record to a line",
        [{"type": "session.start", "data": {"sessionId": SESSION}, "id": "a", "timestamp": START}],
    ),
    ("Cline", [[{"ts": 1792400400000, "type": "say", "say": "api_req_started", "text": "{}"}]]),
    ("printed output", [{"type": "system", "subtype": "init", "session_id": SESSION}]),
    ("chat transcript", [{"conversations": [{"from": "human", "value": "Hi"}]}]),
    ("HAR", [{"log": {"version": "1.2", "entries": []}}]),
    ("application's log", [{"level": 30, "time": 1792400400000, "msg": "listening"}]),
    ("neither OTLP nor spans", [{"sessionId": SESSION, "type": "user", "message": "Hi", "timestamp": START}]),
]


def write(path, values, indent=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(value, indent=indent) + "\n" for value in values))
    return path


def stored(cli):
    return cli.rows(
        "SELECT (SELECT count(*) FROM spans) + (SELECT count(*) FROM logs) + (SELECT count(*) FROM scores)"
    )[0][0]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(("name", "values"), FORMATS, ids=[name for name, _ in FORMATS])
def test_another_format_is_refused_by_name(tmp_path, cli, name, values):
    path = write(tmp_path / "data.json", values, indent=2 if len(values) == 1 else None)
    assert name in cli.error("import", path)
    assert stored(cli) == 0


def test_another_tools_traces_fail_a_folder_and_lose_no_other_file(tmp_path, cli):
    write(tmp_path / "all/calls.json", [[IDS | {"op_name": "weave:///a/b/op/c:1", "started_at": START}]])
    write(tmp_path / "all/server.log", [{"level": "info", "msg": "listening"}])
    write_otlp(tmp_path / "all/traces.json", healthy_run())
    outcome = cli("import", "all", "--json", code=2)
    assert "calls.json: it seems to be a Weave export" in outcome.err
    assert (json.loads(outcome.out)["skipped"], stored(cli)) == (1, 5)


@pytest.mark.parametrize(("folder", "name"), [(".qoder", "Qoder"), (".codebuddy", "CodeBuddy")])
def test_a_fork_that_writes_the_same_lines_is_told_by_its_folder(tmp_path, cli, folder, name):
    (log := Claude(tmp_path / folder)).ask()
    log.answer()
    for path in (log.path, tmp_path / folder):
        assert f"a session of {name}" in cli.error("import", path)
    assert stored(cli) == 0


def test_another_programs_folder_of_chats_is_not_gemini_clis(tmp_path, cli):
    write(tmp_path / "app/chats/session-1.json", [{"sessionId": "s", "messages": [{"role": "user", "content": ""}]}])
    assert cli.json("import", "app")["sessions"] == {}


def span(span_id, **fields):
    return {"trace_id": "t", "span_id": span_id, "name": "work", "start": START, "end": END} | fields


def call(**fields):
    return span("2", parent_id="1", kind="llm", model="gpt-4.1-mini", **fields)


RUN = span("1", kind="run")
COUNTS = {"input_tokens": 100, "output_tokens": 10}


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("stats.num_prompt_tokens", [RUN, call(stats={"num_prompt_tokens": 100})]),
        ("usage.sent", [RUN, call(usage={"sent": 100, "received": 10})]),
        ("generated_tokens", [RUN, call(input_tokens=100, generated_tokens=10)]),
        ("cache_hit_tokens", [RUN, call(**COUNTS, cache_hit_tokens=80)]),
        ("attributes.input_tokens", [RUN, call(attributes=json.dumps(COUNTS))]),
        ("payload.input_tokens", [RUN, span("2", parent_id="1", payload=COUNTS)]),
        ("parent_step", [RUN, span("2", kind="tool", parent_step=1)]),
        ("within", [span("5f0c2a9e", kind="run"), span("2", kind="tool", within="5f0c2a9e")]),
        ("step_type", [RUN, span("2", parent_id="1", step_type="tool")]),
        ("kind", [RUN, span("2", parent_id="1", kind="ToolInvocation")]),
        ("completed_at", [RUN | {"end": None, "completed_at": END}]),
        ("start_timestamp", [span("1", start=None, end=None, start_timestamp=START, timestamp=END)]),
        ("children", [RUN | {"children": [call(**COUNTS)]}]),
        ("tokens_in", [{"trace_id": "t", "ts": START, "event": "llm_call", "tokens_in": 100}]),
        ("span_start", [span("1", end=None, phase="B"), span("1", start=END, end=None, phase="E")]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_homemade_file_with_a_field_left_unread_is_refused(tmp_path, cli, field, values):
    assert f"`{field}`" in cli.error("import", write(tmp_path / "spans.jsonl", values))
    assert stored(cli) == 0


@pytest.mark.parametrize(
    "values",
    [
        [RUN | {"total_input_tokens": 100}, call(**COUNTS, max_output_tokens=500, cache_hit_tokens=0)],
        [RUN | {"parent_run_id": "another", "root_span_id": "1"}, call(**COUNTS, time_to_first_token_ms=20)],
        [RUN, call(**COUNTS, args={"history": [{"cached_tokens": 5}]}), span("3", kind="tool", result=COUNTS)],
        [RUN, call(response={"usage": {"prompt_tokens": 100, "completion_tokens": 10}})],
        [RUN, call(**COUNTS) | {"kind": "CLIENT", "type": "llm", "name": "gpt-4.1-mini", "model": None}],
        [RUN, call(**COUNTS, cacheable_tokens=50, tokenizer_cache_size=9)],
        [RUN, call(**COUNTS, role="assistant", message={"content": "Hi"})],
        [RUN | {"service": "s", "resource": {}, "duration": 2, "span_data": {}}, call(**COUNTS)],
        [RUN | {"steps": [{"type": "plan", "ts": START}]}, call(**COUNTS)],
        [RUN, call(**COUNTS), span("3", parent_id="1", error_type="ToolParseError")],
        [RUN, call(**COUNTS), span("3", parent_id="1", kind="other", check_type="tool_allowed")],
        [RUN | {"end": None, "max_duration": 30}, call(**COUNTS) | {"end": None}],
        [RUN, call(**COUNTS, run_type="llm", inputs={}), {"messages": [{"role": "user", "content": "Hi"}]}],
    ],
)
def test_fields_that_only_look_unread_do_not_stop_a_file(tmp_path, cli, values):
    digest = cli.json("digest", write(tmp_path / "spans.jsonl", values))
    assert (digest["llm_calls"], digest["cost"]["usd"]) == (1, 0.000056)


def test_a_file_of_which_no_span_can_be_read_leaves_nothing(tmp_path, cli):
    assert "no unit" in cli.error("import", write(tmp_path / "spans.jsonl", [span("1", end=None, duration=5)]))
    assert stored(cli) == 0


def test_a_servers_log_with_ids_and_durations_gives_logs_and_no_span(tmp_path, cli):
    line = {"ts": START, "level": "info", "msg": "GET /", "trace_id": "t", "span_id": "1", "duration_ms": 12}
    result = cli.json("import", write(tmp_path / "server.log", [line]))
    assert (result["spans"], result["logs"]) == (0, 1)


def test_a_file_longer_than_what_it_is_judged_by_is_read_whole(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("spanbook.ingest.files.reader.JUDGED_RECORDS", 2)
    values = [RUN, *(call(**COUNTS) | {"span_id": f"c{number}"} for number in range(5))]
    assert cli.json("digest", write(tmp_path / "spans.jsonl", values))["llm_calls"] == 5
