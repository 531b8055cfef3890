"""CPU per span and start-up time of Spanbook's SDK, beside opentelemetry-sdk in the same run.

    python benchmarks/sdk.py [SPANS]

Each measurement is a fresh process with a scratch home. The two sides take turns, and the median counts.
"""

import os
import sys
import time
from functools import partial

from harness import Row, discarding_provider, in_turns, print_rows, scratch_home, timed

SPANS = 30_000
ROUNDS = 7
PEER = "opentelemetry-sdk"

START_UP = {
    "spanbook": "import spanbook\nspanbook.init('bench')",
    PEER: """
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
    """As above, but two of the values have never been seen before, so the redactor must scan them."""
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
    provider = discarding_provider()
    return provider.get_tracer("bench").start_as_current_span, provider.shutdown


TRACERS = {"spanbook": spanbook_tracer, PEER: opentelemetry_tracer}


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


def in_fresh_process(*arguments, **variables):
    """The number that it prints."""
    with scratch_home(**variables) as environment:
        return float(timed([sys.executable, *map(str, arguments)], environment).output)


def start_up_milliseconds(tracer):
    clocked = f"import time\nt = time.perf_counter()\n{START_UP[tracer]}\nprint((time.perf_counter() - t) * 1e3)"
    return in_fresh_process("-c", clocked)


def rows(spans=SPANS, rounds=ROUNDS):
    spans -= spans % 3
    for workload in WORKLOADS:
        measures = (partial(in_fresh_process, os.path.abspath(__file__), each, workload, spans) for each in TRACERS)
        yield Row(f"SDK CPU per span, {workload}, µs", *in_turns(rounds, *measures), PEER, lead=3)
    measures = (partial(start_up_milliseconds, tracer) for tracer in TRACERS)
    yield Row("Import and init, ms", *in_turns(max(3, rounds), *measures), PEER, lead=3)


if __name__ == "__main__":
    if len(sys.argv) == 4:
        print(microseconds_per_span(TRACERS[sys.argv[1]], sys.argv[2], int(sys.argv[3])))
    else:
        print_rows(rows(*map(int, sys.argv[1:])))
