"""How the API and the pages reach the store: after ingest has caught up, and off the event loop."""

import asyncio
import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from starlette.requests import Request

from spanbook.errors import Forbidden, NotFound, SpanbookError, Unavailable
from spanbook.features.shared.operation import Operation
from spanbook.features.shared.schemas import repeatable
from spanbook.interfaces.http.ingest_scheduler import IngestScheduler
from spanbook.interfaces.http.limits import Refusal
from spanbook.model.values import storable
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.storage.snapshot import Snapshot
    from spanbook.storage.store import Store

# After this long, a read is answered from what has been ingested.
_CATCH_UP_SECONDS = 10
_THREADS = 2
_STATUSES: dict[type[SpanbookError], int] = {Forbidden: 403, NotFound: 404, Unavailable: 503}
# A URL turns the plus sign of an offset, typed as it is, into a space.
_LOST_PLUS = re.compile(r"(^|\d\dT[\d:.]{2,20}) (?=\d\d)")
_WITH_OFFSETS = ("tz", "since", "until", "base", "new")

R = TypeVar("R")


class Reader:
    """Runs work on the store. An error becomes 404 for what is not there, 400 for bad input, or 5xx for the store."""

    def __init__(self, settings: Settings, scheduler: IngestScheduler) -> None:
        self.settings = settings
        self._scheduler = scheduler
        self._threads = ThreadPoolExecutor(_THREADS, "reader")
        self._stores = threading.local()

    async def read(self, query: Callable[["Snapshot"], R]) -> tuple[R, bool]:
        """Return the query's result, and whether it covers all that had been acknowledged."""

        def answer() -> R:
            with self._store().read() as snapshot, refusing(400):
                if self._scheduler.error and self._scheduler.backlog_bytes:
                    snapshot.missing = f"what this server has received is not all stored: {self._scheduler.error}"
                return query(snapshot)

        return await self._when_ingested(answer)

    async def write(self, change: Callable[["Store"], R]) -> R:
        """Change the store. The caller has checked the role."""

        def answer() -> R:
            store = self._store()
            with refusing(400):
                return change(store)

        return (await self._when_ingested(answer))[0]

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def _when_ingested(self, work: Callable[[], R]) -> tuple[R, bool]:
        is_current = await self._scheduler.catch_up(_CATCH_UP_SECONDS)
        with refusing(500):
            # The context says who is asking, and so whether content may be read.
            return await asyncio.wrap_future(self._threads.submit(copy_context().run, work)), is_current

    def _store(self) -> "Store":
        # Imported late, so that a collector that nobody reads never loads DuckDB.
        from spanbook.storage.store import Store

        if not hasattr(self._stores, "own"):
            self._stores.own = Store(msgspec.structs.replace(self.settings, prices=None))
            self._stores.own.keep_index()
        store: Store = self._stores.own
        return store


def parameters(
    request: Request, kind: type[Operation[Any]], extras: Collection[str] = (), without: Collection[object] = ()
) -> list[tuple[str, str]]:
    """Read the parameters in the query and the path. Refuse an unknown one, or a repeat of one that takes no list."""
    given = [pair for pair in (*request.query_params.multi_items(), *request.path_params.items()) if pair[0] != "token"]
    given = [pair for pair in given if pair not in without]
    counts = Counter(name for name, _ in given)
    with refusing(400):
        kind.check_names(name for name in counts if name not in extras)
    for name, count in counts.items():
        if count > 1 and name not in ("where", *repeatable(kind)):
            raise Refusal(400, f"the parameter {name!r} is given more than once")
    return [(name, storable(_LOST_PLUS.sub(r"\1+", text) if name in _WITH_OFFSETS else text)) for name, text in given]


@contextmanager
def refusing(status: int) -> Iterator[None]:
    try:
        yield
    except SpanbookError as error:
        raise Refusal(_STATUSES.get(type(error), status), str(error)) from None
