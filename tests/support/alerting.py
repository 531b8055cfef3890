"""Recent traffic, a receiver of alerts on loopback, and a real Alertmanager."""

import base64
import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.server import eventually, new_trace, request
from support.spans import T0, chat, root, tool

SECRET = "whsec_" + base64.b64encode(b"a secret of thirty-two bytes....").decode()
OUTAGE = '[[objective]]\nid = "outage"\nmetric = "abnormal_stop_rate"\nmax = 0.5\nwindow = "1m"\nmin_runs = 3\n'
ALERTMANAGER = os.environ.get("TEST_ALERTMANAGER")


def run_at(time_ns, *, error=None, tool_error=None, seconds=1, input=100, service="shop", resource=None, **labels):
    """A run that ends at that time, with one model call. With 100 tokens of input it costs $0.000056."""
    end = (time_ns - T0) / 10**6
    start = end - seconds * 1000
    common = {"trace": new_trace(), "resource": {"service.name": service} | (resource or {})}
    failure = {"status": "error", "error_type": error} if error else {}
    usage = {"input": None, "output": None, "http.response.status_code": 429} if error else {"input": input}
    call = chat("ask", start, end, **common, **failure, **usage, **{"server.address": "api.example.com"})
    tools = [tool("find", start, end, status="error", **tool_error, **common)] if tool_error else []
    return [root(start, end, **common, **failure, **labels), call, *tools]


def runs(count, ago=0, every=0.01, now_ns=None, **given):
    """Runs of which the latest ended so many seconds ago."""
    now_ns = now_ns or time.time_ns()
    return [span for n in range(count) for span in run_at(now_ns - round((ago + n * every) * 10**9), **given)]


def rule_file(*parts, name="alerts.toml"):
    Path(name).write_text("\n".join(parts))
    return name


class Inbox(ThreadingHTTPServer):
    """Keeps the requests that it takes. It refuses them while `status` is not 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.status, self.headers = f"http://127.0.0.1:{self.server_port}", 200, {}
        self.taken, self.refused = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def as_receiver(self, kind="webhook", name=None):
        secret = 'secret_env = "HOOK_SECRET"\n' * (kind == "webhook")
        return f'[[receiver]]\nkind = "{kind}"\nname = "{name or kind}"\nurl = "{self.url}/in"\n{secret}'

    def bodies(self):
        return [json.loads(body) for _, body in self.taken]

    def messages(self):
        return [body["data"] for body in self.bodies()]

    def told(self):
        return [(message["rule"], message["status"]) for message in self.messages()]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        inbox, status = self.server, self.server.status
        body = self.rfile.read(int(self.headers["content-length"]))
        (inbox.taken if status == 200 else inbox.refused).append((dict(self.headers), body))
        self.send_response(status)
        for header in {"content-length": "0", **inbox.headers}.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def alertmanager(folder, port, inbox):
    """Start one that passes every alert on to the inbox at once. Yields a function that lists its active alerts."""
    if not ALERTMANAGER:
        pytest.skip("TEST_ALERTMANAGER does not name Alertmanager")
    route = {"receiver": "inbox", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    receivers = [{"name": "inbox", "webhook_configs": [{"url": inbox.url}]}]
    folder.mkdir(exist_ok=True)
    (folder / "config.yml").write_text(json.dumps({"route": route, "receivers": receivers}))
    options = [f"--config.file={folder}/config.yml", f"--storage.path={folder}", "--cluster.listen-address="]
    process = subprocess.Popen([ALERTMANAGER, *options, f"--web.listen-address=127.0.0.1:{port}"])

    def is_ready():
        assert process.poll() is None
        with suppress(OSError):
            return request(port, "GET", "/api/v2/status").status == 200

    try:
        eventually(is_ready)
        yield lambda: request(port, "GET", "/api/v2/alerts").json()
    finally:
        process.kill()
        process.wait()
