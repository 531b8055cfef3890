"""The agent runs that the benchmarks send, as OTLP protobuf."""

import random
from itertools import count, islice

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from spanbook.model.records import Span
from spanbook.otlp.encode import traces_request

BATCH = 512
SPANS_PER_RUN = 11
SMALL_BYTES, LARGE_BYTES = 620, 2500
# More runs than fill this many spans are copies under other ids.
_MADE_SPANS = 50_000
WORDS = "the order refund ticket customer asked shipped late invoice account password reset please thanks".split()  # noqa: SIM905


def agent_run(chance, start_ns):
    """Eleven spans: three steps, three model calls with prompts, two tools, a guard and an approval."""
    trace_id = chance.randbytes(16).hex()
    resource = {"service.name": "support", "service.version": "1.4.0"}
    spans = []

    def add(parent, name, kind, attributes, milliseconds=0):
        begin = max((span.end_ns for span in spans), default=start_ns)
        end = begin + round(milliseconds * chance.lognormvariate(0, 0.5) * 1e6)
        span = Span(trace_id, chance.randbytes(8).hex(), parent and parent.span_id, name, kind, begin, attributes, end)
        span.resource = resource
        spans.append(span)
        for container in (parent, spans[0]):
            (container or span).end_ns = end
        return span

    root = add(None, "invoke_agent support", "run", {"spanbook.slice": chance.choice(["refund", "billing", "login"])})
    for turn, tool in enumerate(("kb.search", "ticket.update", None)):
        step = add(root, f"step {turn + 1}", "step", {})
        text = f"Ticket {chance.random()}: " + "where is my refund? " * 20 * (turn + 1)
        call = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4.1-mini",
            "gen_ai.response.id": f"chatcmpl-{chance.randbytes(12).hex()}",
            "gen_ai.usage.input_tokens": chance.randint(500, 4000),
            "gen_ai.usage.output_tokens": chance.randint(20, 400),
            "gen_ai.input.messages": f'[{{"role":"user","parts":[{{"type":"text","content":"{text}"}}]}}]',
        }
        add(step, "chat gpt-4.1-mini", "llm", call, 500)
        if tool == "ticket.update":
            add(step, "guard budget", "guard", {"spanbook.decision": "allow"}, 2)
            add(step, "approval ticket.write", "approval", {"spanbook.decision": "approved"}, 30)
        if tool:
            arguments = f'{{"ticket": {chance.randint(1, 10**6)}}}'
            add(
                step,
                f"execute_tool {tool}",
                "tool",
                {"gen_ai.tool.name": tool, "gen_ai.tool.call.arguments": arguments},
                200,
            )
    return spans


def requests_of(size, span_bytes):
    """Whole runs, in the order in which their spans end, with prompts long enough to give the mean size."""
    chance, spans = random.Random(span_bytes), []
    sample = agent_run(chance, 1)
    missing = max(0, span_bytes * len(sample) - traces_request(sample * 46).ByteSize() // 46)
    text = " ".join(chance.choices(WORDS, k=missing))[: missing // 3]
    for number in range(max(1, size // SPANS_PER_RUN)):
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


def copies_of(bodies, spans):
    """Without end, the requests of `requests_of` again as other runs. Each copy holds `spans`."""
    for copy in count(1):
        yield (as_other_runs(body, copy, spans // SPANS_PER_RUN) for body in bodies)


def write_requests(path, size):
    """Length-prefixed, as the OpenTelemetry Collector writes them. Returns the number of spans."""
    bodies, spans = requests_of(min(size, _MADE_SPANS), SMALL_BYTES)
    copies = max(1, round(size / spans))
    with open(path, "wb") as file:
        for copy in islice(copies_of(bodies, spans), copies):
            file.writelines(len(body).to_bytes(4) + body for body in copy)
    return copies * spans
