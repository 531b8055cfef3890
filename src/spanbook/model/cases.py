"""A case of a data set: what to ask, and what is expected."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.model.values import storable

# It becomes a run's scenario, which is a label.
_ID_CHARACTERS = 200
CASE_BYTES = 16 * 1024 * 1024
_EXPECTED_NAMES = ("expected", "expected_output", "expected_answer")


class Case(Struct):
    id: str
    input: Any
    expected: Any = None
    # `run` is the id of the run that it was made from, if any.
    metadata: dict[str, Any] = {}

    @property
    def run(self) -> str | None:
        return run if isinstance(run := self.metadata.get("run"), str) else None


def read_case(given: object) -> Case:
    """Check a case as a user wrote it. Without an id it is named by its input, and other keys join its metadata."""
    if not isinstance(given, Mapping):
        raise SpanbookError('a case is an object such as {"id": "a", "input": "...", "expected": "..."}')
    fields = {_field_name(str(name)): value for name, value in given.items()}
    if len(fields) < len(given):
        raise SpanbookError(f"two of its fields mean the same: it has {', '.join(map(str, given))}")
    # NaN, which pandas writes for an empty cell, would be stored as null.
    if _encoded(fields.get("input")) == b"null":
        raise SpanbookError(f"its `input` is missing or empty; it has {', '.join(fields) or 'nothing'}")
    name, asked, expected, metadata = (fields.pop(each, None) for each in ("id", "input", "expected", "metadata"))
    if not isinstance(metadata, dict | None):
        raise SpanbookError('`metadata` must be an object, such as {"topic": "refunds"}')
    case = Case(_case_id(name, asked), asked, expected, fields | (metadata or {}))
    if len(_encoded(case)) > CASE_BYTES:
        raise SpanbookError(f"a case may have {CASE_BYTES >> 20} MiB")
    return case


def input_hash(asked: Any) -> str:
    return blake2b(_encoded(asked), digest_size=8).hexdigest()


def _field_name(name: str) -> str:
    plain = "_".join(name.lower().split())
    if plain in _EXPECTED_NAMES:
        return "expected"
    return plain if plain in ("id", "input", "metadata") else name.strip()


def _case_id(name: object, asked: Any) -> str:
    if name is None:
        return input_hash(asked)
    if type(name) not in (str, int) or not 0 < len(text := str(name).strip()) <= _ID_CHARACTERS:
        raise SpanbookError(f"`id` must be a whole number, or text of 1 to {_ID_CHARACTERS} characters")
    return storable(text)


def _encoded(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, order="deterministic")
    except (TypeError, ValueError, RecursionError) as error:
        raise SpanbookError(f"a case holds only what JSON can: {error}") from None
