"""An answer cut down to a size. Each cut is marked where it was made, with the way to the rest."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import msgspec

from spanbook.errors import SpanbookError
from spanbook.interfaces.mcp.quoting import encode
from spanbook.model.wording import shortened

CUT = "$cut"

# Any other key is named by its position, which keeps recorded text out of the marks.
_PLAIN_KEY = re.compile(r"[A-Za-z_][\w.]{0,59}", re.ASCII)
_KEY_CHARACTERS = 100
# With less room than this, what is shown of a value says nothing.
_LEAST_ROOM = 400
# A list of large items shows a part of this many.
_LEAST_ITEMS = 6
# Of a list that must be cut and was not asked for by name, more would only spend the reader's context.
_SAMPLE_ITEMS = 30


class Truncated:
    """An answer, cut to fit. Sizes are bytes of `encode`. A `part` is a path such as /findings/0/spans."""

    def __init__(self, answer: Any, room: int, part: str = "", skip: int = 0) -> None:
        """Cut the answer to `room`. `skip` leaves out the first items, fields or characters of the part."""
        self.is_cut = False
        self._asked = part.rstrip("/")
        self.shown = self._fit(find_part(answer, part), room, self._asked, skip)

    def _fit(self, value: Any, room: int, part: str, skip: int = 0) -> Any:
        if not isinstance(value, str | list | dict):
            return value
        if skip and skip >= len(value):
            raise SpanbookError(f"`skip` must be less than {len(value):,}, the length of that part")
        rest = dict(islice(value.items(), skip, None)) if isinstance(value, dict) else value[skip:]
        if _size(rest, room) <= room:
            return rest
        self.is_cut = True
        # The brackets, and the longest mark that there could be.
        room -= _size({"text": "", CUT: _mark(part, len(value), len(value) * 2)}, room)
        if isinstance(rest, str):
            text = _start_of(rest, room)
            return {"text": text, CUT: _mark(part, skip + len(text), len(value))}
        if isinstance(rest, list):
            items = self._items(rest if part == self._asked else rest[:_SAMPLE_ITEMS], room, part, skip)
            return items + ([{CUT: _mark(part, skip + len(items), len(value))}] if len(items) < len(rest) else [])
        fields = self._fields(rest, room, part, skip)
        return fields | ({CUT: _mark(part, skip + len(fields), len(value))} if len(fields) < len(rest) else {})

    def _items(self, items: list[Any], room: int, part: str, skip: int) -> list[Any]:
        most = max(room // min(len(items), _LEAST_ITEMS) - 1, min(room - 1, _LEAST_ROOM))
        kept = []
        for number, item in enumerate(items if room > 0 else (), skip):
            shown = self._fit(item, most, f"{part}/{number}")
            if (room := room - _size(shown, room) - 1) < 0:
                break
            kept.append(shown)
        return kept

    def _fields(self, fields: dict[str, Any], room: int, part: str, skip: int) -> dict[str, Any]:
        """Fit an object. Small fields are kept whole, and the large ones share what is left."""
        # No field takes less than a few bytes, so the rest need not be looked at.
        entries = list(enumerate(islice(fields.items(), max(0, room) // 4), skip))
        names = [_name(key, number) for number, (key, _) in entries]
        spare = room - sum(_size(name, room) + 2 for name in names)
        most = max(_share((_size(value, room) for _, (_, value) in entries), spare), min(room // 2, _LEAST_ROOM))
        kept = {}
        for name, (number, (key, value)) in zip(names, entries, strict=True):
            shown = self._fit(value, most, f"{part}/{key if _PLAIN_KEY.fullmatch(key) else number}")
            if (room := room - _size(name, room) - _size(shown, room) - 2) < 0:
                break
            kept[name] = shown
        return kept


def find_part(value: Any, part: str) -> Any:
    for step in filter(None, part.split("/")):
        members = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
        if re.fullmatch(r"[0-9]{1,12}", step) and int(step) < len(members):
            value = members[int(step)]
        elif isinstance(value, dict) and step in value:
            value = value[step]
        else:
            raise SpanbookError(f"the answer has no part {part!r}; copy one from a {CUT} mark")
    return value


def _mark(part: str, shown: int, whole: int) -> dict[str, Any]:
    return {"part": part, "skip": shown, "left": whole - shown}


def _name(key: str, number: int) -> str:
    """Rename a recorded key that would pass for a mark or fill the answer."""
    return key if key != CUT and len(key) <= _KEY_CHARACTERS else f"{shortened(key, _KEY_CHARACTERS)} ({number})"


def _share(sizes: Iterable[int], room: int) -> int:
    """Find the most that each may take, for all to fit."""
    ordered = sorted(sizes)
    for number, size in enumerate(ordered):
        if size > (share := room // (len(ordered) - number)):
            return share
        room -= size
    return max(ordered, default=0)


def _start_of(text: str, room: int) -> str:
    text = text[: max(0, room)]
    while text and (size := len(encode(text).encode())) > room:
        text = text[: len(text) * room // size]
    return text


def _size(value: Any, room: int) -> int:
    """Measure a value, exactly up to `room`. Escaping only adds, and is spared for what is too large anyway."""
    size = len(msgspec.json.encode(value))
    return size if size > room else len(encode(value).encode())
