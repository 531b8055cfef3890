"""The pages: how soon a very large run can be used in a browser, and how fast each page of a large store answers.

    python benchmarks/pages.py [--run-spans 10000] [--spans 1000000] [--store FOLDER]

It needs the `browser` extra and Chromium. A run is usable once a key moves the choice in its waterfall.
"""

import shutil
import statistics
import time
from itertools import cycle
from pathlib import Path
from random import Random

from backends import TOKEN, Spanbook, running
from harness import SPANBOOK, Row, argument_parser, print_rows, scratch_home, timed
from playwright.sync_api import sync_playwright
from runs import agent_run, write_requests

from spanbook.otlp.encode import traces_request

ROUNDS = 5
USABLE_MS, LIST_MS = 1000, 50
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


def milliseconds(work):
    def once():
        began = time.perf_counter()
        work()
        return (time.perf_counter() - began) * 1000

    work()
    return statistics.median(once() for _ in range(ROUNDS))


def in_browser(size):
    with scratch_home() as environment, sync_playwright() as playwright:
        backend = Spanbook(environment["HOME"])
        with running(backend):
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            for title, depth in (("wide", 0), ("1,500 deep", 1500)):
                spans = long_run(size, depth, title)
                backend.export(traces_request(spans).SerializeToString())
                url = f"http://127.0.0.1:{backend.port}/runs/{spans[0].trace_id}"
                page.goto(f"{url}?token={TOKEN}", wait_until="networkidle")

                def use(url=url):
                    page.goto(url)
                    page.keyboard.press("j")
                    assert page.evaluate("document.activeElement.role") == "treeitem"

                def use_whole():
                    use()
                    page.keyboard.press("End")
                    assert page.evaluate("document.activeElement === [...document.querySelectorAll('.row')].at(-1)")

                def choose():
                    with page.expect_response("**/span?*"):
                        page.keyboard.press("k")

                usable = milliseconds(use)
                yield Row(
                    f"A run of {len(spans):,} spans, {title}: usable, ms", usable, USABLE_MS, "the limit", share=1
                )
                yield Row("  And at its last span, ms", milliseconds(use_whole))
                page.wait_for_selector("#panel[aria-busy=false]")
                yield Row("  Another span's panel, ms", milliseconds(choose))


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
            yield Row(title, milliseconds(lambda: fetch(next(pages))), LIST_MS, "the limit", share=1)
            yield Row("  /api/runs", milliseconds(backend.latest))
            for path in PAGES:
                yield Row(f"  {path}", milliseconds(lambda path=path: fetch(path)))


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--run-spans", type=int, default=10_000)
    parser.add_argument("--spans", type=int, default=1_000_000)
    parser.add_argument("--store", type=Path, help="a store to serve, in place of one that is made")
    options = parser.parse_args()
    print_rows(row for rows in (in_browser(options.run_spans), of_store(options.spans, options.store)) for row in rows)


if __name__ == "__main__":
    main()
