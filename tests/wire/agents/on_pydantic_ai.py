import asyncio
import sys

from common import QUESTION, STREAM, instrument, weather
from pydantic_ai import Agent

instrument("openai", "OpenAIInstrumentor")
if "openinference" in sys.argv:
    Agent.instrument_all()
agent = Agent("openai-chat:gpt-4.1", instructions="Be brief.", tools=[weather])


async def main():
    if not STREAM:
        return (await agent.run(QUESTION)).output
    async with agent.run_stream(QUESTION) as result:
        return await result.get_output()


print(asyncio.run(main()))
