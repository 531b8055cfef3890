"""A bounded memory of items that a later request may refer to."""

import os
from _thread import RLock
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Holds items by key. The oldest is forgotten first, since the request that wants it may never come."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def __bool__(self) -> bool:
        return self._count > 0

    def add(self, key: Hashable, item: T) -> None:
        with self._mutex:
            self._waiting.setdefault(key, []).append(item)
            self._count += 1
            if self._count > self._limit:
                self._remove(next(iter(self._waiting)), 0)

    def take(self, key: Hashable, fits: Callable[[T], bool] = lambda item: True) -> T | None:
        """Remove the newest item that fits."""
        with self._mutex:
            items = self._waiting.get(key, ())
            return next((self._remove(key, at) for at in reversed(range(len(items))) if fits(items[at])), None)

    def _reset(self) -> None:
        self._waiting: dict[Hashable, list[T]] = {}
        self._count = 0
        self._mutex = RLock()

    def _remove(self, key: Hashable, position: int) -> T:
        items = self._waiting[key]
        if len(items) == 1:
            del self._waiting[key]
        self._count -= 1
        return items.pop(position)
