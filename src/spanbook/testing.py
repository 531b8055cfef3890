"""Helpers for testing code that is traced with Spanbook."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from typing import Any

from spanbook.features.digest.digest import Digest, digest
from spanbook.model.records import Log, Span
from spanbook.sdk import process
from spanbook.sdk.clocks import FakeClock
from spanbook.sdk.lifecycle import init, shutdown
from spanbook.settings import DEFAULT_WORKSPACE, NO_ENDPOINT, Settings
from spanbook.storage.store import Store

__all__ = ["Capture", "FakeClock", "capture"]

_KEY = "spanbook.testing: not a secret"


class Capture:
    """What has been recorded so far, read through the real journal, store and analysis."""

    def __init__(self, home: str, clock: FakeClock, prices: str | None) -> None:
        self.home = home
        self.clock = clock
        self._store = Store(Settings(home=home, prices=prices), clock.time_ns)

    def spans(self) -> list[Span]:
        """The spans so far, in order of their start."""
        return self._read("spans", "start_ns, span_id")

    def logs(self) -> list[Log]:
        return self._read("logs", "time_ns")

    def digest(self, run: str = "last") -> Digest:
        self._store.refresh()
        with self._store.read() as snapshot:
            return digest(snapshot, run)

    def _read(self, table: str, order: str) -> list[Any]:
        self._store.refresh()
        with self._store.read() as snapshot:
            return list(snapshot.structs(table, f"true ORDER BY {order}"))


@contextmanager
def capture(*, seed: int = 0, prices: str | os.PathLike[str] | None = None, **options: Any) -> Iterator[Capture]:
    """Record into a temporary store, with a fake clock and seeded ids: the same seed gives the same bytes.

    Faults in recording are raised. Other keyword arguments go to `spanbook.init`.
    """
    outer = process.active
    with tempfile.TemporaryDirectory(prefix="spanbook-") as home:
        clock = FakeClock()
        fixed: dict[str, Any] = {"service": "test", "key": _KEY, "record": False, "privacy": "standard", "strict": True}
        fixed["endpoint"] = NO_ENDPOINT
        try:
            init(**fixed | options, home=home, workspace=DEFAULT_WORKSPACE, clock=clock, ids=Random(seed).randbytes)
            yield Capture(home, clock, (prices and os.fspath(prices)) or None)
        finally:
            shutdown()
            process.active = outer
