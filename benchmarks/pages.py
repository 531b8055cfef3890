"""The pages: how soon a very large run can be used in a browser, and how fast each page of a large store answers.

    python benchmarks/pages.py [--run-spans 100000] [--spans 1000000] [--store FOLDER]

It needs Linux, the `browser` extra and Chromium. A page is open once the browser has loaded it and run its scripts.
"""

import re
import shutil
import statistics
import subprocess
import time
from itertools import chain, cycle
from pathlib import Path
from random import Random

from backends import TOKEN, Spanbook, running
from harness import SPANBOOK, Row, argument_parser, print_rows, scratch_home, timed
from msgspec.structs import replace
from playwright.sync_api import sync_playwright
from runs import WORDS, agent_run, write_requests

from spanbook.otlp.encode import traces_request

ROUNDS = 3
USABLE_MS, LIST_MS = 1000, 50
PAGE_MB, GROWTH_MB, PROCESS_MB = 1, 300, 600
PAGES = ("/runs?sort=slowest", "/runs?search=refund", "/runs/last", "/sessions", "/usage", "/")


def long_run(size, depth, seed):
    """Many small runs as sub-agents of one. The first hang from one another, until they reach the depth."""
    chance = Random(seed)
    spans = agent_run(chance, time.time_ns() - 10**13)
    root = parent = spans[0]
    while len(spans) < size:
        top, *rest = more = agent_run(chance, root.end_ns)
        top.kind, top.parent_id = "agent", parent.span_id
        for span in more:
            span.trace_id = root.trace_id
        # Each adds three levels, since the next hangs from its last model call.
        parent, depth = (rest[-1], depth - 3) if depth > 0 else (root, 0)
        root.end_ns = top.end_ns
        spans += more
    return spans


def once(work):
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def milliseconds(work):
    work()
    return statistics.median(once(work) for _ in range(ROUNDS))


def long_talk(size, seed):
    """A run that is one conversation, with a model call for each turn."""
    chance = Random(seed)
    root, _, call, *_ = agent_run(chance, time.time_ns() - 10**14)
    spans = [root]
    for turn in range(1, size):
        said = {
            f"gen_ai.{side}.messages": [{"role": role, "content": " ".join(chance.choices(WORDS, k=12))}]
            for side, role in (("input", "user"), ("output", "assistant"))
        }
        attributes = call.attributes | said | {"gen_ai.response.id": f"chatcmpl-{chance.randbytes(12).hex()}"}
        times = {"start_ns": root.start_ns + turn * 10**8, "end_ns": root.start_ns + (turn + 1) * 10**8}
        spans.append(replace(call, span_id=f"{turn:016x}", parent_id=root.span_id, attributes=attributes, **times))
    root.end_ns = spans[-1].end_ns
    return spans


def imported(spans, environment, *options):
    (folder := Path(environment["HOME"], spans[0].trace_id)).mkdir()
    for first in range(0, len(spans), 10_000):
        (folder / f"{first}.pb").write_bytes(traces_request(spans[first : first + 10_000]).SerializeToString())
    timed([*SPANBOOK, "import", *options, folder], environment)
    return spans[0].trace_id


def limited(title, figure, limit):
    return Row(title, figure, limit, "the limit", share=1)


def own_megabytes(server, field):
    """A figure that Linux keeps of the serving process alone, without its workers."""
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 10**6


def of_page(title, page, environment, path, then=lambda page: ()):
    """Open a page on a server that has not read its run yet, and then again."""
    backend = Spanbook(environment["HOME"], environment["SPANBOOK_HOME"])
    with running(backend) as (server, _):
        # Not the list of runs, which reads each conversation for its preview.
        page.goto(f"http://127.0.0.1:{backend.port}/usage?token={TOKEN}", wait_until="networkidle")
        url = f"http://127.0.0.1:{backend.port}{path}"
        megabytes, cpu_seconds = own_megabytes(server, "VmRSS"), sum(server.cpu_times()[:2])
        yield limited(f"{title}: first opened, ms", once(lambda: page.goto(url)), USABLE_MS)
        yield limited("  The serving process's CPU, ms", (sum(server.cpu_times()[:2]) - cpu_seconds) * 1000, USABLE_MS)
        yield limited("  Opened again, ms", milliseconds(lambda: page.goto(url)), USABLE_MS)
        yield from then(page)
        yield limited("  The page, MB", len(backend.call(path)[1]) / 10**6, PAGE_MB)
        peak = own_megabytes(server, "VmHWM")
        yield limited("  The serving process's growth, MB", peak - megabytes, GROWTH_MB)
        yield limited("  Its peak, MB", peak, PROCESS_MB)


def in_waterfall(page):
    def press(key):
        with page.expect_response("**/span?*"):
            page.keyboard.press(key)
        page.wait_for_selector("#panel[aria-busy=false]")

    def search(text):
        page.locator("#find").fill(text)
        page.wait_for_selector("#rows[data-filtered]" if text else "#rows:not([data-filtered])")

    yield Row("  Another span's panel, ms", milliseconds(lambda: press("j")))
    yield limited("  To its last span, ms", once(lambda: press("End")), USABLE_MS)
    yield limited("  A search, ms", once(lambda: search("ticket")), USABLE_MS)
    yield limited("  Clearing it, ms", once(lambda: search("")), USABLE_MS)


def of_large_runs(size):
    with scratch_home() as environment, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(600_000)
        wide, other, deep = (imported(long_run(size, depth, n), environment) for n, depth in enumerate((0, 0, 1500)))
        talk = imported(long_talk(size, "talk"), environment, "--record")
        yield from of_page(f"A run of {size:,} spans, wide", page, environment, f"/runs/{wide}", in_waterfall)
        yield from of_page("One that is 1,500 deep", page, environment, f"/runs/{deep}", in_waterfall)
        yield from of_page(f"A conversation of {size:,} turns", page, environment, f"/runs/{talk}")
        yield from of_page("The diff of two wide runs", page, environment, f"/diff?before={wide}&after={other}")
        for command in (["show", wide], ["diff", wide, other], ["export", wide, "--format=html"]):
            finished = timed([*SPANBOOK, *command], environment, codes=(0, 1), stdout=subprocess.DEVNULL)
            yield Row(f"spanbook {command[0]}, s", finished.seconds)
            yield limited("  Its memory, MB", finished.megabytes, PROCESS_MB)


def of_store(spans, store):
    with scratch_home() as environment:
        if store is None:
            write_requests(requests := Path(environment["HOME"], "requests"), spans)
            timed([*SPANBOOK, "import", requests], environment)
        backend = Spanbook(environment["HOME"], store or environment["SPANBOOK_HOME"])

        def fetch(path):
            status, body = backend.call(path)
            assert status == 200, (path, body)

        with running(backend):
            title = f"The page /runs at {backend.stored_spans():,} spans, ms"
            # In turn, or the server would repeat its last answer.
            pages = cycle(("/runs", "/runs?page=2"))
            yield limited(title, milliseconds(lambda: fetch(next(pages))), LIST_MS)
            yield Row("  /api/runs", milliseconds(backend.latest))
            for path in PAGES:
                yield Row(f"  {path}", milliseconds(lambda path=path: fetch(path)))


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--run-spans", type=int, default=100_000)
    parser.add_argument("--spans", type=int, default=1_000_000)
    parser.add_argument("--store", type=Path, help="a store to serve, in place of one that is made")
    options = parser.parse_args()
    print_rows(chain(of_large_runs(options.run_spans), of_store(options.spans, options.store)))


if __name__ == "__main__":
    main()
