"""Typed reads of attribute values, which may be of any type that a sender chose."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

UUID_PATTERN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

# Far above any real count, and low enough that sums and costs stay within 64 bits.
_LARGEST = 10**11
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_ANY_JSON: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
_LONG_ID = re.compile(r"(?=[A-Za-z0-9]{10})[A-Za-z]{0,40}+\d|[0-9a-f]{8}-[0-9a-f]{4}-").search


def is_long_id(identifier: str) -> bool:
    """Whether an id looks random. Ollama numbers its responses below 1,000, and relays often repeat one word."""
    return _LONG_ID(identifier) is not None


def as_number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if -_LARGEST < number < _LARGEST else None


def as_count(value: object) -> int | None:
    if type(value) is int and -_LARGEST < value < _LARGEST:
        return value
    number = None if value is None else as_number(value)
    return int(number) if number is not None and number.is_integer() else None


def as_flag(value: object) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())


def as_text(value: object) -> str | None:
    if isinstance(value, str):
        return value or None
    return str(value) if isinstance(value, int | float) else None


def as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def dig(value: Any, *path: str | int) -> Any:
    """What a path of keys and positions leads to, or None."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and -len(value) <= key < len(value):
            value = value[key]
        else:
            return None
    return value


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which databases and UTF-8 refuse, with U+FFFD."""
    return text if text.isascii() and "\x00" not in text else _UNSTORABLE.sub("\ufffd", text)


def decode_json(text: str | bytes, decoder: msgspec.json.Decoder[T] = _ANY_JSON) -> T:
    """Decode JSON, also with the NaN, raw control characters and lone surrogates that real writers emit.

    Raises ValueError, whose subclass `msgspec.ValidationError` means valid JSON of the wrong shape.
    """
    try:
        try:
            return decoder.decode(text)
        except msgspec.ValidationError:
            raise
        except ValueError:
            # Each form replaces the last, since a large text would otherwise be held many times over.
            repaired = json.loads(text, strict=False, parse_constant=lambda _: None)
            repaired = json.dumps(repaired, ensure_ascii=False)
            return decoder.decode(storable(repaired))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def decode_lines(lines: Iterable[bytes], decoder: msgspec.json.Decoder[T]) -> Iterator[T]:
    """Decode lines of JSON, and skip any that is blank, or was torn by a crash or a full disk."""
    for line in lines:
        try:
            yield decoder.decode(line)
        except msgspec.DecodeError:
            continue


def as_structure(value: Any) -> Any:
    """The object or array that a JSON string holds. Any other value comes back as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return decode_json(value)
        except ValueError:
            pass
    return value
