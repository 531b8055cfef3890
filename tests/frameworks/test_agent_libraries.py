"""Teams, code, retrieval, limits and caches in Agno, AutoGen, DSPy, Haystack and smolagents."""

import json
import shutil

import pytest
from support.frameworks import ask, findings, program
from support.leaks import leaks
from support.model_server import Turn
from support.replaying import record, replay
from support.wire import traced

pytestmark = pytest.mark.slow


def calls(cli):
    return cli.rows("SELECT name, failed FROM calls WHERE kind <> 'llm' ORDER BY start_ns")


def parents(cli, kind):
    """The names of the spans around each span of a kind."""
    pairs = "spans s JOIN spans p ON s.parent_id = p.span_id"
    return [name for [name] in cli.rows(f"SELECT p.name FROM {pairs} WHERE s.kind = '{kind}' ORDER BY s.start_ns")]


def test_a_code_agent_has_its_tools_its_managed_agent_and_its_own_errors(model, cli, home):
    source = """
        from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool
        model = OpenAIModel("gpt-4.1")
        helper = ToolCallingAgent([tool(weather)], model, name="helper", description="Helps.", max_steps=1)
        CodeAgent([tool(weather)], model, name="boss", managed_agents=[helper]).run("Go")
    """
    first = ["print(weather('Oslo'))", "weather('Atlantis')", "1 / 0", "print(helper('Look'))"]
    model.script(*(Turn(f"<code>{code}</code>") for code in first), ask("weather", city="Oslo"), Turn())
    model.script(Turn("<code>final_answer('Sunny')</code>"))
    traced(*program("smolagents", source))
    assert calls(cli) == [
        ["weather", False], ["weather", True], ["python_interpreter", True], ["helper", False], ["weather", False],
    ]  # fmt: skip
    assert parents(cli, "agent")[1:] == ["execute_tool helper"]
    assert findings(cli) == {"tool_failure", "abnormal_stop"}
    assert leaks(home, ["Oslo", "Atlantis"]) == []


def test_an_autogen_team_hands_off_and_loops_across_turns(model, cli):
    source = """
        import asyncio
        from autogen_agentchat.agents import AssistantAgent
        from autogen_agentchat.teams import Swarm
        from autogen_ext.models.openai import OpenAIChatCompletionClient
        client = OpenAIChatCompletionClient(model="gpt-4.1")
        desk = AssistantAgent("desk", client, handoffs=["forecaster"])
        team = Swarm([desk, AssistantAgent("forecaster", client, tools=[weather])], name="office", max_turns=5)
        asyncio.run(team.run(task="Go"))
    """
    model.script(ask("transfer_to_forecaster"), *[ask("weather", city="Oslo")] * 3)
    record(command := program("AutoGen", source))
    assert parents(cli, "llm") == ["invoke_agent desk", *["invoke_agent forecaster"] * 4]
    assert parents(cli, "agent")[1:] == ["invoke_agent office"] * 5
    assert cli.rows("SELECT name FROM spans WHERE kind = 'step'") == [["handoff forecaster"]]
    assert findings(cli) == {"spinning"}
    replay(cli, command)


@pytest.mark.parametrize("call", ["team.run('Go')", "asyncio.run(stream())"])
def test_an_agno_member_runs_inside_its_delegation(call, model, cli):
    source = f"""
        import asyncio
        from agno.agent import Agent
        from agno.models.openai import OpenAIChat
        from agno.team import Team
        member = Agent(name="forecaster", model=OpenAIChat(id="gpt-4.1"), tools=[weather])
        team = Team(members=[member], name="office", model=OpenAIChat(id="gpt-4.1"))
        async def stream():
            async for _ in team.arun("Go", stream=True):
                pass
        {call}
    """
    model.script(ask("delegate_task_to_member", member_id="forecaster", task="Look"), ask("weather", city="Atlantis"))
    traced(*program("Agno", source))
    assert calls(cli) == [["delegate_task_to_member", False], ["weather", True]]
    assert parents(cli, "agent")[1:] == ["execute_tool delegate_task_to_member"]
    assert parents(cli, "llm") == [f"invoke_agent {name}" for name in ("office", "forecaster", "forecaster", "office")]
    assert findings(cli) == {"tool_failure"}


def test_a_haystack_pipeline_has_its_retrieval_and_keeps_its_own_tracer(cli, home):
    source = """
        import contextlib
        from haystack import Document, Pipeline, tracing
        from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
        from haystack.document_stores.in_memory import InMemoryDocumentStore
        class Own(tracing.Span):
            def set_tag(self, key, value): pass
        class Printing(tracing.Tracer):
            @contextlib.contextmanager
            def trace(self, operation_name, tags=None, parent_span=None):
                print(operation_name, type(parent_span).__name__)
                yield Own()
            def current_span(self): pass
        assert not tracing.is_tracing_enabled()
        tracing.enable_tracing(Printing())
        (store := InMemoryDocumentStore()).write_documents([Document(content="Sunny in Oslo")])
        (pipeline := Pipeline()).add_component("forecasts", InMemoryBM25Retriever(store))
        pipeline.run({"query": "Oslo"})
    """
    assert traced(*program("Haystack", source)).stdout == "haystack.pipeline.run NoneType\nhaystack.component.run Own\n"
    assert (calls(cli), parents(cli, "retrieval")) == ([["retrieval forecasts", False]], ["pipeline"])
    assert leaks(home, ["Oslo"]) == []


def test_an_answer_from_dspys_cache_is_free_and_replays_without_the_cache(model, cli, tmp_path, monkeypatch):
    source = """
        import os, sys, dspy
        dspy.configure(lm=dspy.LM("openai/gpt-4.1", api_base=os.environ["OPENAI_BASE_URL"]), callbacks=[])
        for question in sys.argv[1:]:
            print(dspy.Predict("question -> answer")(question=question).answer)
    """
    monkeypatch.setenv("DSPY_CACHEDIR", str(cache := tmp_path / "answers"))
    model.script(*(Turn(f"<answer>{answer}</answer>") for answer in ("Sunny", "Misty")))
    command = program("DSPy", source)
    traced(*command, "Oslo")
    first = cli.json("digest")
    assert record([*command, "Oslo", "Lima"]) == "Sunny\nMisty\n"
    second = cli.json("digest")
    assert (len(model.received), second["llm_calls"], second["tokens"]) == (2, 2, first["tokens"])
    model.script(*(Turn(f"<answer>{answer}</answer>") for answer in ("Rainy", "Windy")))
    live = cli("replay", "--live", "--model", "gpt-4.1-mini", "--json", "--", *command, "Oslo", "Lima")
    assert (json.loads(live.out)["live"]["model_calls_live"], len(model.received)) == (2, 4)
    shutil.rmtree(cache)
    assert replay(cli, [*command, "Oslo", "Lima"], second["run"]).output == "Sunny\nMisty\n"
    assert not cache.exists()


LIMITED = {
    "DSPy": """
        import os, dspy
        dspy.configure(lm=dspy.LM("openai/gpt-4.1", api_base=os.environ["OPENAI_BASE_URL"]))
        dspy.ReAct("question -> answer", tools=[weather], max_iters=1)(question="Go")
    """,
    "Haystack": """
        from haystack.components.agents import Agent
        from haystack.components.generators.chat import OpenAIChatGenerator
        from haystack.dataclasses import ChatMessage
        from haystack.tools import tool
        agent = Agent(chat_generator=OpenAIChatGenerator(model="gpt-4.1"), tools=[tool(weather)], max_agent_steps=1)
        agent.run([ChatMessage.from_user("Go")])
    """,
}


@pytest.mark.parametrize("framework", LIMITED)
def test_an_agent_that_hits_its_step_limit_is_a_finding(framework, model, cli):
    model.script(ask("weather", city="Oslo"), ask("submit", answer="Sunny"))
    traced(*program(framework, LIMITED[framework]))
    assert findings(cli) == {"abnormal_stop"}


def test_a_result_of_smolagents_own_string_type_is_recorded(model, home):
    source = """
        from smolagents import OpenAIModel, ToolCallingAgent, tool
        ToolCallingAgent([tool(weather)], OpenAIModel("gpt-4.1")).run("Go")
    """
    model.script(ask("weather", city="Oslo"), ask("final_answer", answer="Fine"))
    assert "dropped" not in traced(*program("smolagents", source), flags=["--record"]).stderr
