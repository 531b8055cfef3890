"""A scripted model on loopback that speaks every API. Give it turns; it renders each in the API that asked."""

import gzip
import json
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.model_apis import render


@dataclass
class Turn:
    text: str = "All done."
    # The (name, arguments) of each tool call.
    tools: list = field(default_factory=list)
    # The prompt includes both cache counts, and the output includes the reasoning.
    prompt: int = 1000
    cache_read: int = 800
    cache_write: int = 0
    cache_write_1h: int = 0
    output: int = 50
    reasoning: int = 0
    status: int = 200
    headers: dict = field(default_factory=dict)
    # Sent as they are, in place of the rendered reply.
    chunks: list | None = None
    # Drop the connection after this many chunks.
    cut_after: int | None = None
    # Wait for the server's `released` after this many chunks.
    hold_after: int | None = None
    first_chunk_delay: float = 0
    compress: bool = False


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns = []
        self.received = []
        self.holding = threading.Event()
        self.released = threading.Event()

    def script(self, *turns):
        """Once they are used up, every request gets a plain answer."""
        self.turns += turns

    def environment(self):
        """Points every client here, with made-up credentials and no tracing service of its own."""
        return {
            "MODEL_URL": self.url,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "OLLAMA_HOST": self.url,
            "AWS_ENDPOINT_URL": self.url,
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "made-up"),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "made-up"),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
            "NO_PROXY": "127.0.0.1,localhost",
            "no_proxy": "127.0.0.1,localhost",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # a client that hangs up is part of many tests


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        server.received.append(Received(self.path, {key.lower(): value for key, value in self.headers.items()}, body))
        turn = server.turns.pop(0) if server.turns else Turn()
        headers = turn.headers
        if turn.chunks is not None:
            content_type, chunks = "text/event-stream", turn.chunks
        elif turn.status != 200:
            error = {"error": {"message": "scripted failure", "type": "api_error", "code": turn.status}}
            content_type, chunks = "application/json", [json.dumps(error).encode()]
            headers = {"retry-after-ms": "20"} | headers
        else:
            content_type, chunks = render(self.path, json.loads(body), turn)
        if turn.compress:
            chunks, headers = _gzipped(chunks), headers | {"content-encoding": "gzip"}
        self.send_response(turn.status)
        for name, value in ({"content-type": content_type, "transfer-encoding": "chunked"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        time.sleep(turn.first_chunk_delay)
        for number, chunk in enumerate([*chunks, b""]):
            if number == turn.cut_after:
                self.close_connection = True
                return
            if number == turn.hold_after:
                server.holding.set()
                server.released.wait(120)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def log_message(self, *arguments):
        pass


def _gzipped(chunks):
    if len(chunks) == 1:
        return [gzip.compress(chunks[0])]
    packer = zlib.compressobj(wbits=31)
    return [*(packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks), packer.flush()]
