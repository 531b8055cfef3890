"""Process CPU per span delivered over OTLP/HTTP, and spans lost from a burst, beside opentelemetry-sdk in the same run.

Usage: delivery.py [SPANS] [ROUNDS]. Each measurement is a fresh process that sends to a sink on loopback.
opentelemetry-sdk's CPU is taken with a queue large enough to drop nothing, and its losses with its default queue.
"""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sdk import WORKLOADS, microseconds_per_span


class Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


def spanbook_tracer():
    import spanbook

    spanbook.init("bench")
    return spanbook.span, spanbook.shutdown


def opentelemetry_tracer():
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider.get_tracer("bench").start_as_current_span, provider.shutdown


TRACERS = {"spanbook": spanbook_tracer, "opentelemetry-sdk": opentelemetry_tracer}


def measure(sink, tracer, workload, spans, **variables):
    """The CPU per span, and the share that was lost."""
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    sink.bodies = []
    with tempfile.TemporaryDirectory() as home:
        endpoint = f"http://127.0.0.1:{sink.server_port}"
        environment = {"HOME": home, "SPANBOOK_HOME": home, "SPANBOOK_EXIT_SECONDS": "120"}
        environment |= {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, **variables}
        command = [sys.executable, os.path.abspath(__file__), tracer, workload, str(spans)]
        cpu = float(subprocess.run(command, env=environment, cwd=home, capture_output=True, check=True).stdout)
    resources = TracesData.FromString(b"".join(sink.bodies)).resource_spans
    arrived = {span.span_id for each in resources for scope in each.scope_spans for span in scope.spans}
    return cpu, 1 - len(arrived) / spans


def main(spans=15_000, rounds=5):
    spans -= spans % 3
    sink = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    print(f"{'':<44}{'spanbook':>10}{'opentelemetry-sdk':>20}{'ratio':>9}")
    for workload in WORKLOADS:
        samples = {tracer: [] for tracer in TRACERS}
        for _ in range(rounds):
            for tracer, taken in samples.items():
                cpu, lost = measure(sink, tracer, workload, spans, OTEL_BSP_MAX_QUEUE_SIZE=str(max(spans, 2048)))
                assert lost == 0, f"{tracer} lost {lost:.1%}"
                taken.append(cpu)
        ours, theirs = map(statistics.median, samples.values())
        print(f"{f'CPU per delivered span, {workload}, µs':<44}{ours:>10.1f}{theirs:>20.1f}{theirs / ours:>8.2f}x")
    ours, theirs = (max(measure(sink, tracer, "labels", spans)[1] for _ in range(rounds)) for tracer in TRACERS)
    print(f"{f'Most lost from a burst of {spans:,}':<44}{ours:>10.1%}{theirs:>20.1%}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # and not listening, so it refuses connections
        endpoints = {"the collector down": f"http://127.0.0.1:{closed.getsockname()[1]}", "no endpoint": "off"}
        for title, endpoint in endpoints.items():
            taken = [measure(sink, "spanbook", "labels", spans, SPANBOOK_ENDPOINT=endpoint)[0] for _ in range(rounds)]
            print(f"{f'CPU per span with {title}, µs':<44}{statistics.median(taken):>10.1f}")


if __name__ == "__main__":
    if len(sys.argv) == 4:
        print(microseconds_per_span(TRACERS[sys.argv[1]], sys.argv[2], int(sys.argv[3])))
    else:
        main(*map(int, sys.argv[1:]))
