"""The real client libraries and frameworks, untouched, under `spanbook run`. Only the model is scripted."""

import importlib.util
import sys
from pathlib import Path

import pytest
from support.cli import codes
from support.conversations import conversations
from support.leaks import leaks
from support.model_server import Turn
from support.wire import traced

pytestmark = pytest.mark.slow

AGENTS = Path(__file__).with_name("agents")
# Two calls of 200 uncached, 800 cached and 50 output tokens, at the makers' prices per million.
GPT = 2 * (200 * 2 + 800 * 0.5 + 50 * 8) / 1e6
HAIKU = 2 * (200 * 1 + 800 * 0.1 + 50 * 5) / 1e6
GEMINI = 2 * (200 * 0.3 + 800 * 0.03 + 50 * 2.5) / 1e6
COSTS = {"anthropic": HAIKU, "botocore": HAIKU, "google_genai": GEMINI}
FRAMEWORKS = ("openai_agents", "pydantic_ai", "langgraph")
PLAIN = ("openai", "anthropic", "google_genai", "botocore", *FRAMEWORKS)
INSTRUMENTED = ("openai", *FRAMEWORKS)


@pytest.fixture
def run_agent(model, cli, home):
    """One rate limit, two tools in parallel, then the answer."""
    if importlib.util.find_spec("langgraph") is None:
        pytest.skip("needs the `frameworks` extra")

    def run(name, *modes):
        tools = [("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})]
        model.script(Turn(status=429), Turn(tools=tools), Turn(text="Sunny in both.", compress=name != "botocore"))
        finished = traced(sys.executable, AGENTS / f"on_{name}.py", *modes)
        assert finished.stdout == "Sunny in both.\n"
        assert finished.stderr.count("spanbook") == 2, finished.stderr
        assert (len(model.received), len(cli.json("runs")["runs"])) == (3, 1)
        digest = cli.json("digest")
        counts = [digest[key] for key in ("llm_calls", "retries", "llm_errors", "tool_calls", "orphan_tool_calls")]
        assert counts == [2, 1, 0, 2, 0]
        assert [digest["tokens"][key] for key in ("uncached_input", "cache_read", "output")] == [400, 1600, 100]
        assert (digest["cost"]["usd"], digest["cost"]["estimated_usd"]) == (pytest.approx(COSTS.get(name, GPT)), 0)
        # A loaded machine can stall anywhere.
        assert (digest["stop_reason"], set(codes(digest)) - {"unexplained_time"}) == ("done", set())
        assert leaks(home, ["Oslo", "Sunny", "made-up"]) == []
        spans = cli.rows("SELECT span_id, parent_id, kind, name, scope FROM spans ORDER BY start_ns")
        return {span[0]: span[1:] for span in spans}

    return run


@pytest.mark.parametrize("mode", ["whole", "stream"])
@pytest.mark.parametrize("name", PLAIN)
def test_an_untouched_agent_has_the_right_bill_and_tree(name, mode, run_agent):
    spans = run_agent(name, mode)
    root = next(iter(spans))
    if name in FRAMEWORKS:
        [agent] = [span_id for span_id, span in spans.items() if span[0] == root]
        assert spans[agent][1] == "agent"
    else:
        assert [span[:2] for span in spans.values()] == [
            [None, "run"], [root, "llm"], [root, "tool"], [root, "tool"], [root, "llm"],
        ]  # fmt: skip


@pytest.mark.parametrize("mode", ["whole", "stream"])
@pytest.mark.parametrize("name", INSTRUMENTED)
def test_each_call_counts_once_with_openinference_on_as_well(name, mode, run_agent):
    spans = run_agent(name, mode, "openinference")
    assert sum(kind == "llm" and scope.startswith("openinference") for _, kind, _, scope in spans.values()) >= 2


@pytest.mark.parametrize("modes", [(), ("openinference",)], ids=["alone", "bridged"])
def test_an_mcp_servers_spans_are_inside_its_clients(modes, run_agent):
    spans = run_agent("mcp", *modes)
    calls = {span_id: span[0] for span_id, span in spans.items() if span[2] == "tools/call weather"}
    above = [parent if parent in calls else spans[parent][0] for parent in calls.values()]
    assert (len(calls), sum(each in calls for each in above)) == (4, 2)


@pytest.mark.parametrize("arguments", [*PLAIN, *(f"{name} openinference" for name in INSTRUMENTED)])
def test_a_recorded_agent_reads_as_its_conversation(arguments, model, cli, monkeypatch):
    pytest.importorskip("langgraph")
    monkeypatch.setenv("SPANBOOK_RECORD", "1")
    name, *modes = arguments.split()
    tools = [("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})]
    model.script(Turn(status=429), Turn(tools=tools), Turn(text="Sunny in both."))
    traced(sys.executable, AGENTS / f"on_{name}.py", "stream", *modes)
    cli("runs")
    [(_, found)] = conversations()
    asked, *calls, answer = [each for each in found.messages if each.role != "system"]
    assert [(each.tool, each.arguments) for each in calls] == tools
    assert all(each.text for each in calls)
    assert (found.request, found.answer) == (asked.text, answer.text)
    assert (asked.role, answer.text) == ("user", "Sunny in both.")
