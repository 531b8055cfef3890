"""A worker: a process that only analyses its share of a shared store's runs."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from msgspec import Struct, structs

from spanbook.errors import SpanbookError, Unavailable
from spanbook.files import locked, make_folder
from spanbook.settings import Settings
from spanbook.storage.address import store_place
from spanbook.storage.engine import unwritable
from spanbook.storage.store import Store

# Only a look at the clock, unless a round is due.
_IDLE_SECONDS = 0.1
_OUTAGE_PAUSE_SECONDS = 2
# After a fault that may be this worker's own, the others have its share for this long.
_FAULT_PAUSE_SECONDS = 10

_log = logging.getLogger("spanbook.worker")


class Working(Struct):
    store: str
    home: str


def work(settings: Settings, announce: Callable[[Working], None], is_stopped: Callable[[], bool]) -> None:
    """Run until stopped. Only a fault at the start, such as a wrong password, ends it."""
    if settings.store is None:
        raise SpanbookError("a worker needs a store on ClickHouse; set SPANBOOK_STORE")
    with _free_home(settings.home) as home:
        store = Store(structs.replace(settings, home=home), role="worker")
        with suppress(Unavailable):
            store.refresh()
        announce(Working(store_place(settings), home))
        try:
            _keep_working(store, is_stopped)
        finally:
            store.leave()


def _keep_working(store: Store, is_stopped: Callable[[], bool]) -> None:
    failure = None
    while not is_stopped():
        try:
            if store.has_summaries_due():
                store.refresh()
                store.update_summaries()
                if failure is not None:
                    _log.warning("analysing again")
                failure = None
            else:
                time.sleep(_IDLE_SECONDS if store.exists() else _OUTAGE_PAUSE_SECONDS)
        except SpanbookError as error:
            is_outage = isinstance(error, Unavailable)
            # One outage has many messages.
            previous, failure = failure, "outage" if is_outage else str(error)
            if failure != previous:
                _log.error("cannot analyse, and will try again: %s", error)
            if not is_outage:
                store.leave()
            time.sleep(_OUTAGE_PAUSE_SECONDS if is_outage else _FAULT_PAUSE_SECONDS)


@contextmanager
def _free_home(home: str) -> Iterator[str]:
    """Take the first folder that no other worker has. One that starts again thus has the name and share that it had."""
    for number in count(1):
        folder = os.path.join(home, "workers", str(number))
        with ExitStack() as held:
            try:
                make_folder(folder)
                is_free = held.enter_context(locked(os.path.join(folder, "worker.lock"), wait=False))
            except OSError as error:
                raise unwritable(home, str(error.strerror)) from None
            if is_free:
                yield folder
                return
