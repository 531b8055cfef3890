import json

import pytest

START = "2026-10-19T09:00:00Z"


def write(tmp_path, *records):
    (tmp_path / "spans.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return tmp_path / "spans.jsonl"


def line(span_id="1", **fields):
    return {"trace_id": "run-7", "span_id": span_id, "name": "work", "kind": "tool", "start": START, "ms": 500} | fields


@pytest.mark.parametrize(
    "times",
    [
        {"start": "2026-10-19T17:00:00.000+08:00", "end": "2026-10-19T09:00:00.5Z"},
        {"start": "2026/10/19 09:00:00 UTC", "duration_s": 0.5},
        {"startTime": 1792400400000, "endTime": 1792400400500},
        {"started_at": 1792400400.0, "ended_at": 1792400400.5},
        {"ts": "1792400400000000", "durationMs": "500"},
        {"start_time": 1792400400000000000, "duration_ns": 500_000_000},
    ],
)
def test_times_are_read_in_their_usual_forms(tmp_path, cli, times):
    digest = cli.json("digest", write(tmp_path, {"traceId": "t", "id": 1, "type": "agent", "name": "a", **times}))
    assert (digest["started"], digest["duration_ms"]) == (START, 500)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"start": "2026-10-19 17:00:00"}, "--tz"),
        ({"start": "10/11/2026 09:00"}, "ISO 8601"),
        ({"start": 12.5}, "not a time since 1970"),
        ({"start": None}, "no start time"),
        ({"ms": None, "duration": 5}, "no unit"),
        ({"span_id": None}, "no span id"),
    ],
)
def test_what_is_ambiguous_is_not_guessed(tmp_path, cli, fields, cause):
    assert cause in cli.error("import", write(tmp_path, line(**fields)))


def test_importing_again_under_another_zone_replaces_the_times(tmp_path, cli):
    path = write(tmp_path, line(kind="run", start="2026-10-19 17:00:00"))
    cli("import", path, "--tz", "UTC")
    cli("import", path, "--tz", "Asia/Taipei")
    digest = cli.json("digest")
    assert (digest["started"], digest["spans"], digest["findings"]) == (START, 1, [])
    assert "2026-10-19 14:30:00+05:30" in cli("digest", "--tz", "Asia/Kolkata").out


def test_a_time_that_the_zone_had_twice_is_refused(tmp_path, cli):
    assert "ambiguous" in cli.error(
        "import", write(tmp_path, line(start="2026-10-25 02:30:00")), "--tz", "Europe/Berlin"
    )


@pytest.mark.parametrize(
    ("fields", "errors"),
    [
        ({"status": "tool_error"}, 1),
        ({"status": "ERROR"}, 1),
        ({"status": {"status_code": "ERROR"}}, 1),
        ({"attributes": {"is_error": True}}, 1),
        ({"attributes": {"app.tool.ok": False}}, 1),
        ({"success": "false"}, 1),
        ({"exit_code": 2}, 1),
        ({"has_error": True}, 1),
        ({"err": "timed out"}, 1),
        ({"level": "error"}, 1),
        ({"error": {"type": "Timeout", "message": "slow"}}, 1),
        ({"status": 2}, 1),
        ({"error_type": "Timeout"}, 1),
        ({"attributes": {"status": "failed"}}, 1),
        ({"events": [{"name": "exception"}]}, 1),
        ({"status": "no_error"}, 0),
        ({"error": "None"}, 0),
        ({"status": "ok", "error": None, "exit_code": 0, "result": "Error: none"}, 0),
    ],
)
def test_failures_are_read_from_flags_and_statuses(tmp_path, cli, fields, errors):
    assert cli.json("digest", write(tmp_path, line(**fields)))["tool_errors"] == errors


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "completion_tokens": 10, "cached_tokens": 40},
        {"attrs": {"inputTokens": "100", "outputTokens": 10.0, "cacheReadTokens": 40}},
        {"input_tokens": 60, "output_tokens": 10, "cache_read_input_tokens": 40},
        {"usage": {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 40}}},
        {"usage": {"input_tokens": 60, "output_tokens": 10, "cache_read_input_tokens": 40}},
        {
            "input_tokens": 60,
            "output_tokens": 10,
            "response": {"usage": {"input_tokens": 60, "output_tokens": 10, "cache_read_input_tokens": 40}},
        },
        {"tokens": {"in": 100, "out": 10, "cached": 40}},
    ],
)
def test_usage_is_read_in_its_usual_forms(tmp_path, cli, usage):
    digest = cli.json("digest", write(tmp_path, line(kind="llm", name="chat gpt-4.1-mini", **usage)))
    tokens = digest["tokens"]
    assert (tokens["uncached_input"], tokens["cache_read"], tokens["output"], digest["cost"]["usd"]) == (
        60,
        40,
        10,
        0.000044,
    )


@pytest.mark.parametrize(("stated", "reason"), [("end_turn", "done"), ("max_turns", "max_steps"), ("odd", "unknown")])
def test_stop_reasons_are_translated_and_never_invented(tmp_path, cli, stated, reason):
    assert cli.json("digest", write(tmp_path, line(kind="task", exit_status=stated)))["stop_reason"] == reason


def test_logs_and_other_lines_may_sit_among_the_spans(tmp_path, cli):
    log = {"ts": START, "level": "warning", "event": "tool.retry", "trace_id": "run-7", "span_id": "1"}
    result = cli.json("import", write(tmp_path, {"format": 2}, line(kind="run"), log))
    assert (result["spans"], result["logs"], result["ignored"]) == (1, 1, 1)
    assert cli.json("logs", "run-7")["logs"][0]["level"] == "WARN"


def test_an_array_or_a_trace_with_a_list_of_spans_is_read_too(tmp_path, cli):
    spans = [line("1", kind="run"), line("2", parent_id="1")]
    nested = {"trace_id": "run-7", "spans": [{k: v for k, v in each.items() if k != "trace_id"} for each in spans]}
    for value in (spans, nested):
        (tmp_path / "spans.json").write_text(json.dumps(value, indent=2))
        assert cli.json("digest", "spans.json")["spans"] == 2


def test_a_span_may_be_written_as_a_start_line_and_an_end_line(tmp_path, cli):
    def mark(event, span_id, seconds, **fields):
        return {"run_id": "r", "event": event, "span_id": span_id, "ts": 1792400400 + seconds} | fields

    path = write(
        tmp_path,
        mark("span_start", "a", 0.001, name="run"),
        mark("span_start", "b", 0.501, parent_id="a", kind="llm", name="call", model="gpt-4o"),
        mark("span_end", "b", 1.501, tokens_in=1000, tokens_out=100),
        mark("span_start", "c", 1.601, parent_id="a", kind="tool", name="search"),
        mark("span_end", "a", 2.001, status="error"),
    )
    digest = cli.json("digest", path)
    assert (digest["duration_ms"], digest["stop_reason"], digest["tokens"]["output"]) == (2000, "error", 100)
    assert (digest["spans"], digest["orphan_tool_calls"]) == (3, 1)
    assert "start" in cli.error("import", write(tmp_path, mark("span_end", "z", 1)))


@pytest.mark.parametrize(("status", "unknown"), [("pending", 1), ("denied", 1), ("STATUS_CODE_OK", 0), (200, 0)])
def test_only_a_status_that_means_success_makes_a_tool_ok(tmp_path, cli, status, unknown):
    assert cli.json("digest", write(tmp_path, line(status=status)))["tool_unknown"] == unknown


def test_a_tracer_that_marks_a_failure_anywhere_in_its_file_vouches_for_its_other_tools(tmp_path, cli):
    quiet = [line(kind="run"), line("2", parent_id="1")]
    cli("import", write(tmp_path, *quiet, line(trace_id="inferred", result="Error: slow")))
    assert cli.json("digest", "run-7")["tool_unknown"] == 1
    cli("import", write(tmp_path, *quiet, line(trace_id="marked", error="slow")))
    digest = cli.json("digest", "run-7")
    assert (digest["tool_unknown"], digest["tool_errors"], digest["findings"]) == (0, 0, [])


@pytest.mark.parametrize("parent", [0, -1, "root", "1"])
def test_a_root_may_have_a_placeholder_for_a_parent(tmp_path, cli, parent):
    digest = cli.json("digest", write(tmp_path, line(kind="run", parent_id=parent), line("2", parent_id="1")))
    assert (digest["stop_reason"], digest["findings"]) == ("done", [])


@pytest.mark.parametrize(("first", "reason"), [("run", "done"), ("tool", "unknown")])
def test_calls_listed_without_parents_are_no_broken_trace(tmp_path, cli, first, reason):
    digest = cli.json("digest", write(tmp_path, line(kind=first), line("2", name="search", error="slow")))
    assert (digest["stop_reason"], [each["code"] for each in digest["findings"]]) == (reason, ["tool_failure"])


def test_a_long_id_that_is_also_the_spans_name_still_joins_its_children(tmp_path, cli):
    path = "pipeline/" + "step/" * 30
    cli.json("import", write(tmp_path, line(path, name=path, kind="agent"), line("2", parent_id=path)))

    assert cli.rows("SELECT count(*) FROM spans AS child JOIN spans AS parent ON child.parent_id = parent.span_id") == [
        [1]
    ]
