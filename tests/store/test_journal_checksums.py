"""No record comes from journal bytes that fail their checksum."""

import json

import pytest

from spanbook.errors import SpanbookError
from spanbook.journal.erasure import erase_records
from spanbook.journal.format import VERSION, Header, entry_lines
from spanbook.journal.outbox import Outbox
from spanbook.journal.reader import Batch, Journal
from spanbook.journal.synced import SyncedJournal
from spanbook.journal.writer import JournalWriter
from spanbook.model.records import Score, Span

HEADER = Header(VERSION, {"service.version": "1.4"}, "spanbook", "sdk")
RECORDS = [Span("a" * 32, "b" * 16, None, "chat", "llm", 1, {"tokens": 100}, 2), Score("c" * 32, "stars", 3, 4.0)]


def by_the_sdk(home):
    writer = JournalWriter(home, HEADER, print)
    for record in RECORDS:
        writer.append(record)
    writer.close()


def by_the_collector(home):
    journal = SyncedJournal(home, HEADER, "embedded")
    journal.append([entry_lines(RECORDS)]).result()
    journal.close()


@pytest.fixture(params=[by_the_sdk, by_the_collector])
def path(request, tmp_path):
    request.param(str(tmp_path))
    [path] = tmp_path.glob("journal/*.jsonl")
    return path


def read(path, offset=0):
    Journal(str(path.parents[1])).read_file(path.name, batch := Batch(cursors={path.name: offset}), 2**20)
    return batch


def test_every_flipped_bit_is_counted_once_and_changes_no_record(path):
    sound, whole = path.read_bytes(), read(path)
    assert (len(whole.records), whole.damaged) == (2, 0)
    without_header = Span("a" * 32, "b" * 16, None, "chat", "llm", 1, {"tokens": 100}, 2, origin="sdk")
    with path.open("r+b", buffering=0) as file:
        for bit in range(8 * len(sound)):
            flipped = bytearray(sound)
            flipped[bit // 8] ^= 1 << bit % 8
            file.seek(0)
            file.write(flipped)
            try:
                batch = read(path)
            except SpanbookError:
                assert json.loads(flipped.partition(b"\n")[0])["version"] > VERSION
                continue
            assert batch.damaged > 0
            assert all(record in [*whole.records, without_header] for record in batch.records)
            assert read(path, batch.cursors[path.name]).damaged == 0


def test_an_erased_record_is_not_damage(path):
    erase_records(str(path.parents[1]), lambda record: isinstance(record, Score))
    batch = read(path)
    assert ([type(record) for record in batch.records], batch.damaged) == ([Span], 0)


def test_a_record_that_fails_its_checksum_is_still_erased(path):
    path.write_bytes(path.read_bytes().replace(b"stars", b"scars"))
    erase_records(str(path.parents[1]), lambda record: isinstance(record, Score))
    assert b"scars" not in path.read_bytes()


@pytest.mark.parametrize(("end", "delivered"), [(b":2,", [2, None]), (b":3,", [None, None])], ids=["whole", "damaged"])
def test_delivery_skips_the_start_of_a_span_only_for_an_end_that_is_whole(end, delivered, tmp_path):
    writer = JournalWriter(str(tmp_path), HEADER, print, "away")
    for span_id, end_ns in (("1", None), ("1", 2), ("2", None)):
        writer.append(Span("a" * 32, span_id * 16, None, "chat", "llm", 1, {}, end_ns, "error"))
    [path] = tmp_path.glob("outbox/away/*.jsonl")
    path.write_bytes(path.read_bytes().replace(b'"end_ns":2,', b'"end_ns"' + end))
    Outbox(str(tmp_path), "away").read_file(path.name, batch := Batch(cursors={path.name: 0}), 2**20)
    assert [span.end_ns for span in batch.records] == delivered


def test_a_changed_token_count_is_counted_and_not_believed(home, cli):
    by_the_sdk(str(home))
    [path] = home.glob("journal/*.jsonl")
    path.write_bytes(path.read_bytes().replace(b":100}", b":900}"))
    assert cli.rows("SELECT count(*) FROM spans") == [[0]]
    assert json.loads((home / "manifest.json").read_bytes())["damaged"] == 1
