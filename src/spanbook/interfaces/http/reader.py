"""How the API and the pages reach the store: after ingest has caught up, and off the event loop."""

import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import msgspec

from spanbook.errors import Forbidden, NotFound, SpanbookError, Unavailable
from spanbook.interfaces.http.ingest_scheduler import IngestScheduler
from spanbook.interfaces.http.limits import Refusal
from spanbook.interfaces.http.read_threads import ReadThreads
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.storage.snapshot import Snapshot
    from spanbook.storage.store import Store

# After this long, a read is answered from what has been ingested.
_CATCH_UP_SECONDS = 10
# Ingest waits while a growing run is analysed. Reads do not wait for that, and are marked as behind.
_CATCH_UP_WHILE_HELD_SECONDS = 0.5
_BEHIND = "the collector is behind, and this may be among what it has yet to store; try again in a moment"
_STATUSES: dict[type[SpanbookError], int] = {Forbidden: 403, NotFound: 404, Unavailable: 503}

R = TypeVar("R")


class _NotStoredYet(Refusal):
    """What was named is not in the tables, but may be in the journal."""


class Reader:
    """Runs work on the store. An error becomes 404 for what is not there, 400 for bad input, or 5xx for the store."""

    def __init__(self, settings: Settings, scheduler: IngestScheduler) -> None:
        self.settings = settings
        self._scheduler = scheduler
        self._threads = ReadThreads()
        # The threads that are bringing a growing run's summary up to date.
        self._analysing: set[int] = set()
        self._stores = threading.local()

    async def read(self, question: str, query: Callable[["Snapshot"], R]) -> tuple[R, bool]:
        """Return the query's result, and whether it covers all that had been acknowledged.

        `question` names its kind, such as its route. Those of one kind share a few threads.
        """

        def answer() -> R:
            with self._store().read() as snapshot, refusing(400):
                if self._scheduler.error and self._scheduler.backlog_bytes:
                    snapshot.missing = f"what this server has received is not all stored: {self._scheduler.error}"
                if snapshot.reopen is not None and not snapshot.is_shared:
                    snapshot.reopen = self._noting_analysis()(snapshot.reopen)
                return query(snapshot)

        ask = partial(self._threads.read, question, answer)
        if self._analysing or self._scheduler.is_analysing_growing_runs:
            # A read of something that is still on its way does wait.
            with suppress(_NotStoredYet):
                return await self._after_ingest(_CATCH_UP_WHILE_HELD_SECONDS, ask)
        return await self._after_ingest(_CATCH_UP_SECONDS, ask)

    async def write(self, change: Callable[["Store"], R]) -> R:
        """Change the store. The caller has checked the role."""

        def answer() -> R:
            store = self._store()
            with refusing(400):
                return change(store)

        result, _ = await self._after_ingest(_CATCH_UP_SECONDS, lambda: self._threads.run("change", answer))
        return result

    def close(self) -> None:
        self._threads.close()

    async def _after_ingest(self, seconds: float, work: Callable[[], Awaitable[R]]) -> tuple[R, bool]:
        """Wait at most this long for ingest, and do the work. Returns its result, and whether ingest had caught up."""
        is_current = await self._scheduler.catch_up(seconds)
        has_backlog = not is_current and self._scheduler.backlog_bytes > 0
        try:
            with refusing(500):
                return await work(), is_current
        except Refusal as refusal:
            if refusal.status == 404 and has_backlog:
                raise _NotStoredYet(503, _BEHIND) from None
            raise

    @contextmanager
    def _noting_analysis(self) -> Iterator[None]:
        self._analysing.add(threading.get_ident())
        try:
            yield
        finally:
            self._analysing.discard(threading.get_ident())

    def _store(self) -> "Store":
        # Imported late, so that a collector that nobody reads never loads DuckDB.
        from spanbook.storage.store import Store

        if not hasattr(self._stores, "own"):
            self._stores.own = Store(msgspec.structs.replace(self.settings, prices=None))
            self._stores.own.keep_index()
        store: Store = self._stores.own
        return store


@contextmanager
def refusing(status: int) -> Iterator[None]:
    try:
        yield
    except SpanbookError as error:
        raise Refusal(_STATUSES.get(type(error), status), str(error)) from None
