import asyncio
import os

from common import QUESTION, STREAM, weather
from google import genai

options = {"base_url": os.environ["MODEL_URL"], "retry_options": {"attempts": 3, "initial_delay": 0.02, "jitter": 0.01}}
client = genai.Client(api_key="made-up", vertexai=False, http_options=options)
request = {"model": "gemini-2.5-flash", "config": {"tools": [weather]}}


async def stream_through_aiohttp():
    chunks = await client.aio.chats.create(**request).send_message_stream(QUESTION)
    parts = [part async for chunk in chunks for part in chunk.parts]
    await client.aio.aclose()
    return "".join(part.text or "" for part in parts)


print(asyncio.run(stream_through_aiohttp()) if STREAM else client.chats.create(**request).send_message(QUESTION).text)
