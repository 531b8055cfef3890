"""The cost of recording a long conversation and the time of its replay, beside vcrpy.

    python benchmarks/replay.py [CALLS]

The real openai client holds one growing, streamed conversation with a loopback server. Each figure is for a whole
command, from its start to its exit, and is the least of a few tries. Spanbook also traces and scrubs; vcrpy does
neither, and is told to match on the body, as Spanbook does.
"""

import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path

from wire import Model

CALLS = 200
TRIES = 3
# A command that takes longer is tried once.
LONG_SECONDS = 10

AGENT = """
import contextlib, os, sys
import openai

cassette = contextlib.nullcontext()
if len(sys.argv) > 2:
    import vcr
    cassette = vcr.use_cassette("cassette.yaml", record_mode=sys.argv[2], match_on=["method", "uri", "body"])
with cassette:
    client = openai.OpenAI(max_retries=0)
    messages = [{"role": "system", "content": "Answer for planted.person@example.org."}]
    for turn in range(int(sys.argv[1])):
        messages.append({"role": "user", "content": f"Order {turn}: is the refund that was promised on its way? " * 4})
        stream = client.chat.completions.create(model="gpt-4.1", messages=messages, stream=True, max_tokens=20)
        answer = "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)
        messages.append({"role": "assistant", "content": answer})
assert messages[-1]["content"].endswith("word19")
"""


def measure(command, folder, environment, before=lambda: None):
    """CPU and wall seconds."""
    tries = []
    for _ in range(TRIES):
        before()
        used, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        now = resource.getrusage(resource.RUSAGE_CHILDREN)
        tries.append((now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime, time.perf_counter() - began))
        if tries[-1][1] > LONG_SECONDS:
            break
    return tuple(map(min, zip(*tries, strict=True)))


def main(calls):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "agent.py").write_text(AGENT)
        environment = {"HOME": name, "SPANBOOK_HOME": str(folder / "store"), "PATH": os.defpath}
        environment |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1", "OPENAI_API_KEY": "made-up"}
        agent, spanbook = [sys.executable, "agent.py", calls], [sys.executable, "-m", "spanbook"]
        cassette, portable = folder / "cassette.yaml", folder / "recording.jsonl"

        def run(*command, **options):
            return measure(command, folder, environment, **options)

        live = run(*agent)
        ours = run(*spanbook, "run", "--record", "--", *agent)
        theirs = run(*agent, "all", before=lambda: cassette.unlink(missing_ok=True))
        server.shutdown()
        server.server_close()
        run(*spanbook, "export", "last", "--format", "recording", "-o", portable, "--force")
        from_store, from_file = (run(*spanbook, "replay", each, "--", *agent) for each in ("last", portable))
        played = run(*agent, "none")
        sizes = portable.stat().st_size / 1000, cassette.stat().st_size / 1000

    def row(label, mine, peer):
        print(f"{label:<44}{mine:>10,.2f}{peer:>10,.2f}{peer / mine:>8.1f}x")

    print(f"{calls} calls take {live[0]:.2f} s of CPU and {live[1]:.2f} s with neither.")
    print(f"{'':<44}{'spanbook':>10}{'vcrpy':>10}{'ratio':>9}")
    row("CPU that recording adds to a call, ms", *((each[0] - live[0]) * 1000 / int(calls) for each in (ours, theirs)))
    row("Replay from the store, CPU s", from_store[0], played[0])
    row("Replay from a portable recording, CPU s", from_file[0], played[0])
    row("Replay from a portable recording, wall s", from_file[1], played[1])
    row("Size of the recording, KB", *sizes)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else str(CALLS))
