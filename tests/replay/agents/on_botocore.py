import botocore.session
from errand import STREAM, question, weather

client = botocore.session.get_session().create_client("bedrock-runtime")
messages = [{"role": "user", "content": [{"text": question()}]}]
request = {"modelId": "anthropic.claude-haiku-4-5", "messages": messages}
for block in client.converse(**request)["output"]["message"]["content"]:
    messages.append({"role": "user", "content": [{"text": repr(weather(**block["toolUse"]["input"]))}]})
if STREAM:
    events = client.converse_stream(**request)["stream"]
    print("".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event))
else:
    print(client.converse(**request)["output"]["message"]["content"][0]["text"])
