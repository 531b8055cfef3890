"""Captures of real instrumentations."""

import json

import pytest
from support.cli import codes
from support.leaks import leaks

FAMILIES = ["pydantic-ai", "otel-genai", "anthropic-sdk"]
PLANTED = ["sk-proj-CANARY", "canary@example.com", "What is the weather in Paris"]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_capture_gives_its_visible_truth(corpus, tmp_path, cli, monkeypatch, family):
    cases = sorted(corpus.glob(f"frameworks/{family}-*"))
    assert cases
    for case in cases:
        monkeypatch.setenv("SPANBOOK_HOME", str(tmp_path / case.name))
        truth = json.loads((case / "truth.json").read_text())
        cli("import", case)
        total = cli.total()
        found = total | {f"{bucket}_tokens": count for bucket, count in total["tokens"].items()}
        visible = [key for key, is_visible in truth["visible"].items() if is_visible]
        assert {key: found[key] for key in visible} == {key: truth[key] for key in visible}, case.name
        assert (total["cost"]["estimated_usd"], leaks(tmp_path / case.name, PLANTED)) == (0, [])
        assert codes(cli.json("digest")) == ["tool_failure"] * total["tool_errors"]


@pytest.mark.parametrize("case", ["openai", "anthropic", "anthropic-thinking-1h-cache"])
def test_cost_agrees_with_what_pydantic_ai_worked_out(corpus, cli, case):
    cli("import", corpus / f"frameworks/pydantic-ai-{case}")
    [[theirs]] = cli.rows("""SELECT sum((attributes ->> '$."operation.cost"')::DOUBLE) FROM spans""")
    assert cli.json("digest")["cost"]["usd"] == pytest.approx(theirs)
