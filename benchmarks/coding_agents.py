"""Import and total generated Claude Code logs, beside ccusage.

    python benchmarks/coding_agents.py [--megabytes 1000] [--result-bytes 4000]

ccusage is installed with npm, once, into SPANBOOK_BENCH_CACHE (default: spanbook-bench in the temporary folder).
Memory is that of all a command's processes together, and is measured on Linux only.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

CCUSAGE = "ccusage@20.0.24"
MODELS = ("claude-sonnet-4-5-20250929", "claude-opus-4-5-20251101", "claude-haiku-4-5-20251001")
SOURCE = Path(argparse.__file__).read_text() * 4


class Writer:
    """One thread. As in real logs, a response is a line for each block, and a tool's output is written twice."""

    def __init__(self, draw, common, now, result_bytes):
        self.draw, self.common, self.now, self.result_bytes = draw, common, now, result_bytes
        self.lines, self.parent, self.context = [], None, 15_000

    def token(self, length):
        return self.draw.randbytes(length // 2).hex()

    def text(self, mean):
        size = min(int(self.draw.lognormvariate(-0.72, 1.2) * mean), len(SOURCE) // 2)
        start = self.draw.randrange(len(SOURCE) // 2)
        return SOURCE[start : start + size]

    def line(self, kind, **fields):
        self.now += self.draw.uniform(0.2, 4)
        stamp = datetime.fromtimestamp(self.now, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        name = str(uuid.UUID(self.token(32)))
        line = {"parentUuid": self.parent, **self.common, "type": kind, **fields, "uuid": name, "timestamp": stamp}
        self.lines.append(msgspec.json.encode(line) + b"\n")
        self.parent = name

    def response(self, model, blocks, stop_reason):
        written, output = self.draw.randrange(200, 3000), self.draw.randrange(40, 900)
        name, request = f"msg_01{self.token(22)}", f"req_01{self.token(22)}"
        usage = {
            "input_tokens": self.draw.randrange(1, 20),
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": self.context,
            "output_tokens": output,
            "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
            "service_tier": "standard",
            "cache_creation": {"ephemeral_1h_input_tokens": written, "ephemeral_5m_input_tokens": 0},
            "speed": "standard",
        }
        self.context = self.context + written if self.context < 120_000 else 15_000
        for block in blocks:
            message = {"model": model, "id": name, "type": "message", "role": "assistant", "content": [block]}
            self.line("assistant", message=message | {"stop_reason": stop_reason, "usage": usage}, requestId=request)

    def turn(self, model):
        self.line("user", message={"role": "user", "content": "Please " + self.text(300)})
        for _ in range(self.draw.randrange(1, 25)):
            file = f"/home/dev/shop/src/module_{self.draw.randrange(40)}.py"
            name, arguments = self.draw.choice(
                [
                    ("Bash", {"command": f"pytest -k {self.token(6)}", "description": "Run the tests"}),
                    ("Read", {"file_path": file}),
                    ("Edit", {"file_path": file, "old_string": self.text(300), "new_string": self.text(500)}),
                ]
            )
            call = {"type": "tool_use", "id": f"toolu_01{self.token(22)}", "name": name, "input": arguments}
            thought = {"type": "thinking", "thinking": self.text(600), "signature": self.token(400)}
            before = [thought, {"type": "text", "text": self.text(200)}][self.draw.randrange(3) :]
            self.response(model, [*before, call], "tool_use")
            output, failed = self.text(self.result_bytes), self.draw.random() < 0.05
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": output, "is_error": failed}
            self.line("user", message={"role": "user", "content": [result]}, toolUseResult={"stdout": output})
        self.response(model, [{"type": "text", "text": self.text(800)}], "end_turn")
        self.now += self.draw.uniform(10, 600)


def generate(root, megabytes, result_bytes):
    """Sessions over 30 days, a quarter with a sub-agent and one in twenty a fork. Returns the last one's writer."""
    draw, size, previous = random.Random(4), 0, None
    while size < megabytes * 10**6:
        session, project = str(uuid.UUID(draw.randbytes(16).hex())), f"shop{draw.randrange(12)}"
        common = {"isSidechain": False, "cwd": f"/home/dev/{project}", "sessionId": session, "version": "2.1.114"}
        main = Writer(draw, common, 1_790_000_000 + draw.uniform(0, 30 * 86400), result_bytes)
        if previous is not None and draw.random() < 0.05:
            main.lines, main.now = list(previous.lines), previous.now
        files = {f"{session}.jsonl": main}
        if draw.random() < 0.25:
            agent = Writer(draw, common | {"isSidechain": True, "agentId": main.token(16)}, main.now, result_bytes)
            agent.turn(MODELS[2])
            files[f"{session}/subagents/agent-{agent.common['agentId']}.jsonl"] = agent
        model = draw.choice(MODELS[:2])
        for _ in range(1 + int(draw.expovariate(1 / 6))):
            main.turn(model)
        for name, writer in files.items():
            writer.path = root / "projects" / f"-home-dev-{project}" / name
            writer.path.parent.mkdir(parents=True, exist_ok=True)
            size += writer.path.write_bytes(b"".join(writer.lines))
        previous = main
    return previous


def resident_megabytes(pid):
    with suppress(OSError):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 10**6 + sum(map(resident_megabytes, children))
    return 0


def measure(command, environment):
    """Its output, its wall and CPU seconds, and its peak memory."""
    with tempfile.TemporaryFile() as output:
        started, before, peak = time.perf_counter(), os.times(), 0
        process = subprocess.Popen(command, env=environment, stdout=output, cwd=environment["HOME"])
        while process.poll() is None:
            peak = max(peak, resident_megabytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
        wall, after = time.perf_counter() - started, os.times()
        if process.returncode:
            sys.exit(f"{command} failed")
        output.seek(0)
        return json.load(output), wall, sum(after[2:4]) - sum(before[2:4]), peak


def find_ccusage():
    folder = Path(os.environ.get("SPANBOOK_BENCH_CACHE") or Path(tempfile.gettempdir()) / "spanbook-bench") / CCUSAGE
    if not (folder / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, CCUSAGE], check=True)
    # The native program, so that Node's start is not counted against it.
    [program] = folder.glob("node_modules/@ccusage/*/bin/ccusage*")
    program.chmod(0o755)
    return program


def compare(ours, theirs):
    tokens = ours["total"]["tokens"]
    pairs = {
        "inputTokens": tokens["uncached_input"],
        "cacheReadTokens": tokens["cache_read"],
        "cacheCreationTokens": tokens["cache_write"],
        "outputTokens": tokens["output"],
        "totalCost": ours["total"]["cost"]["usd"],
    }
    wrong = {name: (value, theirs["totals"][name]) for name, value in pairs.items()}
    wrong = {name: pair for name, pair in wrong.items() if abs(pair[0] - pair[1]) > 1e-5}
    return (
        f"DIFFERENT {wrong}" if wrong else f"equal ({ours['total']['llm_calls']:,} calls, ${pairs['totalCost']:,.2f})"
    )


def run(home, megabytes, result_bytes, ccusage):
    last = generate(home / ".claude", megabytes, result_bytes)
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "SPANBOOK_HOME": str(home / "store"), "TZ": "UTC"}
    spanbook, peer = [sys.executable, "-m", "spanbook"], [ccusage, "claude", "daily", "--offline", "--json"]

    def median(command, before=lambda: None):
        return sorted(((before(), measure(command, environment))[1] for _ in range(3)), key=lambda each: each[1])[1]

    def grow():
        last.turn(MODELS[0])
        last.path.write_bytes(b"".join(last.lines))

    theirs = median(peer)
    rows = {"ccusage": theirs, "first import": measure([*spanbook, "import", "--json"], environment)}
    rows["usage, nothing new"] = ours = median([*spanbook, "usage", "--json"])
    rows["usage, a session has grown"] = median([*spanbook, "usage", "--json"], grow)
    print(f"\n{megabytes:,} MB of logs; totals: {compare(ours[0], theirs[0])}")
    for name, (_, wall, cpu, peak) in rows.items():
        print(f"  {name:28}{wall:7.2f} s {wall / theirs[1]:6.2f}x ccusage {cpu:7.2f} s of CPU {peak:6.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--result-bytes", type=int, default=4000, help="the mean size of a tool's output")
    options = parser.parse_args()
    ccusage = find_ccusage()
    print("Targets at 1,000 MB: first import at most 4x ccusage, later usage at most 0.5x, and flat memory.")
    for megabytes in (options.megabytes // 4, options.megabytes):
        with tempfile.TemporaryDirectory(prefix="spanbook-") as home:
            run(Path(home), megabytes, options.result_bytes, ccusage)


if __name__ == "__main__":
    main()
