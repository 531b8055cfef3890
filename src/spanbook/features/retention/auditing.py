"""Verify the audit trail, and list its entries."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from msgspec import Struct

from spanbook.features.retention.forgotten import run_id_of
from spanbook.features.shared.figures import moment
from spanbook.privacy.keys import Hasher, load_secret
from spanbook.storage.audit import PRUNED, link
from spanbook.storage.schema import AuditRow, literal
from spanbook.storage.snapshot import Chain, Snapshot
from spanbook.storage.store import Store

_ENTRIES_AT_ONCE = 50_000
_LARGEST = 2**63 - 1
_MAX_PROBLEMS = 20


class AuditEntry(Struct):
    number: int
    time: datetime
    event: str
    # Keyed hashes of the ids.
    run: str | None
    span: str | None
    decision: str | None
    count: int | None
    # The key or the person that read content on a server.
    who: str | None


class Audit(Struct):
    ok: bool
    problems: list[str]
    entries: int
    pruned: int
    # The hash of the last entry. Kept somewhere else, it shows that the trail up to here is never rewritten.
    head: str | None
    # Newest first.
    latest: list[AuditEntry]


def audit(store: Store, reference: str | None, earlier_head: str | None, limit: int) -> Audit:
    """Verify the whole audit trail, and list its latest entries: all, or those of one run."""
    with store.read() as snapshot:
        keyed_run = reference and Hasher(load_secret(store.settings)).fingerprint(run_id_of(store, reference))
        # The chain says more than a file's checksum: which entry was changed.
        return _verify(*snapshot.audit_trail(), keyed_run, earlier_head and earlier_head.strip().lower(), limit)


def _in_order(snapshot: Snapshot, pruned: int) -> Iterator[AuditRow]:
    """Read the entries in order, in ranges that bound each sort. The outer ranges are open, to catch forged numbers."""
    stored = snapshot.rows("SELECT count(*) FROM audit")[0][0]
    edges = range(pruned + _ENTRIES_AT_ONCE, pruned + stored, _ENTRIES_AT_ONCE)
    for after, until in pairwise((-_LARGEST, *edges, _LARGEST)):
        yield from snapshot.structs("audit", f"number > {after} AND number <= {until} ORDER BY number")


def _verify(chain: Chain, snapshot: Snapshot, keyed_run: str | None, earlier_head: str | None, limit: int) -> Audit:
    problems = []
    number, previous = chain.pruned, chain.base
    entries = recorded_pruning = 0
    has_earlier_head = earlier_head in (None, chain.base)
    for entry in _in_order(snapshot, chain.pruned):
        if entry.number != number + 1:
            problems.append(f"entry {entry.number} follows entry {number}")
        elif entry.hash != link(previous, entry):
            problems.append(f"entry {entry.number} does not match its hash")
        del problems[_MAX_PROBLEMS:]
        number, previous, entries = entry.number, entry.hash, entries + 1
        recorded_pruning = entry.count if entry.event == PRUNED else recorded_pruning
        has_earlier_head |= entry.hash == earlier_head
    if (number, previous) != (chain.length, chain.head):
        problems.append(f"the trail ends at entry {number}, which is not the end that the store has on record")
    if recorded_pruning != chain.pruned:
        problems.append(f"it starts after entry {chain.pruned}, but no entry records that pruning")
    if not has_earlier_head:
        problems.append("no entry has the given head: the trail was rewritten, or pruned past it")
    chosen = "true" if keyed_run is None else f"run = {literal(keyed_run)}"
    latest = [
        AuditEntry(
            e.number,
            moment(e.time_ns),
            e.event,
            e.run or None,
            e.span or None,
            e.decision or None,
            e.count or None,
            e.who or None,
        )
        for e in snapshot.structs("audit", f"{chosen} ORDER BY number DESC LIMIT {limit}")
    ]
    return Audit(not problems, problems, entries, chain.pruned, chain.head or None, latest)
