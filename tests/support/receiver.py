"""A scripted OTLP receiver on a free loopback port."""

import gzip
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    time: float
    status: int = 0


class Receiver:
    """`answer(request)` gives a status, or a status, headers and a body. None never answers."""

    def __init__(self):
        self.requests = []
        self.answer = lambda request: 200
        self.headers = {}
        self.closing = threading.Event()
        # Bound but not listening, the port is ours and refuses connections.
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler(), bind_and_activate=False)
        self._server.socket.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}"
        self._is_serving = False

    def start(self, tls=None):
        self._server.server_activate()
        if tls is not None:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._is_serving = True
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def close(self):
        self.closing.set()
        if self._is_serving:
            self._server.shutdown()
        self._server.server_close()

    def accepted(self, path):
        return [each.body for each in list(self.requests) if each.status == 200 and each.path.endswith(path)]

    def spans(self):
        return spans_in(b"".join(self.accepted("/v1/traces")))

    def names(self):
        return sorted(span.name for span in self.spans())

    def logs(self):
        data = LogsData.FromString(b"".join(self.accepted("/v1/logs")))
        return [log for each in data.resource_logs for scope in each.scope_logs for log in scope.log_records]

    def save(self, folder):
        """What has arrived, as files that `import` reads."""
        folder.mkdir(exist_ok=True)
        for signal in ("traces", "logs"):
            if bodies := self.accepted(f"/v1/{signal}"):
                (folder / f"{signal}.pb").write_bytes(b"".join(bodies))
        return folder

    def _handler(receiver):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
                request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body, time.monotonic())
                receiver.requests.append(request)
                answer = receiver.answer(request)
                if answer is None:
                    receiver.closing.wait()
                    return
                request.status, headers, reply = (answer, {}, b"") if isinstance(answer, int) else answer
                self.send_response(request.status)
                for name, value in (receiver.headers | headers | {"content-length": len(reply)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, *arguments):
                pass

        return Handler


def spans_in(body):
    data = TracesData.FromString(body)
    return [span for each in data.resource_spans for scope in each.scope_spans for span in scope.spans]
