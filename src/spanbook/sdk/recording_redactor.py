"""The redactor of a program that records. Large content is fingerprinted at once, and scrubbed and kept later."""

import sys
from functools import partial
from typing import Any

import msgspec

from spanbook.privacy.content_scrubber import CONTENT_BYTES, ContentScrubber
from spanbook.privacy.redactor import Redactor
from spanbook.privacy.scrub import Scrubber
from spanbook.privacy.slices import slices
from spanbook.sdk import backlog
from spanbook.sdk.tracer import Tracer

# Less than a collector remembers, since this is the program's memory.
_REMEMBERED_BYTES = 4 * 1024 * 1024


class RecordingRedactor(Redactor):
    def __init__(self, tracer: Tracer, secret: str) -> None:
        super().__init__(tracer.settings, secret)
        self._tracer = tracer
        self._content_scrubber = ContentScrubber(
            _CuttingScrubber(self.hasher, tracer.settings.scrub), _REMEMBERED_BYTES
        )

    def _keep_content(self, run: str, fingerprint: str, plain: Any) -> None:
        if (size := size_of(plain)) <= backlog.LARGE_BYTES:
            self._keep_scrubbed(run, fingerprint, plain)
        elif backlog.hold(size):
            backlog.add(size, partial(self._keep_scrubbed, run, fingerprint, plain))
        else:
            self._tracer.content_refused(run, backlog.NO_ROOM)

    def _keep_scrubbed(self, run: str, fingerprint: str, plain: Any) -> None:
        self._tracer.keep_content(run, fingerprint, self._content_scrubber.scrub(plain))


class _CuttingScrubber(Scrubber):
    """Scrubs a long text in slices, and stops once it has as much as will be kept."""

    def text(self, text: str, max_bytes: int) -> str:
        if len(text) > max_bytes >= CONTENT_BYTES:
            scrub, head = partial(super().text, max_bytes=sys.maxsize), ""
            for each in slices(text, scrub):
                if len(head := head + scrub(each)) > max_bytes:
                    break
            text = head
        return super().text(text, max_bytes)


def size_of(plain: Any) -> int:
    return len(plain if isinstance(plain, str) else msgspec.json.encode(plain))
