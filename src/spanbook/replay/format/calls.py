"""A recording's entries, put together as calls."""

from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.content.recording import Answer, Ask, JobEnd, Recording, Stream
from spanbook.errors import SpanbookError
from spanbook.replay.format.deltas import apply_delta

NOUNS = {"model": "model call", "http": "HTTP request", "tool": "tool call", "mcp": "MCP request"}


class Head(Struct):
    status: int
    headers: dict[str, str]


class Call(Struct, eq=False):
    ask: Ask
    request: Any
    # Among the calls of its kind, from 1.
    ordinal: int
    answer: Answer | None = None
    stream: Stream | None = None
    job_end: JobEnd | None = None
    # Another call was under way at the same time.
    concurrent: bool = False

    @property
    def required(self) -> bool:
        return not self.ask.optional

    @property
    def label(self) -> str:
        ask = self.ask
        return f"{NOUNS.get(ask.kind, ask.kind)} {self.ordinal} ({title(ask.kind, ask.name, self.request)})"

    @property
    def place(self) -> str:
        return f"{self.label}, in {self.ask.place}" if self.ask.place else self.label

    @property
    def head(self) -> Head | None:
        """The status and headers of an HTTP response."""
        if self.answer is None or self.answer.value is None or self.ask.kind not in ("model", "http"):
            return None
        try:
            return msgspec.convert(self.answer.value, Head)
        except msgspec.ValidationError as error:
            raise SpanbookError(f"the recording is damaged: the response of {self.label}: {error}") from None

    def events(self) -> list[int]:
        """The numbers of the steps by which it is asked and answered."""
        numbers = [self.ask.n, *(self.stream.order if self.stream else ())]
        return numbers + [each.n for each in (self.answer, self.stream) if each is not None and not each.left]


def title(kind: str, name: str, request: Any) -> str:
    return f"{name} {request.get('path')}" if kind in ("model", "http") and request else name


def read_calls(recording: Recording) -> list[Call]:
    calls: dict[int, Call] = {}
    ordinals: Counter[str] = Counter()
    for entry in recording.entries:
        if isinstance(entry, Ask):
            ordinals[entry.kind] += 1
            calls[entry.n] = Call(entry, _request(entry, calls), ordinals[entry.kind])
        elif isinstance(entry, Answer | JobEnd) and (call := calls.get(entry.call)):
            _attach(entry, call)
    _mark_concurrent(found := list(calls.values()))
    return found


def _attach(entry: Answer | JobEnd, call: Call) -> None:
    if isinstance(entry, JobEnd):
        call.job_end = entry
    elif not isinstance(entry, Stream):
        call.answer = entry
        _ = call.head  # checks it
    elif len(entry.order) == len(entry.parts):
        call.stream = entry
    else:
        raise SpanbookError(f"the recording is damaged: the parts of {call.label} do not match their order")


def _request(ask: Ask, calls: dict[int, Call]) -> Any:
    try:
        return dict(ask.request if ask.base is None else apply_delta(calls[ask.base].request, ask.request))
    except (LookupError, TypeError, ValueError, AttributeError):
        raise SpanbookError(f"the recording is damaged: the request of entry {ask.n} cannot be rebuilt") from None


def _mark_concurrent(calls: list[Call]) -> None:
    """Mark each call that began before an earlier one had ended, and that earlier one."""
    longest, its_end = None, -1
    for call in calls:
        end = max(each.n for each in (call.ask, call.answer, call.stream, call.job_end) if each is not None)
        if longest is not None and call.ask.n < its_end:
            call.concurrent = longest.concurrent = True
        if end > its_end:
            longest, its_end = call, end
