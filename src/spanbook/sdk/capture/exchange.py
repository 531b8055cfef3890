"""Turn one HTTP request and its response into the span of a model call."""

import atexit
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any
from weakref import WeakSet
from zlib import crc32

import msgspec

from spanbook.model import attrs
from spanbook.model.message_parts import Json, as_object, genai_message
from spanbook.model.prefix import MAX_MESSAGES, format_prefix
from spanbook.model.records import SECOND, Attributes, ErrorClass
from spanbook.model.tool_sizes import tool_sizes
from spanbook.model.values import as_structure, as_text, dig
from spanbook.privacy.keys import Hasher
from spanbook.sdk import failures
from spanbook.sdk.capture import framing, inferred, inner
from spanbook.sdk.capture.apis.base import Api
from spanbook.sdk.capture.attempts import Attempt, is_transient
from spanbook.sdk.capture.billing import Billing
from spanbook.sdk.capture.estimate import estimated_usage
from spanbook.sdk.capture.recognition import provider_at
from spanbook.sdk.capture.request import Headers, Request, header_text
from spanbook.sdk.capture.span import WireSpan
from spanbook.sdk.process import if_tracing
from spanbook.sdk.tracer import Tracer

# Past this, a response is no longer read, and its usage is unknown.
_MAX_RESPONSE_BYTES = 256 * 1024 * 1024
_CHUNKS_AT_A_TIME = 128

_encode = msgspec.json.Encoder().encode
_open: "WeakSet[Exchange]" = WeakSet()


class Exchange:
    """One attempt at a model call. Call `respond`, `feed` for each chunk, and `end` or `close`. None raises."""

    _is_over = True

    def __init__(self, tracer: Tracer, request: Request, api: Api) -> None:
        self._api = api
        self._attempt = Attempt(request, api)
        self._request_body = request.body
        self._provider = provider_at(request.host, request.port, request.path, api.model)
        self._billing = Billing(request.host, api)
        # Call after call repeats these, so what is worked out from them is remembered by their JSON.
        self._system, self._tools = (_encode(part) if part else b"" for part in (api.system, api.tools))
        if (retried := self._attempt.retried_span()) is not None:
            retried.reopen(self._describe(tracer, request) if self._attempt.is_fallback else None)
        self.span = retried or self._begin(tracer, request)
        api.messages, api.system, api.tools = [], None, None
        self._system = self._tools = b""
        self._began_ns = self._heard_ns = self.span.now()
        self._status: int | None = None
        self._headers_ns: int | None = None
        self._first_content_ns = self._last_content_ns = 0
        self._decompress: Callable[[bytes], bytes] | None = None
        self._events: framing.ServerSentEvents | framing.AmazonEvents | None = None
        self._unread: list[tuple[int, bytes]] = []
        self._body: list[bytes] = []
        self._room = _MAX_RESPONSE_BYTES
        self._is_over = False
        _open.add(self)

    def __del__(self) -> None:
        with suppress(Exception):  # at exit, this module's names may be gone already
            self.abandon()

    @if_tracing
    def respond(self, status: int, headers: Headers, *, compressed: bool = True, timed: bool = True) -> None:
        """Note the status and headers. `timed` is False if the library had already read the body too."""
        self._status = status
        self._heard_ns = self.span.now()
        self._headers_ns = self._heard_ns if timed else None
        if status < 300:
            self._events = framing.events_for(header_text(headers, "content-type"))
        else:
            # A retrying transport may send the request again without reading or closing this response.
            self._attempt.failed(self.span, status, self.abandon)
        if compressed:
            self._decompress = framing.decompressor_for(header_text(headers, "content-encoding"))
        self._billing.read_headers(headers)
        if self._billing.is_own_server and header_text(headers, "server") == "llama.cpp":
            self._provider = "llama.cpp"

    def feed(self, chunk: bytes) -> None:
        """Note a chunk and its time. Chunks are parsed later, many at once, which takes half the CPU."""
        if not self._is_over:
            self._heard_ns = now = self.span.now()
            self._unread.append((now, chunk))
            if len(self._unread) >= _CHUNKS_AT_A_TIME:
                self._read_chunks()

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Feed and end the exchange as the program reads."""
        try:
            for chunk in chunks:
                self.feed(chunk)
                yield chunk
        except BaseException as error:
            self.end(error)
            raise
        self.end()

    @if_tracing
    def end(self, error: BaseException | None = None) -> None:
        """End the call, because the body is complete or the attempt failed."""
        self._finish(error, closed_early=error is not None and not failures.is_failure(error))

    @if_tracing
    def close(self) -> None:
        """End the call, because the program has closed the response."""
        self._finish(None, closed_early=True)

    @if_tracing
    def abandon(self) -> None:
        """End the call at its last chunk, because the program left the response unfinished."""
        self._finish(None, closed_early=True, end_ns=None if self._is_over else self._heard_ns)

    def _begin(self, tracer: Tracer, request: Request) -> WireSpan:
        name, attributes = self._describe(tracer, request)
        span = WireSpan(name, "llm", attributes).start()
        if self._api.operation in ("chat", "generate_content"):
            inferred.note_results(span, self._api)
            # The later calls of a tool loop define the same tools as its first.
            if self._tools and span.record is not None and not span.record.attributes.get(attrs.TOOL_ANSWERS):
                span.note({attrs.TOOL_SIZES: tool_sizes(self._tools)})
        return span

    def _describe(self, tracer: Tracer, request: Request) -> tuple[str, Attributes]:
        """Return the span's name, and the attributes that the request gives."""
        api, hasher = self._api, tracer.redactor.hasher
        attributes = {
            attrs.OPERATION: api.operation,
            attrs.PROVIDER: self._provider or api.provider,
            attrs.REQUEST_MODEL: api.model,
            attrs.ROUTE: request.host,
            attrs.NEARNESS: attrs.AT_THE_WIRE,
            attrs.SYSTEM_INSTRUCTIONS: api.system,
            attrs.TOOL_DEFINITIONS: api.tools or None,
            attrs.TOOL_FORCED: api.forces_tool() or None,
            attrs.UNRECOGNISED: api.unrecognised,
        }
        if api.is_whole_prompt:
            messages = [_encode(message) for message in api.messages]
            checksums = [crc32(message) for message in messages[:MAX_MESSAGES]]
            digests = map(partial(_keyed, hasher), checksums)
            attributes[attrs.PROMPT_PREFIX] = format_prefix(hasher.digest(b"")[:4], digests)
            attributes[attrs.REQUEST_HASH] = _users_checksums(api.messages, checksums)
            attributes[attrs.SYSTEM_BYTES] = len(self._system) + len(self._tools)
            attributes[attrs.CONTEXT_BYTES] = sum(map(len, messages))
        if tracer.settings.record:
            attributes[attrs.INPUT_MESSAGES] = [genai_message(message) for message in api.messages]
        else:
            for name, encoded in ((attrs.SYSTEM_INSTRUCTIONS, self._system), (attrs.TOOL_DEFINITIONS, self._tools)):
                if encoded:
                    attributes[name] = _fingerprint(hasher, encoded)
        known = {name: value for name, value in attributes.items() if value is not None}
        return f"{api.operation} {api.model or api.unrecognised or ''}".strip(), known

    @if_tracing
    def _read_chunks(self) -> None:
        chunks, self._unread = self._unread, []
        for time_ns, chunk in chunks if self._room >= 0 else ():
            plain = chunk if self._decompress is None else self._decompress(chunk)
            self._room -= len(plain)
            # Some servers send a stream under the wrong content type.
            if self._events is None and not self._body and plain.startswith((b"data:", b"event:")):
                self._events = framing.ServerSentEvents()
            if self._events is None:
                self._body.append(plain)
            else:
                self._read_events(self._events.feed(plain), time_ns)

    def _read_events(self, events: Iterable[Json], time_ns: int) -> None:
        api = self._api
        for event in events:
            if event is framing.DONE:
                api.is_complete = True
                continue
            try:
                has_content = api.read_event(event)
            except (AttributeError, TypeError):
                continue  # not this API's shape, which is for the program to mind
            if has_content:
                self._last_content_ns = time_ns
                self._first_content_ns = self._first_content_ns or time_ns

    def _finish(self, error: BaseException | None, *, closed_early: bool, end_ns: int | None = None) -> None:
        if self._is_over:
            return
        self._is_over = True
        span, api = self.span, self._api
        try:
            self._read_rest()
            was_accepted = self._status is not None and self._status < 300
            if was_accepted and not (api.has_last_event or error or closed_early):
                api.is_complete = True
            cut_short = was_accepted and not api.is_complete and not api.error
            # An error after the last event, such as the program's own, does not undo the answer.
            failure = self._failure(None if closed_early or api.is_complete else error, closed_early)
            span.note(self._outcome() | ({attrs.CUT_SHORT: True} if cut_short else {}))
            if failure is not None:
                kind, error_class, message = failure
                span.mark_failed(message, {attrs.ERROR_TYPE: kind, attrs.ERROR_CLASS: error_class})
            if api.is_complete:
                inner.write_calls(span, api)
        finally:
            span.end_at(end_ns)
        if failure is not None and (self._status or 0) < 300:
            self._attempt.failed(span, self._status, self.abandon)

    def _read_rest(self) -> None:
        self._read_chunks()
        api, body, self._body = self._api, b"".join(self._body), []
        if self._events is not None:
            self._read_events(self._events.flush(), self._heard_ns)
        elif self._status is None:
            return
        elif self._status >= 300:
            api.error = as_structure(body.decode(errors="replace"))
        else:
            with suppress(ValueError):
                api.read_body(body)
                api.is_complete = True

    def _failure(self, error: BaseException | None, closed_early: bool) -> tuple[str, ErrorClass | None, str] | None:
        """Return the type, class and message of the attempt's failure, or None if it did not fail."""
        status, api = self._status, self._api
        if status is not None and status >= 300:
            error_class: ErrorClass = "transport" if is_transient(status) else "business"
            return str(status), "permission" if status in (401, 403) else error_class, _error_text(api.error)
        if api.error:
            details = as_object(api.error)
            return as_text(details.get("code") or details.get("type")) or "error", None, _error_text(api.error)
        if error is not None:
            return type(error).__name__, "transport" if isinstance(error, Exception) else None, failures.message(error)
        if not (api.is_complete or closed_early or self._room < 0):
            return "incomplete_response", "transport", "the response ended before the answer did"
        return None

    def _outcome(self) -> Attributes:
        api, first = self._api, self._first_content_ns
        is_rented = api.provider == "vllm" and not self._billing.is_own_server
        outcome = {
            attrs.HTTP_STATUS: self._status,
            attrs.STREAM: self._events is not None or None,
            attrs.PROVIDER: self._provider or (None if is_rented else api.provider),
            attrs.RESPONSE_ID: as_text(api.response_id),
            attrs.RESPONSE_MODEL: as_text(api.response_model),
            attrs.SERVICE_TIER: as_text(api.service_tier),
            attrs.FINISH_REASONS: [api.finish_reason] if as_text(api.finish_reason) else None,
            attrs.TTFB_SECONDS: self._headers_ns and (self._headers_ns - self._began_ns) / SECOND,
            attrs.TTFT_SECONDS: (first - self._began_ns) / SECOND if first else None,
            attrs.GENERATION_SECONDS: (self._last_content_ns - first) / SECOND if first and api.is_complete else None,
        }
        if output := api.output():
            outcome[attrs.OUTPUT_MESSAGES] = [{"role": "assistant", "parts": output}]
        if api.is_complete:
            outcome[attrs.TOOL_REQUESTS] = inferred.note_requests(self.span, output) or None
            outcome |= self._billing.attributes()
            if self._events is not None and output and self._request_body and attrs.OUTPUT_TOKENS not in outcome:
                outcome |= estimated_usage(self._request_body, output)
        return outcome


@lru_cache(maxsize=4096)
def _keyed(hasher: Hasher, checksum: int) -> str:
    """Hash a message's checksum, which does as well as the message since so little is kept. Prompts repeat most."""
    return hasher.digest(checksum.to_bytes(4))


@lru_cache(maxsize=32)
def _fingerprint(hasher: Hasher, encoded: bytes) -> str:
    return hasher.fingerprint(msgspec.json.decode(encoded))


def _error_text(error: Any) -> str:
    """Find the message in an error's body. The rest is left out, since it may repeat the prompt."""
    if isinstance(error, list):
        error = error[0] if error else None
    details = as_object(error)
    inner = details.get("error", details)
    return as_text(as_object(inner).get("message") if isinstance(inner, dict) else inner) or ""


@atexit.register
def _abandon_all() -> None:
    for exchange in list(_open):
        exchange.abandon()


def _users_checksums(messages: list[Any], checksums: list[int]) -> list[int] | None:
    """Pick the checksums of the user's messages, if the prompt ends with one. The redactor hashes them."""
    if not messages or dig(messages[-1], "role") != "user":
        return None
    return [each for message, each in zip(messages, checksums, strict=False) if dig(message, "role") == "user"]
