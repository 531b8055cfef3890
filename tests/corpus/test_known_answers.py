"""Telemetry from outside the project, with known right answers."""

import pytest
from support.cli import codes


def test_the_healthy_reference_run(corpus, cli):
    digest = cli.json("digest", corpus / "reference/healthy.json")
    figures = [digest[key] for key in ("spans", "duration_ms", "llm_calls", "tool_calls", "tool_errors", "retries")]
    assert figures == [11, 1985, 3, 2, 0, 1]
    assert (digest["tokens"]["uncached_input"], digest["tokens"]["output"]) == (3640, 232)
    assert (digest["cost"]["usd"], digest["findings"]) == (0.0018272, [])


@pytest.mark.parametrize(
    ("case", "traces", "problems"),
    [("broken-chain", 2, [("stray_root", None)]), ("clock-lag", 1, [("outside_parent", -205)]), ("linked-job", 2, [])],
)
def test_the_reference_variants(corpus, cli, case, traces, problems):
    cli("import", corpus / f"reference/{case}.json")
    result = cli.json("check", code=int(bool(problems)))
    assert (result["traces"], [(each["code"], each["offset_ms"]) for each in result["problems"]]) == (traces, problems)
    assert cli.json("runs")["runs"][-1]["duration_ms"] == 1985


@pytest.mark.parametrize("case", ["camel-case", "flat-local-time", "nested"])
def test_homemade_tracers(corpus, cli, case):
    assert cli.json("import", corpus / f"plain-jsonl/{case}.jsonl", "--tz", "Asia/Taipei")["runs"] == 1
    digest = cli.json("digest")
    assert [digest[key] for key in ("llm_calls", "tool_calls", "tool_errors")] == [3, 2, 1]
    assert (digest["tokens"]["uncached_input"], digest["tokens"]["output"]) == (3640, 232)
    assert (digest["started"], digest["stop_reason"], codes(digest)) == (
        "2026-10-19T09:00:00Z",
        "done",
        ["tool_failure"],
    )


def test_a_langgraph_interrupt_is_no_failure(corpus, cli):
    digest = cli.json("digest", corpus / "reports/langgraph-interrupt-is-no-failure/input")
    assert (digest["tool_calls"], digest["tool_errors"], codes(digest)) == (2, 0, [])


def test_the_incident_table(corpus, cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_PRICES", str(corpus / "incident/prices.toml"))
    cli("import", corpus / "incident")
    table = {
        group["by"]["release"]: (
            (group["success"]["passed"], group["success"]["judged"]),
            (group["latency_ms"]["p50"], group["latency_ms"]["p95"], group["critical_path_ms"]["p95"]),
            (group["cost"]["usd"], group["retry_amplification"]),
        )
        for group in cli.json("stats", "--by", "release")["groups"]
    }
    stable = ((23, 24), (292, 432, 392), (16.03, 1.3125))
    assert table == {"stable": stable, "fixed": stable, "incident": ((23, 24), (292, 612, 562), (17.74, 1.4375))}
    for release, recovery in (("stable", 440), ("incident", 620)):
        groups = cli.json("stats", "--by", "slice", "--release", release)["groups"]
        slices = {group["by"]["slice"]: group["latency_ms"]["p95"] for group in groups}
        assert slices == {"simple": 177, "retrieval": 343, "write": 292, "recovery": recovery}
    [run] = cli.json("runs", "--release", "stable", "--scenario", "retrieval-02")["runs"]
    digest = cli.json("digest", run["run"])
    assert (digest["duration_ms"], digest["critical_path_ms"], digest["unattributed_ms"]) == (331, 296, 35)


def test_real_runs_are_counted_and_none_is_taken_for_spinning(corpus, cli):
    cli("import", corpus / "retail")
    total = cli.total()
    assert [total[key] for key in ("runs", "llm_calls", "tool_calls", "tool_errors")] == [100, 1418, 793, 34]
    assert (total["success"]["passed"], total["cost"]["usd"]) == (73, None)
    assert cli.json("runs", "--finding", "spinning")["runs"] == []


@pytest.mark.parametrize("signal", ["trace", "logs", "events", "metrics"])
def test_the_specifications_examples_are_accepted(corpus, cli, signal):
    result = cli.json("import", corpus / f"otlp-examples/{signal}.json")
    assert (result["files"], result["rejected"]) == (1, 0)
    ids = cli.rows("SELECT trace_id FROM spans UNION SELECT trace_id FROM logs WHERE trace_id != ''")
    assert ids == ([["5b8efff798038103d269b633813fc60c"]] if signal in ("trace", "logs") else [])
