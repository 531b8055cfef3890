"""A writer holds a lock on `<writer>.lock` and appends JSON Lines to `<writer>.<number>.jsonl`."""

import os

from msgspec import Struct

from spanbook.model.records import Attributes

VERSION = 1
# Marks a span that another sends to the same destination: the program's own exporter, or else `spanbook run`.
SENT_BY_PROGRAM = "spanbook.sent_by_program"


class Header(Struct, tag="header"):
    """The first line of a file. It applies to each record that names no origin of its own."""

    version: int
    resource: Attributes
    scope: str
    origin: str


class Loss(Struct, tag="loss"):
    """Stands in for records that could not be written."""

    records: int


class Access(Struct, tag="access"):
    """A read of a run's content, on its way to the audit trail."""

    run: str
    time_ns: int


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
    """A collector's writers say for which store they acknowledged their records."""
    return f"{os.urandom(8).hex()}_{store_tag}"


def is_for(store_tag: str, writer: str) -> bool:
    return writer.partition("_")[2] in ("", store_tag)
