"""A server under steady writes and reads: are its memory, files and descriptors flat, and is anything lost?

    python benchmarks/soak.py [MINUTES] [--rate SPANS_PER_SECOND] [--reads READS_PER_SECOND]

The server records content, runs evaluators of each kind and follows alerts of each kind. Runs arrive as they would
live, each root a request after its other spans, and for a while half of them fail. Readers go through the pages and the
API, search, and give verdicts. In each third of the time, a backlog arrives at once, which several processes share.
Nothing expires, as by default, so the store grows all the while.

The memory that is judged is each process's own, with the libraries that they share counted once. The sum of RSS, which
counts those in each process, and PSS, which falls when other programs use them too, are printed beside it.
"""

import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from itertools import count, cycle
from pathlib import Path
from threading import Event

import psutil
from alerts import RULES
from backends import Spanbook, running
from harness import Row, argument_parser, memory_rows, print_rows, resident_megabytes, serving
from runs import SPANS_PER_RUN, WORDS, agent_run

from spanbook.model import attrs
from spanbook.otlp.encode import traces_request

READS = (
    "/", "/runs", "/runs?search={word}", "/runs/{run}", "/runs/{run}?view=spans", "/span?run={run}&span={span}",
    "/sessions", "/transcript?session={session}", "/usage", "/usage.csv", "/compare?base=1&new=2",
    "/diagnose?base=1&new=2", "/diff?before={run}&after=last", "/incidents", "/triage", "/review", "/waste", "/prompts",
    "/datasets", "/export/run?run={run}", "/api/runs?limit=50", "/api/runs?search=refund", "/api/runs/{run}",
    "/api/show?run={run}", "/api/transcript?run={run}", "/api/stats?by=slice", "/api/usage?by=model", "/api/evaluators",
    "/api/experiments", "/api/fields", "/api/logs", "/api/check", "/metrics",
)  # fmt: skip
EVALUATORS = """
[[evaluator]]
name = "thanks"
pattern = "thanks"

[[evaluator]]
name = "length"
function = "checks.py:length"

[[evaluator]]
name = "resolved"
rubric = "Pass if the agent did what the customer asked."
endpoint = "{url}/v1"
model = "gpt-4.1-mini"
sample = 0.1
"""
FUNCTIONS = "def length(output):\n    return len(output)\n"
ALERTS = (
    RULES
    + """
[[budget]]
usd = 500
per = "day"
by = "user"

[[receiver]]
kind = "webhook"
url = "{url}/alerts"
secret_env = "WEBHOOK_SECRET"
"""
)
MEMORY, PSS, RSS = "Memory, MB", "PSS, MB", "Summed RSS, MB"
PERIODS = 12
# Half of all runs fail meanwhile. It is over before the two thirds that are compared.
OUTAGE_PERIOD = 4
BACKLOG_PERIODS, BACKLOG_RUNS = (2, 6, 10), 3000
RUNS_IN_A_SESSION, USERS = 5, 200
SEARCHED_RUNS = 100
# The evaluators look for new runs less often on a larger store.
SCORING_SECONDS = 120
# Merges make the number of files rise and fall by about this much.
FILES_SHARE = 1.5
# A folder with fewer comes and goes with the work in hand.
FEW_FILES = 8


class Outside(BaseHTTPRequestHandler):
    """The judge's model, and the receiver of alerts."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/alerts":
            self.server.alerts.append(body["data"])
        choice = {"message": {"content": '{"reason": "It did.", "result": "pass"}'}, "finish_reason": "stop"}
        reply = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 900, "completion_tokens": 9}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


class FullServer(Spanbook):
    """A collector with content, evaluators and alerts on."""

    def __init__(self, folder, outside_url):
        super().__init__(folder)
        for name, text in (("evaluators.toml", EVALUATORS), ("checks.py", FUNCTIONS), ("alerts.toml", ALERTS)):
            Path(folder, name).write_text(text.format(url=outside_url))

    def command(self):
        command, settings = super().command()
        options = ["--record=content", "--evaluators", "evaluators.toml", "--alerts", "alerts.toml"]
        return command + options, settings | {"WEBHOOK_SECRET": "whsec_" + "A" * 32}


def own_word(run_id):
    """A word that only this run says."""
    return "ref" + "".join("abcdefghijklmnop"[int(digit, 16)] for digit in run_id[:12])


def conversation(chance, number, fails):
    """An agent's run with a release, a session, a user and answers."""
    run = agent_run(chance, time.time_ns() - 5 * 10**9)
    root, session = run[0], number // RUNS_IN_A_SESSION
    root.attributes |= {attrs.SESSION: f"chat-{session}", attrs.USER: f"user-{session % USERS}"}
    resource = root.resource | {"service.version": chance.choice("12")}
    for span in run:
        span.resource = resource
        if span.kind == "llm":
            text = " ".join([*chance.choices(WORDS, k=30), own_word(root.trace_id)])
            answer = [{"role": "assistant", "parts": [{"type": "text", "content": text}]}]
            span.attributes[attrs.OUTPUT_MESSAGES] = json.dumps(answer)
        if fails and span.kind in ("llm", "run"):
            span.status, span.attributes[attrs.ERROR_TYPE] = "error", "RateLimitError"
    return run


class Soak:
    def __init__(self, server):
        self.server = server
        self.stopping = Event()
        self.is_outage, self.waiting_runs = False, 0
        self.spans, self.verdicts = 0, set()
        self.run_ids = []
        self.statuses, self.latest_seconds = Counter(), Counter()
        self.whole_run = None

    def write(self, rate):
        chance, roots = random.Random(1), []
        for _ in self.ticks(1):
            backlog = self.waiting_runs
            self.waiting_runs -= backlog
            numbers = range(len(self.run_ids), len(self.run_ids) + backlog + max(1, rate // SPANS_PER_RUN))
            runs = [conversation(chance, number, self.is_outage and number % 2) for number in numbers]
            self.send([*roots, *(span for run in runs for span in run[1:])])
            self.whole_run = roots[0] if roots else None
            roots = [run[0] for run in runs]
            self.run_ids += [root.trace_id for root in roots]
        self.send(roots)

    def read(self, rate):
        for _, path in zip(self.ticks(rate), cycle([*READS, "/api/score"]), strict=False):
            if (root := self.whole_run) is None:
                continue
            run, verdict = root.trace_id, None
            if path == "/api/score":
                verdict = {"run": run, "name": "verdict", "value": "pass", "comment": "Read it."}
                self.verdicts.add(run)
            asked = path.format(run=run, span=root.span_id, session=root.attributes[attrs.SESSION], word=own_word(run))
            began = time.monotonic()
            self.statuses[path, self.server.call(asked, verdict)[0]] += 1
            self.latest_seconds[path] = round(time.monotonic() - began, 1)

    def send(self, spans):
        self.server.export(traces_request(spans).SerializeToString())
        self.spans += len(spans)

    def ticks(self, per_second):
        began = time.monotonic()
        for number in count():
            if self.stopping.wait(began + number / per_second - time.monotonic()):
                return
            yield

    def scored_runs(self):
        """By the evaluator that is furthest behind, of those that take every run."""
        results = {each["name"]: each["scored"] for each in self.server.ask("/api/evaluators")["evaluators"]}
        return min(results.get("thanks", 0), results.get("length", 0))

    def found_runs(self, query):
        return {each["run"] for each in self.server.ask(f"/api/runs?limit=10000&{query}")["runs"]}

    def totals(self):
        """What the server has, and what it should have."""
        deadline = time.monotonic() + SCORING_SECONDS
        while self.scored_runs() < len(self.run_ids) and time.monotonic() < deadline:
            time.sleep(2)
        searched = random.Random(1).sample(self.run_ids, min(SEARCHED_RUNS, len(self.run_ids)))
        found = [run for run in searched if self.found_runs(f"search={own_word(run)}") == {run}]
        with_text = self.server.ask("/api/stats?search=refund")["groups"][0]["runs"]
        judged = [run for run in self.verdicts if b"Read it." in self.server.call(f"/api/runs/{run}")[1]]
        return {
            "spans stored": (self.server.stored_spans(), self.spans),
            "runs scored": (self.scored_runs(), len(self.run_ids)),
            "runs found by a word that all say": (with_text, len(self.run_ids)),
            "sampled runs found by a word of their own": (len(found), len(searched)),
            "verdicts kept with their comments": (len(judged), len(self.verdicts)),
            "reads answered": (sum(n for key, n in self.statuses.items() if key[1] == 200), self.statuses.total()),
        }


def sample(process, store):
    """Of the server and all that it has started, and of each folder at the top of the store."""
    figures = Counter({MEMORY: round(resident_megabytes(process.pid))})
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            memory = each.memory_full_info()
            figures.update({PSS: memory.pss // 10**6, RSS: memory.rss // 10**6})
            figures.update(Processes=1, Descriptors=each.num_fds(), Threads=each.num_threads())
    for folder, folders, files in os.walk(store):
        top = Path(folder).relative_to(store).parts[:1] or (".",)
        figures[f"{top[0]}/"] += len(folders) + len(files)
    return figures


def watch(soak, process, seconds):
    """For each period, the median of each figure, and the most memory."""
    began = time.monotonic()
    for period in range(1, PERIODS + 1):
        soak.is_outage = period == OUTAGE_PERIOD
        soak.waiting_runs += BACKLOG_RUNS * (period in BACKLOG_PERIODS)
        samples = []
        while not samples or time.monotonic() < began + seconds * period / PERIODS:
            time.sleep(1)
            samples.append(sample(process, soak.server.data))
        names = dict.fromkeys(name for each in samples for name in each)
        medians = Counter({name: statistics.median_low(each[name] for each in samples) for name in names})
        peaks = {f"{name} at most": max(each[name] for each in samples) for name in (MEMORY, PSS, RSS, "Processes")}
        figures = "  ".join(f"{name} {value}" for name, value in (peaks | medians).items())
        print(f"Minute {(time.monotonic() - began) / 60:4.1f}  Spans {soak.spans:,}  {figures}", flush=True)
        yield medians, peaks[f"{MEMORY} at most"]


def rows(periods):
    """The last third of the time against the second. The first is for warming up."""
    third, (medians, peaks) = PERIODS // 3, zip(*periods, strict=True)
    for name in medians[-1]:
        middle, last = (
            statistics.mean(each[name] for each in part) for part in (medians[third:-third], medians[-third:])
        )
        title = f"{'Files in ' if name.endswith('/') else ''}{name} in the last third"
        if name == MEMORY:
            yield from memory_rows(title, last, middle, "the second third", max(peaks))
        elif not name.endswith("/") or last > FEW_FILES:
            yield Row(title, last, middle, "the second third", share=FILES_SHARE)


def run_soak(soak, process, options):
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(soak.write, options.rate), pool.submit(soak.read, options.reads)]
        try:
            periods = list(watch(soak, process, options.minutes * 60))
        finally:
            soak.stopping.set()
    for job in jobs:
        job.result()
    return periods


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("minutes", nargs="?", type=float, default=30)
    parser.add_argument("--rate", type=int, default=500, metavar="SPANS_PER_SECOND")
    parser.add_argument("--reads", type=float, default=2, metavar="READS_PER_SECOND")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="spanbook-") as folder, serving(Outside) as outside:
        outside.alerts = []
        with running(server := FullServer(folder, outside.url)) as (process, _):
            soak = Soak(server)
            periods = run_soak(soak, process, options)
            totals = soak.totals()
        print(f"\nThe server printed:\n{Path(folder, 'log.txt').read_text()}")
    for title, (has, should_have) in totals.items():
        print(f"{has:,} of {should_have:,} {title}")
    print(f"Failed reads: {[key for key in soak.statuses if key[1] != 200] or 'none'}")
    print(f"The slowest reads at the end, in seconds: {dict(soak.latest_seconds.most_common(5))}")
    for alert in outside.alerts:
        print(f"Alert {alert['status']} at {alert['end'] or alert['start']}: {alert['summary']}")
    resolved = {alert["id"] for alert in outside.alerts if alert["status"] == "resolved"}
    print(f"{len(resolved)} of {len({alert['id'] for alert in outside.alerts})} alerts resolved\n")
    is_flat = all(row.is_met for row in print_rows(rows(periods)))
    sys.exit(not is_flat or any(has != should_have for has, should_have in totals.values()))


if __name__ == "__main__":
    main()
