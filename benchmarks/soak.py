"""A server under steady writes and reads: are its memory, files and descriptors flat?

    python benchmarks/soak.py [MINUTES] [--rate SPANS_PER_SECOND]

Runs arrive as they would live, each root a request after its other spans. Readers go through the pages and the API,
and give verdicts. Nothing expires, as by default, so the store grows all the while.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count, cycle
from threading import Event

import psutil
from backends import Spanbook, running
from harness import Row, argument_parser, memory_rows, print_rows
from runs import SPANS_PER_RUN, agent_run

from spanbook.otlp.encode import traces_request

READS = (
    "/", "/runs", "/runs/{run}", "/sessions", "/usage", "/compare?base=1&new=2", "/api/runs?limit=50",
    "/api/runs/{run}", "/api/show?run={run}", "/api/stats?by=slice", "/api/usage?by=model", "/api/check", "/metrics",
)  # fmt: skip
READS_PER_SECOND = 2
PERIODS = 12
# Merges make the number of files rise and fall by about this much.
FILES_SHARE = 1.5


class Soak:
    def __init__(self, server, rate):
        self.server, self.rate = server, rate
        self.stopping = Event()
        self.spans = 0
        self.statuses = Counter()
        self.whole_run = None

    def write(self):
        chance, roots = random.Random(1), []
        for _ in self.ticks(1):
            runs = [agent_run(chance, time.time_ns() - 5 * 10**9) for _ in range(max(1, self.rate // SPANS_PER_RUN))]
            for run in runs:
                resource = run[0].resource | {"service.version": chance.choice("12")}
                for span in run:
                    span.resource = resource
            self.send([*roots, *(span for run in runs for span in run[1:])])
            self.whole_run = roots[0].trace_id if roots else None
            roots = [run[0] for run in runs]
        self.send(roots)

    def read(self):
        for _, path in zip(self.ticks(READS_PER_SECOND), cycle([*READS, None]), strict=False):
            if (run := self.whole_run) is not None:
                verdict = {"run": run, "name": "verdict", "value": "pass"}
                status, _ = self.server.call(path.format(run=run)) if path else self.server.call("/api/score", verdict)
                self.statuses[path or "/api/score", status] += 1

    def send(self, spans):
        self.server.export(traces_request(spans).SerializeToString())
        self.spans += len(spans)

    def ticks(self, per_second):
        began = time.monotonic()
        for number in count():
            if self.stopping.wait(began + number / per_second - time.monotonic()):
                return
            yield


def sample(process, folder):
    """Of the server and all that it has started."""
    megabytes = descriptors = threads = 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            megabytes += each.memory_info().rss / 10**6
            descriptors += each.num_fds()
            threads += each.num_threads()
    return megabytes, sum(len(names) for _, _, names in os.walk(folder)), descriptors, threads


def watch(soak, process, seconds):
    """The median of each figure in each period."""
    print(f"{'Minute':>7}{'Spans':>11}{'Memory, MB':>12}{'Peak':>7}{'Files':>7}{'Descriptors':>13}{'Threads':>9}")
    began = time.monotonic()
    for period in range(1, PERIODS + 1):
        samples = []
        while not samples or time.monotonic() < began + seconds * period / PERIODS:
            time.sleep(0.5)
            samples.append(sample(process, soak.server.data))
        megabytes, files, descriptors, threads = medians = [*map(statistics.median_low, zip(*samples, strict=True))]
        minute, peak = (time.monotonic() - began) / 60, max(samples)[0]
        print(
            f"{minute:7.1f}{soak.spans:11,}{megabytes:12.0f}{peak:7.0f}{files:7}{descriptors:13}{threads:9}", flush=True
        )
        yield medians


def rows(periods):
    """The last third of the time against the second. The first is for warming up."""
    third = PERIODS // 3
    middle, last = (
        [*map(statistics.mean, zip(*part, strict=True))] for part in (periods[third:-third], periods[-third:])
    )
    yield from memory_rows("Memory in the last third, MB", last[0], middle[0], "the second third")
    for column, title in enumerate(("Files in the store", "Open descriptors", "Threads"), 1):
        yield Row(f"{title} in the last third", last[column], middle[column], "the second third", share=FILES_SHARE)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("minutes", nargs="?", type=float, default=30)
    parser.add_argument("--rate", type=int, default=500, metavar="SPANS_PER_SECOND")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="spanbook-") as folder, running(server := Spanbook(folder)) as (process, _):
        soak = Soak(server, options.rate)
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(soak.write), pool.submit(soak.read)]
            try:
                periods = list(watch(soak, process, options.minutes * 60))
            finally:
                soak.stopping.set()
        for job in jobs:
            job.result()
        stored = server.stored_spans()
    failed = {key: times for key, times in soak.statuses.items() if key[1] != 200}
    print(f"{stored:,} of {soak.spans:,} spans stored; {soak.statuses.total():,} reads; failed: {failed or 'none'}\n")
    is_flat = all(row.is_met for row in print_rows(rows(periods)))
    sys.exit(not is_flat or bool(failed) or stored != soak.spans)


if __name__ == "__main__":
    main()
