"""`spanbook serve` beside MLflow and Phoenix: start, idle memory, ingest until queryable, disk, and three queries.

    python benchmarks/collector.py [SPANS] [--mlflow SPANS] [--phoenix SPANS] [--stored SPANS]

One sender posts batches of 512 spans on loopback. The peers are slower, so they get fewer spans, and 0 leaves one out.
The query targets are for `--stored 10000000 --mlflow 136000`, which takes about a quarter of an hour.
Each peer is installed once, in an environment of its own under the user's cache folder.
"""

import argparse
import json
import os
import random
import signal
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import platformdirs
import psutil
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from store import agent_run

from spanbook.otlp.encode import traces_request

CACHE = Path(platformdirs.user_cache_dir("spanbook-bench"))
BATCH = 512
SPANS_PER_RUN = 11
SMALL_BYTES, LARGE_BYTES = 620, 2500
QUERY_ROUNDS = 15
TOKEN = "invented-benchmark-token"
WORDS = "the order refund ticket customer asked shipped late invoice account password reset please thanks".split()  # noqa: SIM905


class Backend:
    """A running server, and what it is asked."""

    headers = ()
    health = "/healthz"

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()

    def call(self, path, body=None, content_type="application/json"):
        headers = {"Content-Type": content_type, **dict(self.headers)}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=600)) as connection:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def ask(self, path, body=None):
        status, answer = self.call(path, body)
        assert status == 200, (path, status, answer)
        return json.loads(answer)

    def export(self, body):
        for _ in range(600):
            status, answer = self.call("/v1/traces", body, "application/x-protobuf")
            if status != 503:
                break
            time.sleep(0.1)
        assert status == 200, (status, answer)


class Spanbook(Backend):
    headers = (("Authorization", f"Bearer {TOKEN}"),)

    def command(self):
        arguments = f"-m spanbook serve --port {self.port} --grpc-port 0"
        return [sys.executable, *arguments.split()], {
            "SPANBOOK_HOME": f"{self.folder}/data",
            "SPANBOOK_READ_TOKEN": TOKEN,
        }

    def stored_spans(self):
        return self.ask("/api/stats")["groups"][0]["spans"]

    def latest(self):
        return self.ask("/api/runs?limit=50")["runs"]

    def one_run(self, trace_id):
        return self.ask(f"/api/runs/{trace_id}")

    def cost_by_model(self):
        return self.ask("/api/usage?by=model")["groups"]


class MLflow(Backend):
    packages = ("mlflow==3.19.*",)
    headers = (("x-mlflow-experiment-id", "0"),)
    health = "/health"

    def command(self):
        Path(self.folder, "data").mkdir()
        options = f"--host 127.0.0.1 --port {self.port} --workers 1 --backend-store-uri sqlite:///data/mlflow.db"
        quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
        command = [installed(self), "-m", "mlflow", "server", *options.split()]
        return command, quiet | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def stored_spans(self):
        return sum(point["values"]["COUNT"] for point in self._metric("span_count", "COUNT"))

    def latest(self):
        place = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}}
        return self.ask("/api/3.0/mlflow/traces/search", {"locations": [place], "max_results": 50})["traces"]

    def one_run(self, trace_id):
        return self.ask(f"/api/3.0/mlflow/traces/get?trace_id=tr-{trace_id}")

    def cost_by_model(self):
        return self._metric("total_cost", "SUM", "span_model_name")

    def _metric(self, name, aggregation, *dimensions):
        query = {"experiment_ids": ["0"], "view_type": "SPANS", "metric_name": name, "dimensions": dimensions}
        answer = self.ask(
            "/api/3.0/mlflow/traces/metrics", query | {"aggregations": [{"aggregation_type": aggregation}]}
        )
        return answer.get("data_points", [])


class Phoenix(Backend):
    packages = ("arize-phoenix==20.26.*", "opentelemetry-sdk<1.46")
    # It has no setting that keeps its gRPC port on loopback.
    launcher = """
from grpc.aio._server import Server
add_port = Server.add_insecure_port
Server.add_insecure_port = lambda server, _: add_port(server, "127.0.0.1:0")
from phoenix.server.main import main
main()
"""

    def command(self):
        settings = {"HOST": "127.0.0.1", "PORT": str(self.port), "WORKING_DIR": f"{self.folder}/data"}
        settings |= {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false"}
        command = [installed(self), "-c", self.launcher, "serve"]
        return command, {f"PHOENIX_{name}": value for name, value in settings.items()}

    def stored_spans(self):
        return sum(project["recordCount"] for project in self._projects("recordCount"))

    def latest(self):
        return self.ask("/v1/projects/default/traces?limit=50")["data"]

    def one_run(self, trace_id):
        return self.ask(f"/v1/projects/default/spans?trace_id={trace_id}")["data"]

    def cost_by_model(self):
        window = '{start: "2000-01-01T00:00:00Z"}'
        return self._projects(f"topModelsByCost(timeRange: {window}) {{ name costSummary {{ total {{ cost }} }} }}")

    def _projects(self, fields):
        answer = self.ask("/graphql", {"query": f"{{ projects {{ edges {{ node {{ {fields} }} }} }} }}"})
        assert not answer.get("errors"), answer
        return [edge["node"] for edge in answer["data"]["projects"]["edges"]]


def installed(peer):
    """The Python of the peer's environment."""
    folder = CACHE / type(peer).__name__.lower()
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *peer.packages], check=True)
        (folder / "installed").touch()
    return str(folder / "bin/python")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(backend):
    """Gives the process once it answers, and the seconds that this took."""
    command, settings = backend.command()
    environment = {"HOME": backend.folder, "PATH": os.defpath, "DO_NOT_TRACK": "true"} | settings
    log = Path(backend.folder, "log.txt")
    began = time.perf_counter()
    with log.open("w") as output:
        process = psutil.Popen(
            command, cwd=backend.folder, env=environment, stdout=output, stderr=output, process_group=0
        )
    try:
        while not answers(backend):
            assert process.poll() is None and time.perf_counter() < began + 600, log.read_text()
            time.sleep(0.01)
        yield process, time.perf_counter() - began
    finally:
        with suppress(ProcessLookupError, psutil.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def answers(backend):
    with suppress(OSError):
        return backend.call(backend.health)[0] == 200


def megabytes(process):
    return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 1e6


def cpu_seconds(process):
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))


def requests_of(count, span_bytes):
    """Whole runs, in the order in which their spans end, with prompts long enough to give the mean size."""
    chance, spans = random.Random(span_bytes), []
    sample = agent_run(chance, 1)
    missing = max(0, span_bytes * len(sample) - traces_request(sample * 46).ByteSize() // 46)
    text = " ".join(chance.choices(WORDS, k=missing))[: missing // 3]
    for number in range(max(1, count // SPANS_PER_RUN)):
        run = agent_run(chance, 1_790_000_000 * 10**9 + number * 10**9)
        for span in run:
            if prompt := span.attributes.get("gen_ai.input.messages"):
                span.attributes["gen_ai.input.messages"] = prompt.replace("Ticket", f"{text} Ticket")
        spans += sorted(run, key=lambda span: (span.end_ns, -span.start_ns))
    batches = (spans[first : first + BATCH] for first in range(0, len(spans), BATCH))
    return [traces_request(batch).SerializeToString() for batch in batches], len(spans)


def as_other_runs(body, copy, runs):
    """The same request under new ids and later times, which is quicker than making one."""
    request, mask = TracesData.FromString(body), int.from_bytes(random.Random(copy).randbytes(16))
    for span in request.resource_spans[0].scope_spans[0].spans:
        span.trace_id = (int.from_bytes(span.trace_id) ^ mask).to_bytes(16)
        span.start_time_unix_nano += copy * runs * 10**9
        span.end_time_unix_nano += copy * runs * 10**9
    return request.SerializeToString().replace(b"chatcmpl-", b"%08d-" % copy)


def ingest(backend, bodies, goal):
    """Seconds until `goal` spans can be queried."""
    began = time.perf_counter()
    for body in bodies:
        backend.export(body)
    while (stored := backend.stored_spans()) < goal:
        assert time.perf_counter() < began + 3600, f"only {stored} of {goal} spans arrived"
        time.sleep(0.1)
    assert stored == goal, (stored, goal)
    return time.perf_counter() - began


def milliseconds(query, arguments):
    times = []
    for each in arguments:
        began = time.perf_counter()
        assert query(*each)
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def measure(kind, count, stored):
    figures = {}
    small, spans = requests_of(count, SMALL_BYTES)
    large, large_spans = requests_of(count // 4, LARGE_BYTES)
    with tempfile.TemporaryDirectory() as folder, running(backend := kind(folder)) as (process, seconds):
        figures["start, s"] = seconds
        time.sleep(2)
        figures["idle memory, MB"] = megabytes(process)
        before = cpu_seconds(process)
        figures["ingest, spans/s"] = spans / ingest(backend, small, spans)
        figures["CPU a span, µs"] = 1e6 * (cpu_seconds(process) - before) / spans
        files = [path for path in Path(folder, "data").rglob("*") if path.is_file()]
        figures["disk a span, bytes"] = sum(map(settled_size, files)) / spans
        figures["ingest of 2.5 KB, spans/s"] = large_spans / ingest(backend, large, spans + large_spans)
        total = spans + large_spans
        for copy in range(1, 1 + round(max(0, stored - total) / spans)):
            total += spans
            ingest(backend, (as_other_runs(body, copy, spans // SPANS_PER_RUN) for body in small), total)
        figures["spans stored"] = total
        chosen = random.Random(0).choices(small, k=QUERY_ROUNDS)
        ids = [TracesData.FromString(body).resource_spans[0].scope_spans[0].spans[0].trace_id.hex() for body in chosen]
        figures["latest 50, ms"] = milliseconds(backend.latest, [()] * QUERY_ROUNDS)
        figures["one run, ms"] = milliseconds(backend.one_run, [(each,) for each in ids])
        figures["cost by model, ms"] = milliseconds(backend.cost_by_model, [()] * QUERY_ROUNDS)
        figures["memory after, MB"] = megabytes(process)
    sizes = (sum(map(len, small)) // spans, sum(map(len, large)) // large_spans)
    print(f"{kind.__name__}: {spans:,} spans of {sizes[0]} bytes, then {large_spans:,} of {sizes[1]:,}", flush=True)
    return figures


def settled_size(path):
    """For SQLite, the size of the database once its write-ahead log is taken in."""
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            return database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]
    return 0 if path.suffix in (".db-wal", ".db-shm") else path.stat().st_size


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("spans", nargs="?", type=int, default=200_000)
    parser.add_argument("--mlflow", type=int, default=16_000)
    parser.add_argument("--phoenix", type=int, default=2_500)
    parser.add_argument("--stored", type=int, default=0, help="fill Spanbook to this many spans before the queries")
    options = parser.parse_args()
    plans = [(Spanbook, options.spans, options.stored), (MLflow, options.mlflow, 0), (Phoenix, options.phoenix, 0)]
    ours, *theirs = [measure(*plan) for plan in plans if plan[1]]
    print(" " * 26, *(f"{plan[0].__name__:>12}{'':10}" for plan in plans if plan[1]), " (Spanbook's lead)")
    for name, value in ours.items():
        leads = [value / peer[name] if "spans/s" in name else peer[name] / value for peer in theirs]
        notes = ["", *("" if name == "spans stored" else f"({lead:.1f}x)" for lead in leads)]
        values = [each[name] for each in (ours, *theirs)]
        cells = (f"{each:>12,.{1 if each < 100 else 0}f} {note:<9}" for each, note in zip(values, notes, strict=True))
        print(f"{name:<26}", *cells)


if __name__ == "__main__":
    main()
