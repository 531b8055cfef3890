"""Turn a program's values into plain data without changing them or running much of their code."""

import os
from typing import Any

import msgspec

from spanbook.model.values import storable
from spanbook.privacy.scrub import CUT_MARK, MAX_DEPTH

# Begins the placeholder for an object whose state cannot be seen.
OPAQUE = "<opaque "
# Bounds the slow path, where shared or circular references could otherwise multiply without end.
_MAX_ITEMS = 100_000


def to_plain(value: Any) -> Any:
    """Convert a value to the strings, numbers, lists and dicts that JSON can hold. Iterators are never consumed."""
    if type(value) is str:
        return storable(value)
    try:
        return _decode(_encode(value))
    except Exception:  # a lone surrogate, a key that is not text, a cycle, or whatever a property raised
        return _salvage(value, 0, [_MAX_ITEMS])


def _describe(value: Any) -> Any:
    kind = type(value)
    try:
        for base in (str, int, float):
            if isinstance(value, base):
                return base(value)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(kind, "model_dump"):
            return value.model_dump()
        if hasattr(kind, "dtype") and getattr(value, "shape", None) == ():
            return value.item()
        if isinstance(value, BaseException):
            return f"{kind.__name__}: {value}"
    except Exception:
        pass
    # Not `repr`, which can run a query, raise, or look the same for different objects.
    return f"{OPAQUE}{kind.__qualname__}>"


def _salvage(value: Any, depth: int, items_left: list[int]) -> Any:
    items_left[0] -= 1
    if depth >= MAX_DEPTH or items_left[0] < 0:
        return CUT_MARK
    if isinstance(value, str):
        return storable(str.__str__(value))
    if isinstance(value, dict):
        return {
            str(_salvage(key, depth + 1, items_left)): _salvage(item, depth + 1, items_left)
            for key, item in list(value.items())
        }
    if isinstance(value, list | tuple | set | frozenset):
        return [_salvage(item, depth + 1, items_left) for item in list(value)]
    try:
        return _decode(_encode(value))
    except Exception:
        return f"{OPAQUE}{type(value).__qualname__}>"


_encode = msgspec.json.Encoder(enc_hook=_describe).encode
_decode = msgspec.json.decode
