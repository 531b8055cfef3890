import asyncio

import anthropic
from common import QUESTION, SCHEMA, STREAM, weather

messages = [{"role": "user", "content": QUESTION}]
tools = [{"name": "weather", "input_schema": SCHEMA}]
request = {"model": "claude-haiku-4-5", "max_tokens": 100, "messages": messages, "tools": tools}


async def stream():
    async with anthropic.AsyncAnthropic() as client, client.messages.stream(**request) as events:
        return await events.get_final_message()


while True:
    reply = asyncio.run(stream()) if STREAM else anthropic.Anthropic().messages.create(**request)
    if reply.stop_reason != "tool_use":
        break
    results = [
        {"type": "tool_result", "tool_use_id": each.id, "content": weather(**each.input)} for each in reply.content
    ]
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print(reply.content[0].text)
