"""One call that is being recorded."""

import atexit
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakSet

from spanbook.content.recording import Answer, Stream
from spanbook.privacy.placeholders import Placeholders
from spanbook.replay.recording.entry_writer import EntryWriter
from spanbook.replay.recording.objects import Frozen
from spanbook.replay.recording.run_files import Owner
from spanbook.sdk import backlog, failures
from spanbook.sdk.process import catch_faults

# A stream is held until it ends, to be scrubbed whole. A longer one is given up.
_MAX_STREAM_BYTES = 64 * 1024 * 1024
# What holding one more part takes.
_PART_BYTES = 64

_streaming: "WeakSet[PendingCall]" = WeakSet()


class PendingCall:
    """Records a result: `answer`, or `open_stream` and `add`; then, or instead, `end` or `leave`. None raises."""

    def __init__(self, writer: EntryWriter, owner: Owner, call: int) -> None:
        self._writer = writer
        self._owner = owner
        self._call = call
        self._is_over = False
        self._mask: Callable[[list[Any], Placeholders], list[Any]] | None = None
        self._parts: list[Any] = []
        self._order: list[int] = []
        self._size = 0
        # How much of that counts against the backlog's limit.
        self._held = 0
        self._lost = ""

    def __del__(self) -> None:
        with suppress(Exception):  # at exit, this module's names may be gone already
            if self._mask is not None:
                self.leave()

    @property
    def wants_parts(self) -> bool:
        return not (self._is_over or self._lost)

    def answer(self, value: Any) -> None:
        self._finish(value, None, left=False)

    @catch_faults
    def open_stream(self, head: Any, mask: Callable[[list[Any], Placeholders], list[Any]]) -> None:
        writer = self._writer
        value = writer.placeholders.mask(head)
        writer.write(self._owner, Answer(n=writer.next_number(), at=writer.now(), call=self._call, value=value))
        self._mask = mask
        _streaming.add(self)

    def add(self, part: Any, size: int) -> None:
        if not self.wants_parts:
            return
        self._size += size + _PART_BYTES
        if self._size > _MAX_STREAM_BYTES:
            self.give_up(f"it was longer than {_MAX_STREAM_BYTES >> 20} MiB")
        elif (more := self._size - self._held) > backlog.LARGE_BYTES and not self._hold(more):
            self.give_up(backlog.NO_ROOM)
        else:
            self._parts.append(part)
            self._order.append(self._writer.next_number())

    def give_up(self, why: str) -> None:
        self._lost, self._parts, self._order = why, [], []
        self._release()

    def end(self, error: BaseException | None = None) -> None:
        left = error is not None and (isinstance(error, GeneratorExit) or failures.stop_reason(error) == "aborted")
        self._finish(None, None if left else error, left=left)

    def leave(self) -> None:
        self._finish(None, None, left=True)

    def _hold(self, size: int) -> bool:
        if has_room := backlog.hold(size):
            self._held += size
        return has_room

    def _release(self) -> None:
        held, self._held = self._held, 0
        backlog.release(held)

    @catch_faults
    def _finish(self, value: Any, error: BaseException | None, *, left: bool) -> None:
        if self._is_over:
            return
        self._is_over = True
        writer = self._writer
        kind = Answer if self._mask is None else Stream
        entry = kind(n=writer.next_number(), at=writer.now(), call=self._call, left=left)
        try:
            result, raised = Frozen(value), Frozen(error)
        except OverflowError:
            self.give_up("it held too many values")
        except Exception as fault:
            self.give_up(f"recording it raised {type(fault).__name__}")
        if self._lost:
            entry.lost = self._lost
            writer.write(self._owner, entry)
            return
        self._release()
        size = self._size + result.size + raised.size
        writer.write_masked(self._owner, entry, size, partial(self._fill, entry, result, raised))

    def _fill(self, entry: Answer, result: Frozen, raised: Frozen) -> None:
        placeholders, parts, self._parts = self._writer.placeholders, self._parts, []
        entry.value, entry.error = result.masked(placeholders), raised.masked(placeholders)
        if isinstance(entry, Stream) and self._mask is not None:
            entry.parts, entry.order = self._mask(parts, placeholders), self._order


@atexit.register
def leave_open_streams() -> None:
    for pending in list(_streaming):
        pending.leave()
