import asyncio

from errand import STREAM, Forecast, question, weather
from pydantic_ai import Agent, RunContext

import spanbook

agent = Agent("openai-chat:gpt-4.1", instructions="Be brief.")


@agent.tool(name="weather")
@spanbook.tool
def look_up(context: RunContext, city: str) -> Forecast:
    return weather(city)


async def stream(prompt):
    async with agent.run_stream(prompt) as result:
        return await result.get_output()


prompt = question()
print(prompt, asyncio.run(stream(prompt)) if STREAM else agent.run_sync(prompt).output)
