"""Recognise retries and fallbacks: requests that repeat a failed one or its prompt, under the same span."""

import re
import sys
from collections.abc import Callable, Hashable
from weakref import WeakMethod, ref

from spanbook.model.message_parts import genai_message
from spanbook.model.records import MINUTE, SECOND
from spanbook.sdk import activities, context, process
from spanbook.sdk.capture.apis.base import Api
from spanbook.sdk.capture.recent import Recent
from spanbook.sdk.capture.request import Headers, Request, header_text
from spanbook.sdk.capture.span import WireSpan

# No client backs off for longer.
_LONGEST_DELAY_NS = 5 * MINUTE
# A program turns to another model at once, or after a short wait.
_LONGEST_FALLBACK_NS = 30 * SECOND
# Each attempt writes the span again with all those before, so a program that never gives up starts a new call.
_MAX_ATTEMPTS = 32
_TRANSIENT_STATUSES = (408, 409, 429)


class Attempt:
    """Identifies one request. It holds no prompt, since a failed one is kept for a retry that may never come."""

    # Set once it has failed.
    _span: WireSpan
    _status: int | None
    _failed_ns: int
    _earlier: int | None
    _end: WeakMethod[Callable[[], None]]

    def __init__(self, request: Request, api: Api) -> None:
        here, activity = context.current(), activities.known()
        # Outside any span, one user's request must not be taken for a retry of another's.
        around = activity.id if activity is not None and activity.is_auto_run else None
        self._place = (id(process.active), here.record.span_id if here and here.record else around)
        self._body, self._model, self._is_embedding = hash(request.body), api.model, api.operation == "embeddings"
        # Dropped once the key has been worked out, which few calls need.
        self._last_message = api.messages[-1] if api.messages else None
        self._prompt: int | None = None
        # Whether it takes over a call that another model failed.
        self.is_fallback = False
        self._target = (request.host, request.port, request.path)
        self._headers = request.headers
        self._original = ref(request.original)
        self._number = 1

    def retried_span(self) -> WireSpan | None:
        """Return the span of the failed attempt that this one retries or takes over, if there is one."""
        if not _failed:
            return None
        before = _failed.take(self._key(), self._follows) or _failed.take(self._key(), self._replaces)
        if before is None:
            return None
        self.is_fallback = self._model != before._model
        self._number = before._number + 1
        if (end := before._end()) is not None:
            end()
        return before._span

    def failed(self, span: WireSpan, status: int | None, end: Callable[[], None]) -> None:
        """Remember this attempt for a retry. `end` ends it, should it still be open when the next begins."""
        self._span, self._status, self._end, self._failed_ns = span, status, WeakMethod(end), span.now()
        # Read now, since the client may change the headers for its next attempt.
        self._earlier = earlier_attempts(self._headers)
        _failed.add(self._key(), self)

    def _key(self) -> Hashable:
        """Identify the place and the prompt, by what its last message says in whichever API."""
        if self._last_message is not None:
            parts, self._last_message = genai_message(self._last_message)["parts"], None
            self._prompt = hash(str([part.get("content") or part.get("id") for part in parts]))
        return self._place, self._is_embedding, self._body if self._prompt is None else self._prompt

    def _replaces(self, before: "Attempt") -> bool:
        """Whether this is a fallback: the same prompt, sent to another model soon after a failure."""
        is_soon = before._span.now() - before._failed_ns <= _LONGEST_FALLBACK_NS and before._number < _MAX_ATTEMPTS
        return is_soon and bool(self._model and before._model) and self._model != before._model

    def _follows(self, before: "Attempt") -> bool:
        """Whether this is a retry or a redirect of the same request."""
        status = before._status or 0
        if before._span.now() - before._failed_ns > _LONGEST_DELAY_NS or before._number >= _MAX_ATTEMPTS:
            return False
        if self._body != before._body:
            return False
        if 300 <= status < 400:
            return True  # a redirect
        if self._target != before._target:
            return False
        if (earlier := earlier_attempts(self._headers)) is None:
            return is_transient(status)
        # LiteLLM retries from above the client, which calls each of those attempts its first.
        if earlier == 0 and "litellm" in sys.modules:
            return is_transient(status)
        # A client that counts calls this its first attempt when a transport beneath it is the one retrying.
        return earlier - 1 == before._earlier or self._original() is before._original()


def earlier_attempts(headers: Headers) -> int | None:
    """Read the number of earlier attempts, if the client states it in a header."""
    if (count := header_text(headers, "x-stainless-retry-count")).isdecimal() and len(count) <= 4:
        return int(count)
    attempt = re.search(r"attempt=(\d{1,4})", header_text(headers, "amz-sdk-request"))
    return int(attempt[1]) - 1 if attempt else None


def is_transient(status: int) -> bool:
    """Whether the same request might succeed later."""
    return not 400 <= status < 500 or status in _TRANSIENT_STATUSES


_failed: Recent[Attempt] = Recent(1024)
