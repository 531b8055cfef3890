"""Delete rows from the disk, by mutations. A mutation's text stays on the server, so it names runs only by hashes."""

from collections.abc import Collection, Mapping
from hashlib import md5

from spanbook.analysis.actions import DETAIL_COLUMNS
from spanbook.model.batches import batched
from spanbook.storage.clickhouse.changes import Change, behind_runs, read_purges
from spanbook.storage.clickhouse.deployment import Deployment
from spanbook.storage.clickhouse.inserts import Inserter
from spanbook.storage.clickhouse.run_counts import note_writes
from spanbook.storage.clickhouse.snapshot import ClickHouseSnapshot
from spanbook.storage.clickhouse.tables import tables
from spanbook.storage.clickhouse.translation import translate
from spanbook.storage.clickhouse.translation.values import constant
from spanbook.storage.schema import OUTLINES
from spanbook.storage.snapshot import WHOLE, one_of

_RUN = "reinterpretAsInt64(MD5(run))"
# Keeper takes a statement of up to 1 MB.
_IDS_AT_ONCE = 20_000
# Mutations that wait together are done in one pass over each part.
_MUTATIONS_AT_ONCE = 20
_PURGES_AT_ONCE = _IDS_AT_ONCE * _MUTATIONS_AT_ONCE


def mutate(deployment: Deployment, table: str, condition: str, *, wait: bool = True) -> None:
    deployment.everywhere(
        f"ALTER TABLE {deployment.local(table)}{deployment.on_cluster} DELETE WHERE {condition} "
        f"SETTINGS mutations_sync = {2 if wait else 0}"
    )


def delete_rows(deployment: Deployment, snapshot: ClickHouseSnapshot, table: str, condition: str) -> int:
    """Delete such logs, or all the scores or content of the runs that have such rows. Returns how many."""
    key = "id" if table == "logs" else "run"
    counts = dict(snapshot.rows(f"SELECT {key}, count(*) FROM {WHOLE[table]} WHERE {condition} GROUP BY {key}"))
    if table == "logs":
        _delete_listed(deployment, table, "id", list(counts))
    else:
        _delete_of_runs(deployment, table, counts)
    return sum(counts.values())


def delete_runs(deployment: Deployment, snapshot: ClickHouseSnapshot, run_ids: Collection[str]) -> None:
    """Delete runs' spans and all that is made of them. What finds a run goes last, so that this can be done again."""
    slots = {slot for place in snapshot.locate(run_ids).values() for slot in place.slots}
    for table in ("spans", "call_keys", "runs", "changes", "run_slots"):
        _delete_of_runs(deployment, table, run_ids, _one_of("slot", slots) if table in ("spans", "runs") else "true")
        if table in ("spans", "runs"):
            note_writes(deployment.server, slots)


def outline_runs(inserter: Inserter, part: ClickHouseSnapshot, reasons: Mapping[str, str]) -> None:
    """Give runs an outline and their new `detail`, and queue their spans for `purge_spans`.

    A run that gains a span meanwhile is left as it is.
    """
    server, pruned_ns = inserter.server, inserter.server.now_ns()
    inserter.changes(Change(run_id, "purge") for run_id in reasons)
    quiet = f"{OUTLINES} WHERE {one_of('run', reasons)} GROUP BY run HAVING max(received_ns) <= {pruned_ns}"
    outlines = translate(quiet, None, lambda _: f"({part.stored_rows('spans', '*')})")
    detail = f"transform(run, {constant(list(reasons))}, {constant(list(reasons.values()))}, '')"
    # Just above the row that it replaces, so that any later analysis wins.
    new = {"detail": detail, "marks": "outlines.marks", "pruned_ns": str(pruned_ns), "version": "version + 1"}
    new |= dict.fromkeys(DETAIL_COLUMNS, "NULL")
    names = [name for name in tables()["runs"].columns if name != "as_json"]
    runs = part.stored_rows("runs", "* EXCEPT (marks, as_json)", f"run GLOBAL NOT IN ({behind_runs(server)})")
    server.run(
        f"""INSERT INTO {server.table("runs")} (`{"`, `".join(names)}`)
        SELECT {", ".join(new.get(name, f"`{name}`") for name in names)}
        FROM ({runs}) AS runs GLOBAL ALL INNER JOIN ({outlines}) AS outlines USING (run)"""
    )


def purge_spans(deployment: Deployment, inserter: Inserter, snapshot: ClickHouseSnapshot) -> bool:
    """Delete the spans of the queued runs that have an outline. Returns whether there were any.

    Only what had arrived before the run was seen not to be behind goes, since only that is surely counted.
    """
    server, has_purged = inserter.server, False
    while True:
        counted_ns = server.now_ns()
        if not (purges := read_purges(server, _PURGES_AT_ONCE)):
            return has_purged
        queued = {each.run for each in purges}
        outlined = snapshot.at(snapshot.locate(queued)).stored_rows("runs", "run, slots", "marks != ''")
        slots = {run_id: its_slots for run_id, its_slots in server.rows(outlined) if run_id in queued}
        in_slots = _one_of("slot", {slot for each in slots.values() for slot in each})
        _delete_of_runs(deployment, "spans", slots, f"{in_slots} AND received_ns <= {counted_ns}")
        inserter.changes(each.handled() for each in purges)
        if len(purges) < _PURGES_AT_ONCE:
            return True
        has_purged = True


def old_parts_are_gone(deployment: Deployment, since_ns: int) -> bool:
    """Whether the parts that were replaced by some time have left the disks. Cloud removes its own in its own time."""
    server, topology = deployment.server, deployment.topology
    if topology.replication == "cloud":
        return True
    parts = f"clusterAllReplicas({constant(topology.cluster)}, system.parts)" if topology.cluster else "system.parts"
    # A part's time is rounded down to a second.
    is_old = f"NOT active AND toUnixTimestamp(modification_time) <= {since_ns // 10**9}"
    return not server.rows(f"SELECT 1 FROM {parts} WHERE {server.is_ours} AND {is_old} LIMIT 1")


def _delete_of_runs(deployment: Deployment, table: str, run_ids: Collection[str], condition: str = "true") -> None:
    hashes = [md5(run_id.encode(), usedforsecurity=False).digest()[:8] for run_id in run_ids]
    _delete_listed(deployment, table, _RUN, [int.from_bytes(each, "little", signed=True) for each in hashes], condition)


def _one_of(key: str, numbers: Collection[int]) -> str:
    """Write a condition with no subquery, which a replicated table's mutation may not have."""
    return f"{key} IN {list(numbers)}"


def _delete_listed(deployment: Deployment, table: str, key: str, ids: list[int], condition: str = "true") -> None:
    batches = list(batched(ids, _IDS_AT_ONCE))
    for number, batch in enumerate(batches, 1):
        wait = number % _MUTATIONS_AT_ONCE == 0 or number == len(batches)
        mutate(deployment, table, f"{condition} AND {_one_of(key, batch)}", wait=wait)
