"""Scrubs recorded content, and remembers the results: each call of a conversation sends its messages again."""

from typing import Any

import msgspec

from spanbook.model.values import as_structure
from spanbook.privacy.scrub import Scrubber

# Each text in a piece of content is cut to this.
CONTENT_BYTES = 1024 * 1024
# What remembering a value takes besides its text.
_ENTRY_BYTES = 500


class ContentScrubber:
    def __init__(self, scrubber: Scrubber, remembered_bytes: int) -> None:
        self._scrubber = scrubber
        self._limit = remembered_bytes
        self._by_json: dict[bytes, Any] = {}
        self._size = 0

    def scrub(self, plain: Any) -> Any:
        """Scrub a piece of content. A list of messages is scrubbed, and remembered, message by message."""
        value = as_structure(plain)
        if type(value) is list and all(type(item) is dict for item in value):
            return [self._scrubbed(message) for message in value]
        return self._scrubbed(value)

    def _scrubbed(self, value: Any) -> Any:
        try:
            key = msgspec.json.encode(value)
        except (UnicodeEncodeError, RecursionError):
            return self._scrubber.value(value, CONTENT_BYTES)
        if (scrubbed := self._by_json.get(key)) is None:
            scrubbed = self._by_json[key] = self._scrubber.value(value, CONTENT_BYTES)
            self._size += len(key) + _ENTRY_BYTES
            if self._size > self._limit:
                self._by_json, self._size = {}, 0
        return scrubbed
