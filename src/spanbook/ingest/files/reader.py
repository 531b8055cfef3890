"""Tell a file's format by its content, and read its records."""

import csv
import gzip
import io
import json
import os
import zlib
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from typing import IO, Any

from msgspec import Struct

from spanbook.ingest.coding_agents.discovery import own_places
from spanbook.ingest.dialects.message_events import keep_order
from spanbook.ingest.dialects.translate import translate_records
from spanbook.ingest.files import foreign
from spanbook.ingest.files.exports.reader import format_of
from spanbook.ingest.files.folders import walk
from spanbook.ingest.files.homemade import ORIGIN, is_marked_failure
from spanbook.ingest.files.json_records import JUDGED_RECORDS, JsonRecords, OtherFormat
from spanbook.ingest.files.json_values import MAX_REQUEST_BYTES, TOO_LARGE, json_values
from spanbook.ingest.files.tables import csv_header, csv_rows, parquet_rows
from spanbook.ingest.files.times import MissingZone, Zone
from spanbook.ingest.files.unread import find_unread
from spanbook.model import attrs
from spanbook.model.records import Log, Record, Span
from spanbook.otlp.request import Decoded, Rejection

_HEAD_BYTES = 4096
_SESSION_SUFFIXES = (".jsonl", ".json", ".db", ".sqlite")
# More than this in one file are counted, but not listed.
_LISTED_REJECTIONS = 20
# A file whose first values are all of no known kind is something else, and is not read to its end.
_VALUES_TO_RECOGNISE = 1000
# Or it is judged by as many records as fit in this, since they are held in memory.
_JUDGED_CHARACTERS = 64 * 1024 * 1024


class FileReport(Struct):
    path: str
    records: int = 0
    metrics: int = 0
    rejected: int = 0
    rejections: list[Rejection] = []
    # Sound JSON that is neither a span nor a log, such as a header line.
    ignored: int = 0
    # Whether the file is telemetry of a known format, and what stopped it from being read to its end.
    recognised: bool = False
    failure: str | None = None
    needs_zone: bool = False
    # What it seems to be, if it is no telemetry.
    description: str | None = None

    def refuse(self, cause: str) -> None:
        """Refuse the file, so that nothing of it is stored."""
        self.records, self.metrics, self.recognised, self.failure = 0, 0, True, cause

    def why_unusable(self) -> str | None:
        if self.records or self.metrics:
            return None
        if self.description == foreign.ZIP_ARCHIVE:
            return f"it seems to be {self.description}; unpack it, and import the folder"
        if self.description is not None and not self.recognised:
            return f"it seems to be {self.description}, which holds no spans that Spanbook reads"
        if self.failure is not None:
            return self.failure
        if self.rejections:
            return f"no record can be read; {self.rejections[0].place}: {self.rejections[0].reason}"
        if self.recognised:
            return "it holds no spans or logs"
        return "it is JSON, but neither OTLP nor spans with a trace id, a span id and a start time"


def read_file(report: FileReport, zone: Zone | None, progress: Callable[[int], None]) -> Iterator[Record]:
    """Yield the records of `report.path`, filling in the report. `progress` gets the bytes read so far."""
    reader = JsonRecords(zone)
    records = _read_records(report, reader, progress)
    held: list[Record] = []
    for record in records:
        held.append(record)
        is_homemade = reader.readings or not report.records
        if not is_homemade or len(held) >= JUDGED_RECORDS or reader.characters > _JUDGED_CHARACTERS:
            break
    if cause := _refusal(report, reader):
        records.close()
        report.refuse(cause)
    elif report.records or not reader.homemade_rejections or len(held) >= JUDGED_RECORDS:
        # A tracer that is seen to mark a tool's failure says that its other tool calls worked.
        marks_failures = any(isinstance(each, Span) and is_marked_failure(each) for _, each in reader.readings)
        for record in chain(held, records):
            if marks_failures and isinstance(record, Span) and record.origin == ORIGIN:
                # A later revision, since the file may have been imported before its first failure.
                record.revision += bool(record.attributes.pop(attrs.OUTCOME_UNKNOWN, False))
            yield record


def _refusal(report: FileReport, reader: JsonRecords) -> str | None:
    only_logs = reader.readings and all(isinstance(record, Log) for _, record in reader.readings)
    name = reader.other_format if reader.is_other_format or only_logs or not report.recognised else None
    if name is None and not report.recognised and report.path.endswith(_SESSION_SUFFIXES):
        agent = foreign.agent_at(os.path.abspath(report.path))
        name = agent and f"a session of {agent}"
    if name is not None:
        return f"it seems to be {name}, a format that Spanbook does not read"
    unread = find_unread(reader.readings)
    return unread and f"its records are only partly understood: {unread}"


def _read_records(
    report: FileReport, reader: JsonRecords, progress: Callable[[int], None]
) -> Generator[Record, None, None]:
    try:
        with open(report.path, "rb") as file:
            is_gzip = file.peek(2)[:2] == b"\x1f\x8b"
            stream = io.BufferedReader(gzip.GzipFile(fileobj=file), _HEAD_BYTES * 16) if is_gzip else file
            for count, (place, decoded) in enumerate(_decode(stream, report, reader)):
                yield from _account(decoded, place, report)
                if count % 256 == 0 and file.seekable():
                    progress(file.tell())
    except OtherFormat as error:
        report.failure = f"from there on it seems to be {error}"
        reader.other_format, reader.is_other_format = str(error), True
    except MissingZone as error:
        report.failure = str(error)
        report.recognised = report.needs_zone = True
    except (EOFError, zlib.error, gzip.BadGzipFile):
        report.failure = "its gzip data is cut short or damaged"
    except csv.Error as error:
        report.failure = f"it is not valid CSV: {error}"
    except OSError as error:
        report.failure = f"it cannot be read: {error.strerror or error}"
    yield from _account(reader.exports.finish(), "", report)


def find_files(path: str) -> Iterator[str]:
    """The regular files under a folder, in a fixed order, leaving out hidden folders and coding agents' own."""
    for folder, subfolders, names in walk(path):
        if os.path.islink(folder) and own_places(os.path.abspath(folder)):
            subfolders.clear()
        else:
            yield from filter(os.path.isfile, (os.path.join(folder, name) for name in names))


def _account(decoded: Decoded, place: str, report: FileReport) -> Iterator[Record]:
    report.records += len(decoded.records)
    report.metrics += decoded.metrics
    keep_order(decoded.records)
    # All at once, since a home-made file is judged by what the dialects made of it.
    yield from list(translate_records(decoded.records))
    for rejection in decoded.rejections:
        rejection.place = ", ".join(filter(None, (place, rejection.place)))
        report.rejected += 1
        if report.rejected <= _LISTED_REJECTIONS:
            report.rejections.append(rejection)
        if gap := rejection.gap():
            yield gap


def _decode(stream: "io.BufferedReader[Any]", report: FileReport, reader: JsonRecords) -> Iterator[tuple[str, Decoded]]:
    head = stream.peek(_HEAD_BYTES)[:_HEAD_BYTES]
    if description := foreign.BINARY_FORMATS.get(head[:4]):
        report.description = description
        if head.startswith(b"PAR1"):
            yield from _table("row", parquet_rows(report.path), report, reader)
    # A request opens with the byte of a newline, and soon has a field tag that text never does.
    elif head[:1] == b"\n" and b"\x12" in head:
        yield "", _protobuf(stream.read(MAX_REQUEST_BYTES + 1), report)
    elif head[:1] < b"\x09" and head[4:5] == b"\n" and b"\x12" in head:
        yield from _framed_protobuf(stream, report)
    else:
        encoding = json.detect_encoding(head)
        opening = head.decode(encoding, "replace")
        if not opening.strip() and len(head) < _HEAD_BYTES:
            report.failure = "it is empty"
        elif not opening.lstrip().startswith(("{", "[")) and format_of(csv_header(opening)):
            report.recognised = True
            yield from _table(
                "line", csv_rows(io.TextIOWrapper(stream, encoding, "replace", newline="")), report, reader
            )
        elif report.path.endswith((".csv", ".tsv")) and not opening.lstrip().startswith(("{", "[")):
            report.description = foreign.describe(csv_header(opening))
            report.failure = "its first line does not name the columns of an export that Spanbook reads"
        elif "{" not in opening and head.strip():
            report.failure = "it is neither JSON nor OTLP protobuf"
        else:
            yield from _json(io.TextIOWrapper(stream, encoding, "replace"), report, reader)


def _framed_protobuf(stream: IO[bytes], report: FileReport) -> Iterator[tuple[str, Decoded]]:
    """Read requests that each follow their length, as the OpenTelemetry Collector's file exporter writes them."""
    number = 0
    while size := int.from_bytes(stream.read(4)):
        number += 1
        yield f"request {number}", _protobuf(stream.read(min(size, MAX_REQUEST_BYTES + 1)), report)
        if size > MAX_REQUEST_BYTES:
            return


def _protobuf(data: bytes, report: FileReport) -> Decoded:
    from spanbook.otlp.from_protobuf import decode_protobuf

    report.recognised = True
    try:
        if len(data) > MAX_REQUEST_BYTES:
            raise ValueError(TOO_LARGE)
        return decode_protobuf(data)
    except ValueError as error:
        return Decoded(rejections=[Rejection("the request", str(error))])


def _json(text: IO[str], report: FileReport, reader: JsonRecords) -> Iterator[tuple[str, Decoded]]:
    for count, (line, source) in enumerate(json_values(text)):
        try:
            if len(source) > MAX_REQUEST_BYTES:
                raise ValueError(TOO_LARGE)
            decoded = reader.read(source)
        except ValueError as error:
            decoded = Decoded(rejections=[Rejection("", _reason(error))])
        report.recognised, report.ignored, report.description = reader.recognised, reader.ignored, reader.description
        yield f"line {line}", decoded
        if count == _VALUES_TO_RECOGNISE and not report.recognised:
            return


def _table(
    unit: str, rows: Iterator[tuple[int, dict[str, Any] | None]], report: FileReport, reader: JsonRecords
) -> Iterator[tuple[str, Decoded]]:
    for number, row in rows:
        decoded = reader.exports.read(row)
        if decoded is None and row is not None and not report.recognised:
            return
        report.recognised = True
        yield f"{unit} {number}", decoded or Decoded(rejections=[Rejection("", "its cells do not fit the columns")])


def _reason(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        where = f"column {error.colno}" if error.lineno == 1 else f"{error.lineno - 1} lines further on"
        return f"it is not valid JSON, or is cut short ({error.msg.removesuffix(' at')}, {where})"
    return str(error)
