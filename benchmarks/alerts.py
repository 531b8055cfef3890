"""What following alerts costs a collector that is taking all the spans that it can.

    python benchmarks/alerts.py [RUNS] [--seconds SECONDS]

The store is first filled with RUNS over the last week. The server then follows six rules, of every kind, while one
sender posts new runs. The figure is the CPU time of the rules' process, as a share of one core's. Ingest runs on one
core, so that is the most that the collector's rate can lose.
"""

import tempfile
import time
from itertools import count, islice
from pathlib import Path

from backends import Spanbook, running
from harness import Row, argument_parser, print_rows
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from runs import SMALL_BYTES, as_other_runs, requests_of

WEEK_NS = 7 * 86400 * 10**9
RUNS_A_REQUEST = 46
RULES = """
[[incident]]
[[failure_mode]]
[[objective]]
metric = "abnormal_stop_rate"
max = 0.5
window = "1m"
[[objective]]
metric = "latency_p95_ms"
max = 60000
[[budget]]
usd = 100000
per = "month"
[[budget]]
usd = 10000
per = "day"
by = "slice"
"""


class Watching(Spanbook):
    def command(self):
        Path(self.folder, "alerts.toml").write_text(RULES)
        command, settings = super().command()
        return [*command, "--alerts", "alerts.toml"], settings


def requests_ending(times_ns, copies):
    """For each time, a request of new runs that end then."""
    [body], _ = requests_of(RUNS_A_REQUEST * 11, SMALL_BYTES)
    for time_ns, copy in zip(times_ns, copies, strict=False):
        request = TracesData.FromString(as_other_runs(body, copy, 0))
        spans = request.resource_spans[0].scope_spans[0].spans
        shift = time_ns - max(span.end_time_unix_nano for span in spans)
        for span in spans:
            span.start_time_unix_nano += shift
            span.end_time_unix_nano += shift
        yield request.SerializeToString()


def rows(runs=1_000_000, seconds=600):
    copies, requests = count(1), runs // RUNS_A_REQUEST
    with tempfile.TemporaryDirectory() as folder:
        with running(backend := Spanbook(folder)):
            week = range(time.time_ns() - WEEK_NS, time.time_ns(), WEEK_NS // requests)
            for body in islice(requests_ending(week, copies), requests):
                backend.export(body)
            backend.latest()
        with running(backend := Watching(folder)) as (server, _):
            backend.latest()
            [job] = [each for each in server.children() if "alerts.toml" in each.cmdline()]
            before, end = sum(job.cpu_times()[:2]), time.monotonic() + seconds
            for body in requests_ending(iter(time.time_ns, None), copies):
                backend.export(body)
                if time.monotonic() > end:
                    break
            watching = sum(job.cpu_times()[:2]) - before
            assert "cannot be checked" not in Path(folder, "log.txt").read_text()
    yield Row("CPU of watching, s", watching, seconds, "one core", share=0.05)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=600)
    print_rows(rows(**vars(parser.parse_args())))
