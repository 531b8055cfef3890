import asyncio

from agents import Agent, Runner, function_tool, set_trace_processors
from errand import STREAM, question, weather

set_trace_processors([])
agent = Agent(name="forecaster", instructions="Be brief.", model="gpt-4.1", tools=[function_tool(weather)])


async def stream(prompt):
    result = Runner.run_streamed(agent, prompt)
    async for _ in result.stream_events():
        pass
    return result


prompt = question()
print(prompt, (asyncio.run(stream(prompt)) if STREAM else Runner.run_sync(agent, prompt)).final_output)
