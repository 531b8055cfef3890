import asyncio

from agents import Agent, Runner, function_tool, set_trace_processors
from common import QUESTION, STREAM, instrument, weather

set_trace_processors([])
instrument("openai_agents", "OpenAIAgentsInstrumentor")
agent = Agent(name="forecaster", instructions="Be brief.", model="gpt-4.1", tools=[function_tool(weather)])


async def main():
    if not STREAM:
        return await Runner.run(agent, QUESTION)
    result = Runner.run_streamed(agent, QUESTION)
    async for _ in result.stream_events():
        pass
    return result


print(asyncio.run(main()).final_output)
