"""Send batches: wait when told to, split what is too large, and count what is refused."""

import time
from collections import deque
from collections.abc import Callable
from random import Random
from typing import Any

import msgspec

from spanbook.model.records import Log, Span
from spanbook.otlp.encode import logs_request, traces_request
from spanbook.privacy.scrub import CUT_MARK
from spanbook.sdk.export.closerange import opening_files
from spanbook.sdk.export.destination import Destination, Signal, Target
from spanbook.sdk.export.reply import Reply
from spanbook.sdk.export.transport import open_transport, request_body

_RECORDS_PER_REQUEST = 2000
_FIRST_BACK_OFF_SECONDS = 0.5
_LONGEST_BACK_OFF_SECONDS = 30.0
# Also the wait after a wrong address or token, which someone has to fix.
_LONGEST_PAUSE_SECONDS = 300.0
# Values shorter than this are not worth cutting.
_SMALL_VALUE_BYTES = 256


class ExportBatch(msgspec.Struct):
    signal: Signal
    records: list[Any]


def export_batches(spans: list[Span], logs: list[Log]) -> list[ExportBatch]:
    return [
        ExportBatch(whole.signal, whole.records[first : first + _RECORDS_PER_REQUEST])
        for whole in (ExportBatch("traces", spans), ExportBatch("logs", logs))
        for first in range(0, len(whole.records), _RECORDS_PER_REQUEST)
    ]


class Sender:
    def __init__(self, destination: Destination, warn_once: Callable[[str, str], None]) -> None:
        self.dropped = 0
        # None until a request for traces has been accepted.
        self.is_spanbook: bool | None = None if destination.traces else False
        # What the receiver last said that it keeps of content.
        self.keeps: str | None = None
        self._targets = {target.signal: target for target in (destination.traces, destination.logs) if target}
        self._transports = {signal: open_transport(target) for signal, target in self._targets.items()}
        self._warn_once = warn_once
        # Not the shared generator, whose sequence the program may rely on.
        self._jitter = Random().uniform
        self._back_off = _FIRST_BACK_OFF_SECONDS
        self._retry_at = self._paused_until = 0.0

    def leave_parent(self) -> None:
        """Drop the parent's connections in a forked child."""
        self._transports, self._jitter = {}, Random().uniform
        self.dropped = 0

    def skip_back_off(self) -> None:
        """Allow the next attempt at once. A pause that the receiver asked for still holds."""
        self._retry_at, self._back_off = 0, _FIRST_BACK_OFF_SECONDS

    def is_due(self) -> bool:
        return time.monotonic() >= max(self._retry_at, self._paused_until)

    def send(self, waiting: deque[ExportBatch]) -> bool:
        """Send batches, and remove each once it is dealt with. False means that the rest must wait."""
        while waiting:
            if not self.is_due():
                return False
            batch = waiting[0]
            if (target := self._targets.get(batch.signal)) is None:
                waiting.popleft()
                continue
            reply = self._request(target, batch)
            if reply.outcome in ("retry", "misdirected"):
                self._wait(target, reply)
                return False
            waiting.popleft()
            self._back_off = _FIRST_BACK_OFF_SECONDS
            if reply.outcome == "accepted":
                if batch.signal == "traces":
                    self.is_spanbook = reply.is_spanbook
                self.keeps = reply.keeps
                self._count(target, min(reply.rejected, len(batch.records)), "a partial success")
            elif reply.outcome == "too_large" and (smaller := _smaller(batch)):
                waiting.extendleft(reversed(smaller))
            else:
                if not batch.records:  # it only asked who the receiver is
                    self.is_spanbook = False
                self._count(target, len(batch.records), reply.reason)
        return True

    def _request(self, target: Target, batch: ExportBatch) -> Reply:
        try:
            request = traces_request(batch.records) if batch.signal == "traces" else logs_request(batch.records)
            body = request_body(target, request)
        except (ValueError, TypeError):
            # Splitting finds the record that cannot be encoded, which would otherwise block the queue for good.
            return Reply("too_large" if len(batch.records) > 1 else "refused", "OTLP cannot hold it")
        if batch.signal not in self._transports:
            with opening_files:
                self._transports[batch.signal] = open_transport(target)
        return self._transports[batch.signal].send(body)

    def _wait(self, target: Target, reply: Reply) -> None:
        now = time.monotonic()
        delay = _LONGEST_PAUSE_SECONDS if reply.outcome == "misdirected" else self._back_off * self._jitter(0.5, 1)
        self._retry_at, self._paused_until = now + delay, now + min(reply.pause or 0, _LONGEST_PAUSE_SECONDS)
        self._back_off = min(2 * self._back_off, _LONGEST_BACK_OFF_SECONDS)
        fix = "; check the endpoint and its token" if reply.outcome == "misdirected" else ""
        self._warn_once(reply.outcome, f"cannot deliver to {target.shown} ({reply.reason}); records are kept{fix}")

    def _count(self, target: Target, records: int, reason: str) -> None:
        if records:
            self.dropped += records
            fix = "; if it takes no logs, set OTEL_LOGS_EXPORTER=none" if target.signal == "logs" else ""
            message = f"{target.shown} refused {target.signal} ({reason}); spanbook.dropped() keeps count{fix}"
            self._warn_once(target.signal, message)


def _smaller(batch: ExportBatch) -> list[ExportBatch]:
    """Split a batch in two, or cut the largest parts of its only record. Empty if nothing is left to cut."""
    records, half = batch.records, len(batch.records) // 2
    if half:
        return [ExportBatch(batch.signal, records[:half]), ExportBatch(batch.signal, records[half:])]
    return [ExportBatch(batch.signal, [cut]) for record in records if (cut := _cut(record)) is not None]


def _cut(record: Span | Log) -> Span | Log | None:
    """Copy a record without its largest attributes or events. None if it has no large ones."""
    sizes = {key: len(msgspec.json.encode(value)) for key, value in record.attributes.items()}
    events = len(msgspec.json.encode(record.events)) if isinstance(record, Span) else 0
    threshold = max(_SMALL_VALUE_BYTES, max([events, *sizes.values()]) // 2)
    large = [key for key, size in sizes.items() if size > threshold]
    cut = msgspec.structs.replace(record, attributes=record.attributes | dict.fromkeys(large, CUT_MARK))
    if isinstance(cut, Span):
        cut.dropped += len(large)
        if events > threshold:
            cut.dropped, cut.events = cut.dropped + len(cut.events), ()
    return None if cut == record else cut
