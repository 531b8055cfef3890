"""Harnesses for files of telemetry: our own, other tools' and coding agents'."""

import json
import sqlite3
from contextlib import closing, suppress
from functools import cache
from zlib import crc32

import duckdb
import msgspec
from support import exports as samples

from fuzz import seeds
from fuzz.checks import ONE_STORED_IN, REDACTOR, check_columns, check_records, look_at, run_command
from fuzz.edits import csv_bytes, damaged, edited, json_lines, overwritten, words_in
from spanbook.content.recording import read_portable
from spanbook.errors import SpanbookError
from spanbook.features.replay.walking import walk_recording
from spanbook.features.search.session_text import records_with_text
from spanbook.features.shared.time_zones import parse_zone
from spanbook.ingest.coding_agents.discovery import Scan, group_sessions, read_session
from spanbook.ingest.coding_agents.spans import SessionSpans
from spanbook.ingest.files import homemade
from spanbook.ingest.files.reader import FileReport, read_file
from spanbook.ingest.files.times import Zone
from spanbook.journal.format import VERSION
from spanbook.journal.reader import Batch, Journal
from spanbook.replay.format.calls import read_calls

_ZONE = Zone(parse_zone("America/New_York"), 1)


def span_files(choices, folder):
    values = edited(choices.of(seeds.span_files()), choices, words_in("ingest/files/*.py", "model/records.py"))
    data = json.dumps(values, indent=1).encode() if choices.one_in(8) else json_lines(values)
    (path := folder / "spans").write_bytes(damaged(data, choices))
    zone = None if choices.one_in(4) else _ZONE
    check_records(
        map(REDACTOR.record, read_file(FileReport(str(path)), zone, lambda _: None)), choices, folder / "store"
    )


def exports(choices, folder):
    """Another product's export, or a chat transcript."""
    name, values = choices.of(seeds.exports())
    values = edited(
        values, choices, words_in("ingest/files/exports/*.py", "ingest/files/transcripts.py", "model/mess*.py")
    )
    data = csv_bytes(values) if name.endswith(".csv") else json_lines(values)
    (path := folder / name).write_bytes(damaged(data, choices))
    records = list(map(REDACTOR.record, read_file(report := FileReport(str(path)), _ZONE, lambda _: None)))
    assert records or report.metrics or report.why_unusable()
    # What an edit has made a home-made span keeps its name, which in the seeds is the user's question.
    exported = [each for each in records if getattr(each, "origin", None) != homemade.ORIGIN]
    assert choices.has_moved_text or samples.PRIVATE not in repr(exported)
    check_records(records, choices, folder / "store")


def parquet_files(choices, folder):
    """A table of another product's records, with the types that DuckDB finds for them."""
    rows = edited(choices.of(seeds.export_tables()), choices, words_in("ingest/files/exports/*.py"))
    (source := folder / "rows.jsonl").write_bytes(json_lines(rows))
    path = folder / "rows.parquet"
    try:
        _writer().read_json(str(source), maximum_depth=4).write_parquet(str(path))
    except duckdb.Error:
        return
    path.write_bytes(damaged(path.read_bytes(), choices))
    records = list(map(REDACTOR.record, read_file(report := FileReport(str(path)), _ZONE, lambda _: None)))
    assert records or report.why_unusable()
    assert choices.has_moved_text or samples.PRIVATE not in repr(records)
    check_records(records, choices, folder / "store")


def backups(choices, folder):
    """A backup opens as a home. With one file damaged, a command gives the same answer as before, or an error."""
    for name, data in (files := seeds.backup()).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    command = choices.of((["export"], ["runs", "--json"], ["usage", "--json"], ["logs", "--json"]))
    before = run_command(folder, *command)
    name = choices.of(list(files))
    (folder / name).write_bytes(overwritten(files[name], choices))
    after = run_command(folder, *command)
    assert before.code == 0 and (after.output == before.output or (after.code and after.errors)), name


def agent_logs(choices, folder):
    case = choices.of(seeds.agent_cases())
    chosen = choices.of(list(case))
    for name, values in case.items():
        if name == chosen:
            data = damaged(json_lines(edited(values, choices, words_in("ingest/coding_agents/*.py"))), choices)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data if name == chosen else json_lines(values))
    _read_sessions(choices, folder)


def agent_databases(choices, folder):
    """SQLite keeps a value of any type in any column."""
    name, tables = choices.of(seeds.agent_databases())
    chosen = choices.of(list(tables))
    (folder / name).parent.mkdir(parents=True)
    with closing(sqlite3.connect(folder / name)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        for table, rows in tables.items():
            database.execute(f"CREATE TABLE {table} ({', '.join(columns := rows[0])})")
            rows = edited(rows, choices, words_in("ingest/coding_agents/*.py")) if table == chosen else rows
            cells = [[_cell(row.get(column)) for column in columns] for row in rows if isinstance(row, dict)]
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", cells)
    _read_sessions(choices, folder)


def journal(choices, folder):
    """What a damaged line still decodes to is ingested without being redacted again."""
    version = choices.of((VERSION, 1))
    header = {"type": "header", "version": version, "resource": {}, "scope": "spanbook", "origin": "sdk"}
    others = [{"type": "loss", "records": 1}, {"type": "access", "run": "r", "time_ns": 1}]
    values = edited([header, *json.loads(json.dumps(seeds.own_records())), *others], choices, words_in("model/*.py"))
    lines = [json_lines([value]) for value in values]
    if version > 1:
        # With checksums that fit, or no edit would get past them.
        first = b'%b,"checksum":%d}\n' % (lines[0][:-2], crc32(lines[0][:-2]))
        lines = [first, *(b"%d%b" % (crc32(line), line) for line in lines[1:])]
    (folder / "journal").mkdir()
    (folder / "journal/w.00000000.jsonl").write_bytes(damaged(b"".join(lines), choices))
    with suppress(SpanbookError):
        Journal(str(folder)).read_file("w.00000000.jsonl", batch := Batch(cursors={"w.00000000.jsonl": 0}), 2**20)
        check_columns(batch.records)
        if choices.one_in(ONE_STORED_IN // 4) and choices.may_store:
            look_at(folder)


def recordings(choices, folder):
    lines = edited(seeds.recording(), choices, words_in("content/recording.py", "replay/format/deltas.py"))
    (path := folder / "recording.jsonl").write_bytes(damaged(json_lines(lines), choices))
    with suppress(SpanbookError):
        recording = read_portable(str(path))
        assert all(call.place for call in read_calls(recording))
        msgspec.json.encode(walk_recording(recording))


def _read_sessions(choices, folder):
    scan = Scan({})
    # Each by name, since a hidden folder is passed over.
    for top in folder.iterdir():
        scan.add(str(top))
    for (agent, session_id), logs in group_sessions(scan.files).items():
        if choices.one_in(3):
            repr(records_with_text(read_session(agent, session_id, logs, with_speech=True)))
        else:
            records = list(map(REDACTOR.record, SessionSpans(read_session(agent, session_id, logs)).records))
            assert choices.has_moved_text or not any(each in repr(records) for each in seeds.PROMPTS)
            check_records(records, choices, folder / "store")


@cache
def _writer():
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def _cell(value):
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    is_plain = value is None or (isinstance(value, int | float) and abs(value) < 2**63)
    return value if is_plain else json.dumps(value)
