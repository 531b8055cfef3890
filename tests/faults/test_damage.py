"""Damage to a store's files is named, and is never read as another number."""

import json
from random import Random

import pytest
from support.effort import IN_CI
from support.spans import healthy_run, write_otlp

from spanbook.store import segments
from spanbook.store.embedded import checksums


def spoil(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x55
    path.write_bytes(data)


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(checksums, "SMALL_BYTES", 0)


@pytest.mark.parametrize(("table", "command"), [("runs", "stats"), ("spans", "show"), ("calls", "usage")])
def test_any_changed_byte_of_a_small_segment_is_found_before_it_is_read(table, command, stored, home, cli):
    [path] = home.glob(f"segments/*.{table}.parquet")
    sound, answer = path.read_bytes(), cli(command).out
    for at in Random(table).sample(range(len(sound)), 20 if IN_CI else 2):
        spoil(path, at)
        checksums._checksum.cache_clear()  # as in a new command
        assert f"{path} is damaged; restore it from a backup" in cli.error(command)
        path.write_bytes(sound)
    checksums._checksum.cache_clear()
    assert cli(command).out == answer


def test_a_large_segment_that_fails_a_query_is_named(stored, all_large, home, cli):
    [path] = home.glob("segments/*.runs.parquet")
    path.write_bytes(path.read_bytes().replace(b"stop_reason", b"stop_reasom"))
    assert f"{path} is damaged" in cli.error("runs")


def test_the_doctor_and_a_merge_find_damage_that_no_query_meets(stored, all_large, home, cli, tmp_path, monkeypatch):
    [path] = home.glob("segments/*.spans.parquet")
    path.write_bytes(path.read_bytes().replace(b"DuckDB version", b"DuckDB versiom"))
    assert cli.json("show")["spans"]
    assert f"{path} is damaged" in json.dumps(cli.json("doctor", code=1))
    monkeypatch.setattr(segments, "MERGE_WIDTH", 2)
    assert f"{path} is damaged" in cli.error("import", write_otlp(tmp_path / "more.json", healthy_run()))
    assert path.exists()


def test_a_missing_segment_is_named(stored, home, cli):
    [path] = home.glob("segments/*.runs.parquet")
    path.unlink()
    assert f"{path} is missing" in cli.error("runs")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: b"", "is damaged"),
        (lambda text: b"\0" * len(text), "is damaged"),
        (lambda text: text.replace(b'"name":"', b'"name":"\xff'), "is damaged"),
        (lambda text: text.replace(b'"segments"', b'"segmemts"'), "is damaged"),
        (lambda text: text.replace(b'"runs"', b'"rums"'), "is damaged"),
        (lambda text: text.replace(b'"name":"', b'"name":"0'), "is damaged"),
        (lambda text: text.replace(b'"version":2', b'"version":3'), "from a newer Spanbook"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_costs_no_segment_and_no_journal(damage, cause, stored, pending, home, cli):
    manifest = home / "manifest.json"
    sound = manifest.read_bytes()
    pending()
    manifest.write_bytes(damage(sound))
    assert cause in cli.error("stats")
    assert cause in cli.error("prune", "--detail", "1s")
    manifest.write_bytes(sound)
    assert (cli.total()["runs"], cli.total()["spans"]) == (4, 17)


def test_a_journal_from_a_newer_version_is_refused_and_kept(pending, home, cli):
    pending()
    [path] = home.glob("journal/*.jsonl")
    path.write_bytes(newer := path.read_bytes().replace(b'"version":1', b'"version":2', 1))
    assert "newer Spanbook; upgrade" in cli.error("runs")
    assert path.read_bytes() == newer


def test_a_journal_line_whose_time_no_column_can_hold_stops_no_fold(stored, pending, home, cli):
    pending()
    [path] = home.glob("journal/*.jsonl")
    path.write_bytes(path.read_bytes().replace(b'"start_ns":', b'"start_ns":99', 1))
    assert (cli.total()["runs"], cli.total()["cost"]["usd"]) == (4, 0.400336)
    assert json.loads((home / "manifest.json").read_bytes())["damaged"] == 1
