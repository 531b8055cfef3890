"""Copy a shared store into an embedded one while it is in use.

ClickHouse has no snapshot across tables. So the rows are copied as they come, and each run that changed meanwhile is
then read once more and analysed in the copy, where its summary must agree with its spans.
"""

import os
import time
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from spanbook.errors import SpanbookError, Unavailable
from spanbook.model.batches import batched, batched_by_size
from spanbook.model.records import UNREADABLE_SCORE
from spanbook.model.wording import counted
from spanbook.storage.clickhouse import heartbeats
from spanbook.storage.clickhouse.changes import behind_runs
from spanbook.storage.clickhouse.home import home_id
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.shared_state import FLUSH, read_shared_state, share
from spanbook.storage.clickhouse.snapshot import ClickHouseSnapshot
from spanbook.storage.clickhouse.transfer import totals_of
from spanbook.storage.engine import Progress, Writing
from spanbook.storage.parquet.tables import ParquetSnapshot, scratch_folder
from spanbook.storage.schema import HAS_SPANS, ORDER
from spanbook.storage.snapshot import WHOLE, Snapshot, one_of
from spanbook.storage.tombstones import Tombstones
from spanbook.storage.transaction import Transaction

_COLLECTORS_SECONDS = 120
_PAUSE_SECONDS = 0.2
_RUNS_AT_ONCE = 1000
# Of rows that pass through Python.
_BATCH_BYTES = 32 * 1024 * 1024
_BYTES_PER_ROW = 500


def wait_for_collectors(server: Server, home: str) -> list[str]:
    """Have each collector insert all that it has acknowledged by now. Returns a note if any is down instead."""
    asked_ns, give_up_at = server.now_ns(), time.monotonic() + _COLLECTORS_SECONDS
    if waiting := read_shared_state(server).collecting:
        share(server, {FLUSH: asked_ns})
    while waiting:
        time.sleep(_PAUSE_SECONDS)
        flushed = read_shared_state(server).flushed
        waiting = {name for name in waiting if flushed.get(name, 0) < asked_ns}
        living = heartbeats.alive(server)
        if not any(living.get(name) in heartbeats.COLLECTORS for name in waiting):
            break
        if time.monotonic() > give_up_at:
            raise Unavailable(f"{counted(len(waiting), 'collector')} did not insert their journals in two minutes")
    # The backup has inserted the journal of its own home.
    if down := waiting - {home_id(home)}:
        stopped = f"{counted(len(down), 'collector')} stopped (home-id {', '.join(sorted(down))})"
        return [f"{stopped}; what is left in their journals is not in the backup until they are started again."]
    return []


def copy_tables(source: ClickHouseSnapshot, writing: Writing, progress: Progress) -> list[str]:
    """Copy every table. Returns a note if the copy could not be compared with the source."""
    server = source.server
    began_ns, changed = server.now_ns(), _behind(server)
    [(runs_before,)] = source.rows("SELECT count(*) FROM traces")
    _copy_state_and_audit(source, writing)
    # Before the runs, so that a summary which lacks a verdict here counts as changed.
    _append(writing, "scores", source.structs("annotations", f"name != '{UNREADABLE_SCORE}'"))
    parts = source.parts()
    for done, part in enumerate(parts, 1):
        with writing() as transaction:
            _copy_runs(part, transaction, _analysed_since(server, began_ns))
            transaction.commit()
        progress(done, len(parts))
    changed |= _behind(server)
    changed |= _analysed_since(server, began_ns)
    _copy_again(source, writing, sorted(changed))
    for table in ("logs", "content"):
        _append(writing, table, source.structs(table, "true"))
    with writing() as transaction:
        return _verify(source, transaction.snapshot, runs_before, began_ns)


def _behind(server: Server) -> set[str]:
    return {run_id for (run_id,) in server.rows(behind_runs(server))}


def _analysed_since(server: Server, time_ns: int) -> set[str]:
    query = f"SELECT DISTINCT run FROM {server.table('runs')} WHERE version >= {time_ns}"
    return {run_id for (run_id,) in server.rows(query)}


def _copy_state_and_audit(source: ClickHouseSnapshot, writing: Writing) -> None:
    shared, (chain, trail) = read_shared_state(source.server), source.audit_trail()
    _append(writing, "audit", trail.structs("audit", "true"))
    with writing() as transaction:
        manifest = _tables(transaction).manifest
        manifest.prices, manifest.clock, manifest.audit = shared.prices, shared.clock, chain
        manifest.lost, manifest.damaged = shared.status.lost, shared.status.damaged
        transaction.commit()


def _append(writing: Writing, table: str, rows: Iterable[Any]) -> None:
    for batch in batched_by_size(rows, _bytes_of, _BATCH_BYTES):
        with writing() as transaction:
            transaction.append(table, sorted(batch, key=attrgetter(*ORDER[table].split(", "))))
            transaction.commit()


def _bytes_of(row: Any) -> int:
    return _BYTES_PER_ROW + len(getattr(row, "lines", ""))


def _copy_runs(part: ClickHouseSnapshot, transaction: Transaction, changed: set[str]) -> None:
    """Write a part's runs as one segment."""
    target, rows = _tables(transaction), {}
    # Spans first and outlines last: if retention prunes a run meanwhile, what its summary names is still here.
    for table in ("spans", "runs", "calls", "outlines", "scores"):
        condition = f"name = '{UNREADABLE_SCORE}'" if table == "scores" else "true"
        path = os.path.join(scratch_folder(target.home), f"{table}.parquet")
        rows[table] = f"({part.fetch(WHOLE[table], path, condition)})"
    # A run whose start moves can be in two parts.
    copied = [run_id for (run_id,) in target.rows(f"SELECT run FROM traces WHERE {one_of('run', changed)}")]
    kinds = {"spans": HAS_SPANS, "outlines": f"NOT {HAS_SPANS}"}
    runs = f"SELECT run FROM {rows['runs']} WHERE NOT {one_of('run', copied)}"
    segment = target.write_selected(
        {table: f"FROM {query} WHERE run IN ({runs} AND {kinds.get(table, 'true')})" for table, query in rows.items()}
    )
    if segment.rows:
        written = target.within([segment])
        [(segment.review_ns,)] = written.rows("SELECT min(review_ns) FROM traces")
        segment.writers = [name for (name,) in written.rows("SELECT DISTINCT writer FROM spans WHERE writer != ''")]
        target.manifest.segments.append(segment)


def _copy_again(source: ClickHouseSnapshot, writing: Writing, run_ids: list[str]) -> None:
    with writing() as transaction:
        # First, so that a run which is being forgotten does not come back.
        forgotten = f"SELECT name, max(time_ns) FROM {source.server.table('tombstones')} GROUP BY name"
        if times := dict(source.server.rows(forgotten)):
            Tombstones(transaction.snapshot.home).save(times)
    for batch in batched(run_ids, _RUNS_AT_ONCE):
        tables, chosen = source.at(source.locate(batch)), one_of("run", batch)
        gaps = list(tables.structs("annotations", f"{chosen} AND name = '{UNREADABLE_SCORE}'"))
        with writing() as transaction:
            transaction.add([*tables.structs("spans", chosen), *gaps])
            transaction.analyse(again=batch)
            transaction.commit()


def _verify(source: ClickHouseSnapshot, copy: Snapshot, runs_before: int, began_ns: int) -> list[str]:
    """Compare the runs' totals. If the source has changed meanwhile, the copy must have as many runs as it had."""
    server, expected, found = source.server, totals_of(source), totals_of(copy)
    if read_shared_state(server).deleted_ns >= began_ns:
        return ["Rows were deleted during the backup, so its totals were not compared with the source. Take another."]
    if _behind(server) or _analysed_since(server, began_ns) or found["outlines"] != expected["outlines"]:
        is_whole = found["traces"][0] >= runs_before
    else:
        # The source may still have spans that pruning is about to delete.
        views = ("traces", "claims") if expected["outlines"][0] else ("traces", "claims", "spans")
        is_whole = all(found[view] == expected[view] for view in views)
    if not is_whole:
        raise SpanbookError(f"the copy's totals differ from those of {source.place}")
    return []


def _tables(transaction: Transaction) -> ParquetSnapshot:
    assert isinstance(transaction.snapshot, ParquetSnapshot)
    return transaction.snapshot
