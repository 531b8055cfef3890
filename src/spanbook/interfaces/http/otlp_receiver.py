"""Receives export requests for both HTTP and gRPC: checks for room, journals them, and answers once they are synced."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from google.protobuf.message import Message

from spanbook.interfaces.http import limits
from spanbook.interfaces.http.ingest_scheduler import IngestScheduler
from spanbook.interfaces.http.limits import Refusal
from spanbook.interfaces.http.otlp_decoding import RequestDecoder
from spanbook.interfaces.http.rates import RateLimit
from spanbook.interfaces.http.signals import Export
from spanbook.settings import Settings, content_level


class Receiver:
    """Receives for one workspace. The decoding thread and the limit on memory are shared by all."""

    # Off the event loop, so that a large request stalls no other, and one at a time, which bounds memory.
    _thread = ThreadPoolExecutor(1, "decoder")
    _in_flight = 0

    def __init__(self, settings: Settings, scheduler: IngestScheduler) -> None:
        # By signal, and by outcome or HTTP status.
        self.records: Counter[tuple[str, str]] = Counter()
        self.requests: Counter[tuple[str, int]] = Counter()
        # Each reply says this, and the SDK sends content only where it is kept.
        self.keeps = content_level(settings)
        self._home = settings.home
        self._scheduler = scheduler
        # With ClickHouse, the journal is also the queue while that is unreachable.
        self._backlog_limit = limits.BACKLOG_BYTES if settings.store is None else settings.queue_mb * limits.MIB
        self._decoder = RequestDecoder(settings)
        self._lock = asyncio.Lock()
        self._rate = settings.rate_limit and RateLimit(settings.rate_limit, 1)

    @property
    def is_over_rate(self) -> bool:
        return bool(self._rate and self._rate.wait_seconds)

    def check_disk(self) -> None:
        try:
            free = shutil.disk_usage(self._home).free
        except OSError as error:
            raise _unwritable(error) from None
        if free < limits.SPARE_DISK_BYTES + self._scheduler.backlog_bytes:
            raise Refusal(503, "the collector's disk is full; nothing was stored, so send it again later")

    def check_room(self) -> None:
        self.check_disk()
        if self._rate:
            self._rate.check("this workspace is over its `rate_limit`")
        if self._scheduler.backlog_bytes > self._backlog_limit:
            raise Refusal(503, "the collector is behind; nothing was stored, so send it again later")

    @contextmanager
    def holding(self) -> Iterator[Callable[[int], None]]:
        """Count a body against the memory limit, by calling the yielded function with the size of each piece."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if Receiver._in_flight + size > limits.IN_FLIGHT_BYTES:
                raise Refusal(503, "the collector is busy; nothing was stored, so send it again later")
            held += size
            Receiver._in_flight += size

        try:
            yield hold
        finally:
            Receiver._in_flight -= held

    async def accept(self, export: Export) -> Message:
        """Store a request and return the response, or raise a Refusal."""
        try:
            async with self._lock:
                self.check_room()
                result = await asyncio.wrap_future(self._thread.submit(self._decoder.decode, export))
                synced = self._scheduler.append(result.lines)
                if self._rate:
                    self._rate.spend(result.accepted)
            await synced
        except OSError as error:
            raise _unwritable(error) from None
        self._thread.submit(self._decoder.tally, result)
        self.records[export.signal.name, "accepted"] += result.accepted
        self.records[export.signal.name, "rejected"] += result.rejected
        return export.signal.response(result.rejected, result.message())


def _unwritable(error: OSError) -> Refusal:
    return Refusal(
        503, f"the collector cannot write to its disk ({error.strerror or 'it may be full'}); send it again later"
    )
