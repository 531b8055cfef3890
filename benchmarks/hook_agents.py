"""An agent with one tool on each framework, for hooks.py. Each function builds one and returns what runs it once."""

import asyncio
import json
import os

MODEL, QUESTION = "gpt-4.1", "What is the weather in Oslo, Lima and Pune?"


def weather(city: str) -> str:
    """Tell the weather in a city.

    Args:
        city: The city's name.
    """
    return f"Sunny in {city}"


def agno():
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    agent = Agent(name="forecaster", model=OpenAIChat(id=MODEL), tools=[weather])
    return lambda: agent.run(QUESTION)


def autogen():
    from autogen_agentchat.agents import AssistantAgent
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    client, loop = OpenAIChatCompletionClient(model=MODEL), asyncio.new_event_loop()

    async def run():
        await AssistantAgent("forecaster", client, tools=[weather], max_tool_iterations=10).run(task=QUESTION)

    return lambda: loop.run_until_complete(run())


def crewai():
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    model, tools = LLM(MODEL), [tool(weather)]

    def run():
        agent = Agent(role="forecaster", goal="Tell the weather", backstory="Brief.", llm=model, tools=tools)
        Crew(agents=[agent], tasks=[Task(description=QUESTION, expected_output="One line", agent=agent)]).kickoff()

    return run


def dspy():
    import dspy

    dspy.configure(lm=dspy.LM(f"openai/{MODEL}", api_base=os.environ["OPENAI_BASE_URL"], cache=False))
    agent = dspy.ReAct("question -> answer", tools=[weather])
    return lambda: agent(question=QUESTION)


def haystack():
    from haystack.components.agents import Agent
    from haystack.components.generators.chat import OpenAIChatGenerator
    from haystack.dataclasses import ChatMessage
    from haystack.tools import tool

    agent = Agent(chat_generator=OpenAIChatGenerator(model=MODEL), tools=[tool(weather)])
    return lambda: agent.run([ChatMessage.from_user(QUESTION)])


def langgraph():
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model, graph = ChatOpenAI(model=MODEL).bind_tools([weather]), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([weather]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    agent = graph.compile(name="forecaster")
    return lambda: agent.invoke({"messages": [QUESTION]})


def litellm():
    import litellm

    tools = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]

    def run():
        messages = [{"role": "user", "content": QUESTION}]
        while (reply := litellm.completion(MODEL, messages=messages, tools=tools).choices[0].message).tool_calls:
            [call] = reply.tool_calls
            result = weather(**json.loads(call.function.arguments))
            messages += [reply.model_dump(), {"role": "tool", "tool_call_id": call.id, "content": result}]

    return run


def llama_index():
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.llms.openai import OpenAI

    agent = FunctionAgent(name="forecaster", llm=OpenAI(MODEL), tools=[weather], streaming=False)
    loop = asyncio.new_event_loop()

    async def run():
        await agent.run(QUESTION)

    return lambda: loop.run_until_complete(run())


def ollama():
    import ollama

    client = ollama.Client()

    def run():
        messages = [{"role": "user", "content": QUESTION}]
        while (reply := client.chat("llama3.2", messages, tools=[weather]).message).tool_calls:
            messages += [reply, {"role": "tool", "content": weather(**reply.tool_calls[0].function.arguments)}]

    return run


def openai_agents():
    from agents import Agent, Runner, function_tool, set_trace_processors, set_tracing_disabled

    # The instrumentor needs the SDK's own tracing to be on. Without processors, that sends nothing.
    set_trace_processors([])
    set_tracing_disabled(False)
    agent = Agent(name="forecaster", model=MODEL, tools=[function_tool(weather)])
    return lambda: Runner.run_sync(agent, QUESTION)


def pydantic_ai():
    from pydantic_ai import Agent

    agent = Agent(f"openai:{MODEL}", name="forecaster", tools=[weather])
    return lambda: agent.run_sync(QUESTION)


def smolagents():
    from smolagents import OpenAIModel, ToolCallingAgent, tool

    agent = ToolCallingAgent([tool(weather)], OpenAIModel(MODEL), name="forecaster", verbosity_level=-1)
    return lambda: agent.run(QUESTION)
