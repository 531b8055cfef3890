"""One call that is being recorded."""

import atexit
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from spanbook.content.recording import Answer, Stream
from spanbook.privacy.placeholders import Placeholders
from spanbook.sdk import failures
from spanbook.sdk.process import contained
from spanbook.sdk.recording.objects import encode_object

if TYPE_CHECKING:
    from spanbook.sdk.recording.recorder import Recorder

# A stream is held until it ends, to be scrubbed whole. A longer one is given up.
_MAX_STREAM_BYTES = 64 * 1024 * 1024

_streaming: "WeakSet[Take]" = WeakSet()


class Take:
    """Call `answer`, or `open_stream` and `add`; then, or instead, `end` or `leave`. None of them raises."""

    def __init__(self, recorder: "Recorder", run: str | None, call: int) -> None:
        self._recorder = recorder
        self._run = run
        self._call = call
        self._is_over = False
        self._mask: Callable[[list[Any], Placeholders], list[Any]] | None = None
        self._parts: list[Any] = []
        self._order: list[int] = []
        self._room = _MAX_STREAM_BYTES

    def __del__(self) -> None:
        with suppress(Exception):  # at exit, this module's names may be gone already
            if self._mask is not None:
                self.leave()

    def answer(self, value: Any) -> None:
        self._finish(value, None, left=False)

    @contained
    def open_stream(self, head: Any, mask: Callable[[list[Any], Placeholders], list[Any]]) -> None:
        recorder = self._recorder
        value = recorder.placeholders.mask(head)
        recorder.write(self._run, Answer(n=recorder.next_number(), at=recorder.now(), call=self._call, value=value))
        self._mask = mask
        _streaming.add(self)

    def add(self, part: Any, size: int) -> None:
        self._room -= size + 64
        if self._room < 0:
            self._parts, self._order = [], []
        elif not self._is_over:
            self._parts.append(part)
            self._order.append(self._recorder.next_number())

    def end(self, error: BaseException | None = None) -> None:
        left = error is not None and (isinstance(error, GeneratorExit) or failures.stop_reason(error) == "aborted")
        self._finish(None, None if left else error, left=left)

    def leave(self) -> None:
        self._finish(None, None, left=True)

    @contained
    def _finish(self, value: Any, error: BaseException | None, *, left: bool) -> None:
        if self._is_over:
            return
        self._is_over = True
        recorder, parts, self._parts = self._recorder, self._parts, []
        kind = Answer if self._mask is None else Stream
        entry = kind(n=recorder.next_number(), at=recorder.now(), call=self._call, left=left)
        try:
            entry.value = encode_object(value, recorder.placeholders)
            entry.error = encode_object(error, recorder.placeholders)
            if self._room < 0:
                entry.lost = f"it was longer than {_MAX_STREAM_BYTES >> 20} MiB"
            elif isinstance(entry, Stream) and self._mask is not None:
                entry.parts, entry.order = self._mask(parts, recorder.placeholders), self._order
        except Exception as fault:
            entry.lost = f"recording it raised {type(fault).__name__}"
        recorder.write(self._run, entry)


@atexit.register
def leave_open_streams() -> None:
    for take in list(_streaming):
        take.leave()
