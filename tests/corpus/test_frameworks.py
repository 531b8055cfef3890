"""Captures of real instrumentations, and of the coding agents' own OTLP export."""

import json
import random

import pytest
from support.corpus import CORPUS
from support.leaks import leaks
from support.otlp import records_in, split

PLANTED = ["sk-proj-CANARY", "canary@example.com", "What is the weather", "travel assistant", "LHR-CDG", "18C and"]


def cases(pattern, quick):
    """Without the corpus there is one case, which skips. Outside CI, only one case of each shape runs."""
    names = sorted(str(each.parent.relative_to(CORPUS)) for each in CORPUS.glob(f"{pattern}/truth.json"))
    return [pytest.param(name, marks=() if name.endswith(quick) else pytest.mark.slow) for name in names] or ["absent"]


FRAMEWORKS = cases(
    "frameworks/*",
    ("agents-mcp", "langgraph-anthropic", "langfuse-langgraph-openai", "logfire-openai-chat-stream", "adk-gemini"),
)
AGENTS = cases("coding-agents/*-otlp-*", ("-clean",))
# The same cases, for the tests that import each several times.
FEWER = cases("frameworks/*", ("agents-mcp",)) + cases("coding-agents/*-otlp-*", ("claude-otlp-clean",))


def numbers(cli):
    total = cli.total()
    return total | {f"{bucket}_tokens": count for bucket, count in total["tokens"].items()}


def visible(truth):
    return {key: truth[key] for key, is_visible in truth["visible"].items() if is_visible and key != "sessions"}


def found_and_true(cli, case):
    truth, found = visible(json.loads((case / "truth.json").read_text())), numbers(cli)
    return {key: found[key] for key in truth}, truth


@pytest.mark.parametrize("case", FRAMEWORKS + AGENTS)
def test_each_capture_gives_its_visible_truth_with_no_leak_or_false_finding(corpus, cli, home, case):
    cli("import", corpus / case)
    found, truth = found_and_true(cli, corpus / case)
    assert found == truth
    total = cli.total()
    # Most of its prompts came from the cache, or went into it, and it does not say so.
    hides_cache = case.endswith(("openai-v2", "openllmetry-langgraph-anthropic-sdk-spans-off"))
    is_estimate = hides_cache or case.endswith("openllmetry-anthropic-stream-sdk-spans-off")  # output is overstated
    assert bool(total["cost"]["estimated_usd"]) == is_estimate
    assert leaks(home, [*PLANTED, "Look at the shop", "missing.cfg"]) == []
    runs = cli.json("runs")["runs"]
    assert len(runs) == 1 or "no-root" in case
    expected = ["tool_failure"] * total["tool_errors"] + ["unpriced_model"] * is_estimate
    assert [code for run in runs for code in run["findings"]] == expected
    assert {run["stop_reason"] for run in runs} == {"done"}
    assert cli.json("check")["problems"] == []


@pytest.mark.parametrize("case", FEWER)
def test_order_batches_and_repeats_change_nothing(corpus, cli, tmp_path, monkeypatch, case):
    cli("import", corpus / case)
    at_once = cli.total(), cli.json("runs")
    monkeypatch.setenv("SPANBOOK_HOME", str(tmp_path / "in pieces"))
    files = split(records_in(corpus / case), random.Random(case), tmp_path, batches=4)
    for file in [*files, files[0]]:
        cli("import", file)
    assert (cli.total(), cli.json("runs")) == at_once


@pytest.mark.parametrize("case", FRAMEWORKS)
def test_the_record_switch_shows_what_was_asked_without_its_secrets(corpus, cli, home, monkeypatch, case):
    monkeypatch.setenv("SPANBOOK_RECORD", "1")
    cli("import", corpus / case)
    has_prompt = any(b"What is the weather" in file.read_bytes() for file in (corpus / case).iterdir())
    assert ("What is the weather in Paris" in cli("digest").out) == has_prompt
    assert leaks(home, PLANTED[:2]) == []


@pytest.mark.parametrize("case", AGENTS)
def test_an_agents_log_events_alone_give_its_numbers(corpus, cli, case):
    cli("import", *sorted((corpus / case).glob("otlp/logs-*")))
    found, truth = found_and_true(cli, corpus / case)
    assert (found, cli.total()["runs"]) == (truth, 1)


@pytest.mark.parametrize("case", AGENTS)
def test_a_session_whose_export_stops_midway_is_never_done(corpus, cli, case):
    cli("import", *sorted((corpus / case).glob("otlp/logs-*"))[:-1])
    assert cli.json("digest")["stop_reason"] in ("running", "unknown")


@pytest.mark.parametrize("case", FEWER)
def test_an_export_is_read_back_as_it_was(corpus, cli, tmp_path, monkeypatch, case):
    cli("import", corpus / case)
    cli("export", "--format", "otlp", "-o", tmp_path / "out.pb")
    before = cli.total(), cli.json("runs")
    monkeypatch.setenv("SPANBOOK_HOME", str(tmp_path / "another"))
    cli("import", tmp_path / "out.pb")
    assert (cli.total(), cli.json("runs")) == before


@pytest.mark.parametrize("case", AGENTS)
def test_a_session_that_is_both_exported_and_imported_from_its_files_counts_once(corpus, cli, case):
    files = corpus / case.replace("-otlp", "")
    cli("import", files, corpus / case)
    found, truth = found_and_true(cli, files)
    assert (found, cli.total()["runs"]) == (truth, 1)


def test_claude_codes_export_costs_what_it_says(corpus, cli):
    cli("import", corpus / "coding-agents/claude-otlp-clean")
    assert cli.json("digest")["cost"]["usd"] == pytest.approx(0.0321021)


@pytest.mark.parametrize("case", ["openai", "anthropic", "anthropic-thinking-1h-cache"])
def test_cost_agrees_with_what_pydantic_ai_worked_out(corpus, cli, case):
    cli("import", corpus / f"frameworks/pydantic-ai-{case}")
    [[theirs]] = cli.rows("""SELECT sum((attributes ->> '$."operation.cost"')::DOUBLE) FROM spans""")
    assert cli.json("digest")["cost"]["usd"] == pytest.approx(theirs)


@pytest.mark.parametrize("capture", ["stream-sdk-spans-off", "stream", "sdk-spans-off"])
def test_a_cost_is_an_estimate_where_openllmetry_overstates_a_stream(capture, corpus, cli):
    cli("import", corpus / "frameworks" / f"openllmetry-anthropic-{capture}")
    assert ("overstated_stream_output" in cli("digest").out) == (capture == "stream-sdk-spans-off")
