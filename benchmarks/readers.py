"""How long a list of one run takes while others view a giant run.

    python benchmarks/readers.py [--spans 200000] [--views 2]

The views are of the run's page of spans, and begin together. Until the last has ended, the list is asked for again
and again, one request at a time.
"""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from backends import Spanbook, running
from growth import call
from harness import Row, argument_parser, print_rows

from spanbook.model.records import SECOND, Span
from spanbook.settings import Settings
from spanbook.storage.store import Store

GIANT = f"{1:032x}"
PAUSE_SECONDS = 0.2


def seconds_for(server, path):
    began = time.perf_counter()
    status, _ = server.call(path)
    assert status == 200, (path, status)
    return time.perf_counter() - began


def rows(spans, views):
    start_ns = time.time_ns() - (spans + 1) * SECOND
    root = Span(GIANT, f"{1:016x}", None, "giant", "run", start_ns, {}, time.time_ns())
    with tempfile.TemporaryDirectory() as folder:
        server = Spanbook(folder)
        calls = (call(0, number, start_ns + number * SECOND) for number in range(spans - 1))
        Store(Settings(home=str(server.data))).add([root, *calls])
        with running(server), ThreadPoolExecutor(views) as viewers:
            alone = statistics.median(seconds_for(server, "/api/runs?limit=1") for _ in range(9))
            viewing = [viewers.submit(seconds_for, server, f"/runs/{GIANT}?view=spans") for _ in range(views)]
            beside = []
            while not all(view.done() for view in viewing):
                time.sleep(PAUSE_SECONDS)
                beside.append(seconds_for(server, "/api/runs?limit=1"))
    yield Row("A list of one run, seconds", alone)
    yield Row(f"  Beside {views} views of a run of {spans:,} spans, the median", statistics.median(beside))
    yield Row("  The slowest", max(beside))
    yield Row("The last of those views, seconds", max(view.result() for view in viewing))


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--spans", type=int, default=200_000)
    parser.add_argument("--views", type=int, default=2)
    options = parser.parse_args()
    print_rows(rows(options.spans, options.views))


if __name__ == "__main__":
    main()
