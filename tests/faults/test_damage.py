"""Damage to a store's files is named, and is never read as another number."""

import json
import os
import re
import time
from random import Random

import pytest
from support.effort import IN_CI
from support.spans import chat, healthy_run, root, write_otlp

from spanbook.settings import Settings
from spanbook.storage.parquet import checksums, segments
from spanbook.storage.store import Store


def spoil(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x55
    path.write_bytes(data)


@pytest.mark.parametrize(("table", "command"), [("runs", "stats"), ("spans", "show"), ("calls", "usage")])
def test_any_changed_byte_of_a_segment_is_found_before_it_is_read(table, command, stored, home, cli):
    [path] = home.glob(f"segments/*.{table}.parquet")
    sound, answer = path.read_bytes(), cli(command).out
    for at in Random(table).sample(range(len(sound)), 20 if IN_CI else 2):
        spoil(path, at)
        checksums._checksum.cache_clear()  # as in a new command
        assert f"{path} is damaged; restore it from a backup" in cli.error(command)
        path.write_bytes(sound)
    checksums._checksum.cache_clear()
    assert cli(command).out == answer


@pytest.mark.slow
def test_a_flipped_bit_in_a_large_segment_gives_no_answer(home, cli, tmp_path):
    noise = Random(0)
    calls = [chat(str(n), n, n + 1, model=noise.randbytes(100).hex(), input=noise.getrandbits(30)) for n in range(5000)]
    Store(Settings(home=str(home))).add([root(0, 5000), *calls])
    [path] = home.glob("segments/*.calls.parquet")
    assert path.stat().st_size > 2 * checksums._CHUNK_BYTES
    spoil(path, path.stat().st_size - 20_000)
    for command in (["usage"], ["digest"], ["sql", "SELECT sum(cost_nanos) FROM Calls"], ["reprice"]):
        assert f"{path} is damaged" in cli.error(*command)
    assert cli.rows("SELECT count(*) FROM spans") == [[5001]]


def test_a_long_lived_process_finds_damage_that_left_a_files_date_alone(stored, home, cli, monkeypatch):
    [path] = home.glob("segments/*.runs.parquet")
    status, later, real_stat = path.stat(), time.monotonic() + checksums._TRUSTED_SECONDS, os.stat
    cli("stats")
    spoil(path, 100)
    monkeypatch.setattr(os, "stat", lambda name, **how: status if name == str(path) else real_stat(name, **how))
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert f"{path} is damaged" in cli.error("stats")


def test_a_damaged_audit_trail_gives_no_answer_in_sql(stored, home, cli):
    cli("forget", "last")
    [path] = home.glob("segments/*.audit.parquet")
    spoil(path, 30)
    assert f"{path} is damaged" in cli.error("sql", "FROM audit")


def test_damaged_list_prices_are_looked_up_again(stored, pending, home, cli):
    pending()
    expected = cli.json("digest")["cost"]
    path = home / "list-prices.json"
    path.write_bytes(damaged := re.sub(rb'("input":|\[0,\[|\[-1,\[)', rb"\g<0>9", sound := path.read_bytes()))
    assert damaged != sound
    pending()
    assert cli.json("digest")["cost"] == expected


@pytest.mark.slow
def test_the_doctor_and_a_merge_find_damage_that_no_query_meets(stored, home, cli, tmp_path, monkeypatch):
    [path] = home.glob("segments/*.spans.parquet")
    path.write_bytes(path.read_bytes().replace(b"DuckDB version", b"DuckDB versiom"))
    assert cli.total()["runs"] == 3
    assert f"{path} is damaged" in json.dumps(cli.json("doctor", code=1))
    monkeypatch.setattr(segments, "MERGE_WIDTH", 2)
    assert f"{path} is damaged" in cli.error("import", write_otlp(tmp_path / "more.json", healthy_run()))
    assert path.exists()


def test_a_missing_segment_is_named(stored, home, cli):
    [path] = home.glob("segments/*.runs.parquet")
    path.unlink()
    assert f"{path} is missing" in cli.error("runs")


@pytest.mark.mostly_slow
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
    path.write_bytes(newer := path.read_bytes().replace(b'"version":2', b'"version":3', 1))
    assert "newer Spanbook; upgrade" in cli.error("runs")
    assert path.read_bytes() == newer


def test_a_journal_line_whose_time_no_column_can_hold_stops_no_ingest(stored, pending, home, cli):
    pending()
    [path] = home.glob("journal/*.jsonl")
    path.write_bytes(path.read_bytes().replace(b'"start_ns":', b'"start_ns":99', 1))
    assert (cli.total()["runs"], cli.total()["cost"]["usd"]) == (4, 0.400336)
    assert json.loads((home / "manifest.json").read_bytes())["damaged"] == 1
