"""Records one HTTP response, as the library's hook tells it."""

import base64
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from spanbook.model.values import decode_json
from spanbook.privacy.placeholders import Placeholders
from spanbook.replay.format.streams import as_part, mask_body, mask_events
from spanbook.replay.recording.pending_call import PendingCall
from spanbook.replay.recording.requests import kept_headers
from spanbook.sdk.capture import framing
from spanbook.sdk.capture.exchange import Exchange
from spanbook.sdk.capture.request import Headers, header_text
from spanbook.sdk.process import catch_faults


class Listener(Exchange):
    """Records a response, and passes it on to the exchange if the request is a model call."""

    def __init__(self, pending: PendingCall, exchange: Exchange | None) -> None:
        self._pending = pending
        self._exchange = exchange
        self._decode: Callable[[bytes], bytes] | None = None

    def respond(self, status: int, headers: Headers, *, compressed: bool = True, timed: bool = True) -> None:
        self._record_head(status, headers, compressed)
        if self._exchange is not None:
            self._exchange.respond(status, headers, compressed=compressed, timed=timed)

    def feed(self, chunk: bytes) -> None:
        self._record_chunk(chunk)
        if self._exchange is not None:
            self._exchange.feed(chunk)

    def end(self, error: BaseException | None = None) -> None:
        self._pending.end(error)
        if self._exchange is not None:
            self._exchange.end(error)

    def close(self) -> None:
        self._pending.leave()
        if self._exchange is not None:
            self._exchange.close()

    def abandon(self) -> None:
        """Do nothing: the pending call and the exchange each end themselves once nothing refers to them."""

    @catch_faults
    def _record_head(self, status: int, headers: Any, compressed: bool) -> None:
        content_type = header_text(headers, "content-type")
        self._pending.open_stream(
            {"status": status, "headers": kept_headers(headers)},
            _mask_frames if framing.AMAZON_EVENTS in content_type else partial(mask_body, content_type),
        )
        if compressed:
            self._decode = framing.decompressor_for(header_text(headers, "content-encoding"))

    @catch_faults
    def _record_chunk(self, chunk: bytes) -> None:
        if self._pending.wants_parts and (plain := chunk if self._decode is None else self._decode(chunk)):
            self._pending.add(plain, len(plain))


def _mask_frames(chunks: list[bytes], placeholders: Placeholders) -> list[Any]:
    """Mask Amazon's event frames. They have checksums, so a replay builds them again."""
    buffer = bytearray()
    frames = []
    for chunk in chunks:
        buffer += chunk
        frames.append(list(framing.amazon_frames(buffer)))
    payloads: list[Any] = [decode_json(payload or b"{}") for each in frames for _, payload in each]
    # InvokeModel wraps an event of the model's own API.
    events = [decode_json(base64.b64decode(each["bytes"])) if "bytes" in each else each for each in payloads]
    masked = iter(zip(payloads, mask_events(events, placeholders), strict=True))

    def part(headers: bytes) -> dict[str, Any]:
        payload, event = next(masked)
        return {
            "frame": as_part(placeholders.mask_bytes(headers)),
            "event": json.dumps(event),
            "wrapped": "bytes" in payload,
        }

    return [[part(headers) for headers, _ in each] for each in frames]
