"""Works on raw protobuf, to repair bad UTF-8 and to count fields before the parser allocates them."""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

M = TypeVar("M", bound=Message)

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
# The parser's own limit.
MAX_DEPTH = 100
# An empty span or event takes as much memory as an attribute, which has this many.
_FEWEST_FIELDS = 3
_DAMAGED = f"it is not OTLP protobuf, is cut short, or is nested more than {MAX_DEPTH} messages deep"


def parse(message_type: type[M], data: bytes) -> M:
    """Parse a message. Bad UTF-8, as Go and JavaScript can send, becomes U+FFFD; other damage raises ValueError."""
    try:
        try:
            return message_type.FromString(data)
        except DecodeError:
            return message_type.FromString(_repaired(message_type.DESCRIPTOR, memoryview(data), 0))
    except DecodeError:
        raise ValueError(_DAMAGED) from None


def has_more_parts(message_type: type[Message], data: bytes, most: int) -> bool:
    """Whether the message has more fields, at any depth, than `most`. Two bytes can parse to two hundred.

    Counting is slow, so a body of at most `most` bytes is let through: it cannot count for over twice that.
    """
    return len(data) > most and _count_parts(message_type.DESCRIPTOR, memoryview(data), most, 0) > most


def _count_parts(descriptor: Any, view: memoryview, most: int, depth: int) -> int:
    if depth > MAX_DEPTH:
        raise ValueError(_DAMAGED)
    count, inner = 0, _inner_messages(descriptor)
    for tag, _, start, end in _fields(view):
        count += 1
        if nested := inner.get(tag):
            parts = _count_parts(nested, view[start:end], most - count, depth + 1) if end > start else 0
            count += parts if nested.name == "AnyValue" else max(parts, _FEWEST_FIELDS)
        if count > most:
            break
    return count


@cache
def _inner_messages(descriptor: Any) -> dict[int, Any]:
    return {field.number << 3 | _DELIMITED: field.message_type for field in descriptor.fields if field.message_type}


def _repaired(descriptor: Any, view: memoryview, depth: int) -> bytes:
    if depth > MAX_DEPTH:
        raise ValueError(_DAMAGED)
    repaired = bytearray()
    for tag, opening, start, end in _fields(view):
        field = descriptor.fields_by_number.get(tag >> 3) if tag & 7 == _DELIMITED else None
        if field is not None and field.message_type is not None:
            value = _repaired(field.message_type, view[start:end], depth + 1)
        elif field is not None and field.type == field.TYPE_STRING:
            value = str(view[start:end], "utf-8", "replace").encode()
        else:
            repaired += view[opening:end]
            continue
        repaired += _varint(tag) + _varint(len(value)) + value
    return bytes(repaired)


def _fields(view: memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Each field's tag, where the field opens, and where its value starts and ends."""
    end = 0
    while end < len(view):
        opening = end
        tag, start = _read_varint(view, opening)
        if tag & 7 == _DELIMITED:
            size, start = _read_varint(view, start)
            end = start + size
        elif tag & 7 == _VARINT:
            end = _read_varint(view, start)[1]
        else:
            end = start + _FIXED_SIZES.get(tag & 7, len(view))
        if end > len(view) or tag < 8:
            raise ValueError(_DAMAGED)
        yield tag, opening, start, end


def _read_varint(view: memoryview, position: int) -> tuple[int, int]:
    value = shift = 0
    while position < len(view) and shift < 70:
        byte = view[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7
    raise ValueError(_DAMAGED)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
