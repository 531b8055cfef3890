import asyncio
import json

import openai
from common import QUESTION, SCHEMA, STREAM, instrument, weather

instrument("openai", "OpenAIInstrumentor")
tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}]
request = {"model": "gpt-4.1", "messages": messages, "tools": tools}


async def stream_through_aiohttp():
    async with (
        openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client,
        client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream,
    ):
        return await stream.get_final_completion()


while True:
    reply = asyncio.run(stream_through_aiohttp()) if STREAM else openai.OpenAI().chat.completions.create(**request)
    message = reply.choices[0].message
    if not message.tool_calls:
        break
    messages.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls:
        result = weather(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
print(message.content)
