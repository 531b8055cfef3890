import json
import os

import botocore.config
import botocore.session
from common import QUESTION, SCHEMA, STREAM, weather

client = botocore.session.get_session().create_client(
    "bedrock-runtime", endpoint_url=os.environ["MODEL_URL"], config=botocore.config.Config(retries={"mode": "standard"})
)
messages = [{"role": "user", "content": [{"text": QUESTION}]}]
tools = {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]}
request = {"modelId": "global.anthropic.claude-haiku-4-5-20251001-v1:0", "messages": messages, "toolConfig": tools}


def stream():
    text, calls = "", []
    for event in client.converse_stream(**request)["stream"]:
        if start := event.get("contentBlockStart"):
            calls.append(start["start"]["toolUse"] | {"input": ""})
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        if "toolUse" in delta:
            calls[-1]["input"] += delta["toolUse"]["input"]
    return [{"toolUse": call | {"input": json.loads(call["input"])}} for call in calls] or [{"text": text}]


while True:
    blocks = stream() if STREAM else client.converse(**request)["output"]["message"]["content"]
    if "text" in blocks[0]:
        break
    results = [
        {"toolResult": {"toolUseId": call["toolUseId"], "content": [{"text": weather(**call["input"])}]}}
        for call in (block["toolUse"] for block in blocks)
    ]
    messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
print(blocks[0]["text"])
