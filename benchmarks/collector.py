"""`spanbook serve` beside MLflow and Phoenix: start, idle memory, ingest until queryable, disk, and three queries.

    python benchmarks/collector.py [SPANS] [--mlflow SPANS] [--phoenix SPANS] [--stored SPANS] [--keep FOLDER]

One sender posts batches of 512 spans on loopback. Each kind in `traffic.py` goes to a new server, which has first
stored one run. The peers are slower, so they get fewer spans, and Phoenix gets only two kinds. For the queries,
Spanbook is then filled to `--stored` spans, and MLflow to the same share of that as 136 thousand is of 10 million.
`queries.py` has their method. Each peer is installed once, in an environment of its own under the user's cache folder.
"""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace

from backends import MLflow, Phoenix, Spanbook, running
from harness import (
    Row,
    argument_parser,
    installed,
    installed_megabytes,
    memory_rows,
    print_rows,
    resident_megabytes,
    scratch_home,
    watched_memory,
)
from queries import query_times
from runs import SMALL_BYTES, copies_of, requests_of
from store import beside_duckdb
from traffic import KINDS, WEIGHED, captured, lone_call

PROJECT = Path(__file__).resolve().parents[1]
MLFLOW_SHARE = 136_000 / 10_000_000


def ingest(backend, bodies, goal):
    """Seconds until `goal` spans can be queried."""
    began = time.perf_counter()
    for body in bodies:
        backend.export(body)
    while (stored := backend.stored_spans()) < goal:
        assert time.perf_counter() < began + 3600, f"only {stored} of {goal} spans arrived"
        time.sleep(0.1)
    assert stored == goal, (stored, goal)
    return time.perf_counter() - began


def settled_size(path):
    """For SQLite, the size of the database once its write-ahead log is taken in."""
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            return database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]
    return 0 if path.suffix in (".db-wal", ".db-shm") else path.stat().st_size


def rate_and_disk(kind, bodies, spans, *, is_counted=True):
    """Spans a second until all can be queried, and bytes on disk for each.

    The servers count real captures each in its own way, so for those the only sign is a run that is sent last.
    """
    (_, first), (last_id, last) = lone_call(4), lone_call(5)
    with tempfile.TemporaryDirectory() as folder, running(backend := kind(folder)):
        ingest(backend, [first], 1)
        began = time.perf_counter()
        for body in [*bodies, last]:
            backend.export(body)
        while not (backend.stored_spans() == spans + 2 if is_counted else backend.has_run(last_id)):
            assert time.perf_counter() < began + 3600, "not all spans arrived"
            time.sleep(0.1)
        seconds = time.perf_counter() - began
        size = sum(settled_size(path) for path in backend.data.rglob("*") if path.is_file())
    return spans / seconds, size / spans


def ingest_rows(spans, mlflow, phoenix):
    rates = []
    for title, (make_requests, share, lead) in KINDS.items():
        is_counted = make_requests is not captured
        rate, disk = rate_and_disk(Spanbook, *make_requests(round(spans * share)), is_counted=is_counted)
        theirs, _ = rate_and_disk(MLflow, *make_requests(round(mlflow * share)), is_counted=is_counted)
        rates.append(Row(f"Ingest a second, {title}", rate, theirs, "MLflow", lead=lead, more_is_better=True))
        yield rates[-1]
        if title in WEIGHED:
            theirs, their_disk = rate_and_disk(Phoenix, *make_requests(phoenix))
            yield Row("  The same", rate, theirs, "Phoenix", more_is_better=True)
            yield Row("  Disk per span, bytes", disk, their_disk, "Phoenix", lead=40)
    rates.sort(key=lambda row: row.ratio)
    for title, row in (("worst", rates[0]), ("median", rates[len(rates) // 2]), ("best", rates[-1])):
        yield row._replace(title=f"Ingest a second, the {title} lead of those", lead=None)


def at_rest(kind):
    """Seconds to start, and megabytes when idle."""
    with tempfile.TemporaryDirectory() as folder, running(kind(folder)) as (process, seconds):
        time.sleep(2)
        return SimpleNamespace(name=kind.__name__, start=seconds, idle=resident_megabytes(process.pid))


def measure(kind, count, stored=0, keep=None):
    figures = at_rest(kind)
    small, spans = requests_of(count, SMALL_BYTES)
    with tempfile.TemporaryDirectory() as folder, running(backend := kind(folder, keep)) as (process, _):
        ingest(backend, small, spans)
        figures.stored = spans
        with watched_memory(process.pid, 0.2) as figures.memory:
            copies = round(max(0, stored - figures.stored) / spans)
            figures.stored += copies * spans
            ingest(backend, chain.from_iterable(islice(copies_of(small, spans), copies)), figures.stored)
            figures.latest, figures.one_run, figures.cost = query_times(backend, small, spans, range(copies + 1))
            figures.memory.append(resident_megabytes(process.pid))
    return figures


def installed_row():
    with tempfile.TemporaryDirectory() as folder:
        ours = installed_megabytes(installed(Path(folder), [PROJECT]).parents[1])
    theirs = min((installed_megabytes(peer.python().parents[1]), peer.__name__) for peer in (MLflow, Phoenix))
    return Row("Installed size, MB", ours, *theirs, lead=3.9)


def rows(spans=200_000, mlflow=16_000, phoenix=2_500, stored=0, keep=None):
    if keep is not None and keep.exists() and any(keep.iterdir()):
        sys.exit(f"{keep} is not empty; the store is made anew, so name another folder")
    yield installed_row()
    yield from ingest_rows(spans, mlflow, phoenix)
    with scratch_home() as environment:
        store = (keep or Path(environment["SPANBOOK_HOME"])).resolve()
        ours = measure(Spanbook, spans, stored, store)
        digest, duckdb = beside_duckdb("digest", environment | {"SPANBOOK_HOME": str(store)})
    mlflow, phoenix = measure(MLflow, mlflow, stored * MLFLOW_SHARE), at_rest(Phoenix)

    def row(title, figure, *peers, **target):
        """Beside the peer whose figure is least."""
        return Row(title, getattr(ours, figure), *min((getattr(each, figure), each.name) for each in peers), **target)

    yield row("Server start, s", "start", mlflow, phoenix, lead=18)
    yield row("Idle memory, MB", "idle", mlflow, phoenix, lead=3.8)
    yield Row("Spans stored for the queries", ours.stored, mlflow.stored, mlflow.name, more_is_better=True)
    yield row("  Latest 50 runs, ms", "latest", mlflow, share=1)
    yield row("  One run, ms", "one_run", mlflow, share=1.5)
    yield row("  Cost by model, ms", "cost", mlflow, share=0.5)
    yield Row("  `digest`, whole process, s", digest.seconds, duckdb.seconds, "DuckDB alone", share=1.5)
    yield Row("  Its peak memory, MB", digest.megabytes)
    early = max(ours.memory[: 2 + len(ours.memory) // 4])
    yield from memory_rows("Server's peak memory while it fills, MB", max(ours.memory), early, "the first quarter")


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("spans", nargs="?", type=int, default=200_000)
    parser.add_argument("--mlflow", type=int, default=16_000)
    parser.add_argument("--phoenix", type=int, default=2_500)
    parser.add_argument("--stored", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="leave Spanbook's store in this folder")
    print_rows(rows(**vars(parser.parse_args())))
