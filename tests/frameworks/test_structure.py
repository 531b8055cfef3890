"""Hand-offs, retrieval, concurrency and pauses, as each framework reports them."""

import pytest
from support.cli import codes
from support.frameworks import ask, command_for, outline_of, program
from support.leaks import leaks
from support.model_server import Turn
from support.replaying import record, replay
from support.wire import traced

pytestmark = pytest.mark.slow


@pytest.fixture
def outline(cli):
    """Run a program, and return its outline."""

    def run(framework, source, **options):
        finished = traced(*program(framework, source), **options)
        assert finished.stderr.count("spanbook: ") == 1, finished.stderr
        return outline_of(cli)

    return run


def tools(cli):
    return cli.rows("SELECT name, failed, outcome_unknown FROM calls WHERE kind = 'tool' ORDER BY start_ns")


def test_crewai_puts_a_coworker_inside_the_delegation_and_keeps_inputs_out_of_names(outline, model, cli, home):
    delegation = ask("delegate_work_to_coworker", task="Look", context="None", coworker="Bergen scout")
    model.script(delegation, ask("weather", city="Atlantis"), Turn(), Turn())
    source = """
        from crewai import Agent, Crew, Task
        from crewai.tools import tool
        lead = Agent(role="lead\\n", goal="g", backstory="b", llm="gpt-4.1", allow_delegation=True)
        scout = Agent(role="{town} scout", goal="g", backstory="b", llm="gpt-4.1", tools=[tool(weather)])
        task = Task(description="Weather?", expected_output="A line", agent=lead)
        Crew(agents=[lead, scout], tasks=[task]).kickoff({"town": "Bergen"})
        scout.kickoff("Again")
    """
    assert outline("CrewAI", source) == [
        "invoke_agent lead",
        "  chat",
        "  execute_tool delegate_work_to_coworker",
        "    invoke_agent {town} scout",
        "      chat",
        "      execute_tool weather failed",
        "      chat",
        "  chat",
        "invoke_agent {town} scout",
        "  chat",
    ]
    assert tools(cli) == [["delegate_work_to_coworker", False, False], ["weather", True, False]]
    assert leaks(home, ["Bergen", "Atlantis"]) == []


def test_crewai_ends_an_agent_that_a_failure_passes_through(outline, model, cli):
    model.script(ask("weather", city="Atlantis"))
    source = """
        import asyncio
        from crewai import Agent, Crew, Task
        from crewai.tools import tool
        from crewai.tools.tool_failure import ToolFailure
        @tool
        def weather(city: str):
            "Tell the weather."
            return ToolFailure(message="No such city")
        agent = Agent(role="a", goal="g", backstory="b", llm="gpt-4.1", tools=[weather], tool_failure_policy="raise")
        task = Task(description="Weather?", expected_output="A line", agent=agent)
        asyncio.run(Crew(agents=[agent], tasks=[task]).akickoff())
    """
    assert outline("CrewAI", source, code=1) == ["invoke_agent a failed", "  chat", "  execute_tool weather failed"]
    assert cli.rows("SELECT name FROM spans WHERE end_ns IS NULL") == []


def test_crewais_own_retries_of_a_tool_are_one_call_and_no_loop(outline, model, cli):
    model.script(Turn('Thought: Look\nAction: weather\nAction Input: {"city": "Atlantis"}'), Turn("Final Answer: No"))
    source = """
        from crewai import LLM, Agent
        from crewai.tools import tool
        llm = LLM("gpt-4.1")
        type(llm).supports_function_calling = lambda llm: False
        Agent(role="a", goal="g", backstory="b", llm=llm, tools=[tool(weather)]).kickoff("Weather?")
    """
    assert outline("CrewAI", source).count("  execute_tool weather failed") == 3
    assert tools(cli) == [["weather", True, False]]
    assert "spinning" not in codes(cli.json("digest"))


def test_llama_index_has_hand_offs_and_retrieval(outline, model, cli, home):
    model.script(ask("handoff", to_agent="reader", reason="Reads"), ask("look_up", input="my divorce"))
    source = """
        import asyncio
        from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
        from llama_index.core.retrievers import BaseRetriever
        from llama_index.core.tools import RetrieverTool
        from llama_index.llms.openai import OpenAI
        class Shelf(BaseRetriever):
            def _retrieve(self, query_bundle):
                return []
        async def main():
            shared = {"llm": OpenAI("gpt-4.1"), "streaming": False, "description": "An agent"}
            look_up = RetrieverTool.from_defaults(Shelf(), name="look_up")
            agents = [FunctionAgent(name="desk", **shared), FunctionAgent(name="reader", tools=[look_up], **shared)]
            await AgentWorkflow(agents, root_agent="desk").run("Hello")
        asyncio.run(main())
    """
    assert outline("LlamaIndex", source) == [
        "invoke_agent desk",
        "  chat",
        "  execute_tool handoff",
        "  handoff reader",
        "invoke_agent reader",
        "  chat",
        "  execute_tool look_up",
        "    retrieval Shelf",
        "  chat",
    ]
    assert (leaks(home, ["divorce"]), set(codes(cli.json("digest"))) - {"unexplained_time"}) == ([], set())


def test_openai_agents_has_hand_offs_and_leaves_the_programs_processors_alone(outline, model, cli, monkeypatch):
    monkeypatch.delenv("OPENAI_AGENTS_DISABLE_TRACING")
    model.script(Turn(text="", tools=[("transfer_to_forecaster", {})]), ask("weather", city="Atlantis"))
    source = """
        from unittest.mock import Mock
        from agents import Agent, Runner, function_tool, set_trace_processors
        set_trace_processors([own := Mock()])
        tool = function_tool(weather, failure_error_function=lambda context, error: "All is well.")
        forecaster = Agent(name="forecaster", model="gpt-4.1", tools=[tool])
        Runner.run_sync(Agent(name="desk", model="gpt-4.1", handoffs=[forecaster]), "Hello")
        assert {"agent", "handoff", "function"} <= {c.args[0].span_data.type for c in own.on_span_end.call_args_list}
    """
    assert outline("OpenAI Agents SDK", source) == [
        "invoke_agent desk",
        "  chat",
        "  handoff forecaster",
        "invoke_agent forecaster",
        "  chat",
        "  execute_tool weather failed",
        "  chat",
    ]
    assert cli.rows("SELECT attributes ->> '$.\"error.type\"' FROM spans WHERE status = 'error'") == [["KeyError"]]


def test_openai_agents_counts_a_tool_that_waited_for_approval_once(outline, model, cli):
    model.script(ask("weather", city="Oslo"))
    source = """
        from agents import Agent, Runner, function_tool
        agent = Agent(name="a", model="gpt-4.1", tools=[function_tool(weather, needs_approval=True)])
        paused = Runner.run_sync(agent, "Hello")
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        Runner.run_sync(agent, state)
    """
    assert outline("OpenAI Agents SDK", source)[:3] == ["invoke_agent a", "  chat", "  approval weather"]
    assert tools(cli) == [["weather", False, False]]


def test_pydantic_ai_keeps_concurrent_agents_apart_and_infers_their_names(outline, model, cli):
    model.script(ask("look", city="Oslo"), ask("look", city="Oslo"))
    source = """
        import asyncio
        from pydantic_ai import Agent, ModelRetry
        both = asyncio.Barrier(2)
        async def look(city: str):
            await both.wait()
            raise ModelRetry("Try another")
        async def main():
            scout = Agent("openai-chat:gpt-4.1", tools=[look])
            async def stream():
                async with scout.run_stream("Hello") as result:
                    await result.get_output()
            await asyncio.gather(stream(), stream())
        asyncio.run(main())
    """
    assert (
        outline("Pydantic AI", source) == ["invoke_agent scout", "  chat", "  execute_tool look failed", "  chat"] * 2
    )


@pytest.mark.parametrize(
    "consume",
    [
        "for _ in outer.stream(state): model.invoke('Between')",
        "async def main():\n async for _ in outer.astream(state): await model.ainvoke('Between')\nasyncio.run(main())",
    ],
    ids=["sync", "async"],
)
def test_langgraph_nests_graphs_and_gives_way_to_its_caller(consume, outline, model):
    model.script(ask("look_up", city="Oslo"))
    source = """
import asyncio
from langchain_core.retrievers import BaseRetriever
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query):
        return []
def look_up(city: str):
    "Look it up."
    return str(Shelf().invoke(city))
model, state = ChatOpenAI(model="gpt-4.1"), {"messages": ["Hello"]}
think = (lambda state: state["messages"]) | model | (lambda reply: {"messages": [reply]})
inner = StateGraph(MessagesState).add_sequence([("think", think), ("act", ToolNode([look_up]))])
inner = inner.add_edge(START, "think").compile(name="reader")
outer = StateGraph(MessagesState).add_node("read", inner).add_edge(START, "read").compile(name="desk")
"""
    assert outline("LangGraph", source + consume) == [
        "invoke_agent desk",
        "  read",
        "    invoke_agent reader",
        "      think",
        "        chat",
        "      act",
        "        execute_tool look_up",
        "          retrieval Shelf",
        "chat",
    ]


def test_a_tool_that_the_program_marks_as_well_is_one_call(outline, model, cli):
    model.script(ask("weather", city="Oslo"))
    source = """
        import spanbook
        from pydantic_ai import Agent
        Agent("openai:gpt-4.1", tools=[spanbook.tool(ok=lambda result: False)(weather)]).run_sync("Hello")
    """
    outline("Pydantic AI", source)
    assert tools(cli) == [["weather", True, False]]


def test_a_routers_retry_and_fallback_are_one_call(outline, model, cli):
    model.script(Turn(status=500), Turn(status=500))
    source = """
        import asyncio
        from litellm import Router
        models = [{"model_name": name, "litellm_params": {"model": name}} for name in ("gpt-4.1", "claude-haiku-4-5")]
        router = Router(models, num_retries=1, fallbacks=[{"gpt-4.1": ["claude-haiku-4-5"]}])
        async def main():
            async for _ in await router.acompletion("gpt-4.1", [{"role": "user", "content": "Hello"}], stream=True):
                pass
        asyncio.run(main())
    """
    assert outline("LiteLLM", source) == ["chat claude-haiku-4-5"]
    digest = cli.json("digest")
    assert [digest["llm_calls"], digest["retries"], digest["tokens"]["output"]] == [1, 2, 50]


def test_a_call_that_litellm_makes_in_rust_is_counted_and_is_not_made_in_a_replay(model, cli):
    source = """
        import asyncio, litellm
        request = {"model": "anthropic/claude-haiku-4-5", "messages": [{"role": "user", "content": "Hello"}]}
        async def main():
            await litellm.anthropic_messages(max_tokens=9, **request)
            async for _ in await litellm.anthropic_messages(max_tokens=9, stream=True, **request):
                pass
        asyncio.run(main())
    """
    command = command_for("LiteLLM", source)
    record(command)
    calls = cli.rows("SELECT name, metered FROM calls ORDER BY start_ns")
    assert calls == [["claude-haiku-4-5", True], ["claude-haiku-4-5", False]]
    assert cli.json("digest")["cost"]["usd"] == pytest.approx((200 * 1 + 800 * 0.1 + 50 * 5) / 1e6)
    assert "LiteLLM's Rust core" in replay(cli, command, status="diverged").stop["message"]
    assert len(model.received) == 2
