"""What was not seen is said to be unknown, in every answer."""

import json

import pytest
from msgspec import structs
from support.cli import codes
from support.pages import Html
from support.spans import chat, healthy_run, root, tool, write_otlp

import spanbook
import spanbook.testing
from spanbook.analysis.findings import catalog
from spanbook.storage import analysing

INFERRED = {"spanbook.tool.inferred": True}


@pytest.fixture
def store(tmp_path, cli):
    return lambda *spans: cli("import", write_otlp(tmp_path / "run.json", spans))


def tools(ok, failed, unknown):
    given = [{}] * ok + [{"status": "error"}] * failed + [INFERRED] * unknown
    return [root(0, 100), *(tool(f"t{n}", n * 5, n * 5 + 1, **each) for n, each in enumerate(given))]


@pytest.mark.slow
def test_an_unknown_outcome_is_in_neither_side_of_a_rate(store, cli):
    store(*tools(1, 1, 2))
    assert cli.total()["tool_final_failures"] == {"count": 1, "of": 2, "rate": 0.5, "unknown": 2, "coverage": 0.5}
    assert "1 of 2 (50%), 2 unknown" in cli("stats").out
    assert [each["tool_unknown"] for each in cli.json("stats", "--by", "tool")["groups"]].count(1) == 2
    assert [each["status"] for each in cli.json("show")["spans"]] == ["ok", "ok", "error", "unknown", "unknown"]
    assert cli("show").out.count("outcome unknown") == 2
    assert "(1 failed, 2 of unknown outcome)" in cli("digest").out
    page = Html(cli("export", "last", "--format", "html").out).text
    assert "2 of unknown outcome" in page
    assert "Unchecked: spend (no model call was captured); tool failures, in part" in page


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("spans", "limit", "status"),
    [
        (tools(0, 0, 2), 0, "insufficient"),
        (tools(9, 0, 1), 0, "insufficient"),
        (tools(9, 0, 1), 0.1, "pass"),
        (tools(0, 1, 9), 0, "fail"),
        (tools(0, 1, 9), 0.5, "insufficient"),
        (tools(2, 0, 0), 0, "pass"),
        ([*tools(1, 0, 0), tool("cut off", 9, None)], 0, "insufficient"),
        ([*tools(1, 0, 0), root(trace="cd" * 16), chat("c", 0, 9, trace="cd" * 16, answers=["x"])], 0, "insufficient"),
    ],
)
def test_the_gate_does_not_pass_on_what_was_not_seen(spans, limit, status, store, tmp_path, cli):
    store(*spans)
    (tmp_path / "t.toml").write_text(f'[[task]]\nmetric = "tool_error_rate"\nmax = {limit}\nmin_runs = 1')
    [check] = cli.json("gate", tmp_path / "t.toml", code=int(status != "pass"))["checks"]
    assert check["status"] == status


@pytest.mark.parametrize(
    ("spans", "said"),
    [
        ([root()], "Nothing to check: no model call or tool call was captured."),
        (healthy_run(), "No findings. Checked: stop reason, tool failures, loops, spend, time."),
        ([root(), chat("c", 0, 9, input=None, output=None)], "spend (no full usage for 1 of 1 model call)"),
        (tools(0, 0, 1), "tool failures (the outcome of 1 of 1 tool call was not seen)"),
        ([root(), *(tool(f"t{n}", n, n + 1, tool="a") for n in range(3))], "loops (repeated calls have no arguments"),
    ],
)
def test_a_digest_says_what_was_checked(spans, said, store, cli):
    store(*spans)
    assert said in " ".join(cli("digest").out.split())


@pytest.mark.parametrize(
    ("fields", "errors", "unknown"),
    [
        ([{}, {}], 0, 2),
        ([{}, {"result": "Error: no such order"}], 1, 1),
        ([{"error": None}, {"status": "ok"}], 0, 0),
        ([{}, {"error": "no such order"}], 1, 0),
    ],
)
def test_a_tracer_that_reports_no_failures_shows_no_successes(fields, errors, unknown, tmp_path, cli):
    timed = {"trace_id": "t1", "start": "2026-10-19T09:00:00Z", "duration_ms": 5}
    lines = [timed | {"span_id": "r", "name": "agent", "kind": "agent"}]
    for number, each in enumerate(fields):
        lines.append(timed | {"span_id": f"s{number}", "parent_id": "r", "name": "search", "kind": "tool"} | each)
    (tmp_path / "trace.jsonl").write_text("\n".join(map(json.dumps, lines)))
    digest = cli.json("digest", tmp_path / "trace.jsonl")
    assert (digest["tool_calls"], digest["tool_errors"], digest["tool_unknown"]) == (2, errors, unknown)


def test_a_detector_that_fails_takes_nothing_else_with_it(store, monkeypatch, cli):
    def spinning(evidence):
        raise KeyError

    broken = structs.replace(catalog.BY_CODE["spinning"], detect=spinning)
    monkeypatch.setattr(catalog, "DETECTORS", [broken, catalog.BY_CODE["false_success"]])
    store(*healthy_run(slice="refund", verdict="fail"))
    digest = cli.json("digest")
    assert (digest["cost"]["usd"], digest["slice"], codes(digest)) == (0.000112, "refund", ["false_success"])
    assert [each["check"] for each in digest["unchecked"]] == ["spinning"]
    assert "loops" not in digest["checked"]


def test_a_run_that_cannot_be_analysed_keeps_its_labels(store, monkeypatch, cli):
    def call_row(run, call, whole=analysing.call_row):
        return 1 / 0 if call.attributes.get("gen_ai.response.id") else whole(run, call)

    monkeypatch.setattr(analysing, "call_row", call_row)
    store(*healthy_run(slice="refund", stop_reason="max_steps", resource={"service.version": "7"}))
    digest = cli.json("digest")
    assert (digest["slice"], digest["release"], digest["stop_reason"]) == ("refund", "7", "max_steps")
    assert "unreadable_source" in codes(digest)


WRITE_ERRORS = {
    "timed out on order #412": True,
    "request for order 404 timed out": True,
    "Connection reset by peer": True,
    "HTTP 502 from the bank": True,
    "500 Server Error: Internal Server Error for url": True,
    "Server disconnected without sending a response.": True,
    "the note must be under 500 characters": False,
    "password reset is required": False,
    "the order was cancelled": False,
    "the deadline for refunds has passed": False,
    "timeout must be positive": False,
    "HTTP 408 request timeout": False,
    "Connection refused": False,
}


@pytest.mark.mostly_slow
@pytest.mark.parametrize(("message", "in_doubt"), WRITE_ERRORS.items())
def test_only_an_error_that_leaves_a_write_in_doubt_makes_its_repeat_a_finding(message, in_doubt, store, cli):
    @spanbook.tool(side_effect="write")
    def refund(order):
        raise RuntimeError(message)

    with spanbook.testing.capture() as captured:
        with spanbook.run("r"):
            for _ in range(2):
                with pytest.raises(RuntimeError):
                    refund("A")
        assert ("repeated_write" in [each.code for each in captured.digest().findings]) == in_doubt
    write = {"tool": "refund", "arguments": "A", "side_effect": "write", "status": "error", "message": message}
    store(root(), tool("a", 0, 1, **write), tool("b", 2, 3, **write))
    assert ("repeated_write" in codes(cli.json("digest"))) == in_doubt
