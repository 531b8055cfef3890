"""Inputs from public bug reports, and real files of other tools. Each gives its truth or is refused by name."""

import gzip
import json

import pytest
from support.corpus import CORPUS

# Where a truth was counted too simply, what the file shows.
CORRECTIONS = {
    # The inner span of each call has the cache reads.
    "jaeger-kagent-helm": {"uncached_input": 1984, "cache_read": 1792},
    # Three generations lie one inside another, and the sender's own attributes split their one usage.
    "langfuse-ui-agentprism": {"llm_calls": 1, "uncached_input": 91, "cache_read": 1024, "reasoning": 64},
    # Each `acomplete` holds one `complete`, with the same output.
    "phoenix-llm-spans-jsonl": {"llm_calls": 17},
}
# Words from the first request and the last answer in each export.
SAID = {
    "atif-openhands": ("Create a file called hello.txt", "All done!"),
    "jaeger-kagent-helm": ("list all", "kagent-crds"),
    "langfuse-api-trace": ("Rank all available cities", "The three densest"),
    "langfuse-ui-agentprism": ("what's your name", "I\u2019m the Langfuse Support Assistant"),
    "langsmith-cli-export": ("Who are the top 5 customers", "top spender"),
    "mlflow-trace-json": ("What fraction of Brazil's GDP", "Sao Paulo contributes"),
    "otlp-rag-earnings": ("what was meta's revenue", "$40.1 billion"),
    "phoenix-llm-spans-jsonl": ("As a pharmaceutical validation expert", "OQ-019"),
    "swe-agent-traj": ("We're currently solving", "The `missing_colon.py` script ran"),
    "tempo-batches": ("releases", "kagent-crds"),
}
REMARKS = {"source", "situation", "note", "may_be_refused", "findings_absent"}


def cases(folder):
    """Without the corpus there is one case, which skips."""
    return sorted(each.parent.name for each in CORPUS.glob(f"{folder}/*/input")) or ["absent"]


def check(case, cli):
    truth = json.loads((case / "truth.json").read_text()) | CORRECTIONS.get(case.name, {})
    if truth.get("may_be_refused"):
        outcome = cli("import", case / "input", code=2)
        assert "it seems to be" in outcome.err
        assert cli.rows("SELECT count(*) FROM spans") == [[0]]
        return
    assert cli.json("import", case / "input")["rejected"] == 0
    total = cli.total()
    found = total | total["tokens"] | {"cost_usd": total["cost"]["usd"]}
    figures = {key: value for key, value in truth.items() if key not in REMARKS}
    assert {key: found[key] for key in figures} == pytest.approx(figures)
    findings = {code for run in cli.json("runs")["runs"] for code in run["findings"]}
    assert findings.isdisjoint(truth.get("findings_absent", ()))


@pytest.mark.parametrize("case", cases("reports"))
def test_a_reported_input_gives_its_truth(corpus, cli, case):
    check(corpus / "reports" / case, cli)


@pytest.mark.parametrize("case", cases("exports"))
def test_another_tools_file_gives_its_truth_or_is_refused_by_name(corpus, cli, case):
    check(corpus / "exports" / case, cli)


@pytest.mark.parametrize("case", SAID)
def test_another_tools_file_reads_as_its_conversation(corpus, cli, case):
    cli("import", "--record", corpus / "exports" / case / "input")
    said = cli.json("transcript", "last")["messages"]
    asked, answered = ([each["text"] for each in said if each["role"] == role] for role in ("user", "assistant"))
    request, answer = SAID[case]
    assert request in asked[0]
    assert answer in answered[-1]


def test_each_real_conversation_is_a_run_with_its_calls(corpus, cli):
    files = list(corpus.glob("outcomes/*/*.jsonl.gz"))
    chats = [json.loads(line) for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]
    cli("import", *files)
    runs = cli.json("runs", "--limit", "10000")["runs"]
    assert chats
    assert {run["run"]: (run["llm_calls"], run["tool_calls"]) for run in runs} == {
        chat["id"]: tuple(sum(each["role"] == role for each in chat["messages"]) for role in ("assistant", "tool"))
        for chat in chats
    }
