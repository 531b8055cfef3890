"""The audit trail. Each entry's hash covers the one before it, and the store notes both ends of the chain."""

from collections.abc import Iterable
from hashlib import sha256

import msgspec

from spanbook.analysis.orphan_tool_calls import decision_of
from spanbook.model.hashing import hash64
from spanbook.model.records import Span
from spanbook.privacy.keys import Hasher
from spanbook.storage.schema import AuditRow
from spanbook.storage.snapshot import Chain, Snapshot, one_of

# The event of an entry that records the pruning of the trail itself. Its count is all that have been pruned so far.
PRUNED = "prune_audit"
_DECISION_CHARACTERS = 40


def decisions(spans: Iterable[Span]) -> list[AuditRow]:
    return [
        AuditRow(span.kind, span.end_ns or span.start_ns, span.run, span.span_id, decision[:_DECISION_CHARACTERS])
        for span in spans
        if span.kind in ("guard", "approval") and (decision := decision_of(span)) is not None
    ]


def keyed(entries: list[AuditRow], hasher: Hasher) -> list[AuditRow]:
    """Give entries their ids, and keyed hashes in place of those of runs and spans."""
    for entry in entries:
        # A decision is seen again each time that its run is ingested, and its time moves when its span ends.
        same = (entry.event, entry.run, entry.span, entry.decision, entry.span or entry.time_ns, entry.count)
        entry.id = hash64(hasher.fingerprint(same).encode())
        entry.run = entry.run and hasher.fingerprint(entry.run)
        entry.span = entry.span and hasher.fingerprint(entry.span)
    return entries


def chained(snapshot: Snapshot, chain: Chain, entries: list[AuditRow], now_ns: int) -> list[AuditRow]:
    """Number and hash the entries that the trail does not have yet, and move the chain's end past them."""
    fresh = {entry.id: entry for entry in entries}
    for (stored,) in snapshot.rows(f"SELECT DISTINCT id FROM audit WHERE {one_of('id', fresh)}"):
        del fresh[stored]
    rows = sorted(fresh.values(), key=lambda entry: (entry.time_ns, entry.id))
    for entry in rows:
        entry.number, entry.logged_ns = chain.length + 1, now_ns
        entry.hash = link(chain.head, entry)
        chain.length, chain.head = entry.number, entry.hash
    return rows


def link(previous: str, entry: AuditRow) -> str:
    *covered, _, who = msgspec.structs.astuple(entry)
    # An entry without a name hashes as it does in a trail that has no such column.
    return sha256(msgspec.json.encode((previous, *covered, *filter(None, [who])))).hexdigest()


def expired(snapshot: Snapshot, before_ns: int) -> tuple[int, int, str]:
    """Count the entries that are due to go, and give the last one's number and hash. Only a beginning can go."""
    chain, tables = snapshot.audit_trail()
    [(first_kept,)] = tables.rows(f"SELECT min(number) FROM audit WHERE logged_ns >= {before_ns}")
    last = chain.length if first_kept is None else first_kept - 1
    found = snapshot.rows(f"SELECT hash FROM audit WHERE number = {last} AND number > {chain.pruned}")
    return (last - chain.pruned, last, found[0][0]) if found else (0, 0, "")
