"""The cost of recording a long conversation and the time of its replay, beside vcrpy.

    python benchmarks/replay.py [CALLS]

The real openai client holds one growing, streamed conversation with a loopback server. Each figure is for a whole
command, from its start to its exit, and is the least of a few tries. Spanbook also traces and scrubs; vcrpy does
neither, and is told to match on the body, as Spanbook does.
"""

import sys
from pathlib import Path

from harness import SPANBOOK, Row, print_rows, scratch_home, serving, timed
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


def least(command, environment, before=lambda: None):
    """CPU and wall seconds."""
    tries = []
    while len(tries) < TRIES and all(each.seconds <= LONG_SECONDS for each in tries):
        before()
        tries.append(timed(command, environment))
    return min(each.cpu_seconds for each in tries), min(each.seconds for each in tries)


def rows(calls=CALLS):
    with scratch_home(OPENAI_API_KEY="made-up") as environment:
        folder, agent = Path(environment["HOME"]), [sys.executable, "agent.py", str(calls)]
        (folder / "agent.py").write_text(AGENT)
        cassette, portable = folder / "cassette.yaml", folder / "recording.jsonl"
        with serving(Model) as server:
            environment["OPENAI_BASE_URL"] = f"{server.url}/v1"
            live = least(agent, environment)
            ours = least([*SPANBOOK, "run", "--record", "--", *agent], environment)
            theirs = least([*agent, "all"], environment, lambda: cassette.unlink(missing_ok=True))
        timed([*SPANBOOK, "export", "last", "--format", "recording", "-o", portable], environment)
        from_store, from_file = (
            least([*SPANBOOK, "replay", each, "--", *agent], environment) for each in ("last", portable)
        )
        played = least([*agent, "none"], environment)
        sizes = portable.stat().st_size / 1000, cassette.stat().st_size / 1000
    yield Row(f"{calls} calls with neither, CPU s", live[0])
    added = ((each[0] - live[0]) * 1000 / calls for each in (ours, theirs))
    yield Row("CPU that recording adds to a call, ms", *added, "vcrpy")
    yield Row("Replay from the store, CPU s", from_store[0], played[0], "vcrpy")
    yield Row("Replay from a portable recording, CPU s", from_file[0], played[0], "vcrpy")
    yield Row("Replay from a portable recording, wall s", from_file[1], played[1], "vcrpy")
    yield Row("Size of the recording, KB", *sizes, "vcrpy")


if __name__ == "__main__":
    print_rows(rows(*map(int, sys.argv[1:])))
