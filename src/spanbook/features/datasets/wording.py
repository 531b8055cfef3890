"""How a case's values are written, in the terminal and on the pages."""

from typing import Any

import msgspec

from spanbook.model.wording import shortened


def whole(value: Any) -> str:
    """Write a value for reading or editing: text as it is, and anything else as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return msgspec.json.format(msgspec.json.encode(value).decode())


def one_line(value: Any, characters: int) -> str:
    text = whole(value) if isinstance(value, str | None) else msgspec.json.encode(value).decode()
    return shortened(" ".join(text[: 10 * characters].split()), characters)
