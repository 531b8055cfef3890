"""An agent whose tool is in an MCP server, which is this file again in a process of its own."""

import asyncio
import json
import os
import sys

from common import QUESTION, instrument, weather

if "server" in sys.argv:
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("forecasts")
    server.add_tool(weather)
    server.run()
    sys.exit()

import openai
from mcp import Client, StdioServerParameters

instrument("openai", "OpenAIInstrumentor")


async def main():
    messages = [{"role": "user", "content": QUESTION}]
    server = StdioServerParameters(command=sys.executable, args=[os.path.abspath(__file__), "server"])
    async with Client(server) as tools, openai.AsyncOpenAI() as client:
        while True:
            message = (await client.chat.completions.create(model="gpt-4.1", messages=messages)).choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = await tools.call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


print(asyncio.run(main()))
