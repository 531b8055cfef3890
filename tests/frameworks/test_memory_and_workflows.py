"""Workflows, knowledge, memory and limits in Agno, CrewAI, DSPy and LlamaIndex, and their replay."""

from pathlib import Path

import pytest
from support.frameworks import ask, findings, outline_of, program
from support.leaks import leaks
from support.model_server import Turn
from support.replaying import record, replay
from support.wire import traced

pytestmark = pytest.mark.slow

EMBED = "embeddings text-embedding-3-small"


def test_an_agno_workflow_shows_the_errors_that_agno_catches(model, cli, home):
    source = """
        from agno.agent import Agent
        from agno.models.openai import OpenAIChat
        from agno.workflow import Step, Workflow
        def look_up(query, num_documents=None, **options):
            return weather(query)
        reader = Agent(name="reader", model=OpenAIChat(id="gpt-4.1"), knowledge_retriever=look_up)
        check = Step(name="check", executor=lambda step: weather(step.input), max_retries=0, skip_on_failure=True)
        Workflow(name="report", steps=[Step(name="read", agent=reader), check]).run("Atlantis")
        reader.run("Again")
    """
    model.script(ask("search_knowledge_base", query="Atlantis"), Turn(), Turn(status=400))
    traced(*program("Agno", source))
    assert outline_of(cli) == [
        "invoke_agent report",
        "  read",
        "    invoke_agent reader",
        "      chat",
        "      execute_tool search_knowledge_base",
        "      chat",
        "  check failed",
        "invoke_agent reader failed",
        "  chat failed",
    ]
    assert (findings(cli), leaks(home, ["Atlantis"])) == ({"tool_failure", "abnormal_stop"}, [])


def test_agnos_knowledge_is_a_retrieval_and_replays_whatever_the_order_of_sets(model, cli, monkeypatch):
    source = """
        import tempfile
        from agno.agent import Agent
        from agno.knowledge.embedder.openai import OpenAIEmbedder
        from agno.knowledge.knowledge import Knowledge
        from agno.models.openai import OpenAIChat
        from agno.vectordb.lancedb import LanceDb
        index = LanceDb(uri=tempfile.mkdtemp(), table_name="notes", embedder=OpenAIEmbedder(dimensions=2))
        (knowledge := Knowledge(name="handbook", vector_db=index)).insert(text_content="Sunny in Oslo")
        Agent(model=OpenAIChat(id="gpt-4.1"), knowledge=knowledge, add_knowledge_to_context=True).run("Oslo?")
    """
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    record(command := program("Agno", source))
    assert outline_of(cli) == [EMBED, "invoke_agent Agent", "  retrieval handbook", f"    {EMBED}", "  chat"]
    assert b"Sunny in Oslo" in model.received[-1].body
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    replay(cli, command)


def test_crewais_memory_and_knowledge_are_retrievals_and_a_replay_leaves_the_memory_alone(model, cli):
    source = """
        from crewai import Memory
        from crewai.knowledge.knowledge import Knowledge
        from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
        embedder = {"provider": "openai", "config": {"model_name": "text-embedding-3-small"}}
        memory = Memory(storage="memory", embedder=embedder)
        assert memory.recall("Oslo", depth="shallow") == []
        memory.remember("Sunny in Oslo", scope="/weather", categories=["sky"], importance=0.5)
        assert memory.recall("Oslo", depth="shallow")[0].record.content == "Sunny in Oslo"
        knowledge = Knowledge("notes", [StringKnowledgeSource(content="Misty in Lima")])
        knowledge.add_sources()
    """

    def files():
        return {path: path.read_bytes() for path in Path("memory").rglob("*") if path.is_file()}

    record(command := program("CrewAI", source))
    assert outline_of(cli)[:2] == ["retrieval memory", f"  {EMBED}"]
    before = files()
    assert replay(cli, command).result["exit_code"] == 0
    assert files() == before != {}


def test_a_crewai_agent_outlasts_a_failure_that_is_reported_twice_and_shows_its_step_limit(model, cli):
    source = """
        import contextlib
        from crewai import LLM, Agent, Crew, Task
        from crewai.tools import tool
        from pydantic import BaseModel
        class Sky(BaseModel):
            colour: str
        @tool
        def guess(city: str):
            "Ask another model, whose answer will not be JSON."
            with contextlib.suppress(ValueError):
                LLM("gpt-4.1").call(city, response_model=Sky)
            return "Blue"
        agent = Agent(role="a", goal="g", backstory="b", llm="gpt-4.1", tools=[guess], max_iter=1)
        Crew(agents=[agent], tasks=[Task(description="Sky?", expected_output="A word", agent=agent)]).kickoff()
    """
    model.script(ask("guess", city="Oslo"))
    traced(*program("CrewAI", source))
    assert outline_of(cli) == ["invoke_agent a", "  chat", "  execute_tool guess", "    chat", "  chat"]
    assert findings(cli) == {"abnormal_stop"}


def test_dspys_retrievers_are_retrievals(cli, home):
    source = """
        import dspy
        class Shelf(dspy.Retrieve):
            def forward(self, query):
                return weather(query)
        class Reader(dspy.Module):
            def forward(self, question):
                dspy.retrievers.Embeddings(["Sunny"], lambda texts: [[0.5, 0.5] for _ in texts], k=1)(question)
                Shelf()(question)
        Reader()(question="Atlantis")
    """
    traced(*program("DSPy", source), code=1)
    assert outline_of(cli) == ["invoke_agent Reader failed", "  retrieval Embeddings", "  retrieval Shelf failed"]
    assert leaks(home, ["Atlantis"]) == []


def test_llama_index_shows_a_tool_that_waits_one_called_directly_and_a_step_limit(model, cli):
    source = """
        import asyncio
        from llama_index.core.agent.workflow import FunctionAgent
        from llama_index.core.tools import FunctionTool
        from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
        from llama_index.llms.openai import OpenAI
        async def refund(ctx: Context) -> str:
            "Refund, if a person agrees."
            return (await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(), "refund")).response
        async def main():
            agent = FunctionAgent(name="a", llm=OpenAI("gpt-4.1"), streaming=False, tools=[refund])
            handler = agent.run("Go", max_iterations=2, early_stopping_method="generate")
            async for event in handler.stream_events():
                if isinstance(event, InputRequiredEvent):
                    handler.ctx.send_event(HumanResponseEvent(response="Yes"))
            await handler
            await asyncio.gather(FunctionTool.from_defaults(weather).acall(city="Atlantis"), return_exceptions=True)
        asyncio.run(main())
    """
    model.script(ask("refund"), ask("refund"))
    traced(*program("LlamaIndex", source))
    assert outline_of(cli) == [
        "invoke_agent a",
        "  chat",
        "  approval refund",
        "  execute_tool refund",
        "  chat",
        "  chat",
        "execute_tool weather failed",
    ]
    assert findings(cli) == {"abnormal_stop", "tool_failure"}
