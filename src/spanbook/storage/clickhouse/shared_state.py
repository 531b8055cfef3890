"""The few values that all homes share: prices, the clock's history, and what each home has lost or left open."""

from typing import Any

import msgspec

from spanbook.pricing.price_file import PriceFile
from spanbook.storage.clickhouse.inserts import insert_tuples
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.tables import NOW_NS
from spanbook.storage.clock import ClockHistory
from spanbook.storage.snapshot import Status

HOME = "home "
SENT = "sent "
FLUSH = "flush"
FLUSHED = "flushed "
COLLECTING = "collecting "


class HomeReport(msgspec.Struct, omit_defaults=True):
    # Records that its writers could not write, and journal lines that could not be read.
    lost: int = 0
    damaged: int = 0
    # Its writers that have stored open spans, each with the earliest start of those.
    writers: dict[str, int] = {}
    reported_ns: int = 0


class SharedState(msgspec.Struct):
    prices: PriceFile | None = None
    clock: ClockHistory = msgspec.field(default_factory=ClockHistory)
    homes: dict[str, HomeReport] = {}
    # By home, as JSON: what it had sent to the store that this one was copied or migrated from.
    sent_before: dict[str, str] = {}
    # The times of the last deletion and the last repricing.
    deleted_ns: int = 0
    repriced_ns: int = 0
    # Whether `spanbook copy` or `migrate` has begun and not ended.
    is_copying: bool = False
    # When a backup last asked the collectors to insert their journals, and which such time each one has answered.
    flush_ns: int = 0
    flushed: dict[str, int] = {}
    # The homes whose collector has started, and has not said that it is leaving. Unlike heartbeats, these last.
    collecting: set[str] = set()
    shards: int = 0
    tombstones: int = 0
    # How long the oldest entry has waited for its place in the audit trail.
    audit_wait_ns: int = 0

    @property
    def status(self) -> Status:
        lost, damaged = (sum(getattr(each, name) for each in self.homes.values()) for name in ("lost", "damaged"))
        return Status(lost, damaged, self.deleted_ns, self.repriced_ns, self.clock.doubted_ns)


def read_shared_state(server: Server) -> SharedState:
    """Read it all in one query, since every command and every round of a collector begins with it."""
    waiting = f"SELECT at_ns FROM {server.table('audit_queue')} GROUP BY at_ns HAVING sum(pending) > 0"
    rows = server.rows(
        f"""SELECT name, value, at_ns, shardCount(), (SELECT count() FROM {server.table("tombstones")}),
        (SELECT if(count() > 0, {NOW_NS} - min(at_ns), 0) FROM ({waiting}))
        FROM {server.table("state")} FINAL"""
    )
    state = SharedState()
    for name, value, at_ns, shards, tombstones, audit_wait_ns in rows:
        # Every row has the same three.
        state.shards, state.tombstones, state.audit_wait_ns = max(1, shards), tombstones, audit_wait_ns
        if name == "prices":
            state.prices = msgspec.json.decode(value, type=PriceFile)
        elif name == "clock":
            state.clock = msgspec.json.decode(value, type=ClockHistory)
        elif name == "copying":
            state.is_copying = msgspec.json.decode(value, type=bool)
        elif name == "deletion":
            state.deleted_ns = at_ns
        elif name == "repricing":
            state.repriced_ns = at_ns
        elif name == FLUSH:
            state.flush_ns = int(value)
        elif name.startswith(FLUSHED):
            state.flushed[name.removeprefix(FLUSHED)] = int(value)
        elif name.startswith(COLLECTING) and value == "true":
            state.collecting.add(name.removeprefix(COLLECTING))
        elif name.startswith(SENT):
            state.sent_before[name.removeprefix(SENT)] = value
        elif name.startswith(HOME):
            state.homes[name.removeprefix(HOME)] = msgspec.json.decode(value, type=HomeReport)
    return state


def share(server: Server, values: dict[str, Any]) -> None:
    """Set values by name. The latest of each counts."""
    rows = [(name, msgspec.json.encode(value).decode()) for name, value in values.items()]
    insert_tuples(server, "state", rows, name="String", value="String")
