"""Ask a provider's host for a reply, through a proxy on loopback that gives the reply itself."""

import json

import httpx2

import spanbook.testing
from support.model_apis import event_bytes
from support.model_server import Turn

QUESTION = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 9}


def bill(proxy, url, request, reply, headers=None, **settings):
    """The digest of one call. A reply that is a list is sent as a stream of its events."""
    is_stream = isinstance(reply, list)
    chunks = [event_bytes(event) for event in reply] if is_stream else [json.dumps(reply).encode()]
    content_type = "text/event-stream" if is_stream else "application/json"
    proxy.script(Turn(chunks=chunks, headers={"content-type": content_type} | (headers or {})))
    with spanbook.testing.capture(**settings) as captured:
        with spanbook.run("r"), httpx2.Client(proxy=proxy.url, trust_env=False, verify=False, timeout=120) as client:
            client.post(f"http://{url}", json=request)
        return captured.digest()


def buckets(digest):
    tokens = digest.tokens
    return tokens.uncached_input, tokens.cache_read, tokens.cache_write, tokens.output, tokens.reasoning
