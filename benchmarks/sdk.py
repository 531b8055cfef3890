"""CPU per span and start-up time of Spanbook's SDK, beside opentelemetry-sdk in the same run.

Each measurement is a fresh process with a scratch home. The two sides take turns, and the median counts.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

SPANS = 30_000
ROUNDS = 7

START_UP = {
    "spanbook": "import spanbook\nspanbook.init('bench')",
    "opentelemetry-sdk": """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
exporter = OTLPSpanExporter(endpoint="http://127.0.0.1:4318/v1/traces")
TracerProvider().add_span_processor(BatchSpanProcessor(exporter))
""",
}


def labels(number):
    """Ten attributes. The text values come from small sets, and the numbers all differ."""
    return {
        "customer.tier": ("free", "pro", "enterprise")[number % 3],
        "region": f"eu-west-{number % 4}",
        "index": "support-articles",
        "strategy": "hybrid",
        "language": ("en", "de", "zh-TW", "pt-BR", "ja")[number % 5],
        "top_k": number % 20,
        "hits": number,
        "threshold": number / SPANS,
        "bytes": number * 37,
        "reranked": number % 2 == 0,
    }


def unique_text(number):
    """As above, but two of the values have never been seen before, so the gate must scan them."""
    return labels(number) | {
        "index": f"ticket {number} of the support queue",
        "strategy": os.urandom(16).hex(),
    }


WORKLOADS = {"labels": labels, "unique text": unique_text}


def spanbook_tracer():
    import spanbook

    spanbook.init("bench")

    def finish():
        assert spanbook.dropped() == 0

    return spanbook.span, finish


def opentelemetry_tracer():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Discard(SpanExporter):
        def export(self, spans):
            return SpanExportResult.SUCCESS

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard()))
    return provider.get_tracer("bench").start_as_current_span, provider.shutdown


TRACERS = {"spanbook": spanbook_tracer, "opentelemetry-sdk": opentelemetry_tracer}


def microseconds_per_span(make_tracer, workload, spans):
    """Over all the threads of this process."""
    span, finish = make_tracer()
    attributes = [WORKLOADS[workload](number) for number in range(spans)]
    began = time.process_time()
    for first in range(0, spans, 3):
        with (
            span("handle", attributes=attributes[first]),
            span("plan", attributes=attributes[first + 1]),
            span("rank", attributes=attributes[first + 2]),
        ):
            pass
    finish()
    return (time.process_time() - began) / spans * 1e6


def in_fresh_process(arguments, bytecode):
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "SPANBOOK_HOME": home, "PYTHONPYCACHEPREFIX": bytecode}
        return float(subprocess.check_output([sys.executable, *arguments], env=environment, cwd=home))


def compare(title, arguments_for, bytecode):
    samples = {tracer: [] for tracer in TRACERS}
    for _ in range(ROUNDS):
        for tracer, taken in samples.items():
            taken.append(in_fresh_process(arguments_for(tracer), bytecode))
    ours, theirs = (statistics.median(taken) for taken in samples.values())
    print(f"{title:<40}{ours:>10.1f}{theirs:>20.1f}{theirs / ours:>8.2f}x")


def timed_start_up(tracer):
    return [
        "-c",
        f"import time\nt = time.perf_counter()\n{START_UP[tracer]}\nprint((time.perf_counter() - t) * 1e3)",
    ]


def main():
    print(f"{'':<40}{'spanbook':>10}{'opentelemetry-sdk':>20}{'ratio':>9}")
    script = os.path.abspath(__file__)
    with tempfile.TemporaryDirectory() as bytecode:
        for workload in WORKLOADS:
            compare(
                f"CPU per span, {workload}, µs",
                lambda tracer, name=workload: [script, tracer, name],
                bytecode,
            )
        compare("import and init, ms", timed_start_up, bytecode)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(microseconds_per_span(TRACERS[sys.argv[1]], sys.argv[2], SPANS))
    else:
        main()
