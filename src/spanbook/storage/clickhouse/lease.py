"""The writer's lease and atomic commit, built on the only compare-and-swap that ClickHouse has without Keeper.

That is RENAME, which fails if the old name is gone. The head's name holds the state, so a writer whose turn was taken
from it, however long it was paused, cannot commit. Clocks and heartbeats only decide when a turn may be taken.

ClickHouse does not sync a rename, so a loss of power can undo the last few. Each commit's manifest is synced before
its rename, and the store goes on from there.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from clickhouse_connect.driver.exceptions import ClickHouseError, DatabaseError
from msgspec import Struct, structs

from spanbook.errors import SpanbookError, Unavailable
from spanbook.storage.clickhouse.servers import Server

FREE = "free"
# A process that is silent for this long is taken to be dead.
LEASE_SECONDS = 10.0
BEAT_SECONDS = 1.0
_POLL_SECONDS = 0.05
_LOOKS_FOR_HEAD = 20


class Head(Struct, frozen=True):
    # The turn whose manifest is the store's, and the earliest whose segments are all still there.
    committed: int
    horizon: int
    turn: int
    holder: str

    def __str__(self) -> str:
        return "_".join(map(str, ("head", *structs.astuple(self))))


class Lease:
    """The right to write. Each time that it is taken is a numbered turn, which may commit one manifest."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._presence = f"{server.database}.presence"

    def head(self) -> Head:
        server = self._server
        for _ in range(_LOOKS_FOR_HEAD):
            # It is missing for a moment while another process creates the store.
            if names := server.rows(f"SELECT name FROM system.tables WHERE {server.is_ours} AND name LIKE 'head%'"):
                _, committed, horizon, turn, holder = names[0][0].split("_")
                return Head(int(committed), int(horizon), int(turn), holder)
            time.sleep(_POLL_SECONDS)
        raise SpanbookError(f"the table head_... of {server.address} is missing; restore it from a backup")

    def recovered(self, head: Head) -> Head:
        """With the last manifest that was saved, if the head does not show how its turn ended.

        Where that turn did not commit after all, its manifest is whole all the same, and its journals are still there.
        """
        [(saved,)] = self._server.rows(f"SELECT max(turn) FROM {self._server.database}.manifests")
        is_unsettled = saved > head.turn or (saved == head.turn and head.holder != FREE)
        return structs.replace(head, committed=saved, turn=saved) if is_unsettled else head

    def take(self, home_id: str) -> Head:
        """In order of arrival. The caller holds its home's lock, so an earlier holder from there is dead."""
        token = home_id + os.urandom(4).hex()
        watched, watched_since, announced = None, 0.0, None
        while True:
            head, now = self.head(), time.monotonic()
            if head != watched:
                watched, watched_since = head, now
            is_vacant = head.holder == FREE or head.holder.startswith(home_id)
            if not is_vacant and now - watched_since > LEASE_SECONDS:
                is_vacant = head.holder not in self._present("writing", LEASE_SECONDS)
            if is_vacant and next(iter(self._present("waiting", BEAT_SECONDS)), token) == token:
                last = self.recovered(head)
                mine = Head(last.committed, last.horizon, last.turn + 1, token)
                with suppress(Unavailable), fenced(self._server):
                    self._rename(head, mine)
                    if announced is not None:
                        self._announce(token, "writing", mine.turn)
                    return mine
            if announced is None or now - announced > BEAT_SECONDS / 3:
                self._announce(token, "waiting", 0)
                announced = now
            time.sleep(_POLL_SECONDS)

    def end(self, mine: Head, committed: int, horizon: int) -> None:
        with fenced(self._server):
            self._rename(mine, Head(committed, horizon, mine.turn, FREE))

    def earliest_read(self) -> int | None:
        """The turn of the oldest manifest that a reader is known to use."""
        return min(self._present("reading", LEASE_SECONDS).values(), default=None)

    @contextmanager
    def heartbeat(self, token: str, role: str, turn: int) -> Iterator[None]:
        """Tell the others, from the first beat on, that this process is still writing or reading."""
        done = threading.Event()

        def beat() -> None:
            has_spoken = False
            while not done.wait(BEAT_SECONDS):
                with suppress(ClickHouseError):
                    self._announce(token, role, turn)
                    has_spoken = True
            if has_spoken:
                with suppress(ClickHouseError):
                    self._announce(token, "gone", turn)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _rename(self, old: Head, new: Head) -> None:
        database = self._server.database
        self._server.run(f"RENAME TABLE {database}.{old} TO {database}.{new}")

    def _announce(self, token: str, role: str, turn: int) -> None:
        self._server.run(f"INSERT INTO {self._presence} (token, role, turn) VALUES ('{token}', '{role}', {turn})")

    def _present(self, role: str, seconds: float) -> dict[str, int]:
        """Each one's turn, by token, in order of arrival."""
        return dict(
            self._server.rows(
                f"""SELECT token, max(turn) FROM {self._presence} GROUP BY token
                HAVING argMax(role, at) = '{role}' AND {younger_than("max(at)", seconds)} ORDER BY min(at), token"""
            )
        )


@contextmanager
def fenced(server: Server) -> Iterator[None]:
    """For a statement that names a head, which fails if another process has renamed that."""
    try:
        yield
    except DatabaseError as error:
        if "UNKNOWN_TABLE" not in str(error):
            raise
        raise Unavailable(
            f"another process took over {server.address} while this one was silent; nothing was lost, so try again"
        ) from None


def younger_than(column: str, seconds: float) -> str:
    """By the server's clock, so that those of the collectors need not agree."""
    return f"{column} > now64(6) - INTERVAL {round(seconds * 1000)} MILLISECOND"
