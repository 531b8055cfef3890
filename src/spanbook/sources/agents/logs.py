"""A log file: what the readers know of one before reading it, and its lines."""

import codecs
import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import IO, Any, Protocol

import msgspec

from spanbook.model.values import decode_json
from spanbook.sources.agents.session import Fault, Place, Session
from spanbook.sources.json_values import MAX_REQUEST_BYTES

_BUFFER_BYTES = 256 * 1024
# Enough to reach the line that names the session. Codex's first line holds its whole system prompt.
_HEAD_LINES = 40
_HEAD_BYTES = 32 * 1024
_HEAD_LINE_BYTES = 8 * 1024 * 1024


class Log(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One thread's share of a file. A database holds many."""

    agent: str
    path: str
    # Empty while the file is too short to say.
    thread: str
    # The thread that started it, or the session that it belongs to. Empty for a session's own thread.
    parent: str = ""
    # Changes whenever there is more to read.
    stamp: str = ""


class Reader(Protocol):
    """Each agent's module is one."""

    NAME: str
    # Patterns for where its logs are in its folder, which also holds its user's credentials.
    PLACES: tuple[str, ...]
    # The usual names of that folder, from the home folder.
    HOMES: tuple[str, ...]

    def folders(self) -> list[str]:
        """Where its environment variables say that its folder is, if they are set."""

    def identify(self, path: str, head: "Head") -> list[Log] | None:
        """None for a file that is not one of its logs."""

    def relatives(self, log: Log) -> list[str]:
        """Patterns that match the other logs of that session."""

    def read(self, session: Session, logs: Sequence[Log]) -> None:
        """Fill in a session."""


class Head:
    """The JSON objects on a file's first lines, read only if a reader asks for them."""

    def __init__(self, path: str) -> None:
        self._path = path
        # Only a reader that knows the file by its name reports this.
        self.error: OSError | None = None

    @cached_property
    def lines(self) -> list[bytes]:
        lines: list[bytes] = []
        size = 0
        try:
            with open_log(self._path) as file:
                while len(lines) < _HEAD_LINES and size < _HEAD_BYTES and (line := file.readline(_HEAD_LINE_BYTES)):
                    size += len(line)
                    lines += [line] if line.strip() else []
        except OSError as error:
            self.error = error
        return lines

    def objects(self, mark: bytes) -> Iterator[dict[str, Any]]:
        """Those whose text holds `mark`."""
        for line in self.lines:
            try:
                if mark in line and isinstance(value := decode(line), dict):
                    yield value
            except ValueError:
                continue


@contextmanager
def open_log(path: str) -> Iterator[IO[bytes]]:
    """Its text as UTF-8, whether or not it is compressed. Damage raises OSError."""
    with ExitStack() as stack:
        file: Any = stack.enter_context(open(path, "rb", _BUFFER_BYTES))
        damage: tuple[type[Exception], ...] = (EOFError, zlib.error)
        magic = file.peek(4)[:4]
        if magic == b"\x28\xb5\x2f\xfd":
            if sys.version_info >= (3, 14):
                from compression import zstd
            else:
                from backports import zstd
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


def decode(data: bytes | msgspec.Raw, decoder: Any = None) -> Any:
    """Like `decode_json`, and bytes that are not UTF-8 become U+FFFD."""
    decoder = decoder or _ANY
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except (ValueError, RecursionError):
        # A crash can leave a run of NUL before the next line.
        return decode_json(bytes(data).decode(errors="replace").strip("\x00"), decoder)


def read_lines(
    session: Session, logs: Sequence[Log], decoder: Any, take: Callable[[Any, Place], None], types: Collection[str]
) -> None:
    """Give each line of one thread's files to `take`, which raises ValueError for one that it cannot use.

    `types` are those of the lines that matter. A line of any other type may have any shape.
    """
    # A thread can be in several files, such as a log and its archived copy.
    earlier: set[int] = set()
    for log in logs:
        path, here = log.path, set()
        with open_log(path) as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_REQUEST_BYTES), b""), 1):
                if len(logs) > 1:
                    here.add(mark := hash(line.strip()))
                    if mark in earlier:
                        continue
                try:
                    take(decode(line, decoder), (path, number))
                except ValueError as error:
                    if not line.endswith(b"\n") and len(line) < MAX_REQUEST_BYTES and not _is_json(line):
                        break  # the agent is writing it now, or was when it died
                    if line.strip(b" \t\r\n\x00") and not _is_of_another_type(line, error, types):
                        session.faults.append(Fault((path, number), explain(error)))
                session.size += len(line)
        earlier |= here


def explain(error: Exception) -> str:
    """Why a record is unusable, without any of its text."""
    if isinstance(error, msgspec.ValidationError):
        return f"its format has changed: {str(error).replace(' - at `$.', ' for `')}"
    return "it is not valid JSON" if isinstance(error, json.JSONDecodeError | msgspec.DecodeError) else str(error)


def by_thread(logs: Sequence[Log]) -> dict[str, list[Log]]:
    threads: dict[str, list[Log]] = {}
    for log in logs:
        threads.setdefault(log.thread, []).append(log)
    return threads


def _is_of_another_type(line: bytes, error: ValueError, types: Collection[str]) -> bool:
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


_ANY = msgspec.json.Decoder()
