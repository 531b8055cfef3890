"""What a reader that resumes at a bookmark knows of the ids before it."""

from collections.abc import Callable, Mapping
from typing import Any
from zlib import crc32


class NeedsWholeLog(Exception):
    """The lines after a bookmark cannot be understood without those before it."""


class RecentIds(dict[Any, Any]):
    """A dict that has dropped most of its entries, and raises NeedsWholeLog if it is asked for one of those."""

    dropped: set[int]

    def __contains__(self, key: object) -> bool:
        if not (is_here := super().__contains__(key)) and _checksum(key) in self.dropped:
            raise NeedsWholeLog
        return is_here

    def __bool__(self) -> bool:
        return bool(self.dropped or len(self))

    def get(self, key: Any, default: Any = None, /) -> Any:
        return super().get(key) if key in self else default

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        return self[key] if key in self else super().setdefault(key, default)


def recent_ids(entries: Mapping[Any, Any], keeps: Callable[[Any], object] = lambda value: False) -> RecentIds:
    recent = RecentIds({key: value for key, value in entries.items() if keeps(value)})
    recent.dropped = {*getattr(entries, "dropped", ()), *map(_checksum, entries)}
    return recent


def _checksum(key: object) -> int:
    """A short form of an id. Two ids with the same one only cost a whole read."""
    return crc32(repr(key).encode())
