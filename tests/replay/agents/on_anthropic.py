import asyncio

import anthropic
from errand import SCHEMA, STREAM, question, weather

messages = [{"role": "user", "content": question()}]
tools = [{"name": "weather", "input_schema": SCHEMA}]
request = {"model": "claude-haiku-4-5", "max_tokens": 100, "messages": messages, "tools": tools}


async def stream():
    async with anthropic.AsyncAnthropic() as client, client.messages.stream(**request) as events:
        return await events.get_final_message()


async def use(block):
    forecast = await asyncio.to_thread(weather, **block.input)
    return {"type": "tool_result", "tool_use_id": block.id, "content": repr(forecast)}


async def use_all(blocks):
    return [await each for each in asyncio.as_completed([asyncio.create_task(use(block)) for block in blocks])]


while True:
    reply = asyncio.run(stream()) if STREAM else anthropic.Anthropic().messages.create(**request)
    if reply.stop_reason != "tool_use":
        break
    results = asyncio.run(use_all(reply.content))
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print(messages[0]["content"], reply.content[0].text)
