"""The lines of a log, however it is saved."""

import codecs
import gzip
import io
import json
import os
import sys
import time
import zlib
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import IO, Any

import msgspec

from spanbook.ingest.coding_agents.faults import CR_ALONE, HALF_WRITTEN, explain
from spanbook.ingest.coding_agents.session import Position, Session
from spanbook.ingest.coding_agents.settled import NeedsWholeLog
from spanbook.ingest.files.json_values import MAX_REQUEST_BYTES
from spanbook.model.values import as_list, decode_json

_BUFFER_BYTES = 256 * 1024
# A last line that stays unfinished for this long was cut off.
_WRITING_SECONDS = 60
# How much of each end of a log is read when it is skimmed.
SKIMMED_LINES = 30
_ANY = msgspec.json.Decoder()


def zstd_module() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


@contextmanager
def open_log(path: str, buffer_bytes: int = _BUFFER_BYTES) -> Iterator[IO[bytes]]:
    """Open a log as UTF-8, whether or not it is compressed. Damage raises OSError."""
    with ExitStack() as stack:
        file: Any = stack.enter_context(open(path, "rb", buffer_bytes))
        damage: tuple[type[Exception], ...] = (EOFError, zlib.error)
        magic = file.peek(4)[:4]
        if magic == b"\x28\xb5\x2f\xfd":
            zstd = zstd_module()
            file, damage = stack.enter_context(zstd.ZstdFile(file)), (EOFError, zstd.ZstdError)
        elif magic[:2] == b"\x1f\x8b":
            file = stack.enter_context(gzip.GzipFile(fileobj=file))
        try:
            opening = file.peek(4)[:4]
            if opening.startswith(codecs.BOM_UTF8):
                file.read(len(codecs.BOM_UTF8))
            elif opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                # No agent writes this, but PowerShell does when a log is copied through it.
                text = file.read(MAX_REQUEST_BYTES).decode(json.detect_encoding(opening), "replace")
                if file.read(1):
                    raise OSError(f"it is UTF-16 and over {MAX_REQUEST_BYTES >> 20} MiB; save it as UTF-8")
                file = io.BytesIO(text.encode())
            yield file
        except damage as error:
            raise OSError("its compressed data is cut short or damaged") from error


def is_being_written(path: str) -> bool:
    """Whether a log changed a moment ago, and is empty or ends in the middle of a line."""
    status = os.stat(path)
    if abs(time.time() - status.st_mtime) > _WRITING_SECONDS or not os.access(path, os.R_OK):
        return False
    with open(path, "rb", buffering=0) as file:
        file.seek(max(0, status.st_size - 1))
        return file.read(1) != b"\n"


def decode(data: bytes | msgspec.Raw, decoder: Any = _ANY) -> Any:
    """Decode JSON as `decode_json` does, with U+FFFD for bytes that are not UTF-8."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except (ValueError, RecursionError):
        # A crash can leave a run of NUL before the next line.
        return decode_json(bytes(data).decode(errors="replace").strip("\x00"), decoder)


def text_of(content: Any) -> str:
    """Join the text of a message, which is one part or a list of them. A part is a string, or an object with `text`."""
    parts = [content] if isinstance(content, str | dict) else as_list(content)
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def numbered_lines(path: str) -> Iterator[tuple[int, bytes]]:
    with open_log(path) as file:
        yield from enumerate(iter(partial(file.readline, MAX_REQUEST_BYTES), b""), 1)


def _skimmed_lines(path: str) -> Iterator[tuple[int, bytes]]:
    """The first and last lines of a log, and those in between that may give the session a title."""
    lines = numbered_lines(path)
    yield from islice(lines, SKIMMED_LINES)
    last = deque(islice(lines, SKIMMED_LINES))
    for line in lines:
        last.append(line)
        if b'Title"' in (passed := last.popleft())[1]:
            yield passed
    yield from last


def _lines_from(at: Position, path: str, reader: Any) -> Iterator[tuple[int, bytes]]:
    """The numbered lines after a position, whose earlier bytes must be unchanged. Saves the next bookmark."""
    with open_log(path) as file:
        checksum = 0
        for start in range(0, at.offset, _BUFFER_BYTES):
            checksum = zlib.crc32(file.read(min(_BUFFER_BYTES, at.offset - start)), checksum)
        if checksum != at.checksum:
            raise NeedsWholeLog
        lines = enumerate(iter(partial(file.readline, MAX_REQUEST_BYTES), b""), at.lines + 1)
        for at.lines, line in lines:
            yield at.lines, line
            at.offset, at.checksum = at.offset + len(line), zlib.crc32(line, at.checksum)
            if at.offset >= at.save_from and line.endswith(b"\n") and at.save(reader, at):
                break
        yield from lines


def read_lines(
    session: Session,
    paths: Sequence[str],
    decoder: Any,
    reader: Any,
    types: Collection[str],
    at: Position | None = None,
) -> None:
    """Give each line of one thread's files to `reader.take`, which raises ValueError for one that it cannot use.

    `types` are those of the lines that matter. A line of any other type may have any shape.
    """
    # A thread can be in several files, such as a log and its archived copy.
    earlier: set[int] = set()
    lines_of = _skimmed_lines if session.is_skimmed else numbered_lines
    for path in paths:
        here = set()
        for number, line in _lines_from(at, path, reader) if at else lines_of(path):
            if len(paths) > 1:
                here.add(mark := hash(line.strip()))
                if mark in earlier:
                    continue
            try:
                reader.take(decode(line, decoder), (path, number))
            except ValueError as error:
                reason = _why_unusable(line, error)
                if reason == HALF_WRITTEN and is_being_written(path):
                    break
                if line.strip(b" \t\r\n\x00") and not is_of_another_type(line, error, types):
                    session.note_fault((path, number), reason)
            session.size += len(line)
        earlier |= here


def _why_unusable(line: bytes, error: ValueError) -> str:
    if b"}\r{" in line:
        return CR_ALONE
    is_unfinished = not line.endswith(b"\n") and len(line) < MAX_REQUEST_BYTES and not _is_json(line)
    return HALF_WRITTEN if is_unfinished else explain(error)


def is_of_another_type(line: bytes, error: ValueError, types: Collection[str]) -> bool:
    if not isinstance(error, msgspec.ValidationError) or not _is_json(line):
        return False
    value = decode(line)
    return isinstance(value, dict) and isinstance(kind := value.get("type"), str) and kind not in types


def _is_json(line: bytes) -> bool:
    try:
        decode(line)
    except ValueError:
        return False
    return True
