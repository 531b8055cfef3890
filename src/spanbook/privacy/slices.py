"""Slices long text between matches, to scrub it in parts: a regular expression blocks other threads while it runs."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from spanbook.privacy.keys import Hasher
from spanbook.privacy.placeholders import Placeholders
from spanbook.privacy.scrub import Scrubber

_SLICE = 64 * 1024
# How far on each side of a cut a match is looked for. Few rules reach over the end of a line.
_AROUND_LINE_END, _AROUND_OTHER = 512, 4096
_SPACE = re.compile(r"\s")
_KEY_END = re.compile(r"-----END [A-Z0-9 ]{0,60}-----")
_UNPRINTABLE = re.compile(rb"[^\t\n\r -~]")


class SlicingPlaceholders(Placeholders):
    def use_rules(self, custom_rules: Mapping[str, str]) -> None:
        super().use_rules(custom_rules)
        # Unlike this one, it remembers nothing of the half matches that it is tried on.
        self._probe = partial(Scrubber(Hasher(""), custom_rules).text, max_bytes=sys.maxsize)

    def text(self, text: str, max_bytes: int) -> str:
        mask = super().text
        if len(text) <= _SLICE:
            return mask(text, max_bytes)
        return "".join([mask(each, max_bytes) for each in slices(text, self._tried)])

    def _tried(self, text: str) -> str:
        for secret in self._given + self._followed:
            text = text.replace(secret, "")
        return self._probe(text)

    def mask_bytes(self, data: bytes) -> bytes:
        masked, start = [], 0
        while start < len(data):
            end = found.end() if (found := _UNPRINTABLE.search(data, start + _SLICE)) else len(data)
            masked.append(super().mask_bytes(data[start:end]))
            start = end
        return b"".join(masked)


def slices(text: str, scrub: Callable[[str], str]) -> Iterator[str]:
    """Split text into slices that, scrubbed one by one, give what the whole text would."""
    start = 0
    while start < len(text):
        end = _next_cut(text, start, start + _SLICE, scrub)
        yield text[start:end]
        start = end


def _next_cut(text: str, start: int, least: int, scrub: Callable[[str], str]) -> int:
    """The first safe place to cut from `least` on, or the end of the text. `start` is such a place."""
    while least + _AROUND_OTHER < len(text):
        reach = least + _SLICE
        if cut := text.find("\n", least, reach) + 1:
            around = _AROUND_LINE_END
        else:
            cut, around = space.end() if (space := _SPACE.search(text, least, reach)) else reach, _AROUND_OTHER
        # A private key is longer than what is looked at.
        if (end := _end_of_key(text, text.rfind("-----BEGIN ", start, cut))) > cut:
            least = end
            continue
        before, after = text[max(start, cut - around) : cut], text[cut : cut + around]
        if scrub(before + after) == scrub(before) + scrub(after):
            return min(cut, len(text))
        least = cut + around
    return len(text)


def _end_of_key(text: str, begin: int) -> int:
    if begin < 0:
        return 0
    return found.end() if (found := _KEY_END.search(text, begin)) else len(text)
