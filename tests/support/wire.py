"""Call the scripted model without a client library, and run programs under `spanbook run`."""

import json
import subprocess
import sys
import textwrap

import httpx2

# In dollars per million tokens.
PRICES = """
[models."{model}"]
input = 3
output = 15
cache_read = 0.30
cache_write = 3.75
cache_write_1h = 6
"""
QUESTION = [{"role": "user", "content": "Hello"}]
SPANBOOK_RUN = [sys.executable, "-m", "spanbook", "run"]


def request_for(api, stream=False, messages=QUESTION, **more):
    """A path and a body."""
    if api == "gemini":
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/m:{method}", {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}], **more}
    if api == "bedrock":
        path = "/model/m/converse-stream" if stream else "/model/m/converse"
        return path, {"messages": [{"role": "user", "content": [{"text": "Hello"}]}], **more}
    path, body = {
        "chat": ("/v1/chat/completions", {"messages": messages, "stream_options": {"include_usage": True}}),
        "responses": ("/v1/responses", {"input": messages}),
        "anthropic": ("/v1/messages", {"messages": messages, "max_tokens": 100}),
    }[api]
    return path, {"model": "m", "stream": stream, **body, **more}


def client_for(model):
    return httpx2.Client(base_url=model.url, verify=False, timeout=120)


def ask(model, api="chat", stream=False, **more):
    path, body = request_for(api, stream, **more)
    with client_for(model) as client:
        return client.post(path, json=body)


def traced(*command, flags=(), code=0, **options):
    finished = subprocess.run(
        [*SPANBOOK_RUN, *flags, "--", *map(str, command)], capture_output=True, text=True, timeout=300, **options
    )
    assert finished.returncode == code, finished.stderr
    return finished


def script(path, source):
    """The command that runs this source, in which `ask()` makes one model call."""
    prelude = f"""
        import os
        def ask(stream=False):
            import httpx2
            body = {{"model": "m", "messages": {json.dumps(QUESTION)}, "stream": stream}}
            httpx2.post(os.environ["MODEL_URL"] + "/v1/chat/completions", json=body, verify=False, timeout=120)
    """
    path.write_text(textwrap.dedent(prelude) + textwrap.dedent(source))
    return [sys.executable, str(path)]
