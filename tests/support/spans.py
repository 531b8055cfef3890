"""Small traces, written briefly. Times are milliseconds from T0."""

import json
from hashlib import blake2b

from spanbook.analysis.run import Run
from spanbook.analysis.summary import summarise
from spanbook.model.records import MILLISECOND, Event, Span
from spanbook.otlp.encode import as_json, traces_request
from spanbook.pricing.pricer import Pricer

T0 = 1_790_000_000 * 10**9
LONG_AFTER = T0 + 10**15
TRACE = "ab" * 16

SHORT_NAMES = {
    "model": "gen_ai.request.model",
    "provider": "gen_ai.provider.name",
    "input": "gen_ai.usage.input_tokens",
    "output": "gen_ai.usage.output_tokens",
    "read": "gen_ai.usage.cache_read.input_tokens",
    "write": "gen_ai.usage.cache_write.input_tokens",
    "response": "gen_ai.response.id",
    "system": "gen_ai.system_instructions",
    "tool": "gen_ai.tool.name",
    "call_id": "gen_ai.tool.call.id",
    "arguments": "gen_ai.tool.call.arguments",
    "result": "gen_ai.tool.call.result",
    "ok": "spanbook.tool.ok",
    "side_effect": "spanbook.tool.side_effect",
    "key": "spanbook.tool.idempotency_key",
    "requests": "spanbook.tool.requests",
    "answers": "spanbook.tool.answers",
    "error_type": "error.type",
    "session": "gen_ai.conversation.id",
}


def hex_id(name, size=8):
    return blake2b(name.encode(), digest_size=size).hexdigest()


def attributes(given):
    named = {SHORT_NAMES.get(key, key if "." in key else f"spanbook.{key}"): value for key, value in given.items()}
    return {key: value for key, value in named.items() if value is not None}


def span(label, kind, start, end, parent="root", *, trace=TRACE, name=None, after=None, **given):
    """`label` gives the id, and the name unless there is one. Keywords are span fields or attributes."""
    fields = {key: given.pop(key) for key in list(given) if key in Span.__struct_fields__}
    if after is not None:
        given["depends_on"] = [hex_id(each) for each in after]
    end_ns = None if end is None else T0 + round(end * MILLISECOND)
    parent_id = parent and hex_id(parent)
    start_ns = T0 + round(start * MILLISECOND)
    return Span(trace, hex_id(label), parent_id, name or label, kind, start_ns, attributes(given), end_ns, **fields)


def root(start=0, end=1000, **given):
    return span("root", "run", start, end, None, **given)


def chat(label, start, end, parent="root", **given):
    return span(label, "llm", start, end, parent, **{"model": "gpt-4.1-mini", "input": 100, "output": 10} | given)


def tool(label, start, end, parent="root", **given):
    return span(label, "tool", start, end, parent, **given)


def retry(at, **given):
    return Event("retry", T0 + round(at * MILLISECOND), attributes(given))


def analyse(spans, now_ns=LONG_AFTER, prices=None):
    """The summary row of one run."""
    run, pricer = Run(TRACE, spans, (), now_ns), Pricer(prices)
    for call in run.calls:
        call.price = pricer.price(call)
    return summarise(run, pricer)


def otlp_json(spans):
    return json.loads(as_json(traces_request(spans)))


def write_otlp(path, spans):
    path.write_bytes(as_json(traces_request(spans)) + b"\n")
    return path


def healthy_run(trace=TRACE, **given):
    """Two model calls of 100 in and 10 out, at $0.000056 each, and a tool call."""
    return [
        root(trace=trace, **given),
        span("step", "step", 0, 1000, trace=trace),
        chat("first", 0, 400, "step", trace=trace, response=f"resp_1{trace}"),
        tool("search", 400, 600, "step", trace=trace),
        chat("second", 600, 1000, "step", trace=trace, response=f"resp_2{trace}"),
    ]
