"""A recording: the inputs that a program read, as JSON Lines. docs/replay.md describes the format."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import msgspec
from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.model.values import decode_lines, storable
from spanbook.privacy.keys import Hasher
from spanbook.privacy.placeholders import Placeholders

VERSION = 1
# The key that opens a portable recording, and holds its version.
MARK = "spanbook_recording"
UNSCRUBBED = "the process ended while it waited to be scrubbed"


class Entry(Struct, tag=str.lower, omit_defaults=True, kw_only=True):
    # Counts through a process's entries and the parts of its streams, in the order in which they happened.
    n: int = 0
    # Several processes may write to a run's file. A portable recording is of one, and leaves this out.
    process: str = ""


class Process(Entry, kw_only=True):
    """The first entry of a process in a run's file."""

    version: int
    run: str
    started_ns: int
    # Its `command_hash`.
    command: str
    # False if recording began only at the program's own `init`.
    from_start: bool
    # The program whose list names this process's other files. Without one, `Sibling` entries do.
    program: str = ""


class Sibling(Entry, kw_only=True):
    """Says that the process recorded another run. Only its file is named, since that run may be forgotten."""

    file: str


class Listed(Entry, kw_only=True):
    """An item of a program's list: the file of a run, whose id may be forgotten, or an activity that has a file."""

    file: str = ""
    activity: str = ""


class Crash(Entry, kw_only=True):
    """The process ended with an exception that nothing caught."""


class Ask(Entry, kw_only=True):
    """A call began. `kind` is `model`, `http`, `tool` or `mcp`."""

    # Milliseconds since the process began to record.
    at: int
    kind: str
    name: str
    # If there is a `base`, this is a delta against the request of the call with that `n`.
    request: Any
    base: int | None = None
    # The names of the spans around it, and the id of its own.
    place: str = ""
    span: str = ""
    # The thread or task that made it, and its ordinal in a thread pool.
    worker: int = 0
    job: int = 0
    outside_run: bool = False
    # The program need not make it again.
    optional: bool = False
    # Why the request could not be kept.
    lost: str = ""


class Answer(Entry, kw_only=True):
    at: int
    call: int
    value: Any = None
    error: Any = None
    # The program stopped waiting.
    left: bool = False
    # Why the answer could not be kept.
    lost: str = ""


class Stream(Answer, kw_only=True):
    """What came after an answer, and how that ended. `value` is what a generator returned."""

    parts: list[Any] = []
    order: list[int] = []


class JobEnd(Entry, kw_only=True):
    """A thread pool's job ended, and this was its last call."""

    at: int
    call: int


class Values(Entry, kw_only=True):
    """What one function read from one source of time or chance."""

    source: str
    reader: str
    values: list[Any]
    job: int = 0
    # The program need not read these again: a library read them, say.
    optional: bool = False
    outside_run: bool = False


AnyEntry = Process | Sibling | Listed | Crash | Ask | Answer | Stream | JobEnd | Values


class Header(Struct, kw_only=True):
    version: int = msgspec.field(name=MARK, default=VERSION)
    run: str | None = None
    # False if the process died, or is still going.
    complete: bool = True
    # The program ended with an exception.
    failed: bool = False
    from_start: bool = True


class Recording(Struct):
    """The entries of one process, in order."""

    header: Header
    entries: list[AnyEntry]


encode_lines = msgspec.json.Encoder().encode_lines
_ENTRY: msgspec.json.Decoder[AnyEntry] = msgspec.json.Decoder(AnyEntry)


def command_line(arguments: Sequence[str]) -> bytes:
    """A program's arguments without their folders, which differ between machines."""
    return os.fsencode("\0".join(map(os.path.basename, arguments)))


def command_hash(arguments: Sequence[str], process: str) -> str:
    """Hash a command line without the store's key, which a server may not share. So its secrets are masked first."""
    masked = Placeholders({}).mask([storable(os.path.basename(each)) for each in arguments])
    return Hasher(process).digest(command_line(masked))


def stored_entries(lines: Iterable[bytes]) -> Iterator[AnyEntry]:
    return decode_lines(lines, _ENTRY)


def in_order(entries: Iterable[AnyEntry]) -> list[AnyEntry]:
    """Sort entries, one of each number. An entry that waited to be scrubbed replaces its placeholder."""
    numbered: dict[int, AnyEntry] = {}
    for entry in entries:
        if entry.n not in numbered or getattr(entry, "lost", "") != UNSCRUBBED:
            numbered[entry.n] = entry
    return [numbered[n] for n in sorted(numbered)]


def write_portable(recording: Recording, file: IO[bytes]) -> None:
    entries = (msgspec.structs.replace(entry, process="") for entry in recording.entries)
    file.write(encode_lines([recording.header, *entries]))


def is_portable(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return f'"{MARK}"'.encode() in file.read(512).replace(b"\0", b"")
    except OSError:
        return False


def read_portable(path: str) -> Recording:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return parse_portable(file, path)
    except OSError as error:
        raise SpanbookError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SpanbookError(f"{path} is not UTF-8 text, as a recording is; write it with `export --output`") from None


def parse_portable(text: Iterable[str], path: str) -> Recording:
    lines = [(number, line) for number, line in enumerate(text, 1) if line.strip()]
    if not any(f'"{MARK}"' in line for _, line in lines[:8]):
        raise SpanbookError(f"{path} is not a recording; make one with `spanbook export RUN --format recording`")
    number, first = lines[0]
    try:
        header = msgspec.json.decode(first, type=Header)
        check_version(header.version, path)
        entries = []
        for number, line in lines[1:]:  # noqa: B007
            entries.append(_ENTRY.decode(line))
    except (msgspec.DecodeError, RecursionError) as error:
        raise SpanbookError(f"line {number} of {path} is damaged ({error}); restore it or record it again") from None
    return Recording(header, entries)


def check_version(version: int, name: str) -> None:
    if version != VERSION:
        raise SpanbookError(f"{name} is a recording of format {version}, which needs a newer Spanbook")
