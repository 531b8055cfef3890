"""Import and digest, as whole commands, on small and large stores.

Usage: store.py [SPANS ...]. A digest is set beside `import duckdb` with one query, the least that it could take.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from spanbook.model.records import Span
from spanbook.otlp.encode import traces_request

SIZES = (10_000, 1_000_000)
ROUNDS = 9
RUNS_PER_REQUEST = 46
DUCKDB_ALONE = ["-c", "import duckdb; duckdb.connect().execute('SELECT 1').fetchall()"]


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


def write_requests(path, spans):
    """Length-prefixed OTLP protobuf, as the OpenTelemetry Collector writes it. Returns the number of spans."""
    chance, start_ns, written = random.Random(spans), 1_790_000_000 * 10**9, 0
    with open(path, "wb") as file:
        while written < spans:
            runs = (agent_run(chance, start_ns + (written + number) * 10**9) for number in range(RUNS_PER_REQUEST))
            batch = [span for run in runs for span in run]
            request = traces_request(batch).SerializeToString()
            file.write(len(request).to_bytes(4) + request)
            written += len(batch)
    return written


def timed(arguments, environment):
    """Seconds, and peak memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def measure(size, folder):
    environment = {"HOME": folder, "SPANBOOK_HOME": f"{folder}/store", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
    spans = write_requests(f"{folder}/traces.pb", size)
    write_requests(f"{folder}/warm.pb", 1)
    timed(["-m", "spanbook", "import", f"{folder}/warm.pb", "--home", f"{folder}/warm"], environment)

    seconds, megabytes = timed(["-m", "spanbook", "import", f"{folder}/traces.pb"], environment)
    disk = sum(path.stat().st_size for path in Path(folder, "store").rglob("*") if path.is_file())
    print(f"{spans:,} spans of {os.path.getsize(f'{folder}/traces.pb') // spans} bytes")
    rate = f"{spans / seconds:,.0f} spans/s"
    print(f"  import    {seconds:7.2f} s   {rate}, {megabytes:.0f} MB, {disk / spans:.0f} bytes a span")
    for command in ("digest", "runs", "stats"):
        rounds = [
            (timed(["-m", "spanbook", command], environment)[0], timed(DUCKDB_ALONE, environment)[0])
            for _ in range(ROUNDS)
        ]
        ours, floor = map(statistics.median, zip(*rounds, strict=True))
        print(f"  {command:<10}{ours:7.2f} s   {ours / floor:.1f}x DuckDB alone")


def main():
    for size in map(int, sys.argv[1:] or SIZES):
        with tempfile.TemporaryDirectory() as folder:
            measure(size, folder)


if __name__ == "__main__":
    main()
