"""One long run: the CPU time and size of each MCP answer, and the memory of each export."""

import time

from harness import SPANBOOK, Row, argument_parser, print_rows, scratch_home, timed

from spanbook.mcp import tools
from spanbook.model.records import MILLISECOND, Span
from spanbook.settings import load_settings
from spanbook.store.store import Store

LONG, SHORT = "a" * 32, "b" * 32
START_NS = 1_790_000_000 * 10**9
CHAT = {"gen_ai.request.model": "gpt-4.1-mini", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}


def flat_run(trace_id, size):
    root = f"{size + 1:016x}"
    yield Span(trace_id, root, None, "agent", "run", START_NS, {}, START_NS + (size + 1) * MILLISECOND)
    for number in range(1, size):
        name, kind, attributes = ("chat", "llm", dict(CHAT)) if number % 2 else (f"tool {number % 50}", "tool", {})
        start = START_NS + number * MILLISECOND
        yield Span(trace_id, f"{number:016x}", root, name, kind, start, attributes, start + MILLISECOND)


def rows(size):
    with scratch_home() as environment:
        store = Store(load_settings(home=environment["SPANBOOK_HOME"]))
        store.add([*flat_run(LONG, size), *flat_run(SHORT, 10)])
        for name, arguments in {
            "runs": {},
            "digest": {"run": LONG},
            "show": {"run": LONG},
            "span": {"run": LONG, "span": f"{1:016x}"},
            "stats": {"by": "tool"},
            "diff": {"before": SHORT, "after": LONG},
        }.items():
            began = time.process_time()
            text, is_error = tools.call(name, arguments, lambda: store)
            assert not is_error, text
            yield Row(f"MCP {name}, {len(text.encode()):,} bytes: CPU ms", (time.process_time() - began) * 1000)
        for format in ("jsonl", "otlp", "otlp-json", "perfetto"):
            command = [*SPANBOOK, "export", LONG, "--format", format, "--output", format]
            yield Row(f"Export as {format}: MB", timed(command, environment).megabytes)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--spans", type=int, default=100_000, help="of the long run")
    print_rows(rows(parser.parse_args().spans))
