import asyncio
import json
from concurrent.futures import ThreadPoolExecutor, as_completed

import openai
from errand import SCHEMA, STREAM, question, weather

tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question()}]
request = {"model": "gpt-4.1", "messages": messages, "tools": tools}


async def stream_through_aiohttp():
    async with (
        openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client,
        client.chat.completions.stream(**request) as stream,
    ):
        return await stream.get_final_completion()


while True:
    reply = asyncio.run(stream_through_aiohttp()) if STREAM else openai.OpenAI().chat.completions.create(**request)
    message = reply.choices[0].message
    if not message.tool_calls:
        break
    messages.append(message.model_dump(exclude_none=True))
    with ThreadPoolExecutor() as pool:
        calls = {pool.submit(weather, **json.loads(call.function.arguments)): call for call in message.tool_calls}
        for done in as_completed(calls):
            print(done.result().city, done.result().degrees)
            messages.append(
                {"role": "tool", "tool_call_id": calls[done].id, "content": done.result().model_dump_json()}
            )
print(messages[1]["content"], message.content)
