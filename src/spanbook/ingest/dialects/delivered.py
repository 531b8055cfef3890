"""The two forms that the SDK's delivery gives to spans for the sake of other back ends, and their undoing."""

from typing import Annotated, Literal

import msgspec

from spanbook.model import attrs
from spanbook.model.records import LATEST_TIME_NS, Attributes, Event, Kind, Span

_DIED = "the process died before this span ended"

_Time = Annotated[int, msgspec.Meta(ge=0, lt=LATEST_TIME_NS)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class _Packed(msgspec.Struct, omit_defaults=True, gc=False):
    """The fields of a span that it does not share with its carrier."""

    span_id: Annotated[str, msgspec.Meta(min_length=1)]
    parent_id: str | None
    name: str
    kind: Kind
    start_ns: _Time
    end_ns: _Time | None = None
    attributes: Attributes = {}
    status: Literal["ok", "error"] = "ok"
    events: tuple[Event, ...] = ()
    scope: str = ""
    run: str = ""
    remote_parent: bool = False
    revision: _Count = 0
    dropped: _Count = 0
    abandoned: bool = False


_decode = msgspec.json.Decoder(list[_Packed]).decode


def with_assumed_end(span: Span, last_heard_ns: int) -> Span:
    """Give a crashed span an end.

    OTLP has no crashed spans, so one is sent as an error that ends when its process was last heard.
    """
    message = f"{_DIED}: {span.message}" if span.status == "error" else _DIED
    return msgspec.structs.replace(span, end_ns=max(span.start_ns, last_heard_ns), status="error", message=message)


def pack(carrier: Span, others: list[Span]) -> Span:
    """One span that holds others of its trace in an attribute."""
    packed = [_Packed(*(getattr(span, name) for name in _Packed.__struct_fields__)) for span in others]
    text = msgspec.json.encode(packed).decode()
    return msgspec.structs.replace(carrier, attributes=carrier.attributes | {attrs.PACKED_SPANS: text})


def unpack(span: Span) -> list[Span]:
    """Put a translated span back as it was recorded, and return those that it carried."""
    if span.abandoned and span.message.startswith(_DIED):
        span.status = "ok" if span.message == _DIED else "error"
        span.end_ns, span.message = None, span.message.removeprefix(_DIED).removeprefix(": ")
    if attrs.PACKED_SPANS not in span.attributes:
        return []
    try:
        packed = _decode(span.attributes.pop(attrs.PACKED_SPANS))
    except (TypeError, ValueError, RecursionError):
        span.dropped += 1  # something on the way cut it short
        return []
    return [
        Span(span.trace_id, **msgspec.structs.asdict(each), resource=span.resource, origin=span.origin)
        for each in packed
    ]
