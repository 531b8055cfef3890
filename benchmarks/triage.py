"""The time and memory that `spanbook triage` takes.

    python benchmarks/triage.py [RUNS]

A task has 5 runs of about 8 tool calls, two of them writes. One run in five is wrong, and one in twenty has a verdict.
"""

import os
import random
import sys
import tempfile
from subprocess import DEVNULL, Popen

from spanbook.model import attrs
from spanbook.model.records import SECOND, Span
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings
from spanbook.storage.store import Store

START_NS = 1_790_000_000 * SECOND
RUNS_AT_ONCE = 5000


def spans_of(number, chance):
    run, task, start = f"{number + 1:032x}", number // 5, START_NS + number * 20 * SECOND
    is_wrong = chance.random() < 0.2
    labels = {attrs.SCENARIO: f"task-{task}", attrs.STOP_REASON: "done"}
    if chance.random() < 0.05:
        labels[attrs.VERDICT] = "fail" if is_wrong else "pass"
    yield Span(run, "f" * 16, None, "agent", "run", start, labels, start + 15 * SECOND)
    tools = [f"get_{chance.randrange(12)}" for _ in range(chance.randint(3, 9))] + ["update", f"send_{task % 7}"]
    for step, tool in enumerate(tools, 1):
        given = {attrs.TOOL_NAME: tool, attrs.TOOL_ARGUMENTS: {"id": task, "amount": number if is_wrong else 0}}
        yield Span(run, f"{step:016x}", "f" * 16, tool, "tool", start + step * SECOND, given, start + step * SECOND + 9)


def fill(home, runs):
    store, chance = Store(Settings(home=home)), random.Random(0)
    redactor = Redactor(store.settings, "a key for the benchmark")
    for first in range(0, runs, RUNS_AT_ONCE):
        numbers = range(first, min(runs, first + RUNS_AT_ONCE))
        store.add([redactor.record(span) for number in numbers for span in spans_of(number, chance)])


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, whose memory the command does not inherit.
        if not (filler := os.fork()):
            fill(folder, count)
            os._exit(0)
        assert os.waitpid(filler, 0)[1] == 0
        command = Popen([sys.executable, "-m", "spanbook", "triage", "--home", folder], stdout=DEVNULL)
        _, status, usage = os.wait4(command.pid, 0)
        assert status == 0
        print(f"{count:,} runs: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB")
