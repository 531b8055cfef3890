"""The names and lines of journal files.

A writer holds a lock on `<writer>.lock` and appends to `<writer>.<number>.jsonl`: a header, then a record a line.
Each record's JSON follows the CRC-32 of the rest of its line, in decimal. Version 1 had no checksums.
"""

import os
from collections.abc import Iterable
from zlib import crc32

from msgspec import Struct, json

from spanbook.model.records import Attributes, Record

VERSION = 2
# Marks a record that is not delivered, as a rule since the program's own exporter or `spanbook run` sends it.
SENT_BY_PROGRAM = "spanbook.sent_by_program"

encode = json.Encoder().encode


class Header(Struct, tag="header"):
    """The first line of a file. It applies to each record that names no origin of its own."""

    version: int
    resource: Attributes
    scope: str
    origin: str


class Loss(Struct, tag="loss"):
    """The number of records that could not be written."""

    records: int


class Access(Struct, tag="access"):
    """A read of a run's content, on its way to the audit trail."""

    run: str
    time_ns: int
    # The name of the key or the person, on a server.
    who: str = ""


Entry = Record | Loss | Access


def entry_lines(entries: Iterable[Entry]) -> bytes:
    """Encode entries as lines, each with its checksum."""
    return b"".join([encode(crc32(line := encode(entry) + b"\n")) + line for entry in entries])


def checked_json(line: bytes) -> bytes:
    """Return the JSON of a line, or nothing if that does not match the line's checksum."""
    rest = line.lstrip(b"0123456789")
    return rest if encode(crc32(rest)) + rest == line else b""


def header_line(header: Header) -> bytes:
    """Encode a header. Its checksum is its last field, so that any release can parse the line and see the version."""
    fields = encode(header)[:-1]
    return b'%b,"checksum":%d}\n' % (fields, crc32(fields))


def is_intact_header(line: bytes) -> bool:
    fields, _, rest = line.rpartition(b',"checksum":')
    return rest == b"%d}\n" % crc32(fields)


def journal_folder(home: str) -> str:
    return os.path.join(home, "journal")


def outbox_folder(home: str, destination: str = "") -> str:
    return os.path.join(home, "outbox", destination)


def lock_path(folder: str, writer: str) -> str:
    return os.path.join(folder, f"{writer}.lock")


def file_name(writer: str, number: int) -> str:
    return f"{writer}.{number:08d}.jsonl"


def writer_of(name: str) -> str:
    return name.partition(".")[0]


def collector_name(store_tag: str) -> str:
    """Name a collector's writer, with the tag of the store for which it acknowledges records."""
    return f"{os.urandom(8).hex()}_{store_tag}"


def is_for(store_tag: str, writer: str) -> bool:
    """Whether a writer's records are for this store. Only a collector's can be for another."""
    return writer.partition("_")[2] in ("", store_tag)
