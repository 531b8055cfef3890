"""A real `spanbook serve`, on loopback ports that were free."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from urllib.parse import urlsplit

from spanbook.otlp.encode import traces_request

PROTOBUF, JSON = "application/x-protobuf", "application/json"


@dataclass
class Answer:
    status: int
    headers: HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Server:
    def __init__(self, home, *arguments, port=0, grpc=False, program=("-m", "spanbook"), **environment):
        ports = ["--port", port, *(["--grpc-port", 0] if grpc else ["--no-grpc"])]
        command = [sys.executable, *program, "serve", "--json", "--home", home, *ports, *arguments]
        inherited = {name: text for name, text in os.environ.items() if not name.startswith(("SPANBOOK_", "OTEL_"))}
        self.home = home
        self._errors = home.with_name(f"{home.name}-errors.txt")
        with open(self._errors, "w") as errors:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=home.parent,
                env=inherited | {"HOME": str(home.parent / "home")} | environment,
                start_new_session=True,
            )
        with self.process.stdout:
            line = self.process.stdout.readline()
        assert line, self.errors()
        self.serving = json.loads(line)
        self.url, self.token = self.serving["http"], self.serving["read_token"]
        self.port = urlsplit(self.url).port
        self.grpc_address = urlsplit(self.serving["grpc"] or "").netloc

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def errors(self):
        return self._errors.read_text()

    def worker_id(self):
        with open(f"/proc/{self.process.pid}/task/{self.process.pid}/children") as children:
            return int(children.read())

    def request(self, method, path, body=None, **headers):
        return request(self.port, method, path, body, **headers)

    def post(self, body, signal="traces", content_type=PROTOBUF, **headers):
        return self.request("POST", f"/v1/{signal}", body, content_type=content_type, **headers)

    def post_json(self, value, signal="traces"):
        return self.post(json.dumps(value).encode(), signal, JSON)

    def send(self, spans):
        answer = self.post(protobuf(spans))
        assert (answer.status, answer.body) == (200, b""), answer

    def read(self, path, **headers):
        return self.request("GET", path, authorization=f"Bearer {self.token}", **headers)

    def api(self, path):
        answer = eventually(lambda: "Spanbook-Behind" not in (got := self.read(f"/api/{path}")).headers and got)
        assert answer.status == 200, answer
        return answer.json()


def with_limits(**changed):
    """The command, with limits that a quick test can reach."""
    change = f"from spanbook.interfaces.http import limits; vars(limits).update({changed!r})"
    return "-c", f"import sys; {change}; from spanbook.interfaces.cli.main import main; sys.exit(main())"


def request(port, method, path, body=None, **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(method, path, body, {name.replace("_", "-"): text for name, text in headers.items()})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


def export_by_grpc(server, body, credentials=None, **options):
    import grpc

    address = server.grpc_address
    with grpc.secure_channel(address, credentials) if credentials else grpc.insecure_channel(address) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        return export(body, timeout=120, **options)


def protobuf(spans):
    return traces_request(spans).SerializeToString()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def new_trace():
    return os.urandom(16).hex()


def eventually(probe, seconds=90):
    """The first result of `probe` that is true."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
    return result
