"""CPU that tracing adds to a streamed model call: wire capture beside OpenInference's OpenAI instrumentor.

    python benchmarks/wire.py [CALLS]

The real openai client calls a loopback server in another process. Each tracer has a fresh process, in which traced
and untraced calls take turns, so that what it adds is the median difference between neighbours. OpenInference
exports through a batch processor to an exporter that does nothing; Spanbook writes its journal.
"""

import json
import logging
import os
import statistics
import sys
import time
from http.server import BaseHTTPRequestHandler

from harness import Row, discarding_provider, print_rows, scratch_home, serving, timed

CALLS = 300
SENTENCE = "The customer asked about order {} and the refund that was promised last week. "


def conversation(messages, size):
    length = size // messages
    return [
        {
            "role": ("user", "assistant")[(messages - number - 1) % 2],
            "content": (SENTENCE.format(number) * length)[:length],
        }
        for number in range(messages)
    ]


# The prompt, and the number of chunks in the answer.
WORKLOADS = {
    "short prompt, 10 chunks": (conversation(1, 80), 10),
    "short prompt, 200 chunks": (conversation(1, 80), 200),
    "200 KB in 201 messages, 50 chunks": (conversation(201, 200_000), 50),
    "200 KB in 11 messages, 50 chunks": (conversation(11, 200_000), 50),
}


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        chunks = json.loads(self.rfile.read(int(self.headers["content-length"])))["max_tokens"]
        head = {
            "id": f"chatcmpl-{os.urandom(12).hex()}",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "gpt-4.1",
        }
        choices = [{"index": 0, "delta": {"content": f" word{number}"}} for number in range(chunks)]
        choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
        usage = {"prompt_tokens": 20, "completion_tokens": chunks, "total_tokens": 20 + chunks}
        events = [*(head | {"choices": [choice]} for choice in choices), head | {"choices": [], "usage": usage}]
        lines = [f"data: {data}\n\n".encode() for data in (*map(json.dumps, events), "[DONE]")]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(line), line) for line in (*lines, b"")))

    def log_message(self, *arguments):
        pass


def spanbook_tracing():
    """The class and the name of the method that is patched, that method as it was, and a span to work in."""
    import httpx2

    import spanbook

    untraced = httpx2.HTTPTransport.handle_request
    spanbook.init("bench")
    return httpx2.HTTPTransport, "handle_request", untraced, spanbook.run("bench")


def openinference_tracing():
    import openai
    from openinference.instrumentation.openai import OpenAIInstrumentor

    # It warns on each call that a long conversation passes its limit of 128 attributes.
    logging.disable()
    untraced = openai.OpenAI.request
    provider = discarding_provider()
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    return openai.OpenAI, "request", untraced, provider.get_tracer("bench").start_as_current_span("bench")


TRACERS = {"spanbook": spanbook_tracing, "openinference": openinference_tracing}


def measure(tracer, url, calls):
    """For each workload: the microseconds that tracing adds."""
    import openai

    owner, method, untraced, run = TRACERS[tracer]()
    traced = vars(owner)[method]
    client = openai.OpenAI(base_url=url, api_key="made-up")

    def call(implementation, messages, chunks):
        setattr(owner, method, implementation)
        began = time.process_time()
        options = {"stream": True, "stream_options": {"include_usage": True}, "max_tokens": chunks}
        for _ in client.chat.completions.create(model="gpt-4.1", messages=messages, **options):
            pass
        return (time.process_time() - began) * 1e6

    results = {}
    with run:
        for name, workload in WORKLOADS.items():
            pairs = [(call(untraced, *workload), call(traced, *workload)) for _ in range(calls + 5)][5:]
            results[name] = statistics.median(more - plain for plain, more in pairs)
    return results


def rows(calls=CALLS):
    results = []
    with serving(Model) as server:
        for tracer in TRACERS:
            command = [sys.executable, os.path.abspath(__file__), tracer, f"{server.url}/v1", str(calls)]
            with scratch_home() as environment:
                results.append(json.loads(timed(command, environment).output))
    for name in WORKLOADS:
        yield Row(f"CPU added to a call, {name}, µs", *(each[name] for each in results), "OpenInference", lead=2)


if __name__ == "__main__":
    if len(sys.argv) == 4:
        print(json.dumps(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
    else:
        print_rows(rows(*map(int, sys.argv[1:])))
